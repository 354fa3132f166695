"""Runs the tracker on the state file, so that a decision and its messages are written together or not at all."""

from collections import deque
from collections.abc import Collection

from alerting.incidents.model import Memory, Moment
from alerting.incidents.tracker import decide
from alerting.state.state import State
from alerting.state.store import StateError, StateStore
from alerting.templates.renderer import Renderer
from alerting.tracebacks.shelf import Shelf

KEPT_MOMENTS = 30
_KIND = "incidents"


def load_memory(state: State) -> Memory:
    return state.models(_KIND, Memory).get("memory", Memory())


class Announcer:
    def __init__(self, store: StateStore, renderer: Renderer, shelf: Shelf, secrets: Collection[str]) -> None:
        self._store = store
        self._renderer = renderer
        self._shelf = shelf
        self._secrets = secrets
        self._missed: deque[Moment] = deque(maxlen=KEPT_MOMENTS)

    def announce(self, moment: Moment) -> Memory:
        try:
            self._shelf.sync()
            with self._store.transaction() as state:
                memory = before = load_memory(state)
                for each in (*self._missed, moment):
                    memory, drafts = decide(memory, each, self._shelf.traces(), self._secrets)
                    self._renderer.send(drafts, state)
                if memory != before:
                    state.put(_KIND, "memory", memory.model_dump(mode="json"))
        except StateError:
            # A failure can be fixed, and gone from the verdicts, by the time that the file is back.
            if not _failures(moment) <= set().union(*map(_failures, self._missed)):
                self._missed.append(moment)
            raise
        self._missed.clear()
        return memory


def _failures(moment: Moment) -> set[tuple[int, tuple[tuple[str, int], ...]]]:
    airflow = moment.snapshot.airflow.value
    return {
        (failure.run.id, tuple((task.task_id, task.try_number) for task in failure.causes))
        for verdict in (airflow.dags.values() if airflow else ())
        for failure in verdict.failures
    }

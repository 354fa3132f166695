"""The times of active tasks that the API does not show, worked out from what it does."""

from collections.abc import Iterable, Sequence

from exporter.model.facts import ActiveTask
from exporter.settings import HOUR, MINUTE
from exporter.sources.airflow_api.answers import parse_active, to_time
from exporter.sources.airflow_api.api import Api, instance_key, stamp
from exporter.sources.airflow_api.transport import Json
from exporter.sources.airflow_common.folding import NEVER_RAN
from exporter.sources.airflow_common.queue_progress import QueueProgress

_SILENCES = (*(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)), *(hours * HOUR for hours in (1, 2, 6, 24)))


class ActiveTaskReader:
    def __init__(self) -> None:
        self.queues = QueueProgress()
        self._first_pokes: dict[object, float] = {}
        self._silent_since: dict[object, float] = {}

    def read(self, api: Api, active: Sequence[Json], at_rest: Iterable[Json], now: float) -> tuple[ActiveTask, ...]:
        self._note_starts([*active, *at_rest])
        if api.v2:
            self._find_silent(api, any(row["state"] == "running" for row in active), now)
        tasks = []
        first_pokes: dict[object, float] = {}
        for row in active:
            task, key = parse_active(row), instance_key(row)
            if task.state == "running" and api.v2:
                task = task._replace(heartbeat=self._silent_since.get(key, now))
            # A sensor's number goes up as each poke begins on some versions, so only leaving the list starts afresh.
            if (known := self._first_pokes.get(key)) and task.state != "up_for_retry":
                first_pokes[key] = known
            if task.state == "up_for_reschedule" and task.since is not None:
                task = task._replace(since=first_pokes.setdefault(key, task.since))
            tasks.append(task)
        self._first_pokes = first_pokes
        return tuple(tasks)

    def _note_starts(self, rows: Iterable[Json]) -> None:
        for row in rows:
            started, queued = to_time(row["start_date"]), to_time(row["queued_when"])
            # Empty operators get dates without passing through a queue.
            if started and queued and started >= queued and row["state"] not in (*NEVER_RAN, None, "queued"):
                self.queues.add(row["queue"], started, queued)

    def _find_silent(self, api: Api, any_running: bool, now: float) -> None:
        """A heartbeat moves `updated_at`, which is not shown but can be filtered by. We hold the latest it can be."""
        silent: dict[object, float] = {}
        for silence in _SILENCES if any_running else ():
            keys = list(map(instance_key, api.instances(state="running", updated_at_lte=stamp(now - silence))))
            silent |= {key: min(now - silence, self._silent_since.get(key, now)) for key in keys}
            if self._silent_since.keys() >= set(keys):
                break
        self._silent_since = silent

"""The request that the failure callback in Airflow sends to airflow-oncall."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BeforeValidator, Field

from alerting.tracebacks.log_text import failure_in_log
from alerting.tracebacks.trace import Trace, make_trace, trace_key
from exporter.settings import Section

Id = Annotated[str, Field(min_length=1, max_length=1000)]


def _encodable(value: object) -> object:
    """Replaces lone surrogates, which Python uses for undecodable bytes, so that the text can be encoded as UTF-8."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


class Callback(Section):
    dag_id: Id
    run_id: Id
    task_id: Id | None = None
    map_index: int | None = None
    try_number: int | None = None
    traceback: Annotated[str | None, BeforeValidator(_encodable)] = None
    log: Annotated[str | None, BeforeValidator(_encodable)] = None
    """The end of the task's log so far."""

    def traces(self, secrets: Iterable[str]) -> dict[str, Trace]:
        if not (self.task_id and (trace := self._trace(secrets))):
            return {}
        map_index = -1 if self.map_index is None else self.map_index
        key = trace_key(self.dag_id, self.run_id, self.task_id, map_index, self.try_number)
        return {key: trace}

    def _trace(self, secrets: Iterable[str]) -> Trace | None:
        logged = failure_in_log(self.log or "")
        if logged and not logged.certain:
            logged = None
        if self.traceback:
            return make_trace(self.traceback, secrets, logged.output if logged else "")
        return logged.trace(secrets) if logged else None

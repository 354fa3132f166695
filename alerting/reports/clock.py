"""When reports are due. A request is a record in the state, so any replica can take one and the leader posts it."""

from alerting.isolation import isolated
from alerting.reports.reporter import Report, Reporter
from alerting.store.state import State
from exporter.errors import SourceError
from exporter.evaluation import Evaluation
from exporter.settings import HOUR, MINUTE

PERIODS = {Report.HOURLY: HOUR, Report.FRESHNESS: 15 * MINUTE}
_REQUESTED = "requested report"


class ReportClock:
    def __init__(self, now: float) -> None:
        self._last = now

    def struck(self, now: float) -> list[Report]:
        """The reports whose period has begun since the last call."""
        last, self._last = self._last, now
        return [report for report, period in PERIODS.items() if now // period > last // period]


def request(report: Report, state: State) -> None:
    state.put(_REQUESTED, report, True)


def post_requested(reporter: Reporter, snapshot: Evaluation, state: State) -> None:
    """And those whose time the state keeps."""
    for name in state.keys(_REQUESTED):
        with isolated(f"the {name} report"):
            try:
                reporter.post(Report(name), snapshot, state)
            except SourceError:
                # The request stays until the first read is over.
                continue
        state.delete(_REQUESTED, name)
    reporter.post_due(snapshot, state)

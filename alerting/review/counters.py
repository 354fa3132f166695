"""Publishes incident statistics as Prometheus counters.

A replica counts only while it is the leader, so a sum over the replicas counts each event once.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from alerting.review.history import History, PastIncident
from alerting.review.punctuality import Outcome
from alerting.routes import Routes
from exporter.metrics import catalog
from exporter.metrics.metric import Metric, Sample
from exporter.problems.kind import About

_TIMES_OF_DAY = ("day", "night")
_BY_ROUTE = (
    catalog.INCIDENTS,
    catalog.ESCALATIONS,
    catalog.ACKNOWLEDGEMENTS,
    catalog.ACKNOWLEDGE_SECONDS,
    catalog.RECOVERIES,
    catalog.RECOVERY_SECONDS,
)


class _Increment(NamedTuple):
    time: float
    of: object
    """The page or incident id that the increment is for. It keeps equal increments at the same time distinct."""
    sample: Sample


class Counters:
    def __init__(self, routes: Routes) -> None:
        self._totals: dict[tuple[Metric, tuple[str, ...]], float] = defaultdict(float)
        self.samples: list[Sample] = []
        # Start every series at 0, because PromQL's `increase` misses the first value of a new series.
        for route in (route.label for route in routes):
            self._add(*(metric.sample(0, route) for metric in _BY_ROUTE))
            self._add(*(catalog.PAGES.sample(0, route, time) for time in _TIMES_OF_DAY))
        self._labels = {route.name: route.label for route in routes}

    def count(self, before: History | None, after: History, leading_since: float | None) -> None:
        old = before.incidents if before else {}
        changed = [each for key, each in after.incidents.items() if each is not old.get(key) and each != old.get(key)]
        if leading_since is not None:
            counted = {step for each in changed if each.id in old for step in self._increments(old[each.id])}
            current = {step for each in changed for step in self._increments(each) if step.time >= leading_since}
            self._add(*(step.sample for step in current - counted))
        self._add(
            *(catalog.DAG_RECOVERY_SECONDS.sample(0, each.subject) for each in changed if _is_open_dag_root_cause(each))
        )
        self._count_metric_days(before, after, leading_since)
        # Replace the list instead of changing it, because other threads read it.
        self.samples = [metric.sample(value, *labels) for (metric, labels), value in self._totals.items()]

    def _count_metric_days(self, before: History | None, after: History, leading_since: float | None) -> None:
        today = after.day_of(after.now)
        uncounted_from = before.day_of(before.now) if before and leading_since is not None else today
        for each in (each for each in after.project_days if each.day >= uncounted_from):
            for outcome in Outcome:
                self._add(
                    catalog.METRIC_DAYS.sample(getattr(each, outcome) * (each.day < today), each.project, outcome)
                )

    def _add(self, *samples: Sample) -> None:
        for metric, labels, value in samples:
            self._totals[metric, tuple(map(str, labels))] += value or 0

    def _increments(self, incident: PastIncident) -> Iterator[_Increment]:
        route = self._labels[incident.route]
        for page in incident.pages:
            yield _Increment(page.time, page, catalog.PAGES.sample(1, route, _TIMES_OF_DAY[page.at_night]))
            if page.escalation:
                yield _Increment(page.time, page, catalog.ESCALATIONS.sample(1, route))
        if incident.cause:
            return
        samples = [(incident.opened, catalog.INCIDENTS.sample(1, route))]
        if (answered := incident.acknowledged_at) is not None:
            samples.append((answered, catalog.ACKNOWLEDGEMENTS.sample(1, route)))
            samples.append((answered, catalog.ACKNOWLEDGE_SECONDS.sample(incident.seconds_to_acknowledge, route)))
        if (ended := incident.ended) is not None and (seconds := incident.seconds_to_recover) is not None:
            samples.append((ended, catalog.RECOVERIES.sample(1, route)))
            samples.append((ended, catalog.RECOVERY_SECONDS.sample(seconds, route)))
            if incident.kind.about is About.DAG:
                samples.append((ended, catalog.DAG_RECOVERY_SECONDS.sample(seconds, incident.subject)))
        yield from (_Increment(time, incident.id, sample) for time, sample in samples)


def _is_open_dag_root_cause(incident: PastIncident) -> bool:
    return incident.live and incident.cause is None and incident.kind.about is About.DAG

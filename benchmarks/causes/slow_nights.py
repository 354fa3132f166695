"""Makes one task slow each night, to measure whether the metrics that it delays get an "at risk" warning in time."""

from collections.abc import Iterator, Mapping
from math import ceil, inf, log
from random import Random
from statistics import median
from typing import NamedTuple

from benchmarks.causes.graph import random_graph
from benchmarks.causes.nights import DAYS, TONIGHT, Nights, RunKey
from exporter.checks.freshness import judge_freshness
from exporter.evaluate import Judge, evaluate
from exporter.feed import Reading
from exporter.model.freshness import FreshnessFacts, Latest, MetricFacts
from exporter.problems import kinds
from exporter.settings import DAY, HOUR, MINUTE
from exporter.settings import UTC as UTC_ZONE
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.freshness.settings import FreshnessSettings
from exporter.thresholds import VerdictSettings

DAGS = 24
NOTICE = 30 * MINUTE
STEP = 10 * MINUTE
SLACK = 30 * MINUTE, 3 * HOUR
"""The least and the most time between a metric's usual arrival and its deadline."""
DELAY_SPREAD = 0.8
"""Delays are log-normal: two in three lie within a factor of 2.2 of their median."""


class Outcome(NamedTuple):
    """When one metric was due, arrived and got a warning, on one simulated night."""

    deadline: float
    arrived: float
    delay_began: float
    """When the slow task would otherwise have ended."""
    warned: float
    """When the first "at risk" warning came. `inf` if none did."""
    cause_named: bool
    """True if the first warning named the slow DAG as its root cause."""

    @property
    def late(self) -> bool:
        return self.arrived > self.deadline

    @property
    def foreseeable(self) -> bool:
        return self.late and self.delay_began <= self.deadline - NOTICE

    @property
    def warned_in_time(self) -> bool:
        return self.warned <= self.deadline - NOTICE


def slow_night(seed: int, median_delay: float) -> Iterator[Outcome]:
    """Simulates a night with one slow task, and yields the outcome of each metric.

    Each DAG that runs once a night produces one metric.
    """
    chance = Random(seed)
    dags = random_graph(chance, DAGS)
    slow_dag = chance.choice([dag_id for dag_id, dag in dags.items() if dag.needs_all])
    slow_task, delay = chance.choice(dags[slow_dag].work), chance.lognormvariate(log(median_delay), DELAY_SPREAD)
    nights = Nights(dags, seed, delays={(slow_dag, slow_task): delay})
    began = nights.fate(RunKey(slow_dag, 0), slow_task).end - delay

    deadlines, arrivals = {}, {}
    for dag_id in (dag_id for dag_id, dag in dags.items() if dag.needs_all):
        usual = median(nights.outcome(RunKey(dag_id, day)).end - day * DAY for day in DAYS[:-1])
        deadlines[dag_id] = ceil((usual + chance.uniform(*SLACK)) / STEP) * STEP
        arrivals[dag_id] = nights.outcome(RunKey(dag_id, 0)).end
    warnings = _first_warnings(nights, deadlines, arrivals)
    for dag_id, deadline in deadlines.items():
        warned, cause = warnings.get(dag_id, (inf, ""))
        yield Outcome(deadline, arrivals[dag_id], began, warned, cause == slow_dag)


def _first_warnings(
    nights: Nights, deadlines: Mapping[str, float], arrivals: Mapping[str, float]
) -> dict[str, tuple[float, str]]:
    """Returns the time of each metric's first "at risk" warning and the root cause that it named, by producing DAG."""
    projects = {dag_id: {"delay": f"{deadline - TONIGHT:.0f}s"} for dag_id, deadline in deadlines.items()}
    settings = FreshnessSettings.model_validate(
        {"database_url": "sqlite://", "query": "-", "produced_by": "{project}", "projects": projects}
    )
    judge = Judge(VerdictSettings(), AirflowSettings.model_validate({"database_url": "sqlite://"}))
    warnings: dict[str, tuple[float, str]] = {}
    last = max(min(deadlines[dag_id], arrivals[dag_id]) for dag_id in deadlines)
    for now in range(int(TONIGHT), int(last), int(STEP)):
        metrics = tuple(
            MetricFacts(dag_id, "metric", Latest(TONIGHT - (1 if arrived <= now else 2) * DAY, True), False, now)
            for dag_id, arrived in arrivals.items()
        )
        evaluation = evaluate(
            Reading("airflow", judge.judge(nights.facts(now))),
            freshness=Reading("freshness", judge_freshness(FreshnessFacts(now, metrics), settings, UTC_ZONE)),
        )
        problems = {problem.id: problem for problem in evaluation.problems}
        for problem in problems.values():
            if problem.kind is kinds.AT_RISK:
                warnings.setdefault(problem.project, (now, problems[problem.cause or problem.id].subject))
    return warnings

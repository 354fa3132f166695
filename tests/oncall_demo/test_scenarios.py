"""What the real exporter makes of each scenario, at any time of day and however long the demo has run."""

import re
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from exporter.metrics.exposition import Exposition
from exporter.settings import DAY, HOUR, MINUTE
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from tests.oncall_demo.watching import at, watching


class Gauges:
    def __init__(self, exposition):
        self._text = exposition.decode()

    def values(self, name, by="dag_id", **labels):
        """The highest for each value of the label `by`."""
        lines = "\n".join(re.findall(rf"\nairflow_oncall_{name}\b.*", self._text))
        samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
        samples.sort(key=lambda sample: sample.value)
        return {sample.labels.get(by): sample.value for sample in samples if labels.items() <= sample.labels.items()}

    def raised(self, name, by="dag_id", **labels):
        return {key for key, value in self.values(name, by, **labels).items() if value > 0}


@contextmanager
def watching_gauges(scenario, opened, folder, start=None):
    """Yields a function that winds the warehouse to a moment and returns the gauges there."""
    exposition = Exposition()
    with watching(build_world(scenario, opened), start or opened, folder) as evaluation_at:

        def gauges_at(moment):
            gauges = Gauges(exposition.render(evaluation_at(moment)))
            assert gauges.raised("source_up", "source") == {"airflow", "freshness", "workers"}
            return gauges

        yield gauges_at


def incidents(gauges):
    """Who has each kind of trouble."""
    streaks = gauges.values("dag_failure_streak")
    failing = gauges.raised("dag_failing")
    reasons = ("leftover", "no_heartbeat", "queued", "pool_full", "scheduled", "too_long")
    return {
        "one-off": {dag_id for dag_id, runs in streaks.items() if runs == 1},
        "broken for several runs": {dag_id for dag_id, runs in streaks.items() if runs > 2},
        "green with a failed task": failing & gauges.raised("dag_last_run_state", state="success"),
        "failed with no failed task": failing - gauges.raised("task_failed"),
        "failed task in an unfinished run": gauges.raised("run_failure_info", status="unfinished"),
        "blocked tasks": gauges.raised("run_blocked_tasks") & failing,
        **{f"stuck: {reason}": gauges.raised("task_stuck_seconds", reason=reason) for reason in reasons},
        "running long": gauges.raised("dag_long_running"),
        "no baseline": gauges.values("dag_has_baseline").keys() - gauges.raised("dag_has_baseline"),
        "getting slower": gauges.raised("dag_getting_slower"),
        "about to overrun": gauges.raised("dag_about_to_overrun"),
        "erratic": {dag_id for dag_id, spread in gauges.values("dag_spread_ratio").items() if spread > 0.15},
        "overdue": gauges.raised("dag_overdue_seconds"),
        "blocked at max_active_runs": gauges.raised("dag_blocked_seconds"),
        "paused": gauges.raised("dag_paused"),
        "import error": gauges.raised("dag_import_error"),
        "full pool": gauges.raised("pool_full", "pool"),
        "stalled queue": gauges.raised("queue_stalled", "queue"),
        "retries": gauges.raised("dag_retries"),
        "a sensor that waits too long": gauges.raised("task_waiting_seconds") & gauges.raised("dag_long_running"),
        "late metric": gauges.raised("product_metric_stale", "project")
        - gauges.raised("product_metric_missing", "project"),
        "missing metric": gauges.raised("product_metric_missing", "project"),
        "too few workers": gauges.raised("workers_short"),
    }


def absent_kinds(gauges):
    return [kind for kind, subjects in incidents(gauges).items() if not subjects]


@pytest.mark.parametrize("opened", ["2027-03-01T00:00:07", "2027-03-04T06:20:59", "2027-10-31T17:43:30"])
def test_the_bad_night_has_a_few_of_every_kind_of_incident_at_any_time_of_day(opened, tmp_path):
    with watching_gauges(Scenario.BAD_NIGHT, at(opened), tmp_path) as gauges_at:
        failing = []
        for later in (0, 7 * MINUTE, 19 * MINUTE):
            gauges = gauges_at(at(opened) + later)
            assert absent_kinds(gauges) == []
            cascade = gauges.raised("dag_tag_info", tag="orders")
            assert {kind: subjects for kind, subjects in incidents(gauges).items() if len(subjects - cascade) > 4} == {}
            failing.append(gauges.raised("dag_failing") - cascade)
            assert len(failing[-1]) <= 6
        assert failing[0] - failing[-1], "a DAG has recovered"
        assert failing[-1] - failing[0], "another has failed"
        assert gauges.values("workers_active") == {None: 2}
        assert gauges.values("scheduler_silent") == {None: 0}


@pytest.mark.parametrize("days", [3, 26])
def test_the_bad_night_never_ends(days, tmp_path):
    opened = at("2027-03-02T11:11:11")
    start = opened + days * DAY
    with watching_gauges(Scenario.BAD_NIGHT, opened, tmp_path, start) as gauges_at:
        for later in (0, 9.3 * HOUR):
            assert absent_kinds(gauges_at(start + later)) == []


def test_all_well_has_no_problem_at_any_hour_of_a_heavy_monday_but_every_shape_of_dag(tmp_path):
    opened = at("2027-02-28T22:30:00")
    with watching(build_world(Scenario.ALL_WELL, opened), opened, tmp_path) as evaluation_at:
        # The 24th step falls amid the orders pipeline's runs.
        for step in range(27):
            evaluation = evaluation_at(opened + step * 58 * MINUTE)
            assert evaluation.problems == (), step
    gauges = Gauges(Exposition().render(evaluation))
    assert {kind: subjects for kind, subjects in incidents(gauges).items() if subjects} == {}
    assert not gauges.raised("dag_long_runs")
    assert len(gauges.values("dag_info")) == 190
    assert len(gauges.values("product_metric_stale", "project")) == 25
    assert len(gauges.values("task_position", "task_id", dag_id="replicate_tables")) == 200
    assert gauges.values("dag_has_edges").keys() - gauges.raised("dag_has_edges") == {"legacy_mainframe"}
    assert gauges.raised("dag_tag_info", "tag", dag_id="sales.eu.hourly") == {"reports", "tier1"}
    assert gauges.raised("dag_owner_info", "owner", dag_id="etl_payments") == {"finance", "data-eng"}

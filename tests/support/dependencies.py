"""Small DAGs that wait for each other, with their runs written out by hand. Days count back from today, which is 0."""

from datetime import UTC, datetime

from exporter.checks.freshness import judge_freshness
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model.edges import Sensor
from exporter.model.freshness import FreshnessFacts, Latest, MetricFacts
from exporter.settings import DAY, HOUR, MINUTE, validate
from exporter.settings import UTC as UTC_ZONE
from exporter.sources.freshness.settings import FreshnessSettings
from tests.support.facts import airflow_facts, dag_facts, judge, run, structure, task
from tests.support.gauges import evaluation_of

MIDNIGHT = datetime(2026, 11, 4, tzinfo=UTC).timestamp()
SENSOR = "ExternalTaskSensor"


def at(hour, minute=0, day=0):
    return MIDNIGHT + day * DAY + hour * HOUR + minute * MINUTE


def ran(due, *tasks, state=None, **fields):
    """A run with its tasks. Its state and its end follow from theirs."""
    states = {each.state for each in tasks}
    over = states <= {"success", "failed", "upstream_failed", "skipped"}
    state = state or ("running" if not over else "success" if states == {"success"} else "failed")
    return run(state, due, max(each.ended or due for each in tasks) - due, **fields), list(tasks)


def loaded(due, minutes=20, state="success", **fields):
    """Of a source, whose `extract` works and whose `load` takes no time."""
    end = due + minutes * MINUTE
    if state == "running":
        return ran(due, task("extract", state, due), task("load", "none"), **fields)
    load = task("load", state, end, end) if state == "success" else task("load", "upstream_failed", None, end)
    return ran(due, task("extract", state, due, end), load, **fields)


def sensed(due, until=None, state="success", **fields):
    """Of a mart, whose `wait` ends then and whose `build` takes ten minutes."""
    if state not in ("success", "failed"):
        return ran(due, task("wait", state, due, operator=SENSOR), task("build", "none"), **fields)
    end = max(due, until or 0) + 5
    build = task("build", state, end, end + 600) if state == "success" else task("build", "upstream_failed", None, end)
    return ran(due, task("wait", state, due, end, operator=SENSOR), build, **fields)


def timed_out(due, minutes=45):
    """Of a mart whose sensor has waited in vain. A sensor that fails at once has seen a failure, or has crashed."""
    return sensed(due, due + minutes * MINUTE, "failed")


def dag(dag_id, schedule, runs, edges=None, **fields):
    return dag_facts([each for each, _ in runs], dict(runs), dag_id, schedule, edges, **fields)


def source(*today, dag_id="ingest", hour=1, days=7, edges=None, **fields):
    past = [loaded(at(hour, day=-day)) for day in range(1, days + 1)]
    return dag(dag_id, f"0 {hour} * * *", _replaced(past, today), edges or structure({"extract": ["load"]}), **fields)


def mart(*today, dag_id="mart", hour=2, days=7, after=("ingest", ("load",)), passes=(1, 20), **fields):
    """On other days its sensor has passed at once, or else at the hour and minute of `passes`."""
    past = [sensed(at(hour, day=-day), at(*passes, day=-day)) for day in range(1, days + 1)]
    edges = structure({"wait": ["build"]}, sensors=(Sensor("wait", *after),))
    return dag(dag_id, f"0 {hour} * * *", _replaced(past, today), edges, **fields)


def _replaced(past, runs):
    return list({each[0].due: each for each in (*past, *runs)}.values())


def problems_at(now, *dags, **facts):
    """By id, without those that are only for information."""
    problems = evaluation_of(judge(airflow_facts(*dags, now=now, **facts))).problems
    return {problem.id.split(":scheduled__")[0]: problem for problem in problems if problem.severity != "info"}


def causes_at(now, *dags, **facts):
    """Ids go without their runs."""
    problems = problems_at(now, *dags, **facts)
    return {name: problem.cause and problem.cause.split(":scheduled__")[0] for name, problem in problems.items()}


def freshness_settings(**keys):
    given = {"database_url": "sqlite://", "query": "-", "delay": "4h", "produced_by": "mart"} | keys
    return validate(FreshnessSettings, given, "the test")


def with_a_metric(now, *dags, read=None, latest=MIDNIGHT - 2 * DAY, **keys):
    """An evaluation in which Shop / revenue needs today's run by 04:00."""
    facts = FreshnessFacts(now, (MetricFacts("Shop", "revenue", Latest(latest, True), False, read or now),))
    return evaluate(
        Reading("airflow", judge(airflow_facts(*dags, now=now)), None, True),
        freshness=Reading("freshness", judge_freshness(facts, freshness_settings(**keys), UTC_ZONE), None, True),
    )


BROKEN = source(loaded(at(1), state="failed"))
WELL = source(loaded(at(1)))
GAVE_UP = sensed(at(2), state="failed")
TIMED_OUT = timed_out(at(2))
WAITS = sensed(at(2), state="up_for_reschedule")
EXPLAINED = {"failing:ingest": None, "failing:mart": "failing:ingest"}

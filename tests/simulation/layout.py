"""Draws a night's DAG graph, routes and rotas from its seed."""

from tests.simulation.airflow import DAY, Dag, Sensor, TaskSpec
from tests.simulation.teams import ALWAYS, NEVER, Config, DailySpan, Match, Rota, Route, Shift, Window

MINUTE = 60
TEAMS = ("team-a", "team-b", "team-c")
PERIODS = {30: (10, 20, 30), 60: (10, 15, 20, 30), 180: (10, 20)}
"""By the seconds in a tick, the periods in ticks that divide an hour."""
LONGEST_RUN = 4
"""Of one DAG's own tasks, in ticks."""


def make_dags(random, pace):
    """Families of DAGs that share a schedule and wait for each other, and three DAGs that are only triggered."""
    dags, scheduled = [], random.randint(17, 21)
    while len(dags) < scheduled:
        period, depths = random.choice(PERIODS[pace]), {}
        offset = random.randrange(0, period, 2)
        for _ in range(min(random.choice([1, 2, 3, 5, 8]), scheduled - len(dags))):
            possible = [dag for dag, depth in depths.items() if depth < 3]
            upstream = random.sample(possible, min(len(possible), random.choice([0, 1, 1, 1, 1, 2])))
            depth = max((depths[dag] + 1 for dag in upstream), default=0)
            dags.append(_make_dag(random, len(dags), upstream, depth, period, offset))
            depths[dags[-1]] = depth
    for _ in range(3):
        dags.append(_make_dag(random, len(dags), [], 0, None, 0))
    dags[-1].tags += ("hidden-conf",)
    if not any(spec.sensor for dag in dags for spec in dag.tasks.values()):
        return make_dags(random, pace)
    return dags


def _make_dag(random, number, upstream, depth, period, offset):
    extract, load, audit, tidy = (f"{name}{number:02}" for name in ("extract", "load", "audit", "tidy"))
    usual_wait, specs = depth * LONGEST_RUN, []
    timeout = usual_wait + LONGEST_RUN + random.randint(3, 10) if random.random() < 0.2 else None
    for dag in upstream:
        awaited = random.choice(["", dag.dag_id.replace("dag", "load"), dag.dag_id.replace("dag", "load")])
        sensor = Sensor(dag, awaited, usual_wait + random.randint(2, 16), fails_fast=random.random() < 0.4)
        specs.append(TaskSpec(f"wait{number:02}_{dag.dag_id[3:]}", sensor=sensor))
    specs += [
        TaskSpec(extract, tuple(spec.task_id for spec in specs), random.randint(1, 2), random.choice([0, 0, 0, 1])),
        TaskSpec(load, (extract,), instances=random.choice([1, 1, 1, 4])),
    ]
    if random.random() < 0.5:
        specs.append(TaskSpec(audit, ticks=random.randint(1, 3)))
    if random.random() < 0.12:
        specs.append(TaskSpec(tidy, tuple(spec.task_id for spec in specs), all_done=True))
    tags = tuple(tag for tag in ("reports", "sandbox") if random.random() < 0.2)
    tasks = {spec.task_id: spec for spec in specs}
    return Dag(f"dag{number:02}", random.choice(TEAMS), tags, tasks, period, offset, timeout)


def make_config(random, start, length):
    rotas = [_make_rota(random, name, start, length) for name in "ABC"]
    routes = {
        route.name: route for route in (make_route(random, start, length, rotas) for _ in range(random.randrange(5)))
    }
    top = Route("", None, "CTOP", rotas[0], ALWAYS, 15 * MINUTE)
    windows = (make_window(random, start, length),) if random.random() < 0.25 else ()
    return Config((*routes.values(), top), windows)


def make_route(random, start, length, rotas):
    match = random.choice([Match("owner", "team-b"), Match("owner", "team-c"), Match("tag", "reports")])
    edge = _minute_within(random, start, length) % DAY
    hours = random.choice([ALWAYS, ALWAYS, ALWAYS, DailySpan(edge, DAY // 2), DailySpan(edge + DAY // 2, DAY // 2)])
    if random.random() < 0.15:
        match, hours = Match("tag", "sandbox"), NEVER
    channel = random.choice(["CTOP", "CONE", "CTWO"])
    return Route(match.value, match, channel, random.choice(rotas), hours, random.choice([10, 15, 30]) * MINUTE)


def make_window(random, start, length):
    span = DailySpan(_minute_within(random, start, length) % DAY, max(5, length // 3 // MINUTE) * MINUTE)
    return Window(Match("owner", random.choice(TEAMS)), span, downstream=random.random() < 0.35)


def _make_rota(random, name, start, length):
    """It may have a handover during the night, and a time before it in which nobody is on duty."""
    first, last = start - 30 * DAY, start + 1000 * DAY
    handover = _minute_within(random, start, length)
    gap = random.choice([0, 0, 0, length // 8 // MINUTE * MINUTE])
    shifts = (Shift(first, handover - gap, f"U{name}1"), Shift(handover, last, f"U{name}2"))
    if random.random() < 0.5:
        shifts = (Shift(first, last, f"U{name}1"),)
    return Rota(name, shifts, f"U{name}9" if random.random() < 0.7 else None)


def _minute_within(random, start, length):
    return int(start + random.randrange(length)) // MINUTE * MINUTE

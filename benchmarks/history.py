"""Measures the CPU time to load and refresh 400 days of incident history: `python -m benchmarks.history`."""

import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import insert

from alerting.review.figures import last_days
from alerting.review.history import History
from alerting.routes import Routes
from alerting.settings import AlertingSettings
from alerting.store.state import State
from alerting.store.store import StateStore
from alerting.store.tables import EventRow, IncidentRow, MetricDay
from exporter.settings import DAY, HOUR, MINUTE

DAYS, INCIDENTS_A_DAY, DAGS, PROJECTS = 400, 50, 190, 25
NOW = datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp()
_STORY = ("opened", "failed", "mentioned", "acknowledged", "status")


def fill(state: State) -> None:
    blank: dict[str, object] = {"run_id": "", "problem_id": "", "detail": "", "url": "", "details": {}}
    incidents, events = [], []
    for number in range(DAYS * INCIDENTS_A_DAY):
        opened, dag_id = NOW - HOUR - number * DAY / INCIDENTS_A_DAY, f"dag_{number % DAGS}"
        life = {"opened": opened, "status": "over", "status_since": opened + HOUR, "closed": opened + HOUR}
        about = {"kind": "failing", "subject": dag_id, "severity": "page", "labels": {"dag": dag_id}}
        incidents.append({"id": str(number), **life, **about, **blank})
        event = {"incident_id": str(number), "by": "duty-a", "data": {}}
        events += [event | {"type": what, "time": opened + step * MINUTE} for step, what in enumerate(_STORY)]
    counts = {"outcomes": {}, "on_time": 9, "late": 1, "unknown": 0}
    days = [
        {"day": f"{datetime.fromtimestamp(NOW - back * DAY, UTC):%F}", "project": f"project_{project}", **counts}
        for back in range(DAYS)
        for project in range(PROJECTS)
    ]
    for table, rows in ((IncidentRow, incidents), (EventRow, events), (MetricDay, days)):
        state.session.execute(insert(table), rows)


def show(what: str, work: Callable[[], object]) -> None:
    began = time.process_time()
    work()
    print(f"{what:<28} {1000 * (time.process_time() - began):7.1f} ms of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store, routes = StateStore(Path(folder), lambda: NOW), Routes(AlertingSettings())
        with store.transaction() as state:
            fill(state)
        with store.transaction() as state:
            history = History.read(state, routes)
            show("full read, once a day", lambda: History.read(state, routes))
            show("a step with no change", lambda: history.refreshed(state, routes))
            state.now += 2 * MINUTE
            history.refreshed(state, routes)
            show("a step with a change", lambda: history.refreshed(state, routes))
        show("figures of 7 days", lambda: last_days(history, 7))
        show("figures of 400 days", lambda: last_days(history, DAYS))


if __name__ == "__main__":
    main()

"""The weekly report: each channel's incident statistics from Monday to Sunday."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from alerting.inventory import Inventory
from alerting.review.figures import Figures, figures_of
from alerting.review.flaky import stored_flaky_tasks
from alerting.review.history import History
from alerting.review.wording import cost_text, figure_lines, flaky_text, punctuality_text
from alerting.routes import Route, Routes
from alerting.store.state import State
from alerting.templates.renderer import Draft

POSTED_AT = timedelta(hours=9)
"""The time on Monday at which the report is posted."""
_WEEK = timedelta(weeks=1)
_RECORD = "weekly report"


def due_weekly(routes: Routes, state: State) -> Iterator[Draft]:
    """Yields each weekly report that is due, and records that in `state`, so that it is yielded only once.

    A report that was missed on Monday is posted late. None is posted when the service starts for the first time.
    """
    for channel in routes.channels:
        monday = _monday_of(datetime.fromtimestamp(state.now, channel.timezone) - POSTED_AT)
        last = state.get(_RECORD, channel.name)
        if last != str(monday):
            # Also when the marker is in the future, as after a clock that jumped ahead has been set back.
            state.put(_RECORD, channel.name, str(monday))
            is_due = last is not None and last < str(monday)
            if is_due and (figures := _week_from(monday - _WEEK, channel, routes, state)):
                yield _draft(f"weekly-{monday}", channel, figures, routes, state)


def weekly_by_hand(routes: Routes, state: State) -> Iterator[Draft]:
    """Yields the report on the last full week or, in the service's first week, on that week so far."""
    for channel in routes.channels:
        monday = _monday_of(datetime.fromtimestamp(state.now, channel.timezone))
        weeks = (_week_from(start, channel, routes, state) for start in (monday - _WEEK, monday))
        if figures := next(filter(None, weeks), None):
            yield _draft(f"weekly-by-hand-{state.now}", channel, figures, routes, state)


def _monday_of(local: datetime) -> date:
    return local.date() - timedelta(days=local.weekday())


def _week_from(monday: date, channel: Route, routes: Routes, state: State) -> Figures | None:
    """Returns the channel's figures for the week from `monday`.

    None if that week ended before the service first ran.
    """
    since, until = (datetime.combine(day, time(0), channel.timezone).timestamp() for day in (monday, monday + _WEEK))
    history = History.read(state, routes, since)
    if history.attendance is None or history.attendance.first >= until:
        return None
    names = [route.name for route in routes if routes.channel_of(route) is channel]
    return figures_of(history, since, until if until <= state.now else None, names, channel.timezone)


def _draft(key: str, channel: Route, figures: Figures, routes: Routes, state: State) -> Draft:
    inventory = Inventory.read(state)
    first, last = (datetime.fromtimestamp(each, channel.timezone) for each in (figures.since, figures.until - 1))
    context = {
        "days": f"{first.day} {first:%b} to {last.day} {last:%b %Y}",
        "figures": figure_lines(figures),
        "dags": [{"name": each.dag_id, "cost": cost_text(each)} for each in figures.costliest],
        "flaky": [
            each._asdict() | {"cost": flaky_text(each.retried_runs, each.runs, each.lost_seconds)}
            for each in stored_flaky_tasks(state, figures.until - _WEEK.total_seconds())
            if routes.channel_of(routes.of(inventory.of_dag(each.dag_id))) is channel
        ],
        "projects": [
            {"name": each.project, "on_time": punctuality_text(each), "flawless": not (each.late or each.unknown)}
            for each in figures.projects
        ],
    }
    return Draft(f"{key}@{channel.name}", "weekly", context, route=channel.name)

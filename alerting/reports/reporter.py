"""Queues the reports in the outbox. A channel gets each hourly or freshness report once, however often a DAG asks."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from enum import StrEnum

from pydantic import ValidationError

from alerting.dispatch.rule import PagingState
from alerting.inventory import Inventory
from alerting.isolation import isolated
from alerting.matching import Labels
from alerting.overview import Overview, WhoIsPaged, uncovered_symptoms
from alerting.reports.freshness import ReportDay, freshness_drafts
from alerting.reports.handover import Handover
from alerting.reports.hourly import hourly_context, problem_item, worth_a_reminder
from alerting.reports.weekly import due_weekly, weekly_by_hand
from alerting.routes import Route, Routes
from alerting.settings import AlertingSettings
from alerting.store.state import State
from alerting.templates.renderer import Draft, Renderer
from exporter.errors import ConfigError, SourceError
from exporter.evaluation import Evaluation
from exporter.settings import DAY, HOUR, MINUTE


class Report(StrEnum):
    HOURLY = "hourly"
    FRESHNESS = "freshness"
    HANDOVER = "handover"
    WEEKLY = "weekly"


PERIODS = {Report.HOURLY: HOUR, Report.FRESHNESS: 15 * MINUTE}
_REQUESTED = "requested report"


class ReportClock:
    def __init__(self, now: float) -> None:
        self._last = now

    def due(self, now: float) -> list[Report]:
        """Returns the periodic reports for which a new period, such as a new hour, has begun since the last call."""
        last, self._last = self._last, now
        return [report for report, period in PERIODS.items() if now // period > last // period]


def request(report: Report, state: State) -> None:
    """Stores a request for a report in the state. Any replica can accept a request, and the leader posts the report."""
    state.put(_REQUESTED, report, True)


def has_requests(state: State) -> bool:
    return bool(state.keys(_REQUESTED))


def require_first_read(report: Report, evaluation: Evaluation) -> None:
    if not _has_read(report, evaluation):
        raise SourceError("the first read is still under way; ask again in a moment")


def _has_read(report: Report, evaluation: Evaluation) -> bool:
    needed = {
        Report.HOURLY: (evaluation.airflow, evaluation.workers),
        Report.FRESHNESS: (evaluation.freshness,),
        Report.HANDOVER: evaluation.readings,
        Report.WEEKLY: (),
    }
    return all(reading.tried for reading in needed[report] if reading)


def _suffixed(key: str, channel: Route) -> str:
    return f"{key}@{channel.name}" if channel.name else key


class Reporter:
    def __init__(
        self, settings: AlertingSettings, routes: Routes, renderer: Renderer, secrets: Collection[str]
    ) -> None:
        self._settings, self._routes, self._renderer, self._secrets = settings, routes, renderer, secrets
        self._handover = Handover(settings, routes, secrets)

    def preview(self, report: Report, evaluation: Evaluation, state: State | None, now: float) -> list[str]:
        """Returns the report's messages as text, with no mentions and without posting them.

        The list is empty if there is nothing to report.
        """
        overview = Overview.read(self._settings, self._routes, state)
        if report is Report.FRESHNESS:
            drafts = self._freshness_drafts(ReportDay(key="preview"), evaluation, now, lambda project: True)[1]
        elif report is Report.HANDOVER:
            drafts = list(self._handover.by_hand(evaluation, overview, state, now))
        elif report is Report.WEEKLY:
            drafts = list(weekly_by_hand(self._routes, state)) if state else []
        else:
            answers = overview.of(evaluation, now)
            roots = worth_a_reminder(evaluation.problems, answers, uncovered_symptoms(evaluation, answers)).values()
            items = [problem_item(problems, answers[problems[0].id], now, self._secrets) for problems in roots]
            context = hourly_context(items) | {"now": now, "mention": False, "on_duty": None}
            drafts = [Draft("preview", "hourly", context)] if items else []
        return [self._renderer.render(draft.template, draft.context) for draft in drafts]

    def post(
        self, report: Report, evaluation: Evaluation, overview: Overview, state: State, *, by_hand: bool = False
    ) -> list[str]:
        """Queues a report, and returns its messages' keys. With `by_hand`, it is posted even outside its usual time."""
        require_first_read(report, evaluation)
        if report is Report.HANDOVER:
            return self._send(self._handover.by_hand(evaluation, overview, state, state.now), state)
        if report is Report.WEEKLY:
            return self._send(weekly_by_hand(self._routes, state), state)
        drafts = [
            draft._replace(route=channel.name)
            for channel in self._routes.channels
            for draft in (
                self._hourly(channel, evaluation, overview, state, by_hand)
                if report is Report.HOURLY
                else self._freshness(channel, evaluation, state, by_hand)
            )
        ]
        return self._send(drafts, state)

    def post_due(self, evaluation: Evaluation, overview: Overview, state: State, just_paged: Collection[str]) -> None:
        """Queues the reports that were requested, and the handover note and weekly report if they are due.

        `just_paged` names the people who have just been paged, whom the handover note does not mention again.
        """
        for name in state.keys(_REQUESTED):
            # A request is kept until the sources have been read for the first time.
            if name not in list(Report) or _has_read(Report(name), evaluation):
                with isolated(f"the {name} report"):
                    self.post(Report(name), evaluation, overview, state)
                state.delete(_REQUESTED, name)
        if self._settings.reports.handover and _has_read(Report.HANDOVER, evaluation):
            with isolated("the handover note"):
                self._send(self._handover.due(evaluation, overview, state, just_paged), state)
        if self._settings.reports.weekly:
            with isolated("the weekly report"):
                self._send(due_weekly(self._routes, state), state)

    def _send(self, drafts: Iterable[Draft], state: State) -> list[str]:
        keys = []
        for draft in drafts:
            self._renderer.send(draft, state)
            keys.append(draft.key)
        return keys

    def _goes_to(self, labels: Labels, channel: Route) -> bool:
        return self._routes.channel_of(self._routes.of(labels)) is channel

    def _hourly(
        self, channel: Route, evaluation: Evaluation, overview: Overview, state: State, by_hand: bool
    ) -> Iterator[Draft]:
        now = state.now
        key = _suffixed(f"hourly-by-hand-{now}" if by_hand else f"hourly-{now // HOUR:.0f}", channel)
        if state.message(key):
            return
        answers = overview.of(evaluation, now)
        problems = [each for each in evaluation.problems if self._goes_to(answers[each.id].labels, channel)]
        roots = worth_a_reminder(problems, answers, uncovered_symptoms(evaluation, answers))
        pages = any(answers[each[0].id].is_page for each in roots.values())

        record, listed = _suffixed("listed", channel), sorted(json.dumps(key) for key in roots)
        listed_before = state.get(Report.HOURLY, record, [])
        state.put(Report.HOURLY, record, listed)
        # A notice, such as a DAG getting slower, can last for weeks. An unchanged list of notices is posted once a day.
        same_notices = not pages and listed == listed_before and not by_hand
        posted_today = abs(now - state.get(Report.HOURLY, _suffixed("posted", channel), 0)) < DAY
        if not roots or (same_notices and posted_today):
            return
        state.put(Report.HOURLY, _suffixed("posted", channel), now // HOUR * HOUR)

        items = [problem_item(each, answers[each[0].id], now, self._secrets) for each in roots.values()]
        route = _route_to_page(
            answers[each[0].id] for key, each in roots.items() if json.dumps(key) not in listed_before
        )
        context = {"now": now, "mention": route is not None, "on_duty": (route or channel).on_duty(now)}
        yield Draft(key, "hourly", hourly_context(items) | context)

    def _freshness(self, channel: Route, evaluation: Evaluation, state: State, by_hand: bool) -> Iterator[Draft]:
        date, within_hours = self._settings.freshness_day(state.now)
        # The check DAG requests this report all day, even if no freshness source is configured.
        if not by_hand and not (within_hours and evaluation.freshness):
            return
        key, record = _suffixed(f"freshness-{date}", channel), _suffixed("day", channel)
        try:
            saved = ReportDay.model_validate(state.get(Report.FRESHNESS, record))
        except ValidationError:
            saved = None
        day = saved if saved and saved.key == key else ReportDay(key=key)

        inventory = Inventory.read(state).updated(evaluation)

        def is_ours(project: str) -> bool:
            return self._goes_to(inventory.of_project(project), channel)

        verdicts = evaluation.freshness and evaluation.freshness.value
        # While a source cannot be read, its projects are unknown. So notify the default channel, and each channel that
        # has had the report before.
        blind = not verdicts or verdicts.blind_sources
        projects = verdicts.projects if verdicts else ()
        concerned = any(map(is_ours, projects)) or (blind and (saved or not channel.name))
        if concerned or day.posted:
            day, drafts = self._freshness_drafts(day, evaluation, state.now, is_ours)
            state.put(Report.FRESHNESS, record, day.model_dump(mode="json"))
            yield from drafts

    def _freshness_drafts(
        self, day: ReportDay, evaluation: Evaluation, now: float, is_ours: Callable[[str], bool]
    ) -> tuple[ReportDay, list[Draft]]:
        if (reading := evaluation.freshness) is None:
            raise ConfigError("the freshness report needs the `freshness` section of the config")
        if verdicts := reading.value:
            ours = tuple(metric for metric in verdicts.metrics if is_ours(metric.project))
            unknown = tuple(metric for metric in verdicts.unknown if is_ours(metric.project))
            reading = replace(reading, value=replace(verdicts, metrics=ours, unknown=unknown))
        return freshness_drafts(day, reading, now, self._secrets)


def _route_to_page(new_in_the_report: Iterable[WhoIsPaged]) -> Route | None:
    """Returns the route whose person on duty the report must mention, or None if nobody must be mentioned.

    That is the route of the first problem that should page but has no stored incident, as when `serve` is down. Nothing
    else would page for that problem.
    """
    unseen = (each for each in new_in_the_report if each.is_page and not each.stored)
    return next((each.paging.route for each in unseen if each.paging.state is PagingState.DUE), None)

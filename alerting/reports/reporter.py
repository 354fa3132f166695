"""Puts reports in the outbox, one for each channel, once however many clocks ask for them."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from enum import StrEnum

from pydantic import ValidationError

from alerting.incidents.answers import Answers
from alerting.inventory import Inventory
from alerting.isolation import isolated
from alerting.matching import Labels
from alerting.reports.freshness import ReportDay, freshness_drafts
from alerting.reports.handover import Handover
from alerting.reports.hourly import hourly_context, problem_item, worth_a_reminder
from alerting.reports.weekly import due_weekly, weekly_by_hand
from alerting.routes import Route, Routes
from alerting.settings import AlertingSettings
from alerting.store.state import State
from alerting.templates.draft import Draft
from alerting.templates.renderer import Renderer
from exporter.errors import ConfigError, SourceError
from exporter.evaluation import Evaluation
from exporter.problems.kind import Severity
from exporter.settings import DAY, HOUR


class Report(StrEnum):
    HOURLY = "hourly"
    FRESHNESS = "freshness"
    HANDOVER = "handover"
    WEEKLY = "weekly"


def require_first_read(report: Report, snapshot: Evaluation) -> None:
    if not _has_read(report, snapshot):
        raise SourceError("the first read is still under way; ask again in a moment")


def _has_read(report: Report, snapshot: Evaluation) -> bool:
    needed = {
        Report.HOURLY: (snapshot.airflow, snapshot.workers),
        Report.FRESHNESS: (snapshot.freshness,),
        Report.HANDOVER: snapshot.readings,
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

    def preview(self, report: Report, snapshot: Evaluation, state: State | None, now: float) -> list[str]:
        """The whole report, without a mention. Empty if it has nothing to say."""
        if report is Report.FRESHNESS:
            drafts = self._freshness_drafts(ReportDay(key="preview"), snapshot, now, lambda project: True)[1]
        elif report is Report.HANDOVER:
            drafts = list(self._handover.by_hand(snapshot, state, now))
        elif report is Report.WEEKLY:
            drafts = list(weekly_by_hand(self._routes, state)) if state else []
        else:
            told = Answers.read(self._settings, state).to(snapshot.problems, now)
            roots = worth_a_reminder(snapshot.problems, told).values()
            items = [problem_item(problems, told[problems[0].id], now, self._secrets) for problems in roots]
            context = hourly_context(items) | {"now": now, "mention": False, "on_duty": None}
            drafts = [Draft("preview", "hourly", context)] if items else []
        return [self._renderer.render(draft) for draft in drafts]

    def post(self, report: Report, snapshot: Evaluation, state: State, *, by_hand: bool = False) -> list[str]:
        """Returns the keys of the messages. One that is asked for by hand does not wait for its hour."""
        require_first_read(report, snapshot)
        if report is Report.HANDOVER:
            return self._send(self._handover.by_hand(snapshot, state, state.now), state)
        if report is Report.WEEKLY:
            return self._send(weekly_by_hand(self._routes, state), state)
        make = {Report.HOURLY: self._hourly, Report.FRESHNESS: self._freshness}[report]
        drafts = [
            draft._replace(route=channel.name)
            for channel in self._routes.channels
            for draft in make(channel, snapshot, state, by_hand)
        ]
        return self._send(drafts, state)

    def post_due(self, snapshot: Evaluation, state: State) -> None:
        if self._settings.reports.handover and _has_read(Report.HANDOVER, snapshot):
            with isolated("the handover note"):
                self._send(self._handover.due(snapshot, state), state)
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

    def _hourly(self, channel: Route, snapshot: Evaluation, state: State, by_hand: bool) -> Iterator[Draft]:
        now = state.now
        key = _suffixed(f"hourly-by-hand-{now}" if by_hand else f"hourly-{now // HOUR:.0f}", channel)
        if state.message(key):
            return
        answers = Answers.read(self._settings, state)
        problems = [each for each in snapshot.problems if self._goes_to(answers.labels_of(each), channel)]
        told = answers.to(problems, now)
        roots = worth_a_reminder(problems, told)
        pages = {key: each[0] for key, each in roots.items() if each[0].severity is Severity.PAGE}

        record, listed = _suffixed("listed", channel), sorted(json.dumps(key) for key in roots)
        listed_before = state.get(Report.HOURLY, record, [])
        state.put(Report.HOURLY, record, listed)
        # A DAG can be getting slower for weeks, which is worth a reminder a day.
        same_notices = not pages and listed == listed_before and not by_hand
        if not roots or (same_notices and now - state.get(Report.HOURLY, _suffixed("posted", channel), 0) < DAY):
            return
        state.put(Report.HOURLY, _suffixed("posted", channel), now // HOUR * HOUR)

        unannounced = [
            self._routes.of(answers.labels_of(page))
            for key, page in pages.items()
            if key not in answers.by_key and json.dumps(key) not in listed_before and not page.grace
        ]
        route = next((each for each in unannounced if each.may_mention(now)), None)
        items = [problem_item(each, told[each[0].id], now, self._secrets) for each in roots.values()]
        context = {"now": now, "mention": route is not None, "on_duty": (route or channel).on_duty(now)}
        yield Draft(key, "hourly", hourly_context(items) | context)

    def _freshness(self, channel: Route, snapshot: Evaluation, state: State, by_hand: bool) -> Iterator[Draft]:
        date, within_hours = self._settings.freshness_day(state.now)
        # The check DAG asks all day, and cannot know whether there is a table.
        if not by_hand and not (within_hours and snapshot.freshness):
            return
        key, record = _suffixed(f"freshness-{date}", channel), _suffixed("day", channel)
        try:
            saved = ReportDay.model_validate(state.get(Report.FRESHNESS, record))
        except ValidationError:
            saved = None
        day = saved if saved and saved.key == key else ReportDay(key=key)

        inventory = Inventory.read(state).updated(snapshot)

        def is_ours(project: str) -> bool:
            return self._goes_to(inventory.of_project(project), channel)

        verdicts = snapshot.freshness and snapshot.freshness.value
        # While the table cannot be read, nor can its projects; a channel that has had the report before is told so.
        blind = not verdicts or verdicts.blind_sources
        projects = verdicts.projects if verdicts else ()
        concerned = any(map(is_ours, projects)) or (blind and (saved or not channel.name))
        if concerned or day.posted:
            day, drafts = self._freshness_drafts(day, snapshot, state.now, is_ours)
            state.put(Report.FRESHNESS, record, day.model_dump(mode="json"))
            yield from drafts

    def _freshness_drafts(
        self, day: ReportDay, snapshot: Evaluation, now: float, is_ours: Callable[[str], bool]
    ) -> tuple[ReportDay, list[Draft]]:
        if (reading := snapshot.freshness) is None:
            raise ConfigError("the freshness report needs the `freshness` section of the config")
        if verdicts := reading.value:
            ours = tuple(metric for metric in verdicts.metrics if is_ours(metric.project))
            unknown = tuple(metric for metric in verdicts.unknown if is_ours(metric.project))
            reading = replace(reading, value=replace(verdicts, metrics=ours, unknown=unknown))
        return freshness_drafts(day, reading, now, self._secrets)

"""Puts reports in the outbox, once however many clocks ask for them."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from zoneinfo import ZoneInfo

from alerting.incidents.announcer import load_memory
from alerting.incidents.model import Moment
from alerting.reports.freshness import ReportDay, freshness_drafts, report_day
from alerting.reports.hourly import hourly_draft, hourly_problems
from alerting.settings import ReportSettings
from alerting.state.state import State
from alerting.templates.draft import Draft
from alerting.templates.renderer import Renderer
from exporter.errors import ConfigError, SourceError
from exporter.settings import HOUR


class Report(StrEnum):
    HOURLY = "hourly"
    FRESHNESS = "freshness"


class Reporter:
    def __init__(
        self, settings: ReportSettings, timezone: ZoneInfo, renderer: Renderer, secrets: Collection[str]
    ) -> None:
        self._settings = settings
        self._timezone = settings.timezone or timezone
        self._renderer = renderer
        self._secrets = secrets

    def preview(self, report: Report, moment: Moment) -> list[str]:
        """The whole report, without a mention. Empty if the hourly check has nothing to say."""
        if report is Report.FRESHNESS:
            _, drafts = self._freshness_drafts(ReportDay(key="preview"), moment)
        else:
            problems = hourly_problems(moment, self._secrets)
            drafts = [hourly_draft("preview", problems, {each.key for each in problems}, moment)] if problems else []
        return [self._renderer.render(draft) for draft in drafts]

    def post(self, report: Report, moment: Moment, state: State, *, by_hand: bool = False) -> list[str]:
        """Returns the keys of the messages. One that is asked for by hand does not wait for its hour."""
        make = self._hourly if report is Report.HOURLY else self._freshness
        drafts = make(moment, state, by_hand)
        self._renderer.send(drafts, state)
        return [draft.key for draft in drafts]

    def _hourly(self, moment: Moment, state: State, by_hand: bool) -> list[Draft]:
        if not all(reading.tried for reading in (moment.snapshot.airflow, moment.snapshot.workers) if reading):
            raise SourceError("the first read is still under way; ask again in a moment")
        key = f"hourly-by-hand-{moment.now}" if by_hand else f"hourly-{moment.now // HOUR:.0f}"
        if state.letter(key):
            return []
        problems = hourly_problems(moment, self._secrets)
        known = {*load_memory(state).live(), *state.records(Report.HOURLY).get("listed", ())}
        state.put(Report.HOURLY, "listed", [problem.key for problem in problems])
        return [hourly_draft(key, problems, known, moment)] if problems else []

    def _freshness(self, moment: Moment, state: State, by_hand: bool) -> list[Draft]:
        date, within_hours = report_day(datetime.fromtimestamp(moment.now, self._timezone), self._settings)
        # The check DAG asks all day, and cannot know whether there is a table.
        if not by_hand and not (within_hours and moment.snapshot.freshness):
            return []
        key, saved = f"freshness-{date}", state.models(Report.FRESHNESS, ReportDay).get("day")
        day = saved if saved and saved.key == key else ReportDay(key=key)
        day, drafts = self._freshness_drafts(day, moment)
        state.put(Report.FRESHNESS, "day", day.model_dump(mode="json"))
        return drafts

    def _freshness_drafts(self, day: ReportDay, moment: Moment) -> tuple[ReportDay, list[Draft]]:
        if (reading := moment.snapshot.freshness) is None:
            raise ConfigError("the freshness report needs the `freshness` section of the config")
        if not reading.tried:
            raise SourceError("the first read is still under way; ask again in a moment")
        return freshness_drafts(day, reading, moment.now, self._secrets)

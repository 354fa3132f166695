"""The alerting part of the config: who is notified, where and when."""

from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, DirectoryPath, Field, SecretStr, model_validator

from alerting.chat.settings import ChatSettings
from alerting.hours import ALWAYS, MentionHours
from alerting.matching import Match
from alerting.receivers.settings import ReceiverList, SecretUrl, ShortName
from alerting.rota.settings import RotaSettings
from exporter.errors import ConfigError
from exporter.registry import SourceSettings
from exporter.settings import DAY, MINUTE, HttpUrl, Interval, Secret, Section, TimeOfDay, Zone, validate
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.database import DatabaseUrl, parse_url
from exporter.sources.http import HttpAccess


class ReportSettings(Section):
    triggered_only: bool = False
    """Set to true to post the hourly and freshness reports only when the check DAGs trigger them."""
    freshness_from: TimeOfDay = time(8)
    """The time of day from which the freshness report is posted."""
    freshness_until: TimeOfDay = time(20)
    """The time of day after which the freshness report is no longer posted or updated."""
    timezone: Zone | None = None
    """The time zone of `freshness_from` and `freshness_until`. The default is the top-level `timezone`."""
    handover: bool = True
    """Whether to post a handover note at each change of shift."""
    weekly: bool = True
    """Whether to post a review of the week each Monday."""

    def day_of(self, local: datetime) -> tuple[date, bool]:
        """Returns which day's freshness report the time `local` belongs to, and whether that report may be posted then.

        It may be posted from `freshness_from` to `freshness_until`. If those hours span midnight, the day is the one on
        which they began.
        """
        start, end = self.freshness_from, self.freshness_until
        clock = local.time().replace(second=0, microsecond=0)
        if start < end:
            return local.date(), start <= clock <= end
        if clock >= start:
            return local.date(), True
        return (local.date() - timedelta(days=1), True) if clock <= end or start == end else (local.date(), False)


class TracebackSettings(HttpAccess):
    """Where task logs are read, for failures whose callback sent no traceback."""

    log_dir: DirectoryPath | None = None
    """Airflow's `base_log_folder`. Task logs are looked for here first."""
    api_url: HttpUrl | None = None
    """The address of Airflow's web server, to read task logs through its REST API."""


class RouteChat(Section):
    """A route's chat settings. They hold only the keys that differ from the top-level `chat`."""

    kind: str | None = None
    """The route's chat service. Another `kind` or `url` than the top-level chat's needs its own `token`."""
    url: HttpUrl | None = None
    """The address of the route's chat server."""
    token: Secret | None = None
    """The token of the bot that posts for this route."""
    channel: str | None = None
    """The ID (not the name) of the channel that this route posts in."""
    listen: bool | None = None
    """Whether to poll the route's channel for `ack` and the other commands."""

    def on_top_of(self, chat: ChatSettings, origin: str) -> ChatSettings:
        same_service = (self.kind or chat.kind).lower() == chat.kind and self.url in (None, chat.url)
        # The top-level chat's credentials must not be sent to another server.
        inherited = chat.model_dump(exclude_unset=True) if same_service else {"kind": chat.kind, "listen": chat.listen}
        return validate(ChatSettings, inherited | self.model_dump(exclude_unset=True), origin)


class RouteSettings(Section):
    name: str = ""
    """The route's name in messages and gauges. The default is the text of its `match`."""
    match: Match
    """Which problems take this route. Every key that is given must match, and the first matching route wins."""
    chat: RouteChat | None = None
    """The route's own chat. Give only the keys that differ from the top-level `chat`."""
    receivers: ReceiverList | None = None
    """The route's own receivers, which replace the top-level `receivers`. Write `[]` for none."""
    rota: RotaSettings | None = None
    """The route's own rota, which replaces the top-level `rota`."""
    mention: MentionHours | None = None
    """When this route's pages mention people and reach receivers. The default is the top-level `mention`."""
    timezone: Zone | None = None
    """The time zone of this route's `mention` hours and its own rota. The default is the top-level `timezone`."""
    escalate_after: Interval | None = None
    """How long a page may stay unacknowledged before the backup is paged. The default is the top-level value."""
    runbook: HttpUrl | None = None
    """The runbook that this route's messages link to, unless the DAG has its own. The default is the top-level one."""

    @property
    def label(self) -> str:
        """The route's name, or else the text of its `match`.

        Stored chat threads refer to their route by this label, so it must not depend on the order of the routes.
        """
        return self.name or str(self.match)

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if self.match == Match():
            raise ValueError("match needs a dag, owner, tag, project or kind; the top level is the default route")
        return self


def _cron(expression: str) -> str:
    try:
        if len(expression.split()) != 5:
            raise CronSimError("it needs five fields")
        CronSim(expression, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{expression[:40]!r} is not a cron expression such as '0 2 * * SUN': {error}") from None
    return expression


class MaintenanceWindow(Section):
    match: Match = Match()
    """Which problems the window silences, with the keys of `routes.match`. The default is all problems."""
    cron: Annotated[str, AfterValidator(_cron)]
    """A cron expression for when the window begins."""
    length: Interval = Field(alias="for", le=7 * DAY)
    """How long the window lasts; 7 days at most."""
    timezone: Zone | None = None
    """The time zone of `cron`. The default is the top-level `timezone`."""
    reason: str = "maintenance"
    """The reason that is shown for the silence."""
    downstream: bool | None = None
    """Set to true to also silence the DAGs and metrics that the matching ones hold up."""


def _on_postgresql(url: SecretStr) -> SecretStr:
    if parse_url(url.get_secret_value()).get_backend_name() != "postgresql":
        raise ValueError("must start with postgresql://; leave it out to keep the state in a file in state_dir")
    return url


def _without_empty_entries(rows: object) -> object:
    # Unlike in a rota, an entry with keys but no values stays, so that a half-written route is refused and not ignored.
    return [row for row in rows if row] if isinstance(rows, list) else rows


def _listed(written: object) -> object:
    return _without_empty_entries(
        [each.strip() for each in written.split(",")] if isinstance(written, str) else written
    )


class ActionSettings(HttpAccess):
    """The Airflow login with which tasks are cleared and DAGs are unpaused. It is used for nothing else."""

    api_url: HttpUrl | None = None
    """The address of Airflow's web server, through whose REST API tasks are cleared."""
    auth: str | None = None
    """Set to `google` to sign in to Cloud Composer with Google credentials."""
    mwaa: str | None = None
    """The name of an Amazon MWAA environment."""
    allowed: Annotated[tuple[str, ...], BeforeValidator(_listed)] | None = None
    """The chat ids and login names of the people who may confirm a clear. The default is the people in the rota."""

    def as_airflow(self) -> AirflowSettings:
        return validate(AirflowSettings, self.model_dump(exclude={"allowed"}), "the login")

    @model_validator(mode="after")
    def _names_an_api(self) -> Self:
        if not (self.api_url or self.mwaa):
            raise ValueError("needs api_url or mwaa")
        try:
            self.as_airflow()
        except ConfigError as error:
            raise ValueError(str(error)) from None
        return self


class AlertingSettings(SourceSettings):
    name: ShortName = ""
    """A name for this Airflow, such as `prod`. It appears in every message, web page title and alert key."""
    chat: ChatSettings | None = None
    """See docs/paging.md."""
    receivers: ReceiverList = ()
    """See docs/paging.md."""
    heartbeat_url: SecretUrl | None = None
    """The URL of a dead man's switch. It is called each minute while Airflow is read and pages can be sent."""
    rota: RotaSettings | None = None
    """See docs/teams.md."""
    mention: MentionHours = ALWAYS
    """When pages mention people and reach receivers: `always`, `never`, or hours such as Mon-Fri 09:00-18:00."""
    escalate_after: Interval = 15 * MINUTE
    """How long a page may stay unacknowledged before the rota's backup is paged."""
    runbook: HttpUrl | None = None
    """The team's runbook, linked from messages unless the DAG links to its own. A route can have another."""
    routes: Annotated[tuple[RouteSettings, ...], BeforeValidator(_without_empty_entries)] = ()
    """See docs/teams.md."""
    maintenance: Annotated[tuple[MaintenanceWindow, ...], BeforeValidator(_without_empty_entries)] = ()
    reports: ReportSettings = ReportSettings()
    """See docs/on-call.md."""
    tracebacks: TracebackSettings = TracebackSettings()
    """See docs/why.md."""
    actions: ActionSettings | None = None
    """Without it, nothing in Airflow is ever changed. See docs/clearing.md."""
    state_url: Annotated[DatabaseUrl, AfterValidator(_on_postgresql)] | None = None
    """A PostgreSQL URL at which to store the state, so that replicas on several machines can share it."""
    public_url: HttpUrl | None = None
    """The address at which people reach the web UI. Messages link to it."""

    def chat_of(self, route: RouteSettings) -> ChatSettings | None:
        if route.chat is None:
            return self.chat
        if self.chat is None:
            raise ConfigError(f"route {route.label} has a chat, so the top level needs one too, for the default route")
        return route.chat.on_top_of(self.chat, f"the chat of route {route.label}")

    def receivers_of(self, route: RouteSettings) -> ReceiverList:
        return self.receivers if route.receivers is None else route.receivers

    @property
    def notifies(self) -> bool:
        """Whether any chat or receiver is configured. If not, only the alert rules notify people."""
        return bool(self.chat or self.receivers or any(route.receivers for route in self.routes))

    @property
    def wakes_on_every_route(self) -> bool:
        """Whether every route can page somebody, through a chat, PagerDuty or a webhook."""
        lists = (self.receivers, *map(self.receivers_of, self.routes))
        return self.chat is not None or all(any(each.wakes for each in receivers) for receivers in lists)

    def freshness_day(self, now: float) -> tuple[date, bool]:
        return self.reports.day_of(datetime.fromtimestamp(now, self.reports.timezone or self.timezone))

    @model_validator(mode="after")
    def _routes_are_usable(self) -> Self:
        for label, times in Counter(route.label for route in self.routes).items():
            if times > 1:
                raise ValueError(f"route {label} is given twice, and only the first could match")
        try:
            for route in self.routes:
                self.chat_of(route)
        except ConfigError as error:
            raise ValueError(str(error)) from None
        return self

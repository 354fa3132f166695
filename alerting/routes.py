"""Where a problem goes: its channel, its rota and its hours. The first route that matches wins."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from alerting.chat.settings import ChatSettings
from alerting.hours import NEVER, Hours
from alerting.matching import Labels, Match
from alerting.rota.keeper import RotaKeeper, rota_samples
from alerting.rota.members import MemberCheck
from alerting.rota.schedule import Person
from alerting.settings import AlertingSettings, RouteSettings
from exporter.checks.monitoring import RotaFault, RotaState
from exporter.metrics.metric import Sample


@dataclass(frozen=True, eq=False)
class Route:
    name: str
    """Empty for the top level."""
    match: Match
    chat: ChatSettings | None
    rota: RotaKeeper | None
    hours: Hours
    timezone: ZoneInfo
    escalate_after: float

    @property
    def label(self) -> str:
        return self.name or "default"

    def may_mention(self, now: float) -> bool:
        return self.hours.include(datetime.fromtimestamp(now, self.timezone))

    def on_duty(self, now: float) -> Person | None:
        return self.rota.on_duty(now) if self.rota else None

    def backup(self, now: float) -> Person | None:
        return self.rota.backup(now) if self.rota else None


class Routes:
    """Makes no request until it is asked to refresh its rotas."""

    def __init__(self, settings: AlertingSettings) -> None:
        self._settings = settings
        self.rotas: dict[str, RotaKeeper] = {}
        if settings.rota:
            self.rotas["rota"] = RotaKeeper(settings.rota, settings.airflow, settings.timezone, settings.state_dir)
        self.top = Route(
            "",
            Match(),
            settings.chat,
            self.rotas.get("rota"),
            settings.mention,
            settings.timezone,
            settings.escalate_after,
        )
        self._in_order = [*map(self._route, settings.routes), self.top]
        self._member_checks = [(keeper, MemberCheck(chat)) for keeper, chat in self.rotas_in_channels()]

    def __iter__(self) -> Iterator[Route]:
        return iter(self._in_order)

    def of(self, labels: Labels) -> Route:
        return next(route for route in self if route.match.covers(labels))

    def named(self, name: str) -> Route:
        """The top level stands in for a route that has left the config."""
        return next((route for route in self if route.name == name), self.top)

    def channel_of(self, route: Route) -> Route:
        """Of the routes that share a channel, the one that stands for it."""
        return next(each for each in (self.top, *self) if each.chat == route.chat)

    @property
    def channels(self) -> list[Route]:
        return [route for route in self if self.channel_of(route) is route]

    def rotas_in_channels(self) -> list[tuple[RotaKeeper, ChatSettings]]:
        """Each rota with each channel in which its people are mentioned."""
        pairs = ((route.rota, route.chat) for route in self if route.rota and route.chat and route.hours != NEVER)
        return list(dict.fromkeys(pairs))

    def refresh_rotas(self, *, save: bool = True) -> None:
        for keeper in self.rotas.values():
            keeper.refresh(save=save)

    def check_members(self, now: float) -> None:
        for keeper, check in self._member_checks:
            if keeper.rota:
                check.refresh(keeper.rota, now)

    def rota_faults(self) -> tuple[RotaFault, ...]:
        faults = []
        for name, keeper in self.rotas.items():
            checks = (check for each, check in self._member_checks if each is keeper)
            if reason := keeper.error or "; ".join(check.fault for check in checks if check.fault):
                unread = RotaState.LAST_GOOD if keeper.rota else RotaState.NONE
                state = unread if keeper.error else RotaState.UNREACHABLE_PEOPLE
                faults.append(RotaFault(name, reason, keeper.out_of_reach, state))
        return tuple(faults)

    def samples(self, now: float) -> list[Sample]:
        return rota_samples(list(self.rotas.values()), self.top.on_duty(now), other_fault=bool(self.rota_faults()))

    def close(self) -> None:
        for keeper in self.rotas.values():
            keeper.close()

    def _route(self, route: RouteSettings) -> Route:
        settings, keeper = self._settings, self.top.rota
        timezone, chat = route.timezone or settings.timezone, settings.chat_of(route)
        if route.rota:
            name = f"rota of route {route.label}"
            # A handle means nothing on another service.
            top_chat = settings.chat
            other_service = chat and top_chat and (chat.kind, chat.url) != (top_chat.kind, top_chat.url)
            handles_from = None if other_service else self.top.rota
            keeper = RotaKeeper(route.rota, settings.airflow, timezone, settings.state_dir, name, handles_from)
            self.rotas[name] = keeper
        hours, escalate_after = route.mention or settings.mention, route.escalate_after or settings.escalate_after
        return Route(route.label, route.match, chat, keeper, hours, timezone, escalate_after)

"""Routes each problem to a channel, a rota and hours for paging. The first route that matches wins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from alerting.chat.settings import ChatSettings
from alerting.hours import NEVER, Hours
from alerting.matching import Labels, Match
from alerting.receivers.settings import ReceiverSettings
from alerting.rota.keeper import RotaKeeper, rota_samples
from alerting.rota.members import MemberCheck
from alerting.rota.schedule import Person
from alerting.settings import AlertingSettings, RouteSettings
from exporter.checks.monitoring import RotaFault, RotaState
from exporter.metrics.metric import Sample

_RECEIVER_LABELS = {"pagerduty": "PagerDuty", "webhook": "webhook", "apprise": "Apprise"}


@dataclass(frozen=True)
class Receiver:
    id: str
    """Identifies where the receiver sends to. All routes that send to the same place have the same id."""
    label: str
    """The receiver's name in messages. It is unique."""
    settings: ReceiverSettings


@dataclass(frozen=True, eq=False)
class Route:
    name: str
    """The route's name. It is empty for the default route, which the top level of the config defines."""
    match: Match
    chat: ChatSettings | None
    rota: RotaKeeper | None
    hours: Hours
    timezone: ZoneInfo
    escalate_after: float
    receivers: tuple[Receiver, ...] = ()
    runbook: str = ""

    @property
    def notifies(self) -> bool:
        """Whether the route has a chat or a receiver. If not, only the alert rules report its problems."""
        return bool(self.chat or self.receivers)

    @property
    def has_pager(self) -> bool:
        return any(receiver.settings.wakes for receiver in self.receivers)

    @property
    def label(self) -> str:
        return self.name or "default"

    @property
    def channel(self) -> str:
        """An id for the route's chat channel that stays the same across restarts. Empty if the route has no chat."""
        return f"{self.chat.kind} {self.chat.channel}" if self.chat else ""

    def may_mention(self, now: float) -> bool:
        return self.hours.include(datetime.fromtimestamp(now, self.timezone))

    def on_duty(self, now: float) -> Person | None:
        return self.rota.on_duty(now) if self.rota else None

    def addressee(self, now: float) -> Person | None:
        """Returns who is paged on this route now, or None if nobody is.

        That is the person on duty. If the route has no chat or nobody is on duty, it is the first PagerDuty or webhook
        receiver without an `after` delay, as a `Person` with no handle.
        """
        if self.chat and (person := self.on_duty(now)):
            return person
        pagers = (each for each in self.receivers if each.settings.wakes and not each.settings.after)
        return next((Person(pager.label, "") for pager in pagers), None)

    def backup(self, now: float) -> Person | None:
        return self.rota.backup(now) if self.rota else None


class Routes:
    """All routes, in the order in which they are tried. Creating them makes no network request."""

    def __init__(self, settings: AlertingSettings) -> None:
        self._settings = settings
        self.rotas: dict[str, RotaKeeper] = {}
        if settings.rota:
            self.rotas["rota"] = RotaKeeper(settings.rota, settings.airflow, settings.timezone, settings.state_dir)
        self.receivers: dict[str, Receiver] = {}
        """The receivers of all routes, by id."""
        self.top = Route(
            "",
            Match(),
            settings.chat,
            self.rotas.get("rota"),
            settings.mention,
            settings.timezone,
            settings.escalate_after,
            self._receivers(settings.receivers),
            settings.runbook or "",
        )
        self._in_order = [*map(self._route, settings.routes), self.top]
        self._member_checks = [(keeper, MemberCheck(chat)) for keeper, chat in self.rotas_in_channels()]

    def __iter__(self) -> Iterator[Route]:
        return iter(self._in_order)

    def of(self, labels: Labels) -> Route:
        return next(route for route in self if route.match.covers(labels))

    def named(self, name: str) -> Route:
        """Returns the route with this name, or the default route if that route has left the config."""
        return next((route for route in self if route.name == name), self.top)

    def channel_of(self, route: Route) -> Route:
        """Returns the first route with the same chat settings as `route`, trying the top-level route first.

        Routes that post to one channel all get the same result, so it serves as that channel's identity.
        """
        return next(each for each in (self.top, *self) if each.chat == route.chat)

    @property
    def channels(self) -> list[Route]:
        return [route for route in self if self.channel_of(route) is route]

    def rotas_in_channels(self) -> list[tuple[RotaKeeper, ChatSettings]]:
        """Returns each pair of a rota and a channel in which the people of that rota are mentioned."""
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
            # Inherit the default rota's handles only on the same chat service: elsewhere they mean nothing.
            top_chat = settings.chat
            other_service = chat and top_chat and (chat.kind, chat.url) != (top_chat.kind, top_chat.url)
            handles_from = None if other_service else self.top.rota
            keeper = RotaKeeper(route.rota, settings.airflow, timezone, settings.state_dir, name, handles_from)
            self.rotas[name] = keeper
        hours, escalate_after = route.mention or settings.mention, route.escalate_after or settings.escalate_after
        receivers = self._receivers(settings.receivers_of(route), route.label)
        runbook = route.runbook or self.top.runbook
        return Route(route.label, route.match, chat, keeper, hours, timezone, escalate_after, receivers, runbook)

    def _receivers(self, entries: Iterable[ReceiverSettings], route: str = "") -> tuple[Receiver, ...]:
        receivers = []
        for entry in entries:
            known = self.receivers.get(entry.destination)
            label = known.label if known else self._free_label(entry, route)
            receivers.append(Receiver(entry.destination, label, entry))
            # Acknowledgements are read for all routes if any of them gives the token.
            if known is None or (entry.api_token and not known.settings.api_token):
                self.receivers[entry.destination] = receivers[-1]
        return tuple(receivers)

    def _free_label(self, entry: ReceiverSettings, route: str) -> str:
        wanted = entry.name or _RECEIVER_LABELS[entry.kind] + (f" of {route}" if route else "")
        taken = {receiver.label for receiver in self.receivers.values()}
        numbered = (f"{wanted} {number}" for number in range(2, len(taken) + 2))
        return next(label for label in (wanted, *numbered) if label not in taken)

"""A night with receivers. With an odd seed PagerDuty is the only way to anybody, and its alerts are the pages.
With an even seed there is a chat, and PagerDuty and a webhook beside it.
"""

import hashlib
import json
import math
from unittest.mock import patch

from requests import Response

from alerting.chat.client import Pace
from alerting.receivers.settings import ReceiverSettings
from alerting.settings import RouteSettings
from exporter.errors import SourceError
from tests.simulation.judge.alerts import AlertJudge, SeenAlert
from tests.simulation.night import START, Night
from tests.simulation.product import Installation
from tests.simulation.teams import DAY, Message, Rota, Shift
from tests.support.mock_pagerduty import API_TOKEN, PagerDutyAccount

CHANNELS = ("CTOP", "CONE", "CTWO")
"""Each has a PagerDuty service and a webhook of its own."""
ROUTING_KEYS = {hashlib.sha256(channel.encode()).hexdigest()[:32]: channel for channel in CHANNELS}
UNUSED = "http://127.0.0.1:9"
"""Requests are answered in memory."""
PAGER = Rota("pager", (Shift(START - 30 * DAY, START + 1000 * DAY, "phone"),), None)
REFUSED, ANSWER_LOST, LATE = "refuses connections", "acts but does not answer", "gets requests after their timeout"


class Network:
    """PagerDuty and the webhooks, and the ways in which a request to them goes wrong."""

    def __init__(self, random, time, clock):
        self.pagerduty = PagerDutyAccount(clock)
        self.pagerduty.routing_keys = set(ROUTING_KEYS)
        self.places_down, self.outage = lambda: (), REFUSED
        self.rings = []
        """A message for each time that PagerDuty learns of something new while it is ringing."""
        self._random, self._time, self._clock = random, time, clock
        self._hook_alerts, self._seen, self._in_flight = [], {}, []

    @property
    def alerts(self):
        for incident, alert in self._seen.items():
            alert.status = incident.status
        return [*self._seen.values(), *self._hook_alerts]

    def alert_of(self, incident):
        return self._seen[incident]

    def request(self, method, path, json=None, params=None, headers=None, **_):
        """As `HttpClient.request`."""
        self.let_late_requests_arrive()
        if method == "GET":
            return _response(*self.pagerduty.answer(method, path, params, headers, b""))
        place = ("pagerduty", ROUTING_KEYS[json["routing_key"]]) if "routing_key" in json else ("webhook", path[1:])
        if place not in self.places_down():
            return _response(*self._receive(place, json))
        if self.outage == ANSWER_LOST:
            self._receive(place, json)
        elif self.outage == LATE:
            self._in_flight.append((self._time() + self._random.randint(20, 55), self._offset(), place, json))
        raise SourceError("connection refused")

    def let_late_requests_arrive(self):
        """No service can tell how long a minute is while its clock jumps, so none is late across a jump."""
        due = [each for each in self._in_flight if each[0] <= self._time() or each[1] != self._offset()]
        self._in_flight = [each for each in self._in_flight if each not in due]
        for *_, place, body in due:
            self._receive(place, body)

    def _offset(self):
        return round(self._clock() - self._time())

    def _receive(self, place, body):
        if place[0] == "webhook":
            self._receive_hook(place, body["alerts"][0])
            return 200, {}
        answer = self.pagerduty.answer("POST", "/v2/enqueue", {}, {}, json.dumps(body).encode())
        if answer[0] == 202 and body["event_action"] == "trigger":
            self._note_trigger(place, body)
        return answer

    def _note_trigger(self, place, event):
        incident = next(each for each in self.pagerduty.open if each.key == event["dedup_key"])
        alert = self._seen.setdefault(incident, SeenAlert(place, incident.key, ""))
        known, details = alert.subjects, event["payload"].get("custom_details", {})
        text = "\n".join([event["payload"]["summary"], details.get("affected", ""), details.get("faults", "")])
        is_new, alert.text = not alert.text, f"{alert.text}{text}\n"
        alert.has_grown |= not is_new and alert.subjects != known
        if incident.status == "triggered" and (is_new or alert.subjects != known):
            message_id = f"m{len(self.rings)}"
            self.rings.append(Message(place[1], message_id, message_id, f"Alert {text}", ("phone",), False))

    def _receive_hook(self, place, sent):
        key, annotations = sent["fingerprint"], sent["annotations"]
        alert = next((each for each in self._hook_alerts if each.key == key and each.status != "resolved"), None)
        if sent["status"] == "firing":
            if alert is None:
                self._hook_alerts.append(alert := SeenAlert(place, key, ""))
            names = (line for line in annotations["description"].splitlines() if line.startswith("Affected"))
            alert.text += "\n".join([annotations["summary"], *names, ""])
        elif alert:
            alert.status = "resolved"


def _response(status, body):
    response = Response()
    response.status_code, response._content = status, json.dumps(body).encode()
    return response


class InstallationWithReceivers(Installation):
    def __init__(self, airflow, clock, network, *, with_chat, polled):
        super().__init__(airflow, clock)
        self._with_chat, self._polled = with_chat, polled
        self.enter_context(patch("alerting.receivers.client.HttpClient", lambda *_: network))
        for client in ("pagerduty.PagerDuty", "webhook.Webhook"):
            self.enter_context(patch(f"alerting.receivers.{client}.pace", Pace(1, math.inf)))
        if not with_chat:
            self.chat.received = network.rings

    @property
    def errors_logged(self):
        expected = ("connection refused", "HTTP 429")
        return [each for each in super().errors_logged if not ("cannot deliver to" in each and each.endswith(expected))]

    def configure(self, config):
        super().configure(config)
        settings, *_, top = self._settings, *config.routes
        routes = [
            given.model_copy(update=self._sections(route.channel))
            for given, route in zip(settings.routes, config.routes, strict=False)
        ]
        # An alert can be resolved only while its key is somewhere in the config.
        routes += [RouteSettings(match={"dag": each}, receivers=self._receivers(each)) for each in CHANNELS]
        self._settings = settings.model_copy(update=self._sections(top.channel) | {"routes": tuple(routes)})

    def _sections(self, channel):
        return {"receivers": self._receivers(channel)} | ({} if self._with_chat else {"chat": None, "rota": None})

    def _receivers(self, channel):
        key = next(key for key, its_channel in ROUTING_KEYS.items() if its_channel == channel)
        token = API_TOKEN if self._polled else None
        pagerduty = ReceiverSettings(kind="pagerduty", url=UNUSED, routing_key=key, api_token=token)
        webhook = ReceiverSettings(kind="webhook", url=f"{UNUSED}/{channel}")
        return (pagerduty, webhook) if self._with_chat else (pagerduty,)

    def start_replica(self):
        replica = super().start_replica()
        replica.take_over_threads(replica.receivers.senders)
        return replica


class ReceiverNight(Night):
    def __init__(self, seed, **rates):
        self._with_chat, self._polled = seed % 2 == 0, seed % 3 != 0
        super().__init__(seed, **rates)
        self._kinds = ("pagerduty", "webhook") if self._with_chat else ("pagerduty",)
        # In a gap of the rota the pager is the page, which the judge of the chat would miss.
        rota_of = _without_gaps if self._with_chat else lambda _: PAGER
        routes = tuple(route._replace(rota=rota_of(route.rota)) for route in self._config.routes)
        self._config, self._judge = self._config._replace(routes=routes), AlertJudge(self._airflow, self._kinds)
        self._network = Network(self._random, lambda: self._time, lambda: self._time + self._clock_offset)
        self._network.places_down, self._receivers_down = self._places_down, set()

    def _draw_rates(self):
        events = {self._take_receivers_down: 3, self._go_blind_while_requests_are_late: 0.7}
        return super()._draw_rates() | events | {self._answer_on_the_phone: 5 * self._polled}

    def play(self, stop_at=None):
        result = super().play(stop_at)
        if result.counts["mornings"]:
            self._judge.expect_all_resolved(self._network.alerts)
        for errors in self._network.pagerduty.invalid:
            raise AssertionError(f"PagerDuty would refuse an event of night {self._seed}: {errors}")
        return result

    def _install(self, clock):
        options = {"with_chat": self._with_chat, "polled": self._polled}
        return InstallationWithReceivers(self._airflow, clock, self._network, **options)

    def _places_down(self):
        """A channel's receivers go down with it, or they would cover what the judge of the chat takes to be stuck."""
        with_the_chat = {(kind, channel) for kind in self._kinds for channel in self._installation.chat.channels_down}
        return with_the_chat | self._receivers_down

    def _show_the_judge(self, *, stale=False):
        self._network.let_late_requests_arrive()
        super()._show_the_judge(stale=stale)
        self._judge.review_alerts(self._network.alerts, self._places_down())

    def _take_receivers_down(self):
        """A request that times out leaves the state as a leader does that dies while it sends."""
        if self._places_down():
            return
        channels = self._random.choice([CHANNELS, [self._random.choice(CHANNELS)]])
        self._begin_outage(self._random.choice([REFUSED, ANSWER_LOST, LATE]), channels, self._random.randint(1, 12))
        if self._random.random() < 0.4:
            self._after(0, 10, self._fail_over)

    def _go_blind_while_requests_are_late(self):
        """A fault that opens and ends within an outage has its resolve ready while its trigger is still on its way."""
        if not (self._places_down() or self._blind or self._standby):
            self._go_blind()
            self._begin_outage(LATE, CHANNELS, 16)

    def _begin_outage(self, outage, channels, ticks):
        self._network.outage = outage
        if self._with_chat:
            down, kind = self._receivers_down, self._random.choice(self._kinds)
            down.update((kind, channel) for channel in channels)
        else:
            (down := self._installation.chat.channels_down).update(channels)
        self._count(f"times a receiver {self._network.outage}", sorted(down))
        self._after(ticks, ticks, lambda: (self._count("times a receiver came back"), down.clear()))

    def _answer_on_the_phone(self):
        if ringing := [each for each in self._network.pagerduty.open if each.status == "triggered"]:
            incident = self._random.choice(ringing)
            alert = self._network.alert_of(incident)
            self._count("acknowledgements on the phone", " ".join(sorted(alert.subjects)))
            self._network.pagerduty.take(incident)
            self._judge.note_answer_on_the_phone(alert)

    def _step(self):
        for replica in filter(None, (self._leader, self._standby)):
            for reader in replica.receivers.readers.values():
                reader.poll()
        super()._step()


def _without_gaps(rota):
    ends = [*(shift.start for shift in rota.shifts[1:]), rota.shifts[-1].end]
    return rota._replace(shifts=tuple(shift._replace(end=end) for shift, end in zip(rota.shifts, ends, strict=True)))

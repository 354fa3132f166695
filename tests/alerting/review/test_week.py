"""A week with three teams, in which Berlin's clocks go back and New York's do not. Expected values are worked out
in the comments, from the script alone."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from alerting.review.figures import last_days
from alerting.review.history import History
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.settings import HOUR
from tests.support.announcements import Channel, bad, callback, dag, fixed, good
from tests.support.cascades import waiting_in_vain
from tests.support.chat_mocks import MockSlack
from tests.support.teams import ack, rota_file, silence

BERLIN = ZoneInfo("Europe/Berlin")
OWNERS = {"etl": "team-a", "export": "team-a", "ads": "team-b", "report_us": "team-c", "toy": "team-a"}
SCRIPT = {
    "19 03:00": "fail etl",  # a2, at night
    "19 03:10": "ack etl",
    "19 04:00": "fix etl",
    "20 14:00": "fail ads",  # b1, and their backup after 30 min
    "20 14:30": "",
    "20 14:40": "ack ads",
    "20 16:00": "fix ads",
    "21 06:00": "fail report_us",  # midnight in New York, so c1 at 15:00
    "21 15:20": "ack report_us",
    "21 16:00": "fix report_us",
    "22 11:00": "fail toy",  # a sandbox
    "22 11:30": "fix toy",
    "22 23:00": "fail ads",  # b2 since 10:00, at night
    "22 23:05": "ack ads",
    "22 23:45": "fix ads",
    "23 10:00": "silence export",  # for 2 h
    "23 11:00": "fail export",  # a1, at 12:00
    "23 12:10": "fix export",
    "24 20:00": "stop",
    "24 23:00": "start",
    "25 01:00": "cascade etl",  # a2, at night; team B's mart fails with it
    "25 01:15": "",  # a1, as the next in turn
    "25 01:30": "ack etl",
    "25 04:00": "fix etl",  # 4 h later, with the hour that comes twice
    "25 08:00": "fail report_us",  # 03:00 in New York, so c2 at 14:00, now 5 h apart
    "25 14:10": "fix report_us",
}


def berlin(day_and_time):
    return datetime.fromisoformat(f"2026-10-{day_and_time}").replace(tzinfo=BERLIN).timestamp()


def freshness(now):
    """Each metric is due at 06:00. shop's orders come at 10:00 on the 20th and 22nd."""
    local = datetime.fromtimestamp(now, BERLIN)
    deadline = (local.replace(hour=6, minute=0) + timedelta(days=local.hour >= 6)).timestamp()
    late = local.day in (20, 22) and 6 <= local.hour < 10
    names = ("ads", "clicks"), ("shop", "orders"), ("shop", "refunds")
    return FreshnessVerdicts(
        tuple(MetricVerdict(*name, late and name[1] == "orders", False, 0, None, deadline=deadline) for name in names)
    )


class Week:
    def __init__(self, channel):
        self.channel, chat = channel, channel.chat
        self.channels = {"a": chat.CHANNEL, "b": chat.add_channel(), "c": chat.add_channel()}
        for channel_id in self.channels.values():
            for person in ("UA1", "UA2", "UB1", "UB2", "UB3", "UC1", "UC2"):
                chat.set_member(person, True, channel_id)
        daily = {"from": "2026-10-17 09:00", "every": "1d", "who": ["UA1", "UA2"]}
        rota_file(channel, "rota", rotation=daily, backup="next")
        b = [{"from": "2026-10-01", "who": "UB1"}, {"from": "2026-10-22 10:00", "who": "UB2"}]
        c = [{"from": "2026-10-01", "who": "UC1"}, {"from": "2026-10-24 00:00", "who": "UC2"}]
        channel.reports |= {"handover": True, "weekly": True}
        channel.sections = {
            "timezone": "Europe/Berlin",
            "routes": [
                {"match": {"dag": "toy"}, "mention": "never"},
                self._route("b", rota=rota_file(channel, "b", shifts=b, backup="UB3"), escalate_after="30m"),
                self._route("c", rota=rota_file(channel, "c", shifts=c), mention="9-18", timezone="America/New_York"),
            ],
        }
        self.runs = {name: [good(berlin("18 12:00"))] for name in OWNERS}
        self.marts, self.running = [], True
        self.mentions = []
        self._seen = set()

    def play(self):
        self.channel.restart()
        script = {berlin(time): action for time, action in SCRIPT.items()}
        for now in sorted({*script, *range(int(berlin("18 23:00")), int(berlin("26 09:00")) + 1, int(HOUR))}):
            self.channel.now = now
            self._act(*script.get(now, "").split())
            if self.running:
                self.channel.read("freshness", freshness(now))
                dags = [dag(*runs[-2:], dag_id=name, owners=(OWNERS[name],)) for name, runs in self.runs.items()]
                self.channel.show(*dags, *self.marts, after=0)
                self._note_mentions(now)

    def weekly(self, team):
        (post,) = (post for post in self.channel.chat.posts(self.channels[team]) if "to 25 Oct" in post.text)
        assert not post.alerted
        return post.text.splitlines()

    def _route(self, team, **keys):
        return {"name": team, "match": {"owner": f"team-{team}"}, "chat": {"channel": self.channels[team]}, **keys}

    def _act(self, verb="", name=""):
        channel = self.channel
        if verb in ("fail", "cascade"):
            failed = bad(channel.now - 60)
            self.runs[name].append(failed)
            self.marts = [waiting_in_vain(failed, owners=("team-b",))] if verb == "cascade" else []
            channel.service.receive_callback(callback(failed, dag_id=name))
            channel.service.receive_callback(callback(failed, dag_id="mart", task_id="wait"))
        elif verb == "fix":
            self.runs[name][-1] = fixed(self.runs[name][-1])
            self.marts = [dag(good(channel.now - 60), dag_id="mart", owners=("team-b",)) for _ in self.marts]
        elif verb == "ack":
            ack(channel, name)
        elif verb == "silence":
            silence(channel, 2 * HOUR, dag=name)
        elif verb:
            self.running = verb == "start"

    def _note_mentions(self, now):
        for team, channel_id in self.channels.items():
            for post in self.channel.chat.posts(channel_id):
                if post.alerted and post.id not in self._seen:
                    self._seen.add(post.id)
                    what = "handover" if "Handover" in post.text else "page"
                    self.mentions.append((f"{datetime.fromtimestamp(now, BERLIN):%d %H:%M}", team, *post.alerted, what))


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    with MockSlack() as chat, pytest.MonkeyPatch.context() as patch:
        # The simulation steps by the hour.
        patch.setattr("alerting.review.attendance.ABSENT_AFTER", HOUR)
        week = Week(Channel(tmp_path_factory.mktemp("week"), chat))
        week.play()
        yield week
        week.channel.close()


def test_the_right_person_is_mentioned_each_time(week):
    assert week.mentions == [
        ("19 03:00", "a", "UA2", "page"),
        ("19 09:00", "a", "UA1", "handover"),
        # The orders are late, and the freshness report's hours begin.
        ("20 08:00", "a", "UA1", "page"),
        ("20 09:00", "a", "UA2", "handover"),
        ("20 14:00", "b", "UB1", "page"),
        ("20 14:30", "b", "UB3", "page"),
        ("21 09:00", "a", "UA1", "handover"),
        ("21 15:00", "c", "UC1", "page"),
        ("22 08:00", "a", "UA1", "page"),
        ("22 09:00", "a", "UA2", "handover"),
        ("22 10:00", "b", "UB2", "handover"),
        ("22 23:00", "b", "UB2", "page"),
        ("23 09:00", "a", "UA1", "handover"),
        ("23 12:00", "a", "UA1", "page"),
        ("24 09:00", "a", "UA2", "handover"),
        # Their shift changed at midnight in New York, and the note waited for 09:00 there.
        ("24 15:00", "c", "UC2", "handover"),
        ("25 01:00", "a", "UA2", "page"),
        ("25 01:15", "a", "UA1", "page"),
        ("25 09:00", "a", "UA1", "handover"),
        ("25 14:00", "c", "UC2", "page"),
        # Nothing happened in team A's last shift, so there is no note on the 26th.
    ]


def test_the_weekly_figures_of_team_a(week):
    assert week.weekly("a") == [
        "📊 Weekly review, 19 Oct to 25 Oct 2026",
        # etl twice, toy, export, and the orders twice.
        "Incidents: 6",
        "Pages: 6, 3 at night, 1 to the backup",
        # 10 and 30 min.
        "Time to acknowledge: 20 min (median of 2), at most 30 min",
        # 30, 60, 70, 240, 240 and 240 min: (70 + 240) / 2 = 155.
        "Time to recover: 2 h 35 min (median of 6), at most 4 h",
        # The last step was at 19:00, and the next at 23:00.
        "Not watched: 4 h, so incidents may be missing",
        "DAGs that cost most",
        "• etl: 2 incidents, 3 pages (3 at night), open for 5 h, held up 1 DAG",
        "• export: 1 incident, 1 page, open for 1 h 10 min",
        "• toy: 1 incident, 0 pages, open for 30 min",
        "Metrics on time, each counted once a day",
        # 2 metrics on 7 days, of which 2 late: 85.7%. No deadline fell in the outage.
        "• shop: 85% (12 of 14)",
        "• 100%: ads",
    ]


def test_those_of_team_b_leave_out_the_mart_which_was_only_a_symptom(week):
    assert week.weekly("b")[1:] == [
        "Incidents: 2",
        "Pages: 3, 1 at night, 1 to the backup",
        # 40 and 5 min: 22.5, which rounds to even.
        "Time to acknowledge: 22 min (median of 2), at most 40 min",
        # 120 and 45 min: 82.5.
        "Time to recover: 1 h 22 min (median of 2), at most 2 h",
        "Not watched: 4 h, so incidents may be missing",
        "DAGs that cost most",
        "• ads: 2 incidents, 3 pages (1 at night), open for 2 h 45 min",
    ]


def test_team_c_gets_its_own_at_nine_on_its_own_monday(week):
    assert not any("to 25 Oct" in post.text for post in week.channel.chat.posts(week.channels["c"]))
    week.channel.now = datetime(2026, 10, 26, 13, tzinfo=UTC).timestamp()
    for _ in range(2):
        week.channel.settle()
    assert week.weekly("c")[1:5] == [
        "Incidents: 2",
        "Pages: 2, 0 at night",
        # From the page at 15:00, not from the failure.
        "Time to acknowledge: 20 min",
        # 600 and 370 min.
        "Time to recover: 8 h 05 min (median of 2), at most 10 h",
    ]


def test_the_counters_say_the_same(week):
    def total(name, label=None):
        sums = Counter()
        for labels, value in week.channel.gauges(name).items():
            sums[None if label is None else labels[label]] += value
        return sums[None] if label is None else dict(+sums)

    assert total("incidents_total", 0) == {"default": 5, "dag=toy": 1, "b": 2, "c": 2}
    assert (total("pages_total", 1), total("escalations_total")) == ({"day": 7, "night": 4}, 2)
    assert (total("acknowledgements_total"), total("acknowledge_seconds_total")) == (5, (10 + 30 + 40 + 5 + 20) * 60)
    assert (total("recoveries_total"), total("recovery_seconds_total")) == (10, (880 + 165 + 970) * 60)
    assert total("dag_recovery_seconds_total", 0)["etl"] == 5 * HOUR
    # 3 metrics on 8 days, with the Sunday before.
    assert total("product_metric_outcomes_total", 1) == {"on_time": 22, "late": 2}


def test_the_services_copy_equals_a_fresh_read(week):
    service = week.channel.service
    with service.store.reading() as state:
        fresh = History.read(state, service.routes)
    assert (service.history.incidents, sorted(service.history.project_days)) == (
        fresh.incidents,
        sorted(fresh.project_days),
    )
    assert last_days(service.history, 30).opened == 10

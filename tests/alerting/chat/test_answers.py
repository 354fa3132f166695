"""Commands from the chat to the incident and back: Matrix on a real Synapse, the others on mocks."""

import json
import time
from contextlib import closing

import pytest

from alerting.listening import poller
from alerting.store.backend import StateError
from tests.support.announcements import Channel, bad, dag, fixed, good
from tests.support.chat_mocks import MOCKS, MockSlack
from tests.support.chat_server import MockChat

HOUR = 3600
on_slack_only = pytest.mark.parametrize("chat", ["slack"], indirect=True)


class Night(Channel):
    """`etl` has failed, and the person on duty has been mentioned."""

    def __init__(self, folder, chat, **sections):
        super().__init__(folder, chat)
        self.sections = sections
        self.restart()
        if isinstance(chat, MockChat):
            chat.clock = lambda: self.now
        else:
            self.now = time.time()
        people = {"duty-a": chat.DUTY, "duty-b": chat.BYSTANDER}
        shifts = [{"from": "2020-01-01", "who": "duty-a"}]
        self.rota.write_text(json.dumps({"people": people, "shifts": shifts, "backup": "duty-b"}))
        self.earlier, self.failed = good(self.now - 2 * HOUR), bad(self.now - 60)
        self.show(dag(self.earlier))
        self.poll()
        self.wait(15)
        self.root, self.page = (post.id for post in chat.posts())

    def wait(self, seconds):
        self.show(dag(self.failed, self.earlier), after=seconds)

    def poll(self, service=None):
        return [each.poll() for each in (service or self.service).pollers]

    def hear(self):
        """Returns what is replied."""
        before = len(self.replies)
        for _ in range(2):
            self.poll()
        self.settle()
        return [post.text for post in self.replies[before:]]

    @property
    def taken_by(self):
        return [labels[-1] for labels in self.gauges("problem_acknowledged")]


@pytest.fixture
def night(tmp_path, chat):
    night = Night(tmp_path, chat)
    yield night
    night.close()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_ack_stops_the_escalation_and_unack_starts_it_again(chat, night):
    chat.say(night.page, "Ack, looking")
    assert night.hear() == ["👀 duty-a has it: etl"]
    assert ("duty-a has it" in night.roots[0].text, night.taken_by) == (True, ["duty-a"])
    night.wait(HOUR)
    assert night.mentions == [chat.DUTY]

    chat.say(night.root, "unack")
    assert night.hear() == ["duty-a is no longer handling it: etl"]
    night.restart()
    night.wait(16 * 60)
    assert (night.hear(), night.taken_by, night.mentions) == ([], [], [chat.DUTY, chat.BYSTANDER])

    chat.react(night.replies[-1].id, by=chat.BYSTANDER)
    assert night.hear() == ["👀 duty-b has it: etl"]
    assert night.gauges("chat_listening") == {(): 1}


def test_a_snooze_given_while_we_were_down_runs_from_when_it_was_given(chat, night):
    night.close()
    chat.say(night.root, "snooze 2h")
    night.now += 600
    night.restart()
    night.wait(0)
    [reply] = night.hear()
    assert "Snoozed by duty-a" in reply
    night.wait(2 * HOUR - 900)
    assert night.mentions == [chat.DUTY]
    night.wait(600)
    assert night.mentions == [chat.DUTY, chat.DUTY]


def test_a_mistyped_command_gets_one_line_once_and_conversation_gets_none(chat, night):
    for text in ("is it the vendor?", "snooze 2", "akc", "unack", "help"):
        chat.say(night.root, text)
    replies = night.hear()
    assert [reply[:11] for reply in replies] == ["Not snoozed", "Nothing was", "Nothing her", "Reply ack ("]
    assert not any("\n" in reply for reply in replies)
    night.restart()
    night.wait(15)
    assert (night.hear(), night.taken_by) == ([], [])


def test_the_backup_is_not_woken_at_a_restart_for_what_was_answered_meanwhile(chat, night):
    night.close()
    chat.say(night.root, "ack")
    night.now += HOUR
    night.restart()
    night.load(dag(night.failed, night.earlier))
    night.service.start()
    wait_until(lambda: "has it" in night.replies[-1].text)
    assert night.mentions == [chat.DUTY]


@on_slack_only
def test_the_backup_is_woken_after_a_restart_though_the_chat_cannot_be_read(chat, night):
    chat.scopes = {"chat:write"}
    night.now += HOUR
    night.restart()
    night.load(dag(night.failed, night.earlier))
    night.service.start()
    wait_until(lambda: night.mentions == [chat.DUTY, chat.BYSTANDER])


def test_only_the_leader_listens_and_its_successor_repeats_nothing(chat, night):
    standby = night.another_service()
    standby.step()
    chat.say(night.root, "ack")
    night.poll(standby)
    night.settle()
    assert night.taken_by == []
    night.hear()
    chat.say(night.root, "unack")
    night.close()
    night.service = standby
    night.settle()
    assert night.hear() == ["duty-a is no longer handling it: etl"]


@on_slack_only
def test_cursors_are_kept_in_postgresql_too(tmp_path, chat, postgres):
    with closing(Night(tmp_path, chat, state_url=postgres.create_database())) as night:
        chat.say(night.root, "ack")
        chat.say(night.root, "unack")
        assert night.hear() == ["duty-a is no longer handling it: etl"]
        night.restart()
        night.settle()
        chat.say(night.root, "help")
        assert [reply[:9] for reply in night.hear()] == ["Reply ack"]


def test_a_command_is_not_lost_when_the_state_cannot_take_it(chat, night, monkeypatch):
    def fail(*_):
        raise StateError("the disk is full")

    chat.say(night.root, "ack")
    with monkeypatch.context() as patch:
        patch.setattr(poller, "move_cursors", fail)
        assert night.hear() == []
    assert night.hear() == ["👀 duty-a has it: etl"]


@pytest.mark.parametrize("chat", MOCKS, indirect=True)
def test_a_rate_limit_on_reading_is_waited_out_while_posts_go_on(chat, night):
    chat.say(night.root, "ack")
    chat.read_fault = chat.too_many_requests(40)
    assert night.poll() == [40]
    night.show(dag(night.failed, night.earlier), dag(bad(night.now - 30), dag_id="other"))
    assert (len(night.roots), night.gauges("chat_listening"), night.gauges("chat_up")) == (2, {(): 0}, {(): 1})
    chat.read_fault = None
    assert night.hear() == ["👀 duty-a has it: etl"]


def test_each_route_is_heard_in_its_own_channel(chat, night):
    other = chat.add_channel()
    night.restart(routes=[{"match": {"dag": "other"}, "chat": {"channel": other}}])
    night.show(dag(night.failed, night.earlier), dag(bad(night.now - 30), dag_id="other"))
    chat.say(chat.posts(other)[0].id, "ack")
    assert (night.hear(), chat.posts(other)[-1].text) == ([], "👀 duty-a has it: other")


@on_slack_only
def test_an_ack_with_a_remark_is_taken_and_a_question_is_not(chat, night):
    chat.say(night.root, "ack is not working?")
    assert (night.hear(), night.taken_by) == ([], [])
    chat.say(night.root, "ack rotating the token")
    night.hear()
    night.wait(HOUR)
    assert "has it: rotating the token" in night.roots[0].text
    assert night.mentions == [chat.DUTY]


@on_slack_only
def test_a_snooze_that_has_run_out_or_comes_after_the_recovery_says_so(chat, night):
    chat.say(night.root, "snooze 5m")
    night.now += 600
    assert night.hear() == ["That snooze had run out by the time it was read."]
    night.show(dag(fixed(night.failed), night.earlier))
    chat.say(night.root, "snooze 2h")
    chat.say(night.root, "ack")
    assert (night.hear(), night.taken_by) == (["Nothing here is open any more."] * 2, [])


@on_slack_only
def test_a_closed_thread_is_no_longer_read_and_leaves_no_cursor(chat, night):
    chat.say(night.root, "ack")
    night.hear()
    for _ in range(2):
        night.show(dag(fixed(night.failed), night.earlier), after=2 * HOUR)
    night.restart()
    night.settle()
    night.poll()
    requests = chat.requests
    night.poll()
    with night.service.store.transaction() as state:
        assert (state.keys("cursor"), chat.requests) == ([], requests)


def test_a_token_that_cannot_read_still_posts_and_shows_as_deaf_before_any_failure(tmp_path, caplog):
    with MockSlack() as chat:
        chat.scopes = {"chat:write"}
        night = Night(tmp_path, chat)
        assert night.gauges("chat_listening") == {(): 0}
        assert (night.hear(), night.mentions, night.gauges("chat_up")) == ([], [chat.DUTY], {(): 1})
        assert caplog.text.count("the scope channels:history") == 1
        night.close()


def test_somebody_on_duty_outside_the_channel_is_a_fault_of_the_rota_until_they_join(chat, night):
    if chat.settings()["kind"] == "telegram":
        night.rota.write_text(night.rota.read_text().replace(chat.BYSTANDER, "778"))
        night.service.routes.refresh_rotas()
    for inside in (False, True):
        chat.set_member(chat.BYSTANDER, inside)
        night.service.routes.check_members(night.now)
        night.wait(301)
        night.wait(301)
        assert night.gauges("rota_ok") == {(): inside}
        assert ("The rota works again" if inside else "would not notify duty-b") in night.roots[1].text


@pytest.mark.parametrize("chat", ["mattermost"], indirect=True)
def test_the_channels_of_one_token_share_its_rate_limit(tmp_path, chat):
    """Its burst is 20, which each of three channels could use up."""
    routes = [{"match": {"owner": owner}, "chat": {"channel": chat.add_channel()}} for owner in "ab"]
    channel = Channel(tmp_path, chat)
    channel.restart(chat={"per_minute": 1}, routes=routes)
    channel.service.step()
    with channel.service.store.transaction() as state:
        for route in channel.service.senders:
            for number in range(20):
                state.post(f"{route} {number}", "x", route=route)
    for sender in channel.service.senders.values():
        sender.start()
    wait_until(lambda: sum(len(chat.posts(each)) for each in chat.joined) >= 20)
    time.sleep(0.5)
    channel.close()
    assert sum(len(chat.posts(each)) for each in chat.joined) == 20


@on_slack_only
@pytest.mark.parametrize(("paused", "mentions", "taken_by"), [(False, 1, ["duty-a"]), (True, 2, [])])
def test_a_failure_after_a_pause_is_news_to_whoever_had_taken_it(chat, night, paused, mentions, taken_by):
    chat.say(night.page, "ack")
    night.hear()
    night.show(dag(night.failed, night.earlier, paused=paused))
    night.wait(HOUR)
    night.wait(HOUR)
    assert (night.mentions, night.taken_by) == ([chat.DUTY], ["duty-a"])

    night.show(dag(bad(night.now - 40), night.failed, night.earlier))
    assert (night.mentions, night.taken_by) == ([chat.DUTY] * mentions, taken_by)

"""`note`, `assign`, `silence` and `dismiss` in a thread: Matrix on a real Synapse, the others on mocks."""

import pytest

from alerting.reports.reporter import Report
from tests.alerting.chat.test_answers import HOUR, Night, on_slack_only
from tests.support.announcements import bad, dag, fixed, good


@pytest.fixture
def night(tmp_path, chat):
    night = Night(tmp_path, chat)
    yield night
    night.close()


def handover(night):
    return night.service.preview_report(Report.HANDOVER)[0]


def test_a_note_stays_text_is_masked_and_acknowledges_nothing(chat, night):
    chat.say(night.root, "note @channel <b>new</b> password=hunter2secret")
    assert night.hear() == ["📝 Noted for etl."]
    for text in night.roots[0].text, handover(night):
        assert ("duty-a: @" in text, "password=" in text, "hunter2secret" in text) == (True, True, False)
    assert "<b>new</b>" in night.roots[0].text
    assert (night.taken_by, night.mentions) == ([], [chat.DUTY])


def test_assign_pages_that_person_once_and_is_no_acknowledgement(chat, night):
    chat.say(night.page, "assign to Duty-B")
    [reply] = night.hear()
    assert ("duty-a has assigned this to you" in reply, "etl failed at validate" in reply) == (True, True)
    night.restart()
    night.wait(15)
    assert (night.hear(), night.taken_by, night.mentions) == ([], [], [chat.DUTY, chat.BYSTANDER])
    assert "Assigned to duty-b" in night.roots[0].text
    night.wait(16 * 60)
    assert "you are the backup" in night.replies[-1].text


def test_silence_quiets_the_threads_dag_and_no_other(chat, night):
    chat.say(night.root, "silence 2h vendor is down")
    [reply] = night.hear()
    assert ("Silenced by duty-a" in reply, ": etl." in reply) == (True, True)
    again, other = bad(night.now + HOUR - 60), dag(bad(night.now + HOUR - 60), dag_id="etl2")
    night.show(dag(again, night.failed, night.earlier), other, after=HOUR)
    assert night.mentions == [chat.DUTY, chat.DUTY]
    assert [labels[1:] for labels in night.gauges("problem_silenced")] == [("etl", "duty-a")]
    assert "etl2" in night.replies[-1].text


def test_dismiss_refuses_a_live_failure_and_takes_one_that_a_success_has_followed(chat, night):
    chat.say(night.root, "dismiss")
    [refusal] = night.hear()
    assert ("no success has followed" in refusal, night.service.dismissed_runs()) == (True, frozenset())
    night.show(dag(good(night.now), night.failed, night.earlier), after=60)
    chat.say(night.root, "dismiss")
    assert night.hear() == ["Dismissed by duty-a, though still failed in Airflow: 1 run of etl."]
    assert night.service.dismissed_runs() == {("etl", night.failed[0].run_id)}


@on_slack_only
def test_assign_takes_a_mention(chat, night):
    chat.say(night.root, f"assign <@{chat.BYSTANDER}>")
    night.hear()
    assert night.mentions == [chat.DUTY, chat.BYSTANDER]


@on_slack_only
def test_a_command_that_cannot_be_followed_gets_one_line(chat, night):
    for text in ("note", "note " + "x" * 501, "assign @channel", "silence 2h", "noted", "silence from the vendor"):
        chat.say(night.root, text)
    assert night.hear() == [
        "Nothing was done. Reply as in note TEXT.",
        "Nothing was done: a note has 500 characters at most, and this one has 501.",
        "Nothing was done: name one person from the rota: duty-a, duty-b.",
        "Nothing was done. Reply as in silence 2h REASON, for up to 7 days.",
    ]
    assert (night.mentions, night.gauges("problem_silenced")) == ([chat.DUTY], {})


@on_slack_only
def test_a_remark_and_a_note_after_the_recovery_are_in_the_handover(chat, night):
    chat.say(night.root, "ack asking the vendor")
    night.hear()
    night.show(dag(fixed(night.failed), night.earlier))
    chat.say(night.root, "note they had rotated the key")
    assert night.hear() == ["📝 Noted for etl."]
    assert "• etl, by duty-a: they had rotated the key\n• etl, by duty-a: asking the vendor" in handover(night)

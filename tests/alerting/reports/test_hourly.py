import pytest

from alerting.reports.reporter import Report
from exporter.checks.workers import WorkersVerdict
from exporter.errors import OncallError, SourceError
from exporter.settings import DAY, HOUR
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.chat_server import Reply
from tests.support.facts import NOW, active, run


def checks(channel):
    return [root for root in channel.roots if "Hourly check" in root.text]


def test_it_is_silent_when_all_is_well(channel):
    channel.read("workers", WorkersVerdict(3, 3))
    channel.report("hourly")
    assert channel.chat.posts() == []


def test_it_lists_what_is_wrong_without_a_second_mention(channel):
    ended, going = run("success", NOW - DAY, dag_id="old"), run("running", dag_id="slow")
    tasks = (active(ended, "sync", since=NOW - DAY), active(going, state="scheduled", since=NOW - HOUR))
    channel.read("workers", WorkersVerdict(2, 3))
    channel.load(dag(bad()), dag((ended, []), dag_id="old"), dag((going, []), dag_id="slow"), active_tasks=tasks)
    channel.report("hourly")

    (check,) = checks(channel)
    assert [line.partition(", since")[0] for line in check.text.splitlines()[1:]] == [
        "• Too few workers: 2 active, 3 needed",
        "Failing (1)",
        "• etl failed at validate",
        "Left running (1)",
        "• old has 1 stuck task: sync: left running",
        "Stuck (1)",
        "• slow has 1 stuck task: work: scheduled but not started",
    ]
    assert check.alerted == set()


def test_a_trigger_beside_the_clock_does_not_double_it(channel):
    channel.show(dag(bad()))
    for seconds, posted in ((0, 1), (40, 1), (HOUR, 2)):
        channel.now += seconds
        channel.restart()
        channel.report("hourly")
        assert len(checks(channel)) == posted


def test_what_nobody_was_told_of_is_mentioned_once(new_channel):
    new_channel.load(dag(bad()))
    new_channel.service.routes.refresh_rotas()
    for _ in range(2):
        new_channel.now += 1
        new_channel.service.post_report_now(Report.HOURLY)
    assert [check.alerted for check in checks(new_channel)] == [{DUTY}, set()]


@pytest.mark.parametrize(("source", "says"), [("airflow", "Airflow's database"), ("workers", "the number of workers")])
def test_it_is_not_silent_when_blind(channel, source, says):
    channel.show(dag(good()))
    channel.lose(source)
    channel.report("hourly")
    (check,) = checks(channel)
    assert f"cannot read {says}" in check.text
    assert channel.mentions == [DUTY]


def test_it_is_refused_during_the_first_read(new_channel):
    with pytest.raises(SourceError, match="first read"):
        new_channel.report("hourly")


def test_by_hand_it_does_not_claim_a_message_that_waits_for_another_process(channel, monkeypatch):
    monkeypatch.setattr("alerting.service.WAIT_FOR_DELIVERY", 0.1)
    channel.load(dag(bad()))
    with pytest.raises(OncallError, match="another process"):
        channel.another_service().post_report_now(Report.HOURLY)
    channel.deliver()
    assert len(checks(channel)) == 1


def test_by_hand_it_does_not_claim_a_message_that_the_chat_refused(channel):
    channel.chat.intercept = lambda body: Reply(200, {"ok": False, "error": "invalid_blocks"})
    channel.load(dag(bad()))
    with pytest.raises(OncallError, match="refused 1 message"):
        channel.service.post_report_now(Report.HOURLY)

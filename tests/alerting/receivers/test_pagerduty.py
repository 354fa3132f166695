"""What PagerDuty is sent, and what comes back from it."""

import logging
import re

import pytest
from sqlalchemy import Engine, event

from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import acknowledge, unacknowledge
from alerting.store.records import editing
from tests.support.announcements import DUTY, bad, callback, cleared, dag, fixed, good
from tests.support.dependencies import at, loaded, mart, sensed, source
from tests.support.facts import NOW
from tests.support.mock_pagerduty import API_TOKEN, OTHER_KEY, ROUTING_KEY
from tests.support.paged_night import FAILED, FAILING, WELL, paging, poll, storm


def alone(channel, pagerduty, polled=False, **sections):
    """No chat and no rota."""
    channel.restart(chat=False, rota=False, receivers=[pagerduty.settings(polled)], **sections)
    return pagerduty.account


def in_the_shell(channel, command, **options):
    with channel.service.store.transaction() as state, editing(state) as records:
        command(records.ledger, incidents_to_take(records.ledger, records.threads, "etl"), "duty-a", **options)
    channel.settle()


def statuses(account):
    return [incident.status for incident in account.incidents]


def named(incident):
    return set(re.findall(r"mart_\d+", str(incident.details)))


def test_a_failure_is_one_alert_that_says_why_and_ends_with_its_recovery(channel, pagerduty):
    account = alone(channel, pagerduty, name="prod", public_url="https://oncall.example.org")
    channel.service.receive_callback(callback(FAILED))
    channel.show(FAILING)
    channel.show(FAILING)

    (incident,) = account.incidents
    (trigger,) = incident.triggers
    assert incident.summary == "[prod] etl failed at validate: ValueError: row 17 has no currency"
    assert incident.key.startswith("airflow-oncall/prod/")
    assert 'File "etl.py", line 7' in incident.details["traceback"]
    assert trigger["payload"]["severity"] == "critical"
    assert trigger["links"][0]["href"].startswith("https://oncall.example.org/problems/")
    assert paging(channel) | {"route": None} == {
        "state": "paged",
        "route": None,
        "paged": {"who": "PagerDuty", "at": NOW + 30},
        "receivers": [{"who": "PagerDuty", "at": NOW + 30}],
        "covered_by": None,
        "remark": None,
        "text": "PagerDuty was paged at 30",
    }

    channel.show(WELL)
    assert statuses(account) == ["resolved"]
    assert account.dropped == []


def test_a_cause_has_the_only_alert_and_names_what_it_holds_up(channel, pagerduty):
    account = alone(channel, pagerduty)
    gave_up = mart(sensed(at(2), at(2, 50), "failed"))
    channel.show(source(loaded(at(1), state="failed")), gave_up)
    channel.show(source(loaded(at(1), state="failed")), gave_up, after=60)
    (incident,) = account.incidents
    assert (incident.details["holds up"], paging(channel, "mart")["state"]) == ("mart", "covered")

    rerun = loaded(at(1))[0]._replace(started=at(3), ended=at(3, 1), clears=1), loaded(at(3), 1)[1]
    channel.show(source(rerun), gave_up)
    channel.show(source(rerun), gave_up, after=600)
    assert statuses(account) == ["resolved"]


@pytest.mark.parametrize(("delivered", "expected"), [(True, "covered"), (False, "paged")])
def test_a_cause_that_changes_its_pager_covers_other_routes_only_while_that_works(
    channel, pagerduty, hook, delivered, expected
):
    dags = source(loaded(at(1), state="failed")), mart(sensed(at(2), at(2, 50), "failed"))
    routes = [{"match": {"dag": "mart"}, "receivers": [pagerduty.settings(routing_key=OTHER_KEY)]}]
    alone(channel, pagerduty, routes=routes)
    channel.show(*dags)
    channel.show(*dags, after=600)

    hook.fault = None if delivered else 503
    channel.restart(chat=False, receivers=[{"kind": "webhook", "url": hook.url}], routes=routes)
    for _ in range(3):
        channel.show(*dags, after=40)
    assert paging(channel, "mart")["state"] == expected


def test_further_failures_of_the_same_task_page_again_only_after_four_hours(channel, pagerduty):
    account = alone(channel, pagerduty)
    channel.show(FAILING)
    second = bad(NOW + 600)
    channel.show(dag(good(), FAILED, second), after=700)
    assert statuses(account) == ["triggered"]

    channel.show(dag(good(), FAILED, second, bad(NOW + 4 * 3600)), after=4 * 3600)
    assert statuses(account) == ["resolved", "triggered"]


def test_a_cleared_run_keeps_its_alert_until_it_has_succeeded(channel, pagerduty):
    account = alone(channel, pagerduty)
    channel.show(FAILING)
    channel.show(dag(good(), cleared(FAILED)))
    assert statuses(account) == ["triggered"]
    channel.show(dag(good(), fixed(FAILED)))
    assert statuses(account) == ["resolved"]


def test_a_failure_after_an_ack_and_a_clear_rings_under_a_new_key(channel, pagerduty):
    account = alone(channel, pagerduty)
    channel.show(FAILING)
    in_the_shell(channel, acknowledge)
    assert statuses(account) == ["acknowledged"]

    channel.show(dag(good(), cleared(FAILED)))
    channel.show(dag(good(), (FAILED[0], bad(try_number=2)[1])))
    assert statuses(account) == ["resolved", "triggered"]
    assert account.open[0].summary.startswith("Again: etl failed")


def test_an_ack_that_is_taken_back_rings_again_when_the_backup_would_be_paged(channel, pagerduty):
    account = alone(channel, pagerduty, escalate_after="10m")
    channel.show(FAILING)
    in_the_shell(channel, acknowledge)
    in_the_shell(channel, unacknowledge)
    channel.show(FAILING, after=590)
    assert statuses(account) == ["acknowledged"]
    channel.show(FAILING)
    assert statuses(account) == ["resolved", "triggered"]


def test_a_snooze_quiets_the_phone_until_it_ends(channel, pagerduty):
    account = alone(channel, pagerduty)
    channel.show(FAILING)
    in_the_shell(channel, acknowledge, until=channel.now + 600)
    assert statuses(account) == ["acknowledged"]
    channel.show(FAILING, after=601)
    assert statuses(account) == ["resolved", "triggered"]


@pytest.mark.parametrize("quiet", [{"mention": "never"}, {"maintenance": [{"cron": "* * * * *", "for": "1h"}]}])
def test_a_fault_that_pages_nobody_sends_nothing(channel, pagerduty, quiet):
    alone(channel, pagerduty, **quiet)
    channel.show(FAILING)
    channel.show(WELL)
    assert pagerduty.requests == []


def test_a_late_error_is_added_to_the_open_alert(channel, pagerduty):
    account = alone(channel, pagerduty)
    channel.show(FAILING)
    channel.service.receive_callback(callback(FAILED))
    channel.show(FAILING)
    (incident,) = account.incidents
    assert incident.details["reason"] == "ValueError: row 17 has no currency"


def test_with_a_chat_both_are_paged_and_each_message_has_the_name(channel, pagerduty, tmp_path):
    (templates := tmp_path / "templates").mkdir()
    (templates / "failure.j2").write_text("Oh no: {{ item.name }}")
    channel.restart(chat={"templates_dir": templates}, name="<b>prod", receivers=[pagerduty.settings()])
    channel.show(FAILING)

    assert (channel.mentions, statuses(pagerduty.account)) == ([DUTY], ["triggered"])
    assert paging(channel)["text"] == f"{DUTY} was paged at 35; PagerDuty was paged at 35"
    assert channel.roots[0].text == "[<b>prod] Oh no: etl"
    channel.show(WELL)
    assert all(post.text.startswith("[<b>prod] ") for post in channel.chat.posts())


def test_a_gap_in_the_rota_does_not_hold_up_the_pager(channel, pagerduty):
    channel.restart(rota=False, receivers=[pagerduty.settings()])
    channel.show(FAILING)
    assert paging(channel)["state"] == "paged"
    assert channel.replies[0].text.startswith("PagerDuty: etl failed")


@pytest.mark.parametrize(("taken", "expected"), [(False, ["triggered"]), (True, [])])
def test_after_escalates_only_a_page_that_nobody_took(channel, pagerduty, taken, expected):
    channel.restart(receivers=[pagerduty.settings(after="5m")])
    channel.show(FAILING)
    assert paging(channel)["text"].endswith("it goes to PagerDuty at 335 unless somebody takes it")
    channel.show(FAILING, after=295)
    assert statuses(pagerduty.account) == []
    if taken:
        in_the_shell(channel, acknowledge)
    channel.show(FAILING, after=5)
    assert statuses(pagerduty.account) == expected


@pytest.mark.parametrize("status", ["acknowledged", "resolved"])
def test_an_answer_on_the_phone_comes_back(channel, pagerduty, status):
    channel.restart(receivers=[pagerduty.settings(polled=True)])
    channel.show(FAILING)
    poll(channel)
    assert paging(channel)["state"] == "paged"

    pagerduty.account.take(pagerduty.account.open[0], "Duty B", status)
    poll(channel)
    assert paging(channel)["text"].startswith(f"Duty B has it: {status} in PagerDuty")
    assert "Duty B has it" in channel.roots[0].text
    channel.show(FAILING, after=3600)
    assert len(pagerduty.account.incidents) == 1


def test_pagerdutys_own_timeout_is_no_acknowledgement(channel, pagerduty):
    account = alone(channel, pagerduty, polled=True)
    channel.show(FAILING)
    account.time_out(account.open[0])
    poll(channel)
    assert paging(channel)["state"] == "paged"


def test_a_storm_is_one_alert_that_names_every_dag_and_ends_with_the_last(channel, pagerduty):
    account = alone(channel, pagerduty, polled=True)
    channel.show(*storm(range(300)))
    channel.show(*storm(range(310)))
    channel.show(*storm(range(310)), after=240)

    (incident,) = account.incidents
    assert len(named(incident)) == 310
    channel.show(*storm([309], well=range(309)))
    assert incident.status == "triggered"
    channel.show(*storm([], well=range(310)))
    assert statuses(account) == ["resolved"]


@pytest.mark.parametrize("how", ["polled in time", "polled late", "never polled"])
def test_a_fault_after_the_storms_acknowledgement_rings_in_a_new_alert(channel, pagerduty, how):
    account = alone(channel, pagerduty, polled=how != "never polled")
    channel.show(*storm(range(10)))
    account.take(account.open[0])
    if how == "polled in time":
        poll(channel)
    channel.show(*storm(range(12)))
    channel.show(*storm(range(12)), after=240)
    poll(channel)

    assert statuses(account) == ["acknowledged", "triggered"]
    assert named(account.incidents[1]) == {"mart_10", "mart_11"}
    assert paging(channel, "mart_11")["state"] == "paged"
    channel.show(*storm([], well=range(12)))
    assert account.open == []


def test_an_outage_loses_nothing_and_keeps_the_order_across_a_restart(channel, pagerduty, hook):
    receivers = [pagerduty.settings(), {"kind": "webhook", "url": hook.url}]
    channel.restart(chat=False, receivers=receivers)
    pagerduty.fault = 503
    channel.show(FAILING)
    assert channel.gauges("receiver_up") == {("PagerDuty",): 0, ("webhook",): 1}
    assert paging(channel)["text"] == "webhook was paged at 35; the alert for PagerDuty has not been delivered since 35"
    channel.show(WELL)
    assert [body["status"] for body in hook.bodies] == ["firing", "resolved"]
    assert channel.gauges("receiver_backlog")["PagerDuty",] == 2

    pagerduty.fault = None
    channel.restart(chat=False, receivers=receivers)
    channel.show(WELL)
    # The try before this one may still be on its way, and would reopen the alert.
    assert statuses(pagerduty.account) == ["triggered"]
    channel.show(WELL, after=60)
    assert statuses(pagerduty.account) == ["resolved"]
    assert channel.gauges("receiver_up")["PagerDuty",] == 1


def test_a_rate_limit_is_waited_out(channel, pagerduty):
    account = alone(channel, pagerduty)
    pagerduty.fault, pagerduty.headers = 429, [("Retry-After", "100")]
    channel.show(FAILING)
    pagerduty.fault = None
    channel.show(FAILING, after=90)
    assert (statuses(account), paging(channel)["state"]) == ([], "not_delivered")
    channel.show(FAILING)
    assert statuses(account) == ["triggered"]


def test_a_wrong_key_is_given_up_and_the_right_one_gets_what_is_still_open(channel, pagerduty):
    channel.restart(chat=False, receivers=[pagerduty.settings(routing_key="0" * 32)])
    channel.show(FAILING)
    channel.show(FAILING, after=600)
    assert ["custom_details" in body["payload"] for body in pagerduty.bodies] == [True, False]
    assert (channel.gauges("receiver_up"), paging(channel)["state"]) == ({("PagerDuty",): 0}, "not_delivered")

    account = alone(channel, pagerduty)
    channel.show(FAILING)
    assert (statuses(account), paging(channel)["state"]) == (["triggered"], "paged")


def test_an_alert_is_resolved_with_the_keys_that_opened_it(channel, pagerduty):
    account = alone(channel, pagerduty, name="old")
    channel.show(FAILING)
    route = {"name": "team-b", "match": {"dag": "etl"}, "receivers": [pagerduty.settings(routing_key=OTHER_KEY)]}
    alone(channel, pagerduty, name="new", routes=[route])
    channel.show(FAILING)

    assert [(each.routing_key, each.status) for each in account.incidents] == [
        (ROUTING_KEY, "resolved"),
        (OTHER_KEY, "triggered"),
    ]
    assert paging(channel)["paged"]["who"] == "PagerDuty of team-b"


def test_a_route_without_receivers_is_left_to_the_alert_rules(channel, pagerduty):
    account = alone(channel, pagerduty, routes=[{"match": {"dag": "etl"}, "receivers": []}])
    channel.show(FAILING)
    assert (account.incidents, paging(channel)["state"]) == ([], "left_to_alert_rules")


def test_a_huge_error_stays_within_the_limits(channel, pagerduty):
    account = alone(channel, pagerduty, name="é" * 60)
    channel.service.receive_callback(callback(FAILED, traceback="ValueError: " + "漢字 \x00\ud800" * 9000))
    channel.show(FAILING, dag(good(), bad(), dag_id="x" * 250))
    assert len(account.incidents) == 2


def test_a_revoked_token_shows_and_no_secret_is_kept_or_logged(channel, pagerduty, caplog):
    caplog.set_level(logging.INFO)
    account = alone(channel, pagerduty, polled=True)
    account.api_token = "another"
    channel.show(FAILING)
    poll(channel)

    assert channel.gauges("receiver_up") == {("PagerDuty",): 0}
    assert "HTTP 401; check api_token" in caplog.text
    stored = b"".join(path.read_bytes() for path in (channel.folder / "state").iterdir()).decode(errors="ignore")
    shown = caplog.text + str(channel.service.samples()) + stored
    assert ROUTING_KEY not in shown
    assert API_TOKEN not in shown


def test_a_step_with_no_change_writes_nothing(channel, pagerduty):
    alone(channel, pagerduty)
    channel.service.receive_callback(callback(FAILED))
    channel.show(FAILING)
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement.split()[0])

    event.listen(Engine, "before_cursor_execute", note)
    try:
        channel.settle()
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert "SELECT" in statements
    assert not {"INSERT", "UPDATE", "DELETE"} & set(statements)

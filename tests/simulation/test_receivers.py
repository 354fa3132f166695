"""Nights with PagerDuty and a webhook. `python -m tests.simulation --receivers` plays a thousand."""

import subprocess
import sys

import pytest

from alerting.outbox.alert_sender import AlertSender
from tests.simulation.receivers import ReceiverNight
from tests.simulation.story import story_of

NIGHTS = 6
FURTHER_SEEDS = range(60)


@pytest.mark.parametrize("seed", range(NIGHTS))
def test_no_alert_is_lost_left_open_or_reopened(seed):
    result = ReceiverNight(seed).play()
    if result.violations:
        pytest.fail(story_of(result, result.violations[0]) + " --receivers", pytrace=False)


def a_failed_request_is_not_repeated(monkeypatch):
    send = AlertSender._send

    def send_once(sender, delivery):
        return send(sender, delivery) or (lambda queue: queue.delivered(delivery.key))

    monkeypatch.setattr(AlertSender, "_send", send_once)


def a_new_leader_knows_no_open_alert(monkeypatch):
    monkeypatch.setattr("alerting.store.records._open_alerts", lambda _: {})


def a_resolve_does_not_wait_for_a_trigger_in_flight(monkeypatch):
    monkeypatch.setattr("alerting.outbox.alert_queue.IN_FLIGHT", -1)


@pytest.mark.parametrize(
    ("put_in", "kind", "rates", "likely_seed"),
    [
        (a_failed_request_is_not_repeated, "lost alert", {"take_receivers_down": 8, "break_a_task": 6, "clear": 0}, 0),
        (a_new_leader_knows_no_open_alert, "alert left open", {"restart": 5, "break_a_task": 4}, 0),
        (a_resolve_does_not_wait_for_a_trigger_in_flight, "alert reopened", {"go_blind_while_requests_are_late": 5}, 6),
    ],
)
def test_the_judge_finds_a_fault_that_is_put_in(put_in, kind, rates, likely_seed, monkeypatch):
    """The likely seed saves time. If the nights are drawn differently one day, the further seeds are searched."""
    put_in(monkeypatch)
    nights = (ReceiverNight(seed, **rates).play(stop_at=kind) for seed in (likely_seed, *FURTHER_SEEDS))
    assert any(each.kind == kind for night in nights for each in night.violations)


def test_the_judge_and_the_mock_share_no_code_with_the_product():
    program = "import sys, tests.simulation.judge.alerts, tests.support.mock_pagerduty; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in imported if name.startswith(("airflow_oncall", "alerting", "exporter"))] == []

"""Puts back faults that release 0.2.0 had, one at a time. The judge must find each."""

from dataclasses import replace
from functools import cache

import pytest

from alerting.dispatch.rule import Situation
from alerting.incidents.faults import faults_in
from alerting.tracebacks.identity import without_values
from tests.simulation.night import Night

FURTHER_SEEDS = range(10)
CASCADES = {"break_a_much_needed_task": 8}


def rename_faults(monkeypatch, rename):
    def renamed(*arguments):
        return ((rename(name), task) for name, task in faults_in(*arguments))

    monkeypatch.setattr("alerting.incidents.faults.faults_in", renamed)


def a_backfill_fails_like_any_other_run(monkeypatch):
    rename_faults(monkeypatch, lambda name: name.removeprefix("backfill "))


def a_page_or_an_ack_stands_for_all_tasks_of_a_dag(monkeypatch):
    rename_faults(monkeypatch, lambda name: name and "run")


def a_quiet_cause_covers_what_it_holds_up(monkeypatch):
    monkeypatch.setattr("alerting.dispatch.rule._reaches_somebody", lambda *_: True)


def every_silence_reaches_downstream(monkeypatch):
    silence_of = Situation.silence_of

    def too_far(situation, incident, fault):
        silences = [silence._replace(downstream=True) for silence in situation.silences]
        return silence_of(replace(situation, silences=silences), incident, fault)

    monkeypatch.setattr(Situation, "silence_of", too_far)


def a_stock_sentence_counts_as_the_same_error(monkeypatch):
    monkeypatch.setattr("alerting.tracebacks.trace.signature_of", without_values)


def a_standby_takes_over_with_its_old_snapshot(monkeypatch):
    monkeypatch.setattr("alerting.writer.Writer._outdated_sources", lambda *_: set())


def a_blind_leader_keeps_the_lead(monkeypatch):
    monkeypatch.setattr("alerting.leadership.Leadership._better_service_is_there", lambda *_: False)


def any_later_success_recovers_a_triggered_run(monkeypatch):
    monkeypatch.setattr(
        "exporter.checks.failures._recovers", lambda _later, succeeded, _run, failed: succeeded >= failed
    )


@cache
def violations_without_the_fault(seed, **rates):
    return Night(seed, **rates).play().violations


@pytest.mark.parametrize(
    ("put_back", "kind", "rates", "likely_seed"),
    [
        (a_backfill_fails_like_any_other_run, "lost page", {"break_a_task": 10, "backfill": 20}, 1),
        (
            a_page_or_an_ack_stands_for_all_tasks_of_a_dag,
            "lost page",
            {"break_a_task": 6, "break_another_task_of_a_failing_dag": 15},
            1,
        ),
        (a_quiet_cause_covers_what_it_holds_up, "lost page", CASCADES | {"silence": 12}, 4),
        (every_silence_reaches_downstream, "lost page", CASCADES | {"silence": 12}, 4),
        (a_stock_sentence_counts_as_the_same_error, "false news", {"fail_with_a_stock_sentence": 8}, 0),
        (a_standby_takes_over_with_its_old_snapshot, "false news", {"break_a_task": 12, "fail_over": 40}, 1),
        (a_blind_leader_keeps_the_lead, "lost page", {"break_a_task": 12, "blind_only_the_leader": 8}, 1),
        (any_later_success_recovers_a_triggered_run, "false news", {"trigger_overlapping_runs": 8}, 1),
    ],
)
def test_the_judge_finds_a_fault_that_is_put_back(put_back, kind, rates, likely_seed):
    """To save time, the events that bring the fault out are more frequent than usual, and a likely seed is first."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        put_back(monkeypatch)
        nights = (Night(seed, **rates).play(stop_at=kind) for seed in (likely_seed, *FURTHER_SEEDS))
        found = next((night for night in nights if any(each.kind == kind for each in night.violations)), None)
    assert found, f"no night shows a {kind}"
    assert violations_without_the_fault(found.seed, **rates) == [], "without the fault, that night must pass"

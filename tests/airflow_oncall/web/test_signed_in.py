import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from itertools import islice

import pytest
import requests
from sqlalchemy import delete

from alerting.matching import Match
from alerting.silences import Silence, add_silence
from alerting.store.tables import TracebackRow
from exporter.changes.events import FailedTry
from exporter.changes.findings import Findings, TryFindings
from exporter.model.facts import ImportErrorRecord
from exporter.model.records import ChangeKind
from exporter.problems.changes import Change, FailureEvent, Unknown, WhatChanged
from exporter.problems.kind import About
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good
from tests.support.facts import NOW, task
from tests.support.pages import USERS, Site, in_order, link, open_site

ETL = link("failing:etl")
ERROR = "ValueError: row 17 has no currency"
MARKUP = "<img src=x>\"'{{7*7}}{by}"
FAILED = bad()


@pytest.fixture
def site(tmp_path):
    """`etl` has just failed, and its traceback is known."""
    with open_site(tmp_path, USERS) as opened:
        channel = opened.channel
        rota = {"shifts": [{"from": "2026-01-01", "who": DUTY}], "people": {"Duty-A": "U0AAA", "duty-c": "U0CCC"}}
        channel.rota.write_text(json.dumps(rota))
        channel.now = NOW - 120
        channel.show(dag(good()))
        channel.service.receive_callback(callback(FAILED))
        channel.now = NOW
        channel.show(dag(good(), FAILED, runbook_url="https://wiki.example.org/etl"))
        yield opened


def answer(site, problem_id="failing:etl"):
    site.channel.settle()
    return site.channel.service.overview.of(site.evaluation(), site.channel.now)[problem_id]


def version(site):
    with site.channel.service.store.reading() as state:
        return state.version


def test_the_page_leads_with_the_reason_what_changed_and_the_runbook(site):
    commit = Change(ChangeKind.COMMIT, "Commit b, after a", NOW - 60, url="https://git.example.org/a...b")
    unknown = Unknown("whether a Variable changed", "no grant", "a grant")
    attempt = FailedTry.of(FAILED[0], FAILED[1][1])
    about = TryFindings(FailureEvent("killed", "validate was killed from outside", NOW))
    changes = WhatChanged("good", NOW - 7200, (commit,), unknown=(unknown,))
    site.channel.findings = Findings({attempt: changes}, tries={attempt: about})
    page = site.get(ETL)
    assert in_order(
        page.text,
        *("The reason", "killed from outside", ERROR, 'File "etl.py", line 7', "What changed", "Commit b, after a"),
        *("Cannot tell whether a Variable changed", "The team’s runbook", "Acknowledge", "What to do", "Timeline"),
    )
    assert {commit.url, "https://wiki.example.org/etl"} <= set(page.links)


def test_an_error_that_comes_back_shows_who_took_it_and_their_note_and_the_routes_runbook(site):
    assert "Seen before This error is not on record for this task." in site.get(ETL).text
    site.submit(site.get(ETL), "acknowledge", text="renewed the certificate")
    site.channel.show(dag(good(), fixed(FAILED)))
    site.channel.restart(runbook="https://wiki.example.org/on-call")
    with closing(Site(site.channel, USERS)) as restarted:
        again = bad(NOW + DAY)
        site.channel.now += DAY
        site.channel.service.receive_callback(callback(again, traceback=TRACEBACK.replace("17", "99")))
        site.channel.show(dag(good(), fixed(FAILED), again), after=MINUTE)
        page = restarted.get(ETL)
    assert in_order(page.text, "row 99", "This error was seen once", "Duty-A took it.", "renewed the certificate")
    assert "https://wiki.example.org/on-call" in page.links


def test_the_reason_outlasts_the_cache_and_is_never_another_trys(site):
    site.channel.service.submit(lambda state: state.session.execute(delete(TracebackRow)))
    site.channel.settle()
    assert ERROR in site.get(ETL).text
    site.channel.show(dag(good(), bad(try_number=3, ended=NOW + 10, run_fields={"id": FAILED[0].id})))
    text = site.get(ETL).text
    assert ("The reason is not known" in text, ERROR in text) == (True, False)


def test_other_programs_errors_are_shown_with_secrets_masked(site):
    said = "cannot reach postgresql://reader:hunter2@db"
    site.channel.lose("freshness", f"FATAL: {said}")
    site.channel.show(dag(good()), import_errors=(ImportErrorRecord("a.py", f"KeyError: {said}"),))
    text = site.get(link("import_error:a.py")).text
    assert in_order(text, "FATAL: cannot reach", "The reason KeyError: cannot reach")
    assert "hunter2" not in text


def test_an_acknowledgement_shows_at_once_reaches_the_thread_and_can_be_undone(site):
    page = site.submit(site.get(ETL), "acknowledge", text="asking\r\nthe vendor")
    # The service has taken no step yet. The name is the rota's.
    assert in_order(page.text, "You have it: etl is failing.", "Acknowledged by Duty-A", "Duty-A: asking the vendor")
    assert answer(site).acknowledged_by == "Duty-A"
    assert "Duty-A" in site.channel.replies[-1].text
    assert "You have it" not in site.get(ETL).text

    page = site.submit(page, "unacknowledge")
    assert answer(site).acknowledged_by is None
    assert in_order(
        page.text, "undid the acknowledgement", "acknowledged it", f"{DUTY} was paged", "The incident opened"
    )
    assert "unacknowledge" not in page.forms


def test_a_snooze_ends_on_time_and_is_listed_meanwhile(site):
    site.submit(site.get(ETL), "snooze", **{"for": "30m"})
    assert answer(site).silence.ends == site.channel.now + 30 * MINUTE
    assert "etl is failing Snoozed by Duty-A" in site.get("/silences").text
    site.channel.show(dag(good(), FAILED), after=31 * MINUTE)
    assert site.channel.mentions == [DUTY, DUTY]


def test_assigning_pages_that_person_and_acknowledges_nothing(site):
    page = site.submit(site.get(ETL), "assign", person="U0CCC")
    assert "Duty-A assigned it to duty-c." in page.text
    assert answer(site).acknowledged_by is None
    assert site.channel.mentions == [DUTY, "U0CCC"]


def test_assigning_pages_that_person_also_for_a_problem_that_was_silenced_before_it_began(site):
    with site.channel.service.store.transaction() as state:
        add_silence(state, Silence("Duty-A", "a migration", state.now + HOUR, match=Match(dag=("quiet",))))
    dags = dag(good(), FAILED), dag(good(), FAILED, dag_id="quiet")
    site.channel.show(*dags)
    assert site.channel.mentions == [DUTY]
    site.submit(site.get(link("failing:quiet")), "assign", person="U0CCC")
    assert answer(site, "failing:quiet").silence
    assert site.channel.mentions == [DUTY, "U0CCC"]
    site.channel.show(*dags, after=2 * HOUR)
    assert site.channel.mentions.count(DUTY) == 2


def test_a_silence_covers_this_dag_alone_and_is_ended_from_the_list(site):
    site.submit(site.get(ETL), "silence", text="the feed moves", **{"for": "2h"})
    silence = answer(site).silence
    assert (str(silence.match), silence.downstream, silence.ends) == ("dag=etl", False, site.channel.now + 2 * HOUR)
    listed = site.get("/silences")
    assert "dag=etl the feed moves By Duty-A" in listed.text
    assert "Silence 1 has ended. Silences" in site.submit(listed, "end-silence-1").text
    assert answer(site).silence is None
    assert "Silence 1 ended 0 s ago" in site.submit(listed, "end-silence-1", 400).text


def test_a_note_stays_text_is_masked_and_can_follow_the_recovery(site):
    page = site.submit(site.get(ETL), "note", text=f"{MARKUP} password=hunter2")
    assert (MARKUP in page.text, "img" in page.tags, "hunter2" in page.html) == (True, False, False)
    site.channel.show(dag(good(), fixed(FAILED)))
    site.channel.show(dag(good(), fixed(FAILED)), after=2 * HOUR)
    page = site.submit(site.get(ETL), "note", text="the vendor sent the file again")
    assert in_order(page.text, "no longer listed", ERROR, "Duty-A: the vendor sent", "It was resolved.", MARKUP)
    assert set(page.forms) == {"note"}


def test_only_old_failed_runs_can_be_dismissed(site):
    live = site.get(ETL)
    assert "dismiss" not in live.forms
    live.forms["dismiss"] = f"{site.url}/do/dismiss", live.forms["acknowledge"][1]
    assert "no success has followed" in site.submit(live, "dismiss", 400).text

    site.channel.show(dag(good(), FAILED, good(NOW)), after=MINUTE)
    page = site.get(link("failed_runs:etl"))
    assert FAILED[0].run_id in page.text
    assert "Dismissed 1 old run" in site.submit(page, "dismiss").text
    site.channel.settle()
    assert site.evaluation().problems == ()


def test_an_old_page_acknowledges_nothing_that_began_after_it_was_loaded(site):
    page = site.get(ETL)
    later = bad(NOW + 60)[0], [task("load", "failed", NOW + 60, NOW + 90)]
    site.channel.show(dag(good(), FAILED, later), after=2 * MINUTE)
    assert "except for what has failed since you loaded the page" in site.submit(page, "acknowledge").text
    assert answer(site).acknowledged_by is None

    site.channel.show(dag(good(), fixed(FAILED), fixed(later)))
    assert "no open incident" in site.submit(page, "acknowledge", 400).text
    site.channel.show(dag(good(), fixed(FAILED), fixed(later), bad(NOW + 3 * HOUR)), after=3 * HOUR)
    assert "This is a new incident" in site.submit(page, "acknowledge", 400).text


def test_bad_input_changes_nothing_and_loses_nothing(site):
    page, before = site.get(ETL), version(site)
    page.forms["end-silence"] = f"{site.url}/do/end-silence", page.forms["note"][1]
    for form, typed, says in [
        ("note", {"text": "x" * 501}, "A note has 500 characters at most"),
        ("note", {"text": " "}, "The note is empty"),
        ("note", {"text": "lost", "problem": "\0", "subject": "\0"}, "no open incident"),
        ("acknowledge", {"text": "x" * 301}, "A remark has 300 characters at most"),
        ("acknowledge", {"problem": None}, "no open incident"),
        ("snooze", {"for": "999d"}, "Choose one of these lengths"),
        ("silence", {"for": "2h"}, "The reason is empty"),
        ("assign", {"person": "stranger"}, "Name one person from the rota"),
        ("end-silence", {"silence": "9" * 30}, "no such silence"),
    ]:
        refusal = site.submit(page, form, 400, **typed)
        assert in_order(refusal.text, "Nothing was changed", says, typed.get("text", "").strip())
    for form in page.forms:
        assert "Nothing was changed" in site.submit(page, form, 400, csrf_token=None, text="x", **{"for": "1h"}).text
    assert version(site) == before


def test_without_the_state_the_page_still_opens_and_no_button_pretends_to_work(site):
    page = site.get(ETL)
    site.channel.service.store.error = "disk full"
    assert "The errors are kept in the state database, which cannot be read now." in site.get(ETL).text
    assert in_order(
        site.submit(page, "note", 503, text="my words").text, "Nothing was changed", "Disk full", "my words"
    )
    site.channel.service.store.error = None


def test_a_state_that_hangs_holds_one_request_and_no_page(site, monkeypatch):
    monkeypatch.setattr("airflow_oncall.web.stored.TIMEOUT", 0.1)
    page = site.get(ETL)
    address, fields = page.forms["note"]
    options = {
        "data": fields | {"text": "x"},
        "auth": site.visitor.auth,
        "cookies": site.visitor.cookies,
        "timeout": 60,
    }
    with ThreadPoolExecutor(8) as people:
        with site.channel.service.store.transaction():
            posts = [people.submit(requests.post, address, **options) for _ in range(8)]
            refused = list(islice(as_completed(posts, timeout=60), 7))
            assert [each.result().status_code for each in refused] == [503] * 7
            assert ERROR in site.get(ETL).text
        assert sorted(each.result().status_code for each in posts) == [200] + [503] * 7


def test_a_symptom_sends_the_person_to_its_cause(tmp_path):
    with open_site(tmp_path, USERS) as site:
        site.night(("ingest_orders", "extract"), sensors_fail=True)
        page = site.get(link("failing:core_orders"))
        assert "This is a symptom, so acknowledge its cause" in page.text
        assert set(page.forms) == {"note", "silence"}


def test_every_kind_of_problem_has_a_page(site, monkeypatch):
    problems = [Problem(kind, "etl" if kind.about is About.DAG else "airflow", "so it is") for kind in KINDS.values()]
    lists = {"runs": [], "newest": [], "fixed": False}
    monkeypatch.setattr("exporter.evaluate.with_roots", lambda _: [replace(each, details=lists) for each in problems])
    for problem in problems:
        assert problem.title in site.get(link(problem.id)).text

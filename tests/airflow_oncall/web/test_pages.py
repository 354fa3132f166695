import json
import re
import shlex
from dataclasses import replace
from urllib.parse import quote, unquote, urljoin, urlsplit

import pytest
import requests
from sqlalchemy import update

from alerting.incidents.commands import acknowledge
from alerting.incidents.lookup import incidents_called
from alerting.matching import Match
from alerting.silences import Silence, add_silence
from alerting.store.records import editing
from alerting.store.tables import IncidentRow
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.model.facts import Dag, DagFacts, ImportErrorRecord
from exporter.model.freshness import UnknownMetric
from exporter.problems.kind import About
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import TRACEBACK, bad, callback, dag, good
from tests.support.facts import NOW, dag_facts, run, structure, task
from tests.support.pages import MORNING, Page, fixed, in_order, link, open_site, pipeline, shop

ORDERS = "ingest_orders", "extract"
MARKUP = "<img src=x>\"'><script>alert(1)</script>{{7*7}}"


def crawl(site, start="/", top=None, forward=lambda path: path):
    """Every page that links lead to, by its address in the browser. `forward` is a proxy."""
    top = top or site.url
    pages, unvisited = {}, [top + start]
    for address in unvisited:
        assert address.startswith(top + "/")
        parts = urlsplit(address)
        answer = requests.get(f"{site.url}{forward(parts.path)}?{parts.query}", allow_redirects=False, timeout=60)
        assert answer.status_code in (200, 302), address
        if answer.is_redirect:
            links = [answer.headers["Location"]]
        else:
            pages[address] = Page(answer.text)
            links = [each for each in pages[address].links if not re.search(r"^https:|/metrics$|run=|days=", each)]
        unvisited += sorted({urljoin(address, each) for each in links} - set(unvisited))
    return pages


def test_the_overview_has_a_card_for_each_cause_with_the_worst_impact_first(site):
    site.night(("ingest_clicks", "extract"), ORDERS, ("ingest_stock", "extract"), sensors_fail=True)
    page = site.get("/")
    assert re.findall(r"<h3><a [^>]*>(.*?)</a>", page.html)[0] == "ingest_orders is failing"
    assert page.html.count("<article") == 3
    assert "Holds up 5 DAGs of 3 teams. Late: shop / revenue. At risk: finance / margin, due 09:00." in page.text
    # Both hold up one DAG, and only the first makes two metrics late.
    assert in_order(page.text, "ingest_clicks is failing", "ingest_stock is failing")


def test_a_quiet_night_is_green_and_says_what_runs(site):
    site.night(now=MORNING - 290 * MINUTE)
    page = site.get("/")
    assert in_order(page.text, "Nothing wrong in 9 DAGs", "Running now", "core_orders", "10 min so far")
    assert "good" in page.classes
    assert not page.classes & {"page", "notice", "unknown"}


def test_it_says_who_is_on_duty_who_has_a_problem_and_what_is_silenced(tmp_path):
    (tmp_path / "b.yaml").write_text(json.dumps({"shifts": [{"from": "2026-01-01", "who": "U0FINANCE"}]}))
    routes = [{"match": {"owner": "finance"}, "rota": {"file": tmp_path / "b.yaml"}}]
    maintenance = [{"cron": "0 22 * * *", "for": "1h", "reason": "vacuum"}]
    with open_site(tmp_path, routes=routes, maintenance=maintenance) as site:
        site.night(ORDERS, ("ingest_stock", "extract"))
        site.channel.now += 10 * MINUTE
        assert "Unanswered for 10 min" in site.get("/").text
        typed = shlex.split(re.search("<pre>(.*)</pre>", site.get(link("failing:ingest_orders")).html)[1])
        assert typed[:2] == ["airflow-oncall", "ack"]

        def answer(state):
            with editing(state) as records:
                acknowledge(records.ledger, incidents_called(records.ledger, typed[2]), "duty-a")
            add_silence(state, Silence("duty-b", "the feed moves", MORNING + 2 * HOUR, 0, Match(dag="*_stock")))

        site.channel.service.submit(answer)
        site.channel.settle()
        text = site.get("/").text
        assert in_order(text, "ingest_orders is failing", "Acknowledged by duty-a", "ingest_stock is failing")
        assert in_order(text, "ingest_stock is failing", "Silenced by duty-b until 09:00: the feed moves")
        assert in_order(text, "On duty", "U0FINANCE owner=finance", "U0123 everything else")
        assert "vacuum By the config, from 22:00 until 23:00" in text
        assert "Acknowledged by duty-a" in site.get("/dags/mart_sales").text
        assert in_order(site.get("/history").text, "Time to acknowledge 10 min", "5 DAGs 1 duty-a in 10 min open")

        site.channel.now += 2 * HOUR
        assert "the feed moves" not in site.get("/").text


def test_after_a_fix_the_old_link_lists_the_runs_to_clear_in_order(site):
    site.night(ORDERS, sensors_fail=True, change=fixed("ingest_orders"))
    page = site.get(link("failing:ingest_orders"))
    cleared = re.findall(r"<pre>airflow tasks clear .* (\w+)</pre>", page.html)
    assert sorted(cleared) == ["core_orders", "crm_export", "finance_margin", "fraud_scores", "mart_sales"]
    assert all(cleared.index("core_orders") < cleared.index(each) for each in ("crm_export", "mart_sales"))
    assert "-s 2026-11-04T02:00:00+00:00 -e 2026-11-04T02:00:00+00:00 --only-failed --yes core_orders" in page.text


def test_while_the_cleared_dag_runs_again_the_heading_names_it(site):
    def running_again(facts):
        ingest = fixed("ingest_orders")(facts).dags["ingest_orders"]
        run = ingest.runs[0]._replace(state="running", ended=None)
        tasks = {**ingest.tasks, run.id: tuple(t._replace(state="running", ended=None) for t in ingest.tasks[run.id])}
        ingest = replace(ingest, runs=(run, *ingest.runs[1:]), tasks=tasks)
        return replace(facts, dags={**facts.dags, "ingest_orders": ingest})

    site.night(ORDERS, sensors_fail=True, change=running_again)
    page = site.get(link("failing:ingest_orders"))
    assert "Once ingest_orders has succeeded, clear these, in this order" in page.text


def test_a_link_follows_its_problem_through_its_life(site):
    channel, failed = site.channel, bad(state="running")
    channel.now = NOW
    channel.show(dag(good()))
    channel.show(dag(good(), failed))
    address = link(f"failed_task:etl:{failed[0].run_id}")
    assert "The link was for" not in site.get(address).text

    channel.show(dag(good(), (failed[0]._replace(state="failed", ended=NOW), failed[1])))
    assert in_order(site.get(address).text, "The link was for “etl has a failed task”", "etl is failing")

    channel.lose("airflow")
    assert "This may still be wrong" in site.get(address).text

    channel.show(dag(good(), (failed[0]._replace(state="success", ended=NOW), good()[1])))
    assert in_order(site.get(address).text, "no longer listed", "etl healthy", "Latest incidents")


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        (link("at_risk:shop / revenue"), 200, "shop / revenue is late"),
        (link("stale_metric:growth / sessions"), 404, "growth / sessions fresh"),
        (link("scheduler:scheduler"), 404, "No such problem is listed None is on record either."),
        (link("pool:nope"), 404, "No such problem"),
        (link("failing:ingest_clicks"), 404, "None is on record either. ingest_clicks healthy"),
        ("/nope", 404, "There is no page at this address."),
        ("/metrics/", 404, "There is no page at this address."),
        ("/do/note", 405, "Method not allowed"),
        ("/dags/mart_sales/", 200, "mart_sales held up"),
        ("/history/", 200, "The last 7 days"),
        (link("failing:ingest_orders") + "/", 200, "ingest_orders is failing"),
        ("/dags/INGEST_ORDERS", 404, "similar name: ingest_orders"),
        (link("failing:never_heard_of"), 404, "No such problem"),
        (link("nonsense"), 404, "No such problem"),
        ("/dags/Mart_sale", 404, "similar name: mart_sales"),
        ("/dags/mart_sales?run=gone", 200, "not among this DAG’s recent runs"),
        ("/freshness/shop/revenue", 200, "shop / revenue late"),
        ("/freshness/shop/revnue", 404, "similar name: shop / revenue"),
    ],
)
def test_links_that_are_old_or_mistyped_land_somewhere_useful(site, path, status, says):
    site.night(ORDERS)
    page = site.get(path, status)
    assert says in page.text
    assert f"{site.url}/" in (urljoin(page.url, each) for each in page.links)


@pytest.mark.parametrize("days", ["0", "-1", "401", "week", "1e9", "9" * 5000])
def test_a_bad_span_of_history_is_refused(site, days):
    page = site.get(f"/history?days={days}", 400)
    assert "must be a whole number from 1 to 400" in page.text
    assert "./" in page.links


@pytest.mark.parametrize(
    "forward",
    [
        lambda path: path,
        lambda path: path.removeprefix("/team/oncall"),
        lambda path: re.sub("/+", "/", quote(unquote(path.removeprefix("/team/oncall")))),
    ],
    ids=["passes the prefix on", "strips it", "strips it and decodes, as nginx does"],
)
def test_every_link_works_behind_a_proxy(tmp_path, forward):
    top = "https://tools.example.org/team/oncall"
    with open_site(tmp_path, public_url=top) as site:
        faults = (ImportErrorRecord("/opt/dags/a b%20?#.py", "SyntaxError"),)
        site.night(ORDERS, change=lambda facts: replace(facts, import_errors=faults))
        pages = crawl(site, link("import_error:/opt/dags/a b%20?#.py"), top, forward)
    assert "/opt/dags/a b%20?#.py cannot be imported" in next(iter(pages.values())).text
    assert {f"{top}/dags/{dag_id}" for dag_id in shop()} | {f"{top}/", f"{top}/history"} <= pages.keys()
    assert "finance / margin at risk" in pages[f"{top}/freshness/?id=finance+%2F+margin"].text


def test_names_stay_text_on_every_page(site):
    channel = site.channel
    channel.now = NOW
    failed = bad(run_fields={"run_id": MARKUP}, task_id=MARKUP)
    channel.read("freshness", FreshnessVerdicts((MetricVerdict(MARKUP, MARKUP, True, True, 60, None, MARKUP),)))
    channel.service.submit(lambda state: add_silence(state, Silence(MARKUP, MARKUP, NOW + HOUR, 0, Match(tag=MARKUP))))
    channel.show(dag(good(), failed, dag_id=MARKUP, owners=(MARKUP,), tags=(MARKUP,)))
    pages = crawl(site)
    assert len(pages) == 9
    for page in pages.values():
        assert MARKUP in page.text
        assert "img" not in page.tags
        assert page.html.count("<script>") == 1


def test_no_page_repeats_what_another_program_said(site):
    channel, failed = site.channel, bad()
    channel.now = NOW
    channel.show(dag(good()))
    channel.service.receive_callback(callback(failed, traceback=TRACEBACK + " hunter2"))
    channel.show(dag(good(), failed))
    channel.service.submit(lambda state: state.session.execute(update(IncidentRow).values(error="KeyError: hunter2")))
    channel.lose("freshness", "FATAL: hunter2")
    channel.rota.write_text("hunter2: 1")
    channel.service.routes.refresh_rotas()
    unjudged = DagFacts(Dag("odd"), (), {}, fault="its rows cannot be judged: KeyError: hunter2")
    channel.show(dag(good(), failed), unjudged, import_errors=(ImportErrorRecord("a.py", "KeyError: hunter2"),))
    problems = site.evaluation().problems
    assert sum("hunter2" in repr((each.detail, each.details)) for each in problems) == 4
    assert any("hunter2" in (each.error or "") for each in channel.service.history.incidents.values())
    for page in [*crawl(site).values(), *(site.get(link(each.id)) for each in problems)]:
        assert "hunter2" not in page.html
        assert not page.forms


PATHS = ("/", "/dags/", "/dags/mart_sales", "/freshness/", "/freshness/shop/revenue", link("failing:mart_sales"))


@pytest.mark.parametrize("last_answer_stands", [False, True])
def test_nothing_is_called_well_while_the_sources_cannot_be_read(site, last_answer_stands):
    site.night()
    for name, reading in site.channel.readings.items():
        site.channel.readings[name] = replace(
            reading, error="gone", value=reading.value if last_answer_stands else None
        )
    for path in PATHS:
        page = site.get(path)
        assert "Cannot read airflow." in page.text
        assert not re.search("healthy|Nothing wrong|no longer|fresh\\b", page.text)
        assert 'class="brand dot unknown"' in page.html


def test_before_the_first_read_nothing_is_known(site):
    assert "airflow has not been read yet" in site.get("/").text
    assert "good" not in site.get("/").classes
    assert "The history has not been read yet" in site.get("/history").text


def test_a_metric_whose_source_is_blind_is_unknown(site):
    site.night()
    site.channel.read("freshness", FreshnessVerdicts((), (UnknownMetric("shop", "revenue"),)))
    assert "shop / revenue unknown Its source cannot be read" in site.get("/freshness/shop/revenue").text


def test_a_dag_that_looks_well_warns_of_a_silent_scheduler(site):
    site.night(change=lambda facts: replace(facts, scheduler_heartbeat=MORNING - HOUR))
    assert "The scheduler is silent." in site.get("/dags/mart_sales").text


def test_the_pages_answer_while_the_state_is_held_and_say_when_it_is_out_of_date(site):
    site.night(ORDERS)
    with site.channel.service.store.transaction():
        site.channel.now += HOUR
        assert "The history is out of date. It was last read at 07:00." in site.get("/history").text
        site.channel.service.store.error = "disk full"
        assert "The service cannot use its state" in site.get("/").text
        site.channel.service.store.error = None


def test_a_dags_page_draws_its_run_to_scale_against_what_is_usual(site):
    def night(days_back, load):
        due = NOW - HOUR - days_back * DAY
        tasks = [task("extract", started=due, ended=due + 200), task("load", started=due + 300, ended=due + 300 + load)]
        return run(due=due, seconds=300 + load), tasks

    nights = [night(0, 1700), *(night(back, 200) for back in range(1, 9))]
    site.channel.now = NOW
    site.channel.load(dag(*nights, structure=structure({"extract": ["load"]})))
    page = site.get("/dags/etl")
    # Of 2,000 s, `load` waits from 200 to 300, and would usually end at 500.
    assert in_order(page.html.replace("\n", ""), "left:10.00%;width:5.00%", "left:15.00%;width:85.00%", "left:25.00%")
    assert "Took 33 min Usual 8 min" in page.text
    assert re.findall(r'<a class="(\w+)" href="[^"]*run=[^>]*aria-label', page.html) == ["good"] * 8 + ["notice"]
    assert "Took 8 min" in site.get(f"/dags/etl?run={quote(nights[1][0].run_id)}").text


def test_a_dags_page_names_its_neighbours_and_metrics(site):
    site.night(ORDERS)
    text = site.get("/dags/mart_sales").text
    assert in_order(text, "upstream core_orders held up · by sensor ingest_clicks healthy", "further", "ingest_orders")
    assert "Metrics that it produces shop / revenue" in text


def test_dags_with_two_thousand_tasks_no_edges_or_no_runs(site):
    tasks = [task(f"task_{number}", started=NOW - 3600, ended=NOW - 3500) for number in range(1999)]
    failed = run("failed"), [*tasks, task("zebra", "failed", NOW - 3600, NOW - 3599)]
    site.channel.now = NOW
    site.channel.load(dag(failed), dag_facts(dag_id="new"), dag((run("queued"), []), dag_id="queued"))
    page = site.get("/dags/etl")
    assert page.html.count('class="track"') == 40
    assert in_order(page.text, "zebra failed", "The critical path is unknown", "Show 1960 more tasks")
    assert site.get("/dags/etl?tasks=all").html.count('class="track"') == 2000
    assert in_order(site.get("/dags/new").text, "new no runs", "It has no runs.")
    assert "It has not started." in site.get("/dags/queued").text


def test_a_metrics_page_leads_from_the_cause_to_it(site):
    site.night(ORDERS)
    text = site.get("/freshness/finance/margin").text
    assert in_order(text, "is due 09:00", "ingest_orders is failing", "core_orders", "finance_margin", "cannot finish")
    assert "crm_export" not in text


def test_many_causes_are_all_listed(site):
    dags = {f"load_{number}": pipeline("platform", 1) for number in range(50)}
    site.night(*((dag_id, "extract") for dag_id in dags), dags=dags)
    assert {f".{link(f'failing:{dag_id}')}" for dag_id in dags} <= set(site.get("/").links)


def test_every_kind_of_problem_has_a_page_of_its_own_and_none_before_it_has_happened(site, monkeypatch):
    site.night()
    subjects = {About.DAG: "mart_sales", About.METRIC: "shop / revenue", About.SOURCE: "airflow"}
    details = {"runs": [], "newest": [], "fixed": False}
    problems = [Problem(kind, subjects.get(kind.about, "x"), "so it is", details=details) for kind in KINDS.values()]
    for problem in problems:
        assert "None is on record" in site.get(link(problem.id), 404).text
    monkeypatch.setattr("exporter.evaluate.with_roots", lambda _: problems)
    for problem in problems:
        assert problem.title in site.get(link(problem.id)).text


def test_a_dags_page_lists_its_flaky_tasks(site):
    site.channel.now = NOW
    dues = NOW - 2 * HOUR, NOW - HOUR
    retried = [(run("success", due), [task("load", "success", due + 300, due + 400, retries=1)]) for due in dues]
    site.channel.show(dag(*retried))
    assert in_order(site.get("/dags/etl").text, "Flaky tasks", "load", "2 of its last 2 runs, which cost 10 min")

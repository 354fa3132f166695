"""Finding a DAG, a metric or a run, and what is said of each."""

import re
import time
from dataclasses import replace
from urllib.parse import quote, urljoin
from zoneinfo import ZoneInfo

import requests

from exporter.checks.freshness import judge_freshness
from exporter.model.facts import Dag, GoneDag
from exporter.model.freshness import FreshnessFacts, Latest, MetricFacts
from exporter.model.schedule import parse_schedule
from exporter.settings import DAY, HOUR, MINUTE, UTC
from exporter.sources.freshness.settings import FreshnessSettings
from tests.support.announcements import dag, good
from tests.support.facts import NOW, run, structure, task
from tests.support.pages import MORNING, TONIGHT, Page, in_order, link, shop
from tests.support.serving import serving
from tests.support.timing import add_dag, executed, printed

ORDERS = "ingest_orders", "extract"


def listed(site, address):
    return re.findall(r'<td class="name"><a [^>]*>(.*?)</a>', site.get(address).html)


def test_search_and_filters_are_kept_in_the_address(site):
    def tagged(facts):
        marts = {name: each for name, each in facts.dags.items() if name.startswith("mart")}
        gold = {name: replace(each, dag=each.dag._replace(tags=("gold",))) for name, each in marts.items()}
        return replace(facts, dags={**facts.dags, **gold})

    site.night(ORDERS, change=tagged)
    assert listed(site, "/dags/?q=+ORDERS+") == ["ingest_orders", "core_orders"]
    assert listed(site, "/dags/?q=orders+core") == ["core_orders"]
    assert listed(site, "/dags/?owner=Risk&q=&tag=") == ["fraud_scores"]
    assert listed(site, "/dags/?tag=gold&state=healthy") == ["mart_stock"]
    assert listed(site, "/freshness/?q=shop/rev") == listed(site, "/freshness/?state=late") == ["shop / revenue"]
    assert listed(site, "/freshness/?owner=finance") == ["finance / margin"]
    assert listed(site, "/freshness/?tag=gold") == ["shop / revenue", "shop / stock"]
    page = site.get("/dags/?q=ingest_ordres&owner=<b>")
    assert in_order(page.text, "0 DAGs found", "similar name: ingest_orders")
    assert in_order(page.html.replace("\n", ""), 'value="ingest_ordres"', "selected>&lt;b&gt;")


def test_a_long_list_has_pages_that_keep_the_search(site):
    site.channel.now = NOW
    site.channel.load(dag(good(), dag_id="other"), *(dag(good(), dag_id=f"etl_{number:03}") for number in range(250)))
    assert "?q=etl&page=2" in site.get("/dags/?q=etl").links
    assert listed(site, "/dags/?q=etl&page=2") == [f"etl_{number}" for number in range(200, 250)]
    assert [len(listed(site, f"/dags/?page={page}")) for page in ("0", "x", "9" * 5000)] == [200, 200, 51]


def test_dags_that_have_vanished_are_listed_as_gone(site):
    def gone(name):
        return GoneDag(Dag(name, schedule=parse_schedule("@daily", UTC), owners=("risk",)), NOW - 600, f"{name}.py")

    site.channel.now, left = NOW, [dag(good(), dag_id=f"etl_{number}") for number in range(42)]
    site.channel.load(*left, gone_dags=tuple(gone(f"lost_{number}") for number in range(148)))
    for address in ("/", "/dags/"):
        assert in_order(site.get(address).text, "42 DAGs, and 148 gone", "148 ", "42 healthy")
    assert len(listed(site, "/dags/?owner=risk")) == 148

    site.channel.load(*left, gone_dags=(gone("lost_0"),))
    assert in_order(site.get("/dags/").text, "42 DAGs, and 1 gone", "lost_0 deleted risk", "etl_0 healthy")
    assert "lost_0 has disappeared" in site.get("/dags/lost_0").text


def test_a_dags_page_opens_on_the_run_that_its_problem_is_about(site):
    stuck = run("running", NOW - 3 * HOUR), [task("extract", "running", NOW - 3 * HOUR)]
    newer = run("running", NOW - MINUTE), [task("extract", "running", NOW - MINUTE)]
    site.channel.now = NOW
    site.channel.load(dag(stuck, newer, *(good(NOW - back * DAY) for back in range(1, 9))))
    assert in_order(site.get("/dags/etl").text, f"time went {stuck[0].run_id} running", "So far 3 h")
    assert "So far 1 min" in site.get(f"/dags/etl?run={quote(newer[0].run_id)}").text


def test_every_run_opens_with_the_usual_and_limit_that_explain_gives(recordings, tmp_path):
    """Each day's run takes a minute longer than the day before, so every run has a usual of its own."""
    recording, today, runs = recordings.load("2.11.2"), time.time() // 1 - 5 * HOUR, {}
    for back in range(45):
        runs |= executed(today - back * DAY, {"load": (0, (100 - back) * MINUTE)}, run_id=f"back_{back}")
    add_dag(recording, "growing", runs, {"load": []})
    with serving(tmp_path, {"airflow": {"database_url": recording.url}}) as service:
        service.wait_until_sighted()
        address, pages = f"{service.url}/dags/growing", []
        while address:
            pages.append(page := Page(requests.get(address, timeout=60).text))
            previous = re.search(r'href="([^"]*)" rel="prev"', page.html)
            address = previous and urljoin(address, previous[1])
    # 29 days of runs are held, and the tasks of the newest 15.
    assert [re.search(r"time went (\w+)", page.text)[1] for page in pages] == [f"back_{back}" for back in range(29)]
    assert all(page.html.count('class="track"') == 1 for page in pages)
    assert ["Next run" in pages[0].text, "Next run" in pages[1].text] == [False, True]
    assert in_order(pages[12].text, "Runs", "Older runs", "Newer runs")
    usuals = set()
    for back in (10, 20, 28):
        said = " ".join(printed(recording, "explain", "growing", f"back_{back}").split())
        usual, limit = re.search(r"Usual is (.*?); it is \w+ its limit of (.*?)\.", said).groups()
        assert in_order(pages[back].text, f"usual {usual} limit {limit} ", f"Usual {usual} Limit {limit} ")
        usuals.add(usual)
    assert len(usuals) == 3


def test_an_older_run_whose_tasks_cannot_be_read_says_so(site):
    old = run(due=NOW - 20 * DAY)
    facts = dag(good(), structure=structure({"validate": []}))
    site.channel.now = NOW
    site.channel.load(replace(facts, runs=(*facts.runs, old)))
    assert in_order(
        site.get(f"/dags/etl?run={quote(old.run_id)}").text, "Took 10 min", "could not be read from Airflow"
    )


def test_while_airflow_cannot_be_read_the_worst_that_was_known_comes_first(site):
    site.night(ORDERS, now=MORNING - HOUR)
    site.night(ORDERS, ("ingest_stock", "extract"))
    site.channel.now += MINUTE
    site.channel.lose("airflow")
    site.channel.settle()
    last_known = site.get("/").text.partition("Last known incidents")[2]
    assert in_order(last_known, "ingest_orders is failing", "ingest_stock is failing")


def late_metric(site, zone=UTC):
    """`shop / revenue` still has the data of 2 November, and it is the 4th."""
    day = TONIGHT - 2 * DAY - zone.utcoffset(None).total_seconds()
    projects = {"shop": {"metrics": {"revenue": {"delay": "1h", "produced_by": "mart_sales"}}}}
    settings = FreshnessSettings.model_validate({"database_url": "sqlite://", "query": "-", "projects": projects})
    metric = MetricFacts("shop", "revenue", Latest(day, True), False, site.channel.now)
    site.channel.read("freshness", judge_freshness(FreshnessFacts(site.channel.now, (metric,)), settings, zone))
    return [site.get(address).text for address in ("/freshness/shop/revenue", link("stale_metric:shop / revenue"))]


def test_a_late_metric_says_when_its_producer_should_finish_or_that_it_brought_no_data(site):
    site.night(now=TONIGHT + shop()["mart_sales"].due + 10 * MINUTE)
    for text in late_metric(site):
        # It began at 03:00, and works for about half an hour.
        assert re.search(r"has run for 10 min; expected to finish at 03:[23]\d", text)
    site.night()
    for text in late_metric(site):
        assert re.search(r"Its run succeeded at 03:[23]\d, but the data is not there", text)


def test_a_date_is_shown_as_that_date_in_any_time_zone(site):
    site.night()
    for zone in (UTC, ZoneInfo("Etc/GMT-9")):
        assert "Latest data 2 Nov 2026 Next data" in late_metric(site, zone)[0]
        assert "late 2 Nov 2026 " in site.get("/freshness/").text

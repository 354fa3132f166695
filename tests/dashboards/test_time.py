"""The wall when time has moved on: a pinned range, a dead scraper, a blind exporter, a store that is away."""

import socket
import time

import pytest

from dashboards.kit.colours import ALARM, CALM, UNKNOWN
from exporter.metrics import catalog as c
from tests.support.history import ENGINES, stores_holding
from tests.support.panels import BOARDS, PANELS, answers, choice_after_refresh, tile

LAST_SCRAPE = int(time.time()) - 3600
PINNED = LAST_SCRAPE - 1800
PICKERS = {
    variable["name"]: variable for variable in BOARDS["long"]["templating"]["list"] if variable["type"] == "query"
}
CHOICES = {"job": "staging", "owner": "team b", "tag": "hourly", "dag_id": "sales.eu"}


@pytest.fixture(scope="module")
def stores():
    scrapes = range(PINNED - 600, LAST_SCRAPE + 1, 30)
    points = [(c.SOURCE_UP.name, {"job": "staging", "source": "airflow"}, 1, at) for at in scrapes]
    points += [("up", {"job": "died"}, int(at <= PINNED), at) for at in scrapes]
    points += [(c.SOURCE_UP.name, {"job": "died", "source": "airflow"}, 1, at) for at in scrapes if at <= PINNED]
    for dag_id, owner, tag in (("billing", "team a", "daily"), ("sales.eu", "team b", "hourly")):
        dag = {"job": "staging", "dag_id": dag_id}
        details = {c.DAG_INFO: {"owners": owner}, c.DAG_OWNER_INFO: {"owner": owner}, c.DAG_TAG_INFO: {"tag": tag}}
        points += [(metric.name, dag | labels, 1, PINNED) for metric, labels in details.items()]
    calm = {c.ROTA_OK: {}, c.ON_DUTY_INFO: {"name": "duty-a"}, c.PROCESS_UP: {"process": "scheduler"}}
    points += [(metric.name, {"job": "staging"} | labels, 1, LAST_SCRAPE) for metric, labels in calm.items()]
    with stores_holding(points) as engines:
        yield engines


@pytest.fixture(params=ENGINES)
def url(request, stores):
    return stores[request.param].url


@pytest.mark.parametrize("name", ["oncall-1", "long-1"])
@pytest.mark.parametrize("job", ["staging", "died"])
def test_a_pinned_range_is_shown_as_the_past(url, name, job):
    assert tile(url, name, job=job, at=PINNED) == [("PAST, not live", UNKNOWN)]


@pytest.mark.parametrize("seconds", [-60, 0, 75])
def test_a_browser_whose_clock_is_a_minute_off_is_live(url, seconds):
    assert tile(url, "oncall-1", job="staging", at=LAST_SCRAPE + seconds) == [("LIVE", CALM)]


def test_a_dead_scraper_shows_long_before_its_samples_expire(url):
    assert tile(url, "oncall-1", job="staging", at=LAST_SCRAPE + 91) == [("BLIND: exporter", ALARM)]


def test_every_tile_and_table_turns_with_it(url):
    def said(name, seconds):
        found = answers(url, name, job="staging", at=LAST_SCRAPE + seconds)
        return {text for results in found.values() for labels, _ in results for text in labels.values()}

    assert tile(url, "oncall-3", job="staging", at=LAST_SCRAPE + 75) == [(0, CALM)]
    assert said("oncall-2", 75) == {"duty-a"}
    assert said("oncall-17", 75) == {"Nothing is wrong"}
    assert tile(url, "oncall-2", job="staging", at=LAST_SCRAPE + 91) == [("unknown", UNKNOWN)]
    for name, panel in PANELS.items():
        if panel["targets"][0]["instant"] and name not in ("oncall-1", "oncall-2", "long-1"):
            assert said(name, 91) == {"unknown"}, name


@pytest.mark.parametrize("name", PICKERS)
def test_a_choice_stays_while_the_store_is_away(name):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        away = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert choice_after_refresh(away, PICKERS[name], CHOICES[name]) == CHOICES[name]


@pytest.mark.parametrize("name", PICKERS)
def test_a_choice_stays_while_the_exporter_is_blind(url, name):
    assert choice_after_refresh(url, PICKERS[name], CHOICES[name], job="staging") == CHOICES[name]
    assert choice_after_refresh(url, PICKERS[name], "never seen", job="staging") != "never seen"

"""Spoils each request of a refresh in turn. The result is that of a clean read, or unknown in the part touched."""

import copy
import os
import random
import re

import pytest
from flask import Response, jsonify, request

from exporter.errors import SourceError
from exporter.model.gaps import Fact
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.mock_airflow_api import iso
from tests.support.two_readers import api_reader

SEED = int(os.environ.get("SEED", "1"))
LISTS_MADE_FROM_DAGS = ("assets", "backfills")
"""These lack the entries of a DAG that is unknown."""


def rows_of(body):
    return next((value for value in body.values() if isinstance(value, list)), []) if "total_entries" in body else []


def cut_off(answer, _):
    def half():
        yield answer.data[: len(answer.data) // 2]
        raise ConnectionAbortedError

    return Response(half(), content_type="application/json", headers={"Content-Length": str(len(answer.data))})


def half_of_the_json(answer, _):
    return Response(answer.data[: len(answer.data) // 2], content_type="application/json")


def a_row_too_few(answer, _):
    body = answer.json
    del rows_of(body)[-1:]
    return jsonify(body) if answer.status_code == 200 else answer


def a_count_too_high(answer, _):
    return (
        jsonify(answer.json | {"total_entries": 3 + answer.json["total_entries"]}) if rows_of(answer.json) else answer
    )


def a_bad_row(answer, choice):
    body = answer.json
    rows = rows_of(body) or [body]
    row = rows[int(choice * len(rows))]
    row |= {name: "soon" for name in ("start_date", "last_parsed_time", "created_at", "slots") if name in row}
    return jsonify(body) if answer.status_code == 200 else answer


def status(number, text="", **headers):
    def fault(*_):
        return Response(text, number, headers)

    fault.__name__ = f"status_{number}"
    return fault


FAULTS = [
    *(status(number) for number in (400, 401, 403, 429, 500, 502)),
    status(302, Location="/login"),
    status(404, '{"detail": "Not Found"}'),
    status(200, "<html>Sign in</html>"),
    status(200, '{"status": "starting"}'),
    cut_off,
    half_of_the_json,
    a_row_too_few,
    a_count_too_high,
    a_bad_row,
]


def parts_of(facts):
    """By name: what was read, and whether it is said to be unknown."""
    parts = {
        "pools": (facts.pools, Fact.POOLS in facts.gaps),
        "importErrors": (facts.import_errors, Fact.IMPORT_ERRORS in facts.gaps),
        "assets": (facts.asset_producers, Fact.ASSETS in facts.gaps),
        "backfills": (facts.waits.paused_backfills, Fact.PAUSED_BACKFILLS in facts.gaps),
        "the rest": ((set(facts.dags), facts.gone_dags, facts.scheduler_heartbeat), False),
    }
    for dag_id, dag in facts.dags.items():
        active = {task for task in facts.active_tasks if task.dag_id == dag_id}
        edges = dag.structure and (dag.structure.downstream, dag.structure.sensors, dag.structure.end_date)
        skips = {key: states for key, states in facts.task_history.items() if key[0] == dag_id}
        tasks = {pk: list(each) for pk, each in dag.tasks.items()}
        parts[dag_id] = (dag.dag, dag.runs, tasks, edges, active, skips, dag.doubt), bool(dag.doubt)
        arrivals = dag.assets, facts.waits.asset_arrivals.get(dag_id)
        parts[f"{dag_id} arrivals"] = arrivals, bool(dag.doubt) or Fact.ASSET_ARRIVALS in facts.gaps
    return parts


def may_be_unknown(url, dag_ids):
    """The parts that this request is for."""
    if "/queuedEvent" in url:
        # The right to read assets holds for all DAGs or for none.
        return {"revenue", *(f"{each} arrivals" for each in dag_ids)}
    if dag_id := re.match(r"/api/v./dags/([^/?]+)", url):
        touched = dag_ids if dag_id[1] == "~" else {dag_id[1]}
        return {*touched, *(f"{each} arrivals" for each in touched), *LISTS_MADE_FROM_DAGS}
    name = re.match(r"/api/v./(\w+)", url)[1]
    if name == "backfills":
        return {"backfills", "etl", "etl arrivals"}
    if name in ("assets", "datasets"):
        return {"assets", "revenue", *(f"{each} arrivals" for each in dag_ids)}
    return {*dag_ids, *(f"{each} arrivals" for each in dag_ids), *LISTS_MADE_FROM_DAGS} if name == "dags" else {name}


def an_eventful_quarter_of_an_hour(api):
    api.advance(15 * MINUTE)
    (sleeping,) = api.rows(api.instances, "sleeper")
    api.change(sleeping, state="failed", end_date=iso(api.now))
    api.change(api.rows(api.runs, "sleeper")[0], state="failed", end_date=iso(api.now))
    api.add_run("etl", api.now, "success", {"ingest": "failed", "validate": "success"}, ended=api.now)
    api.add_run("rates", api.now, "running", {"fetch": "running"})


@pytest.mark.parametrize("scene", ["the first read", "a later refresh", "DAG by DAG"])
def test_a_fault_at_any_request(api, scene):
    chance = random.Random(f"{SEED} {api.release} {scene}")
    api.keep_dags("etl", "fragile", "rates", "revenue", "sleeper")
    for day in range(1, 18):
        api.add_run("rates", api.now - day * DAY, "success", {"fetch": "skipped" if day < 8 else "success"})
    api.change(api.rows(api.instances, "rates")[0], state="skipped")
    if api.v2:
        api.add_run("etl", api.now - 9 * DAY, "queued", {})["run_type"] = "backfill"
        api.backfills = [{"id": 1, "dag_id": "etl", "is_paused": True, "completed_at": None}]
    if scene == "DAG by DAG":
        api.before = lambda path: ("", 403) if "/dags/~/" in path else None
    start = api_reader(api, clock=lambda: api.now, fill_for=HOUR)
    if scene != "the first read":
        start.read()
        an_eventful_quarter_of_an_hour(api)
    api.requests.clear()
    clean = copy.deepcopy(start).read()
    expected, urls = parts_of(clean), dict.fromkeys(url for url in api.requests if url.startswith("/api/"))
    assert len(urls) > 15
    assert not any(is_unknown for _, is_unknown in expected.values())

    for url in urls:
        fault, choice, reader = chance.choice(FAULTS), chance.random(), copy.deepcopy(start)
        case = f"{fault.__name__} at {url}, with SEED={SEED}"
        api.after = lambda answer, url=url, fault=fault, choice=choice: (
            fault(answer, choice) if request.full_path == url else answer
        )
        try:
            found = parts_of(reader.read())
        except SourceError:
            assert re.search(r"/(version|health|dags)\?|/dags/~/", url), case
        else:
            allowed = may_be_unknown(url, set(clean.dags))
            some_dag_is_unknown = any(found[dag_id][1] for dag_id in clean.dags)
            for name, (value, is_unknown) in found.items():
                if (value, is_unknown) != expected[name]:
                    assert name in allowed, f"{name} after {case}"
                    assert is_unknown or (name in LISTS_MADE_FROM_DAGS and some_dag_is_unknown), f"{name} after {case}"
        api.after = lambda answer: answer
        assert parts_of(reader.read()) == expected, f"the refresh after {case}"
        reader.close()

import pytest

from airflow_oncall.web.cascade import DEEPEST, cascade_of
from airflow_oncall.web.situation import Situation
from exporter.problems.kind import About
from exporter.settings import HOUR
from tests.support.pages import MORNING, pipeline, wide_warehouse


def situation_of(site):
    return Situation(site.evaluation(), site.channel.service, site.channel.now)


def drawn(node):
    return {child.problem.subject: drawn(child) for child in node.children}


def boxes(node):
    return 1 + bool(node.bundled) + sum(map(boxes, node.children))


@pytest.mark.parametrize("sensors_fail", [False, True])
def test_the_tree_follows_the_edges_from_the_cause_to_the_metrics(site, sensors_fail):
    site.night(("ingest_orders", "extract"), sensors_fail=sensors_fail)
    now = situation_of(site)
    assert drawn(cascade_of(now.roots[0], now)) == {
        "core_orders": {
            "crm_export": {},
            "finance_margin": {"finance / margin": {}},
            "mart_sales": {"shop / revenue": {}},
        },
        "fraud_scores": {},
    }


def test_a_dag_that_two_causes_hold_up_is_in_both_trees(site):
    site.night(("ingest_orders", "extract"), ("ingest_clicks", "extract"))
    now = situation_of(site)
    orders, clicks = (drawn(cascade_of(root, now)) for root in now.roots)
    assert orders["core_orders"]["mart_sales"] == clicks["mart_sales"] == {"shop / revenue": {}}
    text = site.get("/dags/mart_sales").text
    assert "ingest_orders is failing" in text
    assert "ingest_clicks is failing" in text


def test_seventy_five_dags_fit_in_a_few_boxes_and_each_is_named_once(site):
    dags = wide_warehouse()
    site.night(("ingest_orders", "extract"), dags=dags, sensors_fail=True)
    now = situation_of(site)
    tree = cascade_of(now.roots[0], now)
    named = sorted(node.problem.subject for node in tree.below() if not node.is_metric)
    assert named == sorted(dags.keys() - {"ingest_orders"})
    assert len(named) == 75
    assert boxes(tree) <= 25
    assert {"shop / revenue": {}} in [branch.get("mart_sales") for branch in drawn(tree).values()]


def test_a_long_chain_is_cut_short_and_loses_nobody(site):
    dags = {f"step_{n}": pipeline("platform", 0, *[f"step_{n - 1}"] * (n > 0)) for n in range(14)}
    site.night(("step_0", "extract"), dags=dags, sensors_fail=True, now=MORNING + 2 * HOUR)
    now = situation_of(site)
    tree = cascade_of(now.roots[0], now)
    assert (len(list(tree.below())), tree.depth) == (13, DEEPEST + 1)
    to_the_last = cascade_of(now.roots[0], now, now.about(About.DAG, "step_13")[0])
    assert [node.problem.subject for node in to_the_last.below()] == [f"step_{n}" for n in range(7, 14)]
    assert "6 steps left out" in site.get("/dags/step_13").text

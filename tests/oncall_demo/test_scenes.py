"""Every kind of problem has a scene, in which the real reader and verdicts find it."""

import pytest

from exporter.problems.kinds import KINDS
from exporter.settings import MINUTE
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from tests.oncall_demo.watching import at, watching

FIX_AFTER = 5 * MINUTE
# By scenario and minutes into it: each kind's subject.
SCENES = {
    Scenario.BAD_NIGHT: {
        0: {
            "failing": "ingest_orders",
            "held up": "send_campaigns",
            "stale metric": "shop / revenue",
            "at risk": "billing / margin",
            "missing metric": "fraud / chargebacks",
            "failed task": "invoice_matching",
            "workers": "workers",
            "queue": "gpu",
            "import error": "projects/loyalty_export_s3.py",
            "stuck": "erp_ledger",
            "running long": "sales.eu.hourly",
            "about to overrun": "sales.eu.hourly",
            "blocked": "sales.eu.hourly",
            "overdue": "crm_sync",
            "getting slower": "attribution",
            "paused": "email_export_s3",
            "failed runs": "orders_stream",
        },
        7: {"to clear": "ingest_orders"},
        8.5: {"catching up": "ingest_orders"},
    },
    Scenario.QUIET_STOPS: {
        0: {
            "paused by Airflow": "etl_refunds",
            "deleted": "crm_sync",
            "not imported": "etl_payments",
            "pool": "erp",
            "deadlock": "etl_shipments",
            "not starting": "weather_feed",
            "waiting for asset": "billing_margin",
            "not triggered": "partner_webhook",
            "approval": "price_changes",
            "skipped": "exchange_rates",
            "unknown": "payroll_export",
        }
    },
    Scenario.SCHEDULER_DOWN: {0: {"scheduler": "scheduler"}},
    Scenario.SCHEDULER_IDLE: {0: {"scheduler idle": "scheduler"}},
    Scenario.DEAD_PROCESSES: {
        0: {
            "triggerer": "triggerer",
            "DAG processor": "DAG processor",
            "parallelism": "scheduler",
            "lost worker": "worker-3",
        }
    },
    Scenario.BAD_DEPLOY: {0: {"DAGs gone": "DAGs", "untested": "airflow", "blind": "workers", "rota": "rota"}},
}


def test_every_kind_has_a_scene():
    staged = {kind for moments in SCENES.values() for scenes in moments.values() for kind in scenes}
    assert set(KINDS) - staged == {"check failed"}, "only that one takes a bug of ours"
    assert SCENES.keys() == set(Scenario) - {Scenario.ALL_WELL}


@pytest.mark.parametrize("scenario", SCENES)
def test_the_exporter_finds_each_scene(scenario, tmp_path):
    opened = at("2027-03-02T03:10:40")
    with watching(build_world(scenario, opened, FIX_AFTER), opened, tmp_path) as evaluation_at:
        for minutes, scenes in SCENES[scenario].items():
            found = {(each.kind.name, each.subject) for each in evaluation_at(opened + minutes * MINUTE).problems}
            assert set(scenes.items()) - found == set()


@pytest.mark.parametrize("opened", ["2027-03-02T00:49:10", "2027-03-07T13:00:00"])
def test_the_cascade_is_one_root_then_two_runs_to_clear_then_nothing(opened, tmp_path):
    opened = at(opened)
    with watching(build_world(Scenario.BAD_NIGHT, opened, FIX_AFTER), opened, tmp_path) as evaluation_at:

        def roots(minutes):
            problems = evaluation_at(opened + minutes * MINUTE).problems
            return [each for each in problems if not each.cause and each.dag and "orders" in each.dag.tags]

        (failure,) = roots(0)
        assert (failure.id, failure.task) == ("failing:ingest_orders", "extract")
        assert set(failure.holds_up) == {
            *("orders_staging", "shop_revenue", "stock_forecast", "replenishment"),
            *("orders_ledger", "ledger_export", "billing_margin", "campaign_audiences", "send_campaigns"),
        }
        assert set(failure.impact.owners) == {"commerce", "finance", "growth"}
        assert failure.impact.late == ("shop / revenue",)
        assert [each.metric for each in failure.impact.at_risk] == ["billing / margin"]

        (follow_up,) = roots(7)
        assert [run.dag_id for run in follow_up.details.runs] == ["stock_forecast", "replenishment"]
        assert roots(15) == []

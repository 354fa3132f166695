"""Adds the faults of the demo's default scenario, bad-night: failed runs, stuck tasks, slow runs and late metrics.

Each fault begins before the demo starts, and either never ends or recurs.
"""

from oncall_demo.world import orders
from oncall_demo.world.fleet import STREAM_PERIOD, STREAMS
from oncall_demo.world.products import MISSING, stalled
from oncall_demo.world.script import Script
from oncall_demo.world.specs import DAY, HOUR, MINUTE, Fate

WORKER_LOST_AGO = HOUR
CLEARED_AFTER_THE_FIX = 3 * MINUTE
EXPIRED = "PermissionError: the orders API refused our expired certificate (401)"
_NULLS = "ValueError: 1,204 of 88,310 rows have no currency"
_DENIED = "PermissionError: the bucket board-reports refused the upload (403)"
_ENCODING = "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xe9 in position 2048: invalid continuation byte"
_RESET = "ConnectionResetError: [Errno 104] Connection reset by peer"
_GROWTH_CYCLE = 60 * DAY


def add_faults(script: Script, fix_after: float) -> None:
    """Adds the bad-night scenario's faults to the simulated Airflow.

    The failure of the orders pipeline is fixed `fix_after` seconds after the demo starts, and recurs every day.
    """
    _cascade(script, fix_after)
    _failures(script)
    _stuck_tasks(script)
    _slowness(script, script.demo_start)
    _missing_runs(script, script.demo_start)
    script.change("weather_feed", timer_scale=0.001)
    world = script.world
    world.metrics = tuple(stalled(metric, script.demo_start) for metric in world.metrics)
    world.missing_metrics = (MISSING,)
    world.worker_lost = script.demo_start - WORKER_LOST_AGO


def _cascade(script: Script, fix_after: float) -> None:
    script.add_mishap(orders.ROOT, "extract", Fate.FAILS, every=DAY, error=EXPIRED)
    script.change(orders.ROOT, cleared_after=orders.DUE_AGO + fix_after)
    for dag_id in orders.GIVES_UP:
        script.change(dag_id, cleared_after=orders.DUE_AGO + fix_after + CLEARED_AFTER_THE_FIX)


def _failures(script: Script) -> None:
    script.add_mishap("etl_payments", "validate", Fate.FAILS, ago=3 * HOUR, every=HOUR, error=_NULLS)
    deployed = script.due("etl_payments", ago=3 * HOUR) - 20 * MINUTE
    script.change("etl_payments", deployed=deployed, doc_md="[Runbook](https://wiki.example.org/etl_payments)")
    script.world.audit_log = ((script.due("board_report") - 23 * HOUR, "patch_connection", "admin"),)
    script.add_mishap(
        "board_report", "upload", Fate.FAILS, every=DAY, error=_DENIED
    )  # Its clean-up leaves the run green.
    script.add_mishap("customer_360", "marts.facts", Fate.TIMES_OUT_THE_RUN, every=DAY)
    script.add_mishap("invoice_matching", "parse", Fate.FAILS, error=_ENCODING)
    script.block_run("invoice_matching", "wait_for_bank", Fate.STAYS_DEFERRED)
    script.add_mishap("etl_refunds", "ingest", Fate.FAILS_ONCE, ago=40 * DAY, every=3 * HOUR, error=_RESET)
    for dag_id, hours_ago in (("ads_events_ingest", 7), ("maps_events_ingest", 13), ("tax_events_ingest", 19)):
        script.add_mishap(dag_id, "ingest", Fate.FAILS, ago=hours_ago * HOUR, error=_RESET)
    # The stream DAGs take turns: each fails just before the previous one recovers, so one has always just failed.
    turn = STREAM_PERIOD - STREAM_PERIOD // len(STREAMS)
    for number in range(len(STREAMS)):
        ago = 2 * STREAM_PERIOD - number * turn
        script.add_mishap(STREAMS[-number], "poll", Fate.FAILS, ago, every=len(STREAMS) * turn, error=_RESET)


def _stuck_tasks(script: Script) -> None:
    script.add_mishap("etl_shipments", "transform", Fate.HANGS, ago=2 * HOUR)  # Later runs overtake it.
    script.block_run("erp_ledger", "extract", Fate.HANGS)
    script.block_run("erp_stock", "extract", Fate.LOSES_ITS_WORKER)
    script.block_run("erp_purchases", "extract", Fate.STAYS_SCHEDULED)  # The two above fill its pool.
    script.block_run("ranking_model", "train", Fate.STAYS_QUEUED)
    script.block_run("cost_allocation", "wait_for_sources", Fate.STAYS_SCHEDULED)
    script.block_run("partner_files", "wait_for_drop", Fate.KEEPS_POKING)


def _slowness(script: Script, demo_start: int) -> None:
    script.block_run("sales.eu.hourly", "build_report", Fate.HANGS, ago=HOUR)
    script.change("sales.eu.hourly", deployed=demo_start - 5 * HOUR)
    script.change("reindex_search", triggered_at=(demo_start - 6 * DAY, demo_start - 50 * MINUTE))
    script.change("catalog_export_s3", noise=0.8)
    for dag_id, hours_ago in (("shop_events_ingest", 4), ("fraud_events_ingest", 9), ("feed_events_ingest", 16)):
        script.add_mishap(dag_id, "transform", Fate.IS_SLOW, ago=hours_ago * HOUR, every=DAY)
    # These DAGs slow down daily until they are tuned. They are out of step, so one is always getting slower.
    for dag_id, tuned in (("attribution", demo_start - 28 * DAY), ("lifetime_value", demo_start + 2 * DAY)):
        script.change(dag_id, pace=lambda due, tuned=tuned: 0.4 * 1.03 ** ((due - tuned) % _GROWTH_CYCLE / DAY))


def _missing_runs(script: Script, demo_start: int) -> None:
    script.change("crm_sync", last_due=script.due("crm_sync", ago=HOUR))
    script.change("loyalty_export_s3", last_due=demo_start - 40 * MINUTE, unimportable_since=demo_start - 40 * MINUTE)
    for dag_id in ("referrals_export_s3", "email_export_s3"):
        script.change(dag_id, paused=True, last_due=demo_start - 9 * DAY)

"""The quiet-stops scenario: DAGs that have stopped working without an obvious alarm, each in a different way."""

from oncall_demo.world.script import Script
from oncall_demo.world.specs import DAY, HOUR, MINUTE, Fate

_QUOTA = "RuntimeError: the daily quota of the refunds API is used up"
_LOCKED = "TimeoutError: the table shipments is locked"


def stop_quietly(script: Script) -> None:
    demo_start = script.demo_start
    script.add_mishap("etl_refunds", "ingest", Fate.FAILS, ago=2 * HOUR, every=HOUR, error=_QUOTA)
    script.change("etl_refunds", pauses_after=3, paused=True, last_due=script.due("etl_refunds"))
    script.change("crm_sync", gone_since=demo_start - 3 * HOUR, last_due=demo_start - 3 * HOUR)
    script.change("weather_feed", starts_until=demo_start - 2 * HOUR, last_due=demo_start - HOUR, max_active_runs=0)
    script.change("etl_payments", unimportable_since=demo_start - 3 * HOUR, last_due=demo_start - 3 * HOUR)
    script.change("partner_webhook", last_due=demo_start - 5 * HOUR)
    # The runs of exchange_rates stay green, but update no asset.
    script.add_mishap("exchange_rates", "fetch", Fate.IS_SKIPPED, ago=2 * DAY, every=DAY)
    script.block_run("price_changes", "approve", Fate.STAYS_DEFERRED)
    script.change("payroll_export", timetable="Working days")
    _lose_the_pool(script)
    _deadlock(script)


def _lose_the_pool(script: Script) -> None:
    """Deletes a pool that two DAGs still use, so that their tasks stay scheduled."""
    script.world.pools.pop("erp")
    script.block_run("erp_stock", "extract", Fate.STAYS_SCHEDULED)
    script.block_run("erp_purchases", "extract", Fate.STAYS_SCHEDULED)


def _deadlock(script: Script) -> None:
    """Deadlocks a DAG: a failed run is cleared while the next run, which depends on it, fills `max_active_runs`."""
    dag_id = "etl_shipments"
    script.add_mishap(dag_id, "ingest", Fate.FAILS, ago=HOUR, error=_LOCKED)
    script.block_run(dag_id, "ingest", Fate.IS_NEVER_SCHEDULED)
    script.change(dag_id, depends_on_past=True, cleared_after=HOUR + 10 * MINUTE, starts_until=script.due(dag_id))

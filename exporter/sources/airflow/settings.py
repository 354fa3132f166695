from exporter.settings import MINUTE, UTC, HttpUrl, Interval, Section, Zone
from exporter.sources.database import DatabaseUrl


class AirflowSettings(Section):
    database_url: DatabaseUrl
    ui_url: HttpUrl | None = None
    rbac: bool = False
    """1.10 only: its two web interfaces have different addresses."""
    timezone: Zone = UTC
    """For the cron schedules of DAGs that are not serialized."""
    refresh: Interval = 15
    reconcile: Interval = 5 * MINUTE
    timeout: Interval = 20
    max_replica_lag: Interval = MINUTE

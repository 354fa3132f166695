"""Checks read access to the Airflow records that show what changed before a failure, such as the audit log."""

from collections.abc import Iterator

from airflow_oncall.doctor.findings import Finding, Level
from exporter.errors import SourceError
from exporter.model.records import ChangeKind, NotShownError
from exporter.sources.airflow.records import Access
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.records import READ_SOURCE_OFF, ApiRecords
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.database import Database

_SUBJECT = "changes"
_FROM_THE_AUDIT_LOG = "who changed a Variable, connection or pool, or whether a worker was lost"


def check_changes_in_database(database: Database, settings: AirflowSettings, role_scripts: str) -> Iterator[Finding]:
    with database.reading() as connection:
        access = Access(connection, Schema.probe(connection), settings.read_source)
        can_have_names = connection.dialect.name == "postgresql"
    gaps = {
        _FROM_THE_AUDIT_LOG: access.log_gap,
        "whether a DAG's code changed": access.code_gap,
        "where to compare two commits": access.bundle_gap,
    }
    if lacking := [f"{what} (needs {gap.grant})" for what, gap in gaps.items() if gap and gap.grant]:
        yield Finding(Level.WARN, _SUBJECT, f"cannot tell {'; '.join(lacking)}", f"run {role_scripts} again")
        return
    if (gap := access.source_gap) and gap.grant:
        remedy = f"grant {gap.grant}; {role_scripts} has the line in a comment"
        yield Finding(
            Level.WARN, _SUBJECT, "airflow.read_source is on, but the role may not read the DAGs' code", remedy
        )
        return
    text = "the role has the grants to show what changed before a failure"
    if can_have_names and not access.names:
        text += "; deploy/reader-role-names.sql would add the names of Variables, connections and pools"
    yield Finding(Level.OK, _SUBJECT, text)


def check_changes_by_api(api: Api, settings: AirflowSettings, dag_id: str | None, now: float) -> Iterator[Finding]:
    """Checks that the REST API login can read the audit log, and can see whether a DAG changed.

    If Airflow refuses access to the audit log, the finding has the level `off` (an optional feature is not in use). It
    is not a warning, because the usual Viewer role may not read that log.
    """
    records = ApiRecords(api.transport, lambda: api, settings)
    try:
        records.stamps([dag_id] if dag_id else [])
        for kind in (ChangeKind.CODE, ChangeKind.STRUCTURE):
            if gap := records.stamp_gap(kind):
                text = f"cannot tell whether a DAG's {kind} changed: {gap.reason} (needs {gap.grant})"
                yield Finding(Level.OFF if gap is READ_SOURCE_OFF else Level.WARN, _SUBJECT, text)
        records.setting_events(now - 1, now)
    except NotShownError as error:
        yield Finding(Level.OFF, _SUBJECT, f"cannot tell {_FROM_THE_AUDIT_LOG}: {error} (needs {error.gap.grant})")
    except SourceError as error:
        yield Finding(Level.WARN, _SUBJECT, f"cannot tell what changed: {error}", "see the log of Airflow's web server")
    else:
        yield Finding(Level.OK, _SUBJECT, "the login may read audit logs")

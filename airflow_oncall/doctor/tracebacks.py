"""Checks that the service can read task logs."""

from collections.abc import Iterator
from pathlib import Path

from airflow_oncall.doctor.findings import Finding, Level, attempt
from alerting.settings import TracebackSettings
from alerting.tracebacks.logs import check_api, log_server
from exporter.errors import first_line
from exporter.model.facts import Release
from exporter.sources.airflow_common.settings import AirflowSettings

# The paths of task logs since Airflow 2.3, and before it.
_LAYOUTS = ("dag_id=*/run_id=*/task_id=*/**/attempt=*.log", "*/*/????-??-??T*/*.log")


def check_tracebacks(
    settings: TracebackSettings,
    release: Release | None,
    airflow: AirflowSettings | None = None,
    dag_id: str | None = None,
) -> Iterator[Finding]:
    """Checks that task logs can be read, from `tracebacks.log_dir` or through Airflow's REST API.

    `release` is Airflow's major version, or None if Airflow cannot be read. `dag_id` is any watched DAG.
    """
    if settings.log_dir:
        yield _folder(settings.log_dir)
    if settings.api_url and release is None:
        yield Finding(
            Level.WARN, "tracebacks", "tracebacks.api_url cannot be checked while Airflow's release is unknown"
        )
    elif settings.api_url and release is Release.V1_10:
        yield Finding(Level.FAIL, "tracebacks", "Airflow 1.10 has no API for logs", "set tracebacks.log_dir instead")
    elif (server := log_server(settings, airflow)) and release:
        remedy = (
            "check tracebacks.api_url, and tracebacks.username and tracebacks.password or tracebacks.token;"
            " Airflow 2 needs basic_auth among its auth_backends"
        )
        if not settings.api_url:
            remedy = "give the login the right to read task logs, as the Viewer role has"
        yield attempt("tracebacks", lambda: check_api(server, release, dag_id), remedy)


def _folder(folder: Path) -> Finding:
    try:
        # glob() silently skips folders that it may not read, so open each DAG's folder first.
        for child in folder.iterdir():
            if child.name.startswith("dag_id="):
                next(child.iterdir(), None)
        log = next((path for layout in _LAYOUTS for path in folder.glob(layout)), None)
        if log:
            log.open("rb").close()
            return Finding(Level.OK, "tracebacks", f"task logs in {folder} can be read")
    except OSError as error:
        return Finding(Level.FAIL, "tracebacks", first_line(error), "let this user read all of tracebacks.log_dir")
    remedy = "set tracebacks.log_dir to Airflow's base_log_folder; a changed log_filename_template needs api_url"
    return Finding(Level.WARN, "tracebacks", f"there is no task log in {folder}", remedy)

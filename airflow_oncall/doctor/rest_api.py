"""Checks our access to Airflow's REST API: the address, the version, the clock, the login and its rights."""

import time
from collections.abc import Iterator
from contextlib import closing

from airflow_oncall.doctor.changes import check_changes_by_api
from airflow_oncall.doctor.findings import Finding, Level
from exporter.errors import SourceError
from exporter.model.gaps import Fact
from exporter.settings import MINUTE
from exporter.sources.airflow_api.api import ALL, Api
from exporter.sources.airflow_api.inventory import InventoryReader
from exporter.sources.airflow_api.parts import BAD_ANSWER, Part, Parts, bad_answer
from exporter.sources.airflow_api.transport import Json, RefusedError, Transport
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.words import count, duration


def check_rest_api(settings: AirflowSettings) -> Iterator[Finding]:
    """Checks our access to Airflow's REST API, and yields the result of each check.

    Stops at the first failure, since later checks would only repeat it.
    """
    with closing(Transport.to(settings)) as transport:
        try:
            api = Api(transport)
            health, now = api.health()
        except SourceError as error:
            yield Finding(Level.FAIL, "connection", str(error), _address_remedy(settings))
            return
        yield Finding(Level.OK, "connection", f"the REST API of Airflow {api.version_text} at {transport.url}")
        if (gap := abs(time.time() - now)) > MINUTE:
            remedy = "run NTP on both hosts: the rota and the freshness checks go by this host's clock"
            yield Finding(Level.WARN, "clock", f"this host's clock is {duration(gap)} off the web server's", remedy)
        try:
            yield from _check_rights(settings, api, health, now)
        except (SourceError, *BAD_ANSWER) as error:
            cause = error if isinstance(error, SourceError) else bad_answer(transport.url, error)
            yield Finding(Level.FAIL, "login", str(cause), _login_remedy(settings, api))
            return
        for fact in api.gaps:
            yield Finding(Level.OFF, "REST API", f"cannot tell {fact}")


def _check_rights(settings: AirflowSettings, api: Api, health: Json, now: float) -> Iterator[Finding]:
    """Checks what the REST API login may read, and yields a warning for each optional right that it lacks.

    Raises if the login cannot read DAGs, runs or task instances.
    """
    parts = Parts(settings)
    parts.begin(api, now)
    inventory = InventoryReader(parts)
    dags = inventory.read(api, health, now).dags
    one_by_one = False
    try:
        _read_runs_and_tasks(api, ALL, now)
    except RefusedError:
        if not dags:
            raise
        one_by_one = True
        _read_runs_and_tasks(api, min(dags, key=lambda dag_id: dags[dag_id].import_error), now)
    yield Finding(Level.OK, "login", f"may read the runs and tasks of {count(len(dags), 'DAG')}")
    if one_by_one:
        text = "may not list the runs of all DAGs at once, so each refresh makes requests for each DAG"
        yield Finding(Level.WARN, "login", text, "give the login the right to read all DAGs, or raise airflow.refresh")

    parts.attempt(Part.ASSETS, ALL, api.assets)
    for fact, gap in (inventory.gaps | {Fact.ASSETS: parts.gap(Part.ASSETS)}).items():
        if gap:
            remedy = f"give the login {gap.grant}" if gap.grant else "see the log of Airflow's web server"
            if fact is Fact.POOLS and gap.grant and api.version < (2, 8):
                remedy += ", which the Viewer role lacks before Airflow 2.8"
            yield Finding(Level.WARN, "login", f"cannot tell {fact}: {gap.reason}", remedy)
    yield from check_changes_by_api(api, settings, min(dags, default=None), now)


def _read_runs_and_tasks(api: Api, dag_id: str, now: float) -> None:
    next(api.runs(dag_id, **api.dated(now)), None)
    api.instances(dag_id, **api.dated(now))


def _address_remedy(settings: AirflowSettings) -> str:
    if settings.mwaa:
        return "check airflow.mwaa, AWS_DEFAULT_REGION, and that the IAM role has airflow:CreateWebLoginToken on Viewer"
    if settings.auth:
        return "check airflow.api_url, GOOGLE_APPLICATION_CREDENTIALS and the web server's allowed addresses"
    return "set airflow.api_url to the address of Airflow's web interface; a private CA needs airflow.ca_file"


def _login_remedy(settings: AirflowSettings, api: Api) -> str:
    if settings.mwaa or settings.auth:
        return "give the cloud identity that airflow-oncall runs as Airflow's Viewer role"
    basic_auth = "" if api.v2 else "; Airflow 2 needs basic_auth among its [api] auth_backends"
    return f"set airflow.username and airflow.password, or airflow.token, for a user with the Viewer role{basic_auth}"

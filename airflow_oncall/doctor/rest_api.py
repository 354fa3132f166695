"""Our way into Airflow's REST API: the address, the version, the login and the clock."""

import time
from collections.abc import Iterator
from contextlib import closing

from airflow_oncall.doctor.findings import Finding, Level, attempt
from exporter.errors import SourceError
from exporter.settings import MINUTE
from exporter.sources.airflow_api.api import ALL, Api
from exporter.sources.airflow_api.gaps import api_gaps
from exporter.sources.airflow_api.transport import Transport
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.words import duration


def check_rest_api(settings: AirflowSettings) -> Iterator[Finding]:
    """Stops at the first failure, since the later checks would only repeat it."""
    with closing(Transport.to(settings)) as transport:
        try:
            api = Api(transport)
            now = api.health()[1]
        except SourceError as error:
            yield Finding(Level.FAIL, "connection", str(error), _address_remedy(settings))
            return
        yield Finding(Level.OK, "connection", f"the REST API of Airflow {api.version_text} at {transport.url}")
        if (gap := abs(time.time() - now)) > MINUTE:
            remedy = "run NTP on both hosts: verdicts on Airflow use its clock, but the rota and freshness use ours"
            yield Finding(Level.WARN, "clock", f"ours is {duration(gap)} off the web server's", remedy)
        yield (login := attempt("login", lambda: _try_reading(api, now), _login_remedy(settings, api)))
        if login.level is Level.OK:
            for fact in api_gaps(api.version):
                yield Finding(Level.OFF, "REST API", f"cannot tell {fact}")


def _try_reading(api: Api, now: float) -> str:
    api.dags()
    api.pools()
    api.import_errors()
    next(api.runs(ALL, **api.dated(now)), None)
    api.instances(**api.dated(now))
    return "may read DAGs, runs, tasks, pools and import errors"


def _address_remedy(settings: AirflowSettings) -> str:
    if settings.mwaa:
        return "check airflow.mwaa, AWS_DEFAULT_REGION, and that our role has airflow:CreateWebLoginToken on Viewer"
    if settings.auth:
        return "check airflow.api_url, GOOGLE_APPLICATION_CREDENTIALS and the web server's allowed addresses"
    return "set airflow.api_url to the address of Airflow's web interface; a private CA needs airflow.ca_file"


def _login_remedy(settings: AirflowSettings, api: Api) -> str:
    if settings.mwaa or settings.auth:
        return "give our identity Airflow's Viewer role"
    basic_auth = "" if api.v2 else "; Airflow 2 needs basic_auth among its [api] auth_backends"
    return f"give airflow.username and airflow.password, or airflow.token, of a user with the Viewer role{basic_auth}"

"""The endpoints. None of them reaches a source."""

import hmac
import time
from collections.abc import Callable
from io import BytesIO

from flask import Flask, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import wrap_file

from airflow_oncall import __version__
from airflow_oncall.config import Config
from airflow_oncall.summary import summarize
from alerting.service import AlertingService
from exporter.errors import ConfigError, OncallError
from exporter.monitor import Monitor
from exporter.problems.panels import LONG_RUNNING_UID, ONCALL_UID

MAX_BODY_BYTES = 1_000_000
EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def _plain(text: str, status: int = 200) -> Response:
    return Response(text + "\n", status, mimetype="text/plain")


def _links(config: Config) -> dict[str, str]:
    links = {}
    if config.grafana.url:
        links["On-call dashboard"] = f"{config.grafana.url}/d/{ONCALL_UID}"
        links["Long-running dashboard"] = f"{config.grafana.url}/d/{LONG_RUNNING_UID}"
    if config.airflow and config.airflow.ui_url:
        links["Airflow"] = config.airflow.ui_url
    return links | {"Metrics": "metrics"}


def create_app(config: Config, monitor: Monitor, alerting: AlertingService, scrape: Callable[[], bytes]) -> Flask:
    app = Flask(__name__, static_folder=None)

    @app.get("/")
    def status_page() -> str:
        person = alerting.routes.top.on_duty(time.time())
        return render_template(
            "status.html",
            summary=summarize(monitor.snapshot()),
            on_duty=person.name if person else "nobody" if config.rota else "no rota",
            links=_links(config),
            version=__version__,
        )

    @app.get("/metrics")
    def metrics() -> Response:
        body = scrape()
        # As a file, the server sends it without copying it and without a thread waiting on a slow reader.
        response = Response(wrap_file(request.environ, BytesIO(body)), content_type=EXPOSITION_TYPE)
        response.content_length, response.direct_passthrough = len(body), True
        return response

    @app.get("/-/healthy")
    def healthy() -> Response:
        return _plain("healthy")

    @app.get("/-/ready")
    def ready() -> Response:
        reading = monitor.airflow.reading()
        return _plain("ready") if reading.value else _plain(f"airflow: {reading.error}", 503)

    @app.post("/hooks/airflow")
    def airflow_hook() -> Response:
        alerting.receive_callback(request.get_json(force=True))
        return _plain("accepted", 202)

    @app.post("/reports/<name>")
    def report(name: str) -> Response:
        alerting.request_report(name)
        return _plain("accepted", 202)

    @app.before_request
    def require_token_to_post() -> None:
        if request.method != "POST":
            return
        if config.hook_token is None:
            abort(404, "the POST endpoints are off, because hook_token is not set")
        given = request.authorization.token if request.authorization and request.authorization.type == "bearer" else ""
        if not hmac.compare_digest((given or "").encode(), config.hook_token.get_secret_value().encode()):
            abort(401, "send hook_token as a bearer token")

    @app.after_request
    def forbid_active_content(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-store"
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        return _plain(error.description or error.name, error.code or 500)

    @app.errorhandler(RecursionError)
    def refuse_nested(_: RecursionError) -> Response:
        return _plain("the body is nested too deeply", 400)

    @app.errorhandler(OncallError)
    def explain(error: OncallError) -> Response:
        return _plain(str(error), 400 if isinstance(error, ConfigError) else 503)

    return app

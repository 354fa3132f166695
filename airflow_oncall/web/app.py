"""The endpoints. None of them reaches a source."""

import hmac
import time
from collections.abc import Callable
from io import BytesIO

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.wsgi import wrap_file

from airflow_oncall.config import Config
from airflow_oncall.web.pages import Pages, public_prefix
from airflow_oncall.web.rendering import CONTENT_SECURITY_POLICY
from airflow_oncall.web.situation import Situation
from alerting.service import AlertingService
from exporter.errors import ConfigError, OncallError
from exporter.monitor import Monitor

MAX_BODY_BYTES = 1_000_000
EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def _plain(text: str, status: int = 200) -> Response:
    return Response(text + "\n", status, mimetype="text/plain")


def create_app(
    config: Config,
    monitor: Monitor,
    alerting: AlertingService,
    scrape: Callable[[], bytes],
    clock: Callable[[], float] = time.time,
) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.register_blueprint(Pages(config, lambda: Situation(monitor.evaluation(), alerting, clock())).blueprint())
    if prefix := public_prefix(config):
        # Some proxies take the prefix off, and some pass it on.
        app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {prefix: app.wsgi_app})  # type: ignore[method-assign]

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
        if monitor.airflow.reading().value:
            return _plain("ready")
        # A probe needs no login, and the error names the database's host and user.
        return _plain("not ready: Airflow cannot be read; the service's log says why", 503)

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
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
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

"""Builds the Flask app: the web UI, and the endpoints for programs (/metrics, health probes and hooks)."""

import hmac
import time
from collections.abc import Callable
from functools import partial
from io import BytesIO

from flask import Flask, Response, abort, g, request
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.wsgi import wrap_file

from airflow_oncall.config import Config
from airflow_oncall.web.addresses import public_prefix
from airflow_oncall.web.buttons import Buttons
from airflow_oncall.web.login import Login, SignIn, guard, share_cookie_key, signed_in
from airflow_oncall.web.pages import Pages
from airflow_oncall.web.rendering import CONTENT_SECURITY_POLICY, Renderer
from airflow_oncall.web.situation import Situation
from airflow_oncall.web.stored import StoredState
from alerting.service import AlertingService
from exporter.errors import ConfigError, OncallError
from exporter.monitor import Monitor

MAX_BODY_BYTES = 1_000_000
EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_NEED_THE_HOOK_TOKEN = ("airflow_hook", "report")
_FOR_PROGRAMS = ("metrics", "healthy", "ready", *_NEED_THE_HOOK_TOKEN)
_EXPLANATIONS = {404: "There is no page at this address.", 500: "The service's log says what went wrong."}


def _plain(text: str, status: int = 200) -> Response:
    return Response(text + "\n", status, mimetype="text/plain")


def create_app(
    config: Config,
    monitor: Monitor,
    alerting: AlertingService,
    scrape: Callable[[], bytes],
    clock: Callable[[], float] = time.time,
    sign_in: SignIn | None = None,
) -> Flask:
    """Builds the Flask app. `sign_in`, if given, identifies users in place of the config's `login` section."""
    app = Flask(__name__, static_folder=None)
    app.config["PUBLIC_PREFIX"] = prefix = public_prefix(config)
    if prefix:
        # Some proxies take the prefix off, and some pass it on.
        app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {prefix: app.wsgi_app})  # type: ignore[method-assign]
    sign_in = sign_in or (Login(config.login) if config.login else None)
    guard(app, sign_in, _FOR_PROGRAMS, config.public_url or "")
    if sign_in:
        alerting.submit(partial(share_cookie_key, app))

    secrets, stored = config.secrets(), StoredState(alerting)
    renderer = Renderer(config, lambda: Situation(monitor.evaluation(), alerting, clock(), signed_in(), secrets))
    app.register_blueprint(Pages(config, renderer, stored).blueprint())
    app.register_blueprint(Buttons(config, renderer, stored).blueprint())
    if sign_in and alerting.clearing:
        from airflow_oncall.web.clearing import ClearingPages

        app.register_blueprint(ClearingPages(alerting.clearing, renderer).blueprint())
    _add_endpoints_for_programs(app, config, monitor, alerting, scrape)
    _explain_errors(app, renderer)

    @app.after_request
    def forbid_active_content(response: Response) -> Response:
        # Another site could put a page with buttons in a frame, and trick somebody into pressing one.
        framing = "; frame-ancestors 'none'" if sign_in else ""
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY + framing
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-store"
        return response

    return app


def _add_endpoints_for_programs(
    app: Flask, config: Config, monitor: Monitor, alerting: AlertingService, scrape: Callable[[], bytes]
) -> None:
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
    def require_the_hook_token() -> None:
        if request.endpoint not in _NEED_THE_HOOK_TOKEN:
            return
        if config.hook_token is None:
            abort(404, "the POST endpoints are off, because hook_token is not set")
        given = request.authorization.token if request.authorization and request.authorization.type == "bearer" else ""
        if not hmac.compare_digest((given or "").encode(), config.hook_token.get_secret_value().encode()):
            abort(401, "send hook_token as a bearer token")


def _explain_errors(app: Flask, renderer: Renderer) -> None:
    """Adds the handlers that turn errors into HTTP responses.

    A visitor of the web UI gets an HTML page. A program, a visitor who is refused a login, and any internal error get
    one line of plain text.
    """

    def answer(status: int, heading: str, why: str) -> Response:
        if "person" not in g or status == 500:
            return _plain(why, status)
        return renderer.page("refused.html", status=status, heading=heading, why=why)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        status, why = error.code or 500, error.description or error.name
        is_stock_text = why == type(error).description
        response = answer(status, error.name.capitalize(), _EXPLANATIONS.get(status, why) if is_stock_text else why)
        response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
        return response

    @app.errorhandler(RecursionError)
    def refuse_nested(_: RecursionError) -> Response:
        return _plain("the body is nested too deeply", 400)

    @app.errorhandler(OncallError)
    def explain(error: OncallError) -> Response:
        # The error can quote another program's output, so the web UI shows it only after a login.
        why = (
            str(error)
            if signed_in() or request.endpoint in _FOR_PROGRAMS
            else "A data source or the state database cannot be read."
        )
        return answer(400 if isinstance(error, ConfigError) else 503, "That did not work", why)

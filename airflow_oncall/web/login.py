"""Who is signed in, and the check that a form came from one of our own pages.

`guard` covers every view that is not named as open, so a new view needs no decorator. It calls `signed_in()` for the
person, and its template makes each form with `forms.post`. A POST reaches it only with a person and a valid token.
"""

import hashlib
import hmac
import logging
import secrets
import threading
from collections.abc import Callable, Collection, Mapping
from ipaddress import ip_address

from flask import Flask, Request, abort, g, request, session
from pydantic import SecretStr
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from airflow_oncall.web.settings import LONGEST_NAME, LoginSettings
from alerting.store.state import State

log = logging.getLogger(__name__)

SignIn = Callable[[Request], str | None]
"""Names the person behind a request, or raises to refuse it. None gives the request the open, read-only pages."""

_READING = ("GET", "HEAD", "OPTIONS")
_BCRYPT_BYTES = 72
"""Bcrypt reads only this many bytes of a password, and htpasswd drops the rest."""


def signed_in() -> str | None:
    """The name under which the person signed in: a key of `login.users`, or what the proxy's header says."""
    person: str | None = g.get("person")
    return person


def person_acting() -> str:
    """Returns the signed-in person's name, or aborts the request with 403 if nobody is signed in."""
    return signed_in() or abort(403, "This needs a login, and nobody is signed in.")


def form_token() -> str:
    from flask_wtf.csrf import generate_csrf

    token: str = generate_csrf()
    return token


class Login:
    """Signs people in as the config says. The proxy's header comes first."""

    def __init__(self, settings: LoginSettings) -> None:
        self._settings = settings
        self._passwords = _Passwords(settings.users) if settings.users else None

    def __call__(self, request: Request) -> str:
        if name := self._named_by_a_proxy(request):
            return name
        if self._passwords is None:
            log.warning("refused a request from %s: no trusted proxy named a person", request.remote_addr)
            raise Forbidden("Open this page through the proxy that signs people in.")
        given = request.authorization
        if given and given.type == "basic":
            if user := self._passwords.check(given.username or "", given.password or ""):
                return user
            # Without the name, which may be a password that was typed into the wrong field.
            log.warning("refused a request from %s: wrong name or password", request.remote_addr)
        challenge = WWWAuthenticate("basic", {"realm": "airflow-oncall", "charset": "UTF-8"})
        raise Unauthorized("Sign in with your name and password.", www_authenticate=challenge)

    def _named_by_a_proxy(self, request: Request) -> str:
        header, peer = self._settings.header, ip_address(request.remote_addr or "0.0.0.0")
        if not header or not any(peer in network for network in self._settings.trusted_proxies):
            return ""
        # WSGI decodes headers as Latin-1, and proxies send UTF-8.
        name = request.headers.get(header, "").encode("latin-1").decode(errors="replace").strip()
        # A header that is sent twice arrives with a comma: the proxy has added its own to the visitor's.
        if "," in name or len(name) > LONGEST_NAME or not name.isprintable():
            raise Forbidden(f"{header} must hold one name, of {LONGEST_NAME} characters at most and with no comma.")
        return name


class _Passwords:
    def __init__(self, users: Mapping[str, SecretStr]) -> None:
        import bcrypt

        self._checkpw = bcrypt.checkpw
        self._users = {name.casefold(): (name, hashed.get_secret_value().encode()) for name, hashed in users.items()}
        self._key = secrets.token_bytes()
        self._verified: dict[str, bytes] = {}
        """A digest of each user's right password. A browser sends it with each request, and bcrypt is slow."""
        self._one_at_a_time = threading.Lock()

    def check(self, typed_name: str, password: str) -> str | None:
        """The user's name as the config spells it, if the password is right. Phones capitalize what is typed."""
        user, secret = self._users.get(typed_name.strip().casefold()), password.encode()[:_BCRYPT_BYTES]
        digest = hmac.digest(self._key, secret, "sha256")
        if user and hmac.compare_digest(self._verified.get(user[0], b""), digest):
            return user[0]
        # An unknown name takes as long as a known one, so that the time does not tell which names exist.
        name, hashed = user or next(iter(self._users.values()))
        with self._one_at_a_time:
            is_right = self._checkpw(secret, hashed)
        if not (user and is_right):
            return None
        self._verified[name] = digest
        return name


def guard(app: Flask, sign_in: SignIn | None, open_endpoints: Collection[str], public_url: str) -> None:
    """Asks for a login everywhere but at `open_endpoints`. Without `sign_in`, nothing else accepts a POST."""
    if sign_in:
        app.secret_key = secrets.token_hex()
        app.config.update(
            # Several services can share a host, under different prefixes or ports.
            SESSION_COOKIE_NAME=f"airflow_oncall_{hashlib.sha256(public_url.encode()).hexdigest()[:8]}",
            SESSION_COOKIE_SAMESITE="Lax",
            SESSION_COOKIE_SECURE=public_url.startswith("https:"),
            WTF_CSRF_TIME_LIMIT=None,
        )

    @app.before_request
    def check() -> None:
        if request.endpoint in open_endpoints:
            return
        g.person = sign_in(request) if sign_in else None
        # The cookie signs nobody in. It holds the forms' token, which is good for one person only.
        if g.person and session.get("person") != g.person:
            session.clear()
            session["person"] = g.person
        if request.method not in _READING and request.endpoint:
            person_acting()
            _check_token()


def share_cookie_key(app: Flask, state: State) -> None:
    """Stores the cookie's signing key in the state, so that forms work after a restart and on another replica."""
    key = state.get("web", "cookie key") or app.secret_key
    state.put("web", "cookie key", key)
    app.secret_key = key


def _check_token() -> None:
    from flask_wtf.csrf import validate_csrf
    from wtforms import ValidationError

    try:
        validate_csrf(request.form.get("csrf_token"))
    except ValidationError:
        abort(400, "Nothing was changed: the form did not come from a current page. Reload the page, and try again.")

"""Signs users in to the web UI, and protects its forms against cross-site request forgery.

`guard` protects every view that is not listed as open, so a new view needs no decorator. A view gets the user from
`signed_in()`, and its template makes each form with `forms.post`. A POST reaches a view only with a signed-in user and
a valid CSRF token.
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
"""A function that returns a request's user, or raises to refuse the request. None means anonymous and read-only."""

_READING = ("GET", "HEAD", "OPTIONS")
_BCRYPT_BYTES = 72
"""Bcrypt reads only this many bytes of a password, and htpasswd drops the rest."""


def signed_in() -> str | None:
    """Returns the current request's user, from `login.users` or the proxy's header, or None if nobody is signed in."""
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
    """Identifies a request's user by a trusted proxy's header, or else by HTTP basic auth against `login.users`.

    If neither names a user, the request is refused with 401 or 403.
    """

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
            # Do not log the name, which may be a password that was typed into the wrong field.
            log.warning("refused a request from %s: wrong name or password", request.remote_addr)
        challenge = WWWAuthenticate("basic", {"realm": "airflow-oncall", "charset": "UTF-8"})
        raise Unauthorized("Sign in with your name and password.", www_authenticate=challenge)

    def _named_by_a_proxy(self, request: Request) -> str:
        header, peer = self._settings.header, ip_address(request.remote_addr or "0.0.0.0")
        if not header or not any(peer in network for network in self._settings.trusted_proxies):
            return ""
        # WSGI decodes headers as Latin-1, and proxies send UTF-8.
        name = request.headers.get(header, "").encode("latin-1").decode(errors="replace").strip()
        # A comma means that the header came twice: the visitor sent one, and the proxy added its own.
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
        """A digest of each user's verified password. Browsers send it with every request, and bcrypt is slow."""
        self._one_at_a_time = threading.Lock()

    def check(self, typed_name: str, password: str) -> str | None:
        """Returns the user's name as the config spells it, or None if the name or the password is wrong.

        The name's letter case is ignored, because phones capitalize what is typed.
        """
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
    """Makes every endpoint except `open_endpoints` require a login, and a CSRF token for a POST.

    If `sign_in` is None, nobody has to sign in, and only `open_endpoints` accept a POST.
    """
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
    """Makes the app sign its session cookies with the key in the state database.

    If no key is stored yet, the app's own key is stored. With one key, an open form keeps working after a restart, and
    on another replica.
    """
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

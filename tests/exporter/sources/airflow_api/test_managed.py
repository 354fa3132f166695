"""The real boto3 and google-auth, with made-up credentials, against stand-ins on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from flask import Flask, make_response, request
from google.auth import jwt
from werkzeug.serving import make_server

from exporter.errors import ConfigError, SourceError
from exporter.settings import HOUR, validate
from exporter.sources.airflow_api.reader import ApiReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.mock_airflow_api import MockAirflowApi
from tests.support.servers import program
from tests.support.two_readers import failing


@pytest.fixture(autouse=True)
def _nothing_but_loopback(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-too",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_DISABLE_HOST_PREFIX_INJECTION": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "NO_GCE_CHECK": "true",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "google.json"),
        "CLOUDSDK_CONFIG": str(tmp_path / "none"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    connect = socket.socket.connect

    def only_loopback(self, address):
        assert address[0] == "127.0.0.1", address
        return connect(self, address)

    resolve = socket.getaddrinfo

    def only_resolve_loopback(host, *rest, **options):
        assert host == "127.0.0.1", host
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket.socket, "connect", only_loopback)
    monkeypatch.setattr(socket, "getaddrinfo", only_resolve_loopback)


def openssl(folder, words):
    subprocess.run([program("openssl", "openssl"), *words.split()], cwd=folder, check=True, capture_output=True)


def read(**settings):
    reader = ApiReader(AirflowSettings(**settings), fill_for=0)
    assert "etl" in failing(reader.read())
    return reader


@contextmanager
def mwaa(release, folder, monkeypatch):
    """A web login token lasts 60 s, and the session that it opens 12 hours."""
    openssl(
        folder, "req -x509 -newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    api, aws = MockAirflowApi(release, certificate=(folder / "ca", folder / "key")), Flask(__name__)
    web_tokens, sessions = {}, {}

    @aws.post("/webtoken/<name>")
    def web_token(name):
        assert "Credential=made-up/" in request.headers["Authorization"]
        if name != "prod":
            return {"message": "Environment not found"}, 404, {"x-amzn-ErrorType": "ResourceNotFoundException"}
        web_tokens[token := f"web-{len(web_tokens)}"] = api.now + 60
        return {"WebToken": token, "WebServerHostname": api.url.removeprefix("https://")}

    @api.app.post("/pluginsv2/aws_mwaa/login" if api.v2 else "/aws_mwaa/login")
    def log_in():
        if web_tokens.get(request.form["token"], 0) < api.now:
            return "", 403
        sessions[session := f"session-{len(sessions)}"] = api.now + 12 * HOUR
        answer = make_response("", 302, {"Location": "/home"})
        answer.set_cookie("_token" if api.v2 else "session", session)
        return answer

    def lets_in():
        given = request.authorization and request.authorization.token if api.v2 else request.cookies.get("session")
        return sessions.get(given, 0) > api.now

    api.lets_in, api.sessions = lets_in, sessions
    server = make_server("127.0.0.1", 0, aws)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    with api:
        yield api
    server.shutdown()


@pytest.mark.parametrize("release", ["2.11", "3.3"])
def test_mwaa_needs_only_the_environments_name(release, tmp_path, monkeypatch):
    with mwaa(release, tmp_path, monkeypatch) as api:
        reader = read(mwaa="prod", ca_file=tmp_path / "ca")
        assert len(api.sessions) == 1
        api.advance(13 * HOUR)
        assert "etl" in failing(reader.read())
        assert len(api.sessions) == 2
        with pytest.raises(SourceError, match=r"cannot log in to MWAA: .*Environment not found"):
            read(mwaa="staging")


def test_composer_takes_googles_credentials(api_at_composer):
    api = api_at_composer
    reader = read(api_url=api.url, auth="Google")
    assert len(api.tokens) == 1
    api.tokens.clear()
    assert "etl" in failing(reader.read())


@pytest.fixture
def api_at_composer(tmp_path, monkeypatch):
    api = MockAirflowApi("2.11")
    openssl(tmp_path, "genrsa -out key 2048")
    account = {"type": "service_account", "client_email": "viewer@example.org", "project_id": "made-up"}
    account |= {"private_key": (tmp_path / "key").read_text(), "token_uri": f"{api.url}/token"}
    (tmp_path / "google.json").write_text(json.dumps(account))

    @api.app.post("/token")
    def access_token():
        claims = jwt.decode(request.form["assertion"], verify=False)
        assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
        api.tokens.add(token := f"access-{len(api.requests)}")
        return {"access_token": token, "expires_in": 3600}

    def proxy(path):
        """Nothing gets past it without a login, not even the version."""
        if path != "/token" and not (request.authorization and request.authorization.token in api.tokens):
            return "", 302, {"Location": "/sign-in"}
        return None

    api.before, api.lets_in = proxy, lambda: True
    with api:
        yield api


def test_composer_without_credentials_says_so():
    with pytest.raises(SourceError, match=r"cannot log in to Google: .*google.json was not found"):
        read(api_url="http://127.0.0.1:9", auth="google")


@pytest.mark.parametrize("release", ["2.11", "3.3"])
def test_astro_needs_only_its_token(release):
    with MockAirflowApi(release, prefix="/d1a2b3") as api:
        api.lets_in = lambda: True
        api.before = lambda _: None if request.headers.get("Authorization") == "Bearer astro" else ("", 401)
        read(api_url=f"{api.url}/api/v2/", token="astro")


@pytest.mark.parametrize(
    ("module", "settings", "extra"),
    [
        ("boto3", {"mwaa": "prod"}, "aws"),
        ("google.auth", {"api_url": "http://127.0.0.1:9", "auth": "google"}, "google"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, settings, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SourceError, match=rf"pip install '\.\[{extra}\]'"):
        read(**settings)


@pytest.mark.parametrize("typed", ["/", "/api/v1", "/api/v2/", "/home", "/home?status=all"])
def test_the_address_as_people_paste_it(typed):
    settings = AirflowSettings(api_url=f"https://example.org/airflow{typed}")
    assert settings.api_url == settings.ui_url == "https://example.org/airflow"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"refresh": "5s"}, "give it, or api_url or mwaa"),
        ({"database_url": "sqlite:///a", "api_url": "http://a"}, "give only one way"),
        ({"mwaa": "prod", "token": "t"}, "two logins"),
        ({"api_url": "https://me:pw@a"}, "api_url: must not hold a user or password; they have keys of their own$"),
    ],
)
def test_an_unclear_way_in_is_refused(given, message):
    with pytest.raises(ConfigError, match=message):
        validate(AirflowSettings, given, "config")

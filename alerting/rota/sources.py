"""Reads a rota's text from a file, a URL or an Airflow Variable."""

import json
import math
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote, urlsplit, urlunsplit

from pydantic import SecretStr
from sqlalchemy import column, select, table
from urllib3.exceptions import HTTPError

from exporter.errors import ConfigError, OncallError, SourceError
from exporter.feed import MISSED_REFRESHES
from exporter.settings import MINUTE
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.transport import AbsentError, RefusedError, Transport
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.database import Database
from exporter.sources.http import HttpAccess, HttpClient

MAX_BYTES = 5_000_000
"""The size limit of a rota, which allows for a calendar with years of history. Other formats have lower limits."""
_VARIABLE = table("variable", column("key"), column("val"), column("is_encrypted"))
# How PostgreSQL and MySQL report a missing GRANT. A refused login also says "denied", and must not match.
_NO_GRANT = re.compile(r"permission denied for (table|relation)|command denied")
_OUTLOOK_REFUSES = (
    "the server has a fault, or refuses our User-Agent, as Outlook can for any program that is not a browser."
    " If the link opens in a browser, export the calendar and give it as rota.file"
)


class DatabaseOutOfReachError(SourceError):
    """Raised when the rota's Variable cannot be read because Airflow's database or API is unavailable.

    The rota itself may be fine.
    """


class RotaFile:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path

    def read(self) -> str:
        try:
            with self._path.open("rb") as file:
                return _text(file.read(MAX_BYTES + 1), self.name)
        except OSError as error:
            raise ConfigError(f"{self.name} cannot be read: {error.strerror}") from None


class RotaUrl:
    """A rota at a URL, fetched once per `interval`. Messages show only the host, as the rest of the URL is secret."""

    def __init__(self, url: SecretStr, access: HttpAccess, interval: float) -> None:
        parts = urlsplit(url.get_secret_value())
        self.name = f"the rota at {parts.hostname}"
        scheme = "http" if parts.scheme == "http" else "https"
        self._client = HttpClient(f"{scheme}://{parts.netloc.rpartition('@')[2]}", access)
        self._path = urlunsplit(("", "", parts.path, parts.query, ""))
        self._login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        self._timeout, self._interval = access.timeout, interval
        self._text, self._error = "", ""
        self._tried = self._fetched = -math.inf

    def read(self) -> str:
        now = time.monotonic()
        if now - self._tried >= (min(self._interval, MINUTE) if self._error else self._interval):
            try:
                self._text, self._error, self._fetched = self._fetch(), "", now
            except OncallError as error:
                self._error = str(error)
            self._tried = now
        # A short outage of the server is not reported.
        if self._error and now - self._fetched >= MISSED_REFRESHES * self._interval:
            raise SourceError(self._error)
        return self._text

    def _fetch(self) -> str:
        deadline, content = time.monotonic() + self._timeout, bytearray()
        headers = {"User-Agent": f"airflow-oncall/{version('airflow-oncall')}"}
        try:
            with self._client.request("GET", self._path, auth=self._login, headers=headers, stream=True) as answer:
                if answer.status_code == HTTPStatus.INTERNAL_SERVER_ERROR:
                    raise SourceError(f"HTTP 500; {_OUTLOOK_REFUSES}")
                if answer.status_code != HTTPStatus.OK:
                    raise SourceError(f"HTTP {answer.status_code}; see whether rota.url is still valid")
                while len(content) <= MAX_BYTES and (chunk := answer.raw.read1(65_536, decode_content=True)):
                    content += chunk
                    if time.monotonic() > deadline:
                        raise SourceError(f"it took over {self._timeout:g} s")
        except (SourceError, HTTPError) as error:
            cause = error if isinstance(error, SourceError) else "the answer broke off"
            raise SourceError(f"{self.name} cannot be read: {cause}") from None
        return _text(bytes(content), self.name)


def _text(content: bytes, origin: str) -> str:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{origin} is larger than 5 MB")
    if content.startswith(b"PK\x03\x04"):
        raise ConfigError(f"{origin} is a workbook or an archive; save it as CSV, or unpack it")
    if b"BEGIN:VCALENDAR" in content[:20]:
        # Its long lines may be folded in the middle of a character.
        content = re.sub(rb"\r?\n[ \t]", b"", content)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise ConfigError(f"{origin} is not UTF-8 text; save it as UTF-8") from None


class RotaVariable:
    def __init__(self, key: str, decrypter: Callable[[str], str] | None, airflow: AirflowSettings) -> None:
        self.name = f"Airflow Variable {key}"
        self._key = key
        self._decrypter = decrypter
        self._database = Database(airflow.require_database(), airflow.timeout)

    def read(self) -> str:
        query = select(_VARIABLE.c.val, _VARIABLE.c.is_encrypted).where(_VARIABLE.c.key == self._key)
        try:
            with self._database.reading() as connection:
                row = connection.execute(query).first()
        except SourceError as error:
            reason = f"{self.name} cannot be read: {error}"
            if _NO_GRANT.search(str(error)):
                remedy = "GRANT SELECT (key, val, is_encrypted) ON variable to the user in airflow.database_url"
                raise SourceError(f"{reason}; {remedy}") from error
            raise DatabaseOutOfReachError(reason) from error
        if row is None:
            raise ConfigError(f"{self.name} is not in the database; create it under Admin, Variables")
        text = row.val or ""
        return (self._decrypt(text) if row.is_encrypted and text else text).removeprefix("\ufeff")

    def close(self) -> None:
        self._database.close()

    def _decrypt(self, token: str) -> str:
        if self._decrypter is None:
            raise ConfigError(f"{self.name} is encrypted; set rota.fernet_key to Airflow's [core] fernet_key")
        try:
            return self._decrypter(token)
        except ValueError:
            raise ConfigError(f"{self.name} was not encrypted with rota.fernet_key") from None


class RotaVariableByApi:
    """A rota in an Airflow Variable, read through the REST API. Airflow decrypts it, so no Fernet key is needed."""

    def __init__(self, key: str, airflow: AirflowSettings) -> None:
        self.name = f"Airflow Variable {key}"
        self._key = key
        self._transport = Transport.to(airflow)
        self._api: Api | None = None

    def read(self) -> str:
        try:
            # `_api` stays None after an error, so that Airflow's version is read again.
            api, self._api = self._api, None
            api = api or Api(self._transport)
            text, self._api = api.variable(self._key), api
        except AbsentError:
            raise ConfigError(f"{self.name} does not exist; create it under Admin, Variables") from None
        except RefusedError as error:
            remedy = "the Viewer role may not read Variables, so add that right, or use rota.file or rota.url"
            raise SourceError(f"{self.name} cannot be read: {error}; {remedy}") from error
        except SourceError as error:
            raise DatabaseOutOfReachError(f"{self.name} cannot be read: {error}") from error
        if "***" in text:
            raise ConfigError(f"Airflow masks {self.name} as a secret; give it and its keys other names")
        return text.removeprefix("\ufeff")

    def close(self) -> None:
        self._transport.close()

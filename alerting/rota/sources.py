"""The two places in which a rota can be kept."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import column, select, table

from exporter.errors import ConfigError, SourceError
from exporter.sources.airflow.settings import AirflowSettings
from exporter.sources.database import Database
from exporter.yaml_text import MAX_BYTES

_VARIABLE = table("variable", column("key"), column("val"), column("is_encrypted"))
# As PostgreSQL and MySQL say it. A refused login is "denied" too, but is no fault of the rota.
_NO_GRANT = re.compile(r"permission denied for (table|relation)|command denied")


class DatabaseOutOfReachError(SourceError):
    """Says nothing of the rota itself."""


class RotaFile:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path

    def read(self) -> str:
        try:
            with self._path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise ConfigError(f"{self.name} is larger than 1 MB")
            return content.decode(json.detect_encoding(content))
        except OSError as error:
            raise ConfigError(f"{self.name} cannot be read: {error.strerror}") from None
        except UnicodeError:
            raise ConfigError(f"{self.name} is not UTF-8 text; save it as UTF-8") from None


class RotaVariable:
    def __init__(self, key: str, decrypter: Callable[[str], str] | None, airflow: AirflowSettings) -> None:
        self.name = f"Airflow Variable {key}"
        self._key = key
        self._decrypter = decrypter
        self.database = Database(airflow.database_url, airflow.timeout)

    def read(self) -> str:
        query = select(_VARIABLE.c.val, _VARIABLE.c.is_encrypted).where(_VARIABLE.c.key == self._key)
        try:
            with self.database.reading() as connection:
                row = connection.execute(query).first()
        except SourceError as error:
            reason = f"{self.name} cannot be read: {error}"
            if _NO_GRANT.search(str(error)):
                raise SourceError(f"{reason}; GRANT SELECT (key, val, is_encrypted) ON variable to our role") from error
            raise DatabaseOutOfReachError(reason) from error
        if row is None:
            raise ConfigError(f"{self.name} is not in the database; create it under Admin, Variables")
        text = row.val or ""
        return (self._decrypt(text) if row.is_encrypted and text else text).removeprefix("\ufeff")

    def _decrypt(self, token: str) -> str:
        if self._decrypter is None:
            raise ConfigError(f"{self.name} is encrypted; set rota.fernet_key to Airflow's [core] fernet_key")
        try:
            return self._decrypter(token)
        except ValueError:
            raise ConfigError(f"{self.name} was not encrypted with rota.fernet_key") from None

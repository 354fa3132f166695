import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from exporter.errors import ConfigError
from exporter.settings import MINUTE, UTC, AnyCase, HttpUrl, Interval, Zone, tidy_key
from exporter.sources.database import DatabaseUrl
from exporter.sources.http import HttpAccess


def _web_server(url: str) -> str:
    """Returns the web server's base URL, without the `/api/v1`, `/api/v2` or `/home` that people often paste too."""
    return re.sub(r"(/api/v[12]|/home)?/*$", "", url.strip().partition("?")[0], count=1)


class AirflowSettings(HttpAccess):
    database_url: DatabaseUrl | None = None
    """The URL of Airflow's metadata database. To read the REST API instead, set `api_url` or `mwaa`."""
    api_url: Annotated[HttpUrl, AfterValidator(_web_server)] | None = None
    """The address of Airflow's web server, to read Airflow through its REST API."""
    auth: Annotated[Literal["google"], AnyCase] | None = None
    """Set to `google` to sign in to Cloud Composer with Google credentials."""
    mwaa: str | None = Field(None, min_length=1)
    """The name of an Amazon MWAA environment."""
    ui_url: HttpUrl | None = None
    """The address of Airflow's UI, for links in messages and dashboards. The default is `api_url`."""
    rbac: bool = False
    """For Airflow 1.10 only: set this to Airflow's own `rbac` option, which changes the links into its UI."""
    timezone: Zone = UTC
    """The time zone assumed for the cron schedule of a DAG that is not serialized."""
    refresh: Interval = 15
    """How often Airflow is read."""
    reconcile: Interval = 5 * MINUTE
    """How often older runs are checked again, to notice a change that somebody made to them by hand."""
    max_replica_lag: Interval = MINUTE
    """If the database is a read replica that lags by more than this, Airflow counts as unreadable."""
    read_source: bool = False
    """Whether to read the text of DAG files, to notice edits. Only a hash is kept. See docs/why.md."""

    @property
    def by_api(self) -> bool:
        return self.database_url is None

    def require_database(self) -> SecretStr:
        if self.database_url is None:
            raise ConfigError("this needs airflow.database_url")
        return self.database_url

    @model_validator(mode="before")
    @classmethod
    def _link_to_the_web_server(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        keys = {tidy_key(key): value for key, value in given.items()}
        if "ui_url" in keys or not isinstance(url := keys.get("api_url"), str):
            return given
        return {**given, "ui_url": _web_server(url)} if url.strip().startswith("http") and "@" not in url else given

    @model_validator(mode="after")
    def _either_database_or_api(self) -> Self:
        logins = [key for key in ("username", "token", "auth", "mwaa") if getattr(self, key)]
        if self.database_url and (others := ["api_url"] * bool(self.api_url) + logins):
            raise ValueError(f"{others[0]} is for the REST API, and database_url for the database; give only one way")
        if not (self.database_url or self.api_url or self.mwaa):
            raise ValueError("database_url is missing or empty; give it, or api_url or mwaa for the REST API")
        if len(logins) > 1:
            raise ValueError(f"{logins[0]} and {logins[1]} are two logins; give only one")
        return self

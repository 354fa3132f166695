import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from exporter.errors import ConfigError
from exporter.settings import MINUTE, UTC, AnyCase, HttpUrl, Interval, Zone, tidy_key
from exporter.sources.database import DatabaseUrl
from exporter.sources.http import HttpAccess


def _web_server(url: str) -> str:
    """Reduces a URL to the web server's address. People paste the API's URL, or that of Airflow's home page."""
    return re.sub(r"(/api/v[12]|/home)?/*$", "", url.strip().partition("?")[0], count=1)


class AirflowSettings(HttpAccess):
    database_url: DatabaseUrl | None = None
    """Or else `api_url` or `mwaa`."""
    api_url: Annotated[HttpUrl, AfterValidator(_web_server)] | None = None
    """The web server, for its REST API."""
    auth: Annotated[Literal["google"], AnyCase] | None = None
    """`google`, for Cloud Composer."""
    mwaa: str | None = Field(None, min_length=1)
    """The name of an Amazon MWAA environment."""
    ui_url: HttpUrl | None = None
    """For links into Airflow; by default `api_url`."""
    rbac: bool = False
    """1.10 only: its own `rbac`, which changes the links."""
    timezone: Zone = UTC
    """For the cron schedules of DAGs that are not serialized."""
    refresh: Interval = 15
    reconcile: Interval = 5 * MINUTE
    """How soon a change by hand to an older run shows."""
    max_replica_lag: Interval = MINUTE
    """A read replica that is further behind counts as unreadable."""
    read_source: bool = False
    """Read the text of DAG files, to notice edits. Only a hash is kept. See docs/why.md."""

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
    def _one_way_in(self) -> Self:
        logins = [key for key in ("username", "token", "auth", "mwaa") if getattr(self, key)]
        if self.database_url and (others := ["api_url"] * bool(self.api_url) + logins):
            raise ValueError(f"{others[0]} is for the REST API, and database_url for the database; give only one way")
        if not (self.database_url or self.api_url or self.mwaa):
            raise ValueError("database_url is missing or empty; give it, or api_url or mwaa for the REST API")
        if len(logins) > 1:
            raise ValueError(f"{logins[0]} and {logins[1]} are two logins; give only one")
        return self

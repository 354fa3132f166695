from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from exporter.metrics.catalog import DEFAULT_JOB
from exporter.settings import AnyCase, HttpUrl
from exporter.sources.http import HttpAccess

OWN_DATASOURCE = "airflow-oncall"


class GrafanaSettings(HttpAccess):
    url: HttpUrl | None = None
    """For `grafana push` and `doctor`."""
    job: str = Field(DEFAULT_JOB, min_length=1, max_length=100)
    """The scrape job."""
    datasource_uid: str = Field(OWN_DATASOURCE, pattern=r"^[A-Za-z0-9_-]{1,40}$")
    """Any other uid names an existing datasource, which is never written."""
    datasource_url: HttpUrl = "http://127.0.0.1:8428"
    """Of the datasource that the build adds."""
    dashboards_path: str | None = None
    """Where Grafana sees the built dashboards, if elsewhere."""
    contact_point: str | None = Field(None, min_length=1)
    """Without it, Grafana's policies decide."""
    escalation_contact_point: str | None = Field(None, min_length=1)
    """Told of a page that nobody acknowledges."""
    notify: Annotated[Literal["auto", "all", "monitoring"], AnyCase] = "auto"
    """Or `all`, or `monitoring`."""
    runbook_url: HttpUrl | None = None
    """Where alerts link to the runbooks."""

    @field_validator("job", "contact_point", "escalation_contact_point")
    @classmethod
    def _one_line(cls, name: str | None) -> str | None:
        if name and not name.isprintable():
            raise ValueError("has a line break or another control character")
        return name

    @model_validator(mode="after")
    def _one_datasource(self) -> Self:
        if self.datasource_uid != OWN_DATASOURCE and "datasource_url" in self.model_fields_set:
            raise ValueError("give either datasource_uid, to use your datasource, or datasource_url, to add one")
        return self

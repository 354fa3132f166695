from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from exporter.metrics.catalog import DEFAULT_JOB
from exporter.settings import AnyCase, HttpUrl
from exporter.sources.http import HttpAccess

OWN_DATASOURCE = "airflow-oncall"


class GrafanaSettings(HttpAccess):
    url: HttpUrl | None = None
    """Grafana's address, which `grafana push` and `doctor` call."""
    job: str = Field(DEFAULT_JOB, min_length=1, max_length=100)
    """The `job` label under which the exporter is scraped. The dashboards and rules query by it."""
    datasource_uid: str = Field(OWN_DATASOURCE, pattern=r"^[A-Za-z0-9_-]{1,40}$")
    """To use a datasource that Grafana already has, give its uid. That datasource is never changed."""
    datasource_url: HttpUrl = "http://127.0.0.1:8428"
    """The address of Prometheus or VictoriaMetrics, for the datasource that the build adds."""
    dashboards_path: str | None = None
    """The path at which Grafana sees the built dashboards, if it is not the folder they were built in."""
    contact_point: str | None = Field(None, min_length=1)
    """The Grafana contact point that gets the alerts. If unset, Grafana's notification policies decide."""
    escalation_contact_point: str | None = Field(None, min_length=1)
    """The Grafana contact point that is notified when nobody acknowledges a page within `escalate_after`."""
    notify: Annotated[Literal["auto", "all", "monitoring"], AnyCase] = "auto"
    """Which rules notify: `all`, `monitoring` (rules on the service itself) or `auto` (all if a route cannot page)."""
    runbook_url: HttpUrl | None = None
    """The address of the runbooks page that alerts link to."""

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

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from exporter.metrics.catalog import DEFAULT_JOB
from exporter.settings import AnyCase, HttpUrl
from exporter.sources.http import HttpAccess

OWN_DATASOURCE = "airflow-oncall"


class GrafanaSettings(HttpAccess):
    url: HttpUrl | None = None
    job: str = Field(DEFAULT_JOB, min_length=1, max_length=100)
    datasource_uid: str = Field(OWN_DATASOURCE, pattern=r"^[A-Za-z0-9_-]{1,40}$")
    """Any other uid names a datasource of the user's, which is never written."""
    datasource_url: HttpUrl = "http://127.0.0.1:8428"
    dashboards_path: str | None = None
    """Where Grafana sees DIR/dashboards, if that is not where it was built."""
    contact_point: str | None = Field(None, min_length=1)
    escalation_contact_point: str | None = Field(None, min_length=1)
    """Who is told of a page that nobody acknowledges. Without it, that rule is silent."""
    notify: Annotated[Literal["auto", "all", "monitoring"], AnyCase] = "auto"
    runbook_url: HttpUrl | None = None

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

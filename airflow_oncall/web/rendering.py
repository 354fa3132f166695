"""Fills the templates. All that they are given is escaped."""

import hashlib
import re
import shlex
from base64 import b64encode
from datetime import datetime, tzinfo
from functools import partial
from importlib.resources import files
from math import inf

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from airflow_oncall import __version__
from airflow_oncall.config import Config
from airflow_oncall.impact import impact_text
from airflow_oncall.web.cascade import cascade_of, roots_of, symptoms_of
from alerting.review import wording
from exporter.checks.durations import time_left
from exporter.problems import kinds
from exporter.problems.kind import About
from exporter.problems.panels import LONG_RUNNING_UID, ONCALL_UID
from exporter.standing import tone_of
from exporter.words import count, duration

_ASSETS = files("airflow_oncall.web") / "assets"
_STYLE, _SCRIPT = ((_ASSETS / name).read_text("utf-8") for name in ("pages.css", "refresh.js"))
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; base-uri 'none';"
    f" form-action 'none'; script-src 'sha256-{b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'"
)


def templates(config: Config) -> Environment:
    environment = Environment(
        loader=PackageLoader("airflow_oncall.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        duration=duration,
        counted=count,
        tone=tone_of,
        percent="{:.2f}%".format,
        breakable=_breakable,
        shell_word=shlex.quote,
    )
    environment.globals.update(
        style=Markup(_STYLE),
        script=Markup(_SCRIPT),
        version=__version__,
        zone=config.timezone,
        grafana_url=config.grafana.url,
        outside_links=_outside_links(config),
        impact_text=partial(impact_text, zone=config.timezone),
        cascade_of=cascade_of,
        roots_of=roots_of,
        headline_figure=_headline_figure,
        symptoms_of=symptoms_of,
        time_left=time_left,
        wording=wording,
        kinds=kinds,
        About=About,
        never=inf,
    )
    return environment


def clock(moment: float, now: float, zone: tzinfo) -> str:
    """With as much of the date as differs from today's."""
    try:
        then, today = datetime.fromtimestamp(moment, zone), datetime.fromtimestamp(now, zone)
    except (OverflowError, ValueError):
        return "an impossible date"
    if then.date() == today.date():
        return f"{then:%H:%M}"
    return f"{then.day} {then:%b}{f' {then.year}' * (then.year != today.year)} {then:%H:%M}"


def _breakable(name: str) -> Markup:
    """A long id wraps between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[_.])(?=[^\W\d_])", name))


def _headline_figure(text: str) -> tuple[str, str]:
    """`12, 3 at night` has the figure 12, and a remark."""
    figure = re.split(r",| \(", text)[0]
    return figure, text.removeprefix(figure).lstrip(", ")


def _outside_links(config: Config) -> dict[str, str]:
    links = {}
    if config.airflow and config.airflow.ui_url:
        links["Airflow"] = config.airflow.ui_url
    if config.grafana.url:
        links["On-call dashboard"] = f"{config.grafana.url}/d/{ONCALL_UID}"
        links["Long-running dashboard"] = f"{config.grafana.url}/d/{LONG_RUNNING_UID}"
    return links

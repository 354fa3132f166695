"""Renders the web UI's templates, with every value escaped."""

import hashlib
import re
import shlex
import threading
from base64 import b64encode
from collections.abc import Callable
from datetime import date, datetime, tzinfo
from functools import partial
from importlib.resources import files
from math import inf

from flask import Response, flash, get_flashed_messages, redirect
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from werkzeug import Response as AnyResponse

from airflow_oncall import __version__
from airflow_oncall.config import Config
from airflow_oncall.impact import impact_text
from airflow_oncall.web.addresses import addresses
from airflow_oncall.web.cascade import cascade_of, roots_of, symptoms_of
from airflow_oncall.web.login import form_token
from airflow_oncall.web.record import event_text
from airflow_oncall.web.situation import Situation
from alerting.incidents.commands import LONGEST_REMARK
from alerting.incidents.notes import LONGEST_NOTE
from alerting.review import wording
from alerting.silences import LONGEST_REASON
from exporter.checks.durations import time_left
from exporter.masking import mask_secrets
from exporter.problems import kinds
from exporter.problems.kind import About
from exporter.problems.panels import LONG_RUNNING_UID, ONCALL_UID
from exporter.settings import DAY, HOUR, MINUTE
from exporter.standing import tone_of
from exporter.words import count, duration

_ASSETS = files("airflow_oncall.web") / "assets"
_STYLE, _SCRIPT = ((_ASSETS / name).read_text("utf-8") for name in ("pages.css", "refresh.js"))
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; base-uri 'none';"
    f" form-action 'self'; script-src 'sha256-{b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'"
)
LENGTHS = {
    "30m": 30 * MINUTE,
    "1h": HOUR,
    "2h": 2 * HOUR,
    "4h": 4 * HOUR,
    "12h": 12 * HOUR,
    "1d": DAY,
    "3d": 3 * DAY,
    "7d": 7 * DAY,
}
"""The lengths of time that are offered for a snooze or a silence."""
_LONGEST_MESSAGE = 300
"""The length limit of the message that is shown after a form is sent, since the message travels in a cookie."""


class Renderer:
    """Renders the web UI's HTML pages.

    `situation()` returns the current problems as this request's user may see them.
    """

    def __init__(self, config: Config, situation: Callable[[], Situation]) -> None:
        self.situation, self._zone, self._templates = situation, config.timezone, _templates(config)
        # Render one page at a time. Under the GIL, more would finish no sooner, and would slow down scrapes.
        self._one_at_a_time = threading.Lock()

    def page(self, template: str, situation: Situation | None = None, status: int = 200, **values: object) -> Response:
        """Renders `template` with `values`, and returns it as an HTTP response.

        The template also gets `now` (the current problems and DAGs), `to` (which builds URLs) and `at` (which formats a
        time).
        """
        with self._one_at_a_time:
            situation = situation or self.situation()
            at = partial(clock, now=situation.now, zone=self._zone)
            messages = get_flashed_messages() if situation.viewer else []
            page = self._templates.get_template(template).render(
                values, now=situation, to=addresses(), at=at, messages=messages
            )
        return Response(page.encode(errors="replace"), status, mimetype="text/html")


def redirect_with_message(message: str, address: str) -> AnyResponse:
    """Redirects to `address` after a form is sent, and shows `message` there once.

    Because of the redirect, reloading the web page does not send the form again.
    """
    flash(message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "…")
    return redirect(address, 303)


def _templates(config: Config) -> Environment:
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
        masked=partial(mask_secrets, secrets=config.secrets()),
        day=_day,
        shell_word=shlex.quote,
    )
    environment.globals.update(
        style=Markup(_STYLE),
        script=Markup(_SCRIPT),
        version=__version__,
        installation=config.name,
        zone=config.timezone,
        grafana_url=config.grafana.url,
        outside_links=_outside_links(config),
        impact_text=partial(impact_text, zone=config.timezone),
        form_token=form_token,
        event_text=event_text,
        lengths=LENGTHS,
        longest={"note": LONGEST_NOTE, "remark": LONGEST_REMARK, "reason": LONGEST_REASON},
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
    """Formats a time as HH:MM. Adds the day and month if it is not today, and the year if it is not this year."""
    try:
        then, today = datetime.fromtimestamp(moment, zone), datetime.fromtimestamp(now, zone)
    except (OverflowError, ValueError):
        return "an impossible date"
    if then.date() == today.date():
        return f"{then:%H:%M}"
    return f"{then.day} {then:%b}{f' {then.year}' * (then.year != today.year)} {then:%H:%M}"


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _breakable(name: str) -> Markup:
    """Returns `name` as HTML that a browser may wrap after each underscore or dot that a letter follows."""
    return Markup("<wbr>").join(re.split(r"(?<=[_.])(?=[^\W\d_])", name))


def _headline_figure(text: str) -> tuple[str, str]:
    """Splits `text` at its first comma or " (", so that the figure before it can be shown larger.

    For example, "12, 3 at night" gives ("12", "3 at night").
    """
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

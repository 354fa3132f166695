"""The pages for people. They read copies in memory, so none reaches a source or waits for the state."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial

from flask import Blueprint, Response, abort, redirect, request
from werkzeug import Response as AnyResponse

from airflow_oncall.config import Config
from airflow_oncall.web.addresses import Addresses, addresses, fits_in_a_path, public_prefix
from airflow_oncall.web.charts import Gantt, durations_of, gantt_of
from airflow_oncall.web.old_links import follow
from airflow_oncall.web.rendering import Renderer
from airflow_oncall.web.situation import Situation
from alerting.review.figures import last_days
from alerting.store.pruning import KEPT
from exporter.checks.model import DagVerdict
from exporter.problems.details import as_json
from exporter.problems.kind import About
from exporter.settings import DAY

DEFAULT_DAYS = 7
MOST_DAYS = int(KEPT / DAY)
_LONGEST_NAME = 250


class Pages:
    def __init__(self, config: Config, renderer: Renderer) -> None:
        self._config, self._look, self._render = config, renderer.look, renderer.page

    def blueprint(self) -> Blueprint:
        pages = Blueprint("pages", __name__)
        pages.add_url_rule("/", "overview", self._overview)
        pages.add_url_rule("/history", "history", self._history, strict_slashes=False)
        sections = {
            "problems": (self._problem, self._overview),
            "dags": (self._dag, lambda: self._render("dags.html", self._look())),
            "freshness": (self._metric, lambda: self._render("freshness.html", self._look())),
        }
        for section, (one, listing) in sections.items():
            view = partial(self._section, section, one, listing)
            pages.add_url_rule(f"/{section}/", section, view, strict_slashes=False)
            pages.add_url_rule(f"/{section}/<path:name>", section, view)
        return pages

    def _section(
        self, section: str, one: Callable[[Situation, str], Response], listing: Callable[[], Response], name: str = ""
    ) -> AnyResponse:
        if name and not fits_in_a_path(name):
            # A proxy may have decoded the slashes, so only `public_url` can tell how deep the browser thinks it is.
            top = f"{public_prefix(self._config)}/" if self._config.public_url else addresses().top
            return redirect(Addresses(top).of(section, name))
        name = name or request.args.get("id", "")
        return one(self._look(), name) if name else listing()

    def _overview(self) -> Response:
        situation = self._look()
        recent = last_days(situation.history, 1).incidents if situation.history else ()
        return self._render("overview.html", situation, recent=recent)

    def _problem(self, situation: Situation, problem_id: str) -> Response:
        problem, old = situation.problems.get(problem_id), None
        if problem is None:
            old = follow(problem_id, situation)
            if old is None or old.is_unheard_of:
                return self._render("missing.html", situation, 404, what="problem", near=[])
            if old.successor is None:
                return self._render("ended.html", situation, old=old)
            problem = old.successor
        verdict = situation.dags.get(problem.subject) if problem.kind.about is About.DAG else None
        run_id = as_json(problem.details).get("run_id")
        gantt = self._gantt(situation, verdict, run_id) if verdict and run_id else None
        return self._render("problem.html", situation, problem=problem, old=old, gantt=gantt)

    def _dag(self, situation: Situation, dag_id: str) -> Response:
        verdict = situation.dags.get(dag_id)
        if verdict is None:
            if problems := situation.about(About.DAG, dag_id):
                return self._problem(situation, problems[0].id)
            near = [(name, addresses().dag(name)) for name in _near(dag_id, list(situation.dags))]
            return self._absent(situation, "DAG", "airflow", near)
        asked = request.args.get("run")
        gantt = self._gantt(situation, verdict, asked) if asked else None
        return self._render(
            "dag.html",
            situation,
            verdict=verdict,
            gantt=gantt or self._gantt(situation, verdict),
            run_is_gone=bool(asked) and gantt is None,
            durations=durations_of(verdict, self._config.verdicts.for_dag(verdict.dag)),
        )

    def _metric(self, situation: Situation, subject: str) -> Response:
        # As it is typed, or as `explain` takes it.
        subject = subject if subject in situation.metrics else subject.replace("/", " / ", 1)
        if subject in situation.metrics:
            return self._render("metric.html", situation, subject=subject)
        near = [(name, addresses().metric(name)) for name in _near(subject, list(situation.metrics))]
        return self._absent(situation, "metric", "freshness", near)

    def _history(self) -> Response:
        situation, days = self._look(), request.args.get("days", DEFAULT_DAYS, type=_whole_number)
        if not 1 <= days <= MOST_DAYS:
            abort(400, f"The number of days must be a whole number from 1 to {MOST_DAYS}.")
        figures = last_days(situation.history, days) if situation.history else None
        return self._render("history.html", situation, days=days, figures=figures)

    def _gantt(self, situation: Situation, verdict: DagVerdict, run_id: str | None = None) -> Gantt | None:
        """Of that run, or else of the newest that has started."""
        runs = verdict.facts.runs
        wanted = (
            [run for run in runs if run.run_id == run_id] if run_id else sorted(runs, key=lambda run: not run.started)
        )
        if situation.airflow is None or not wanted:
            return None
        thresholds, every_task = self._config.verdicts.for_dag(verdict.dag), request.args.get("tasks") == "all"
        return gantt_of(verdict, wanted[0], thresholds, situation.airflow.now, every_task)

    def _absent(self, situation: Situation, what: str, source: str, near: list[tuple[str, str]]) -> Response:
        if not situation.can_read(source):
            return self._render("out_of_sight.html", situation, what=what)
        return self._render("missing.html", situation, 404, what=what, near=near)


def _near(name: str, names: list[str]) -> list[str]:
    return get_close_matches(name[:_LONGEST_NAME], names, n=5)


def _whole_number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 9 else 0

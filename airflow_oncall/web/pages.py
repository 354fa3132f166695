"""The web UI's read-only pages: problems, DAGs, freshness, history and silences.

They are served from memory, with two exceptions. Task errors, incident timelines and silences are read from the state
database if a user is signed in. An older run's tasks are read from Airflow.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import chain

from flask import Blueprint, Response, abort, redirect, request
from werkzeug import Response as AnyResponse

from airflow_oncall.config import Config
from airflow_oncall.web.addresses import Addresses, addresses, fits_in_a_path, public_prefix
from airflow_oncall.web.buttons import offer_for
from airflow_oncall.web.charts import Gantt, durations_of, gantt_of, runs_around
from airflow_oncall.web.old_links import follow
from airflow_oncall.web.older_runs import OlderRuns
from airflow_oncall.web.record import Record, errors_of, events_of
from airflow_oncall.web.rendering import Renderer
from airflow_oncall.web.search import search, similar_names
from airflow_oncall.web.situation import Situation
from airflow_oncall.web.stored import StoredState
from alerting.review.figures import last_days
from alerting.store.backend import StateError
from alerting.store.pruning import KEPT
from exporter.checks.model import DagVerdict
from exporter.model.facts import Run
from exporter.problems.details import as_json
from exporter.problems.kind import About
from exporter.problems.problem import Problem
from exporter.settings import DAY
from exporter.sources.airflow_access import open_archive

DEFAULT_DAYS = 7
MOST_DAYS = int(KEPT / DAY)


class Pages:
    def __init__(self, config: Config, renderer: Renderer, stored: StoredState) -> None:
        self._config, self._stored, self._situation, self._render = config, stored, renderer.situation, renderer.page
        self._older_runs = OlderRuns(lambda: open_archive(config.require_airflow()))

    def blueprint(self) -> Blueprint:
        pages = Blueprint("pages", __name__)
        pages.add_url_rule("/", "overview", self._overview)
        pages.add_url_rule("/history", "history", self._history, strict_slashes=False)
        pages.add_url_rule("/silences", "silences", self._silences, strict_slashes=False)
        sections = {
            "problems": (self._problem, self._overview),
            "dags": (self._dag, self._dags),
            "freshness": (self._metric, self._metrics),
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
            # A proxy may have decoded the slashes, so a relative redirect could go wrong. Prefer `public_url`.
            top = f"{public_prefix(self._config)}/" if self._config.public_url else addresses().top
            kept = {key: request.args[key] for key in ("run", "tasks") if key in request.args}
            return redirect(Addresses(top).of(section, name.rstrip("/"), **kept))
        name = name or request.args.get("id", "")
        return one(self._situation(), name) if name else listing()

    def _overview(self) -> Response:
        situation = self._situation()
        return self._render("overview.html", situation, earlier=situation.earlier_incidents)

    def _problem(self, situation: Situation, problem_id: str) -> Response:
        problem, old = situation.problems.get(problem_id), None
        if problem is None:
            old = follow(problem_id, situation)
            if old is None:
                return self._render("missing.html", situation, 404, what="problem", near=[])
            if old.successor is None:
                last = [each.id for each in old.own_incidents[:1]]
                status = 200 if last or old.source_unreadable else 404
                return self._render(
                    "ended.html", situation, status, old=old, record=self._record(situation, None, last)
                )
            problem = old.successor
        record = self._record(situation, problem)
        verdict = situation.dags.get(problem.subject) if problem.kind.about is About.DAG else None
        run = verdict and _run_called(verdict, as_json(problem.details).get("run_id"))
        return self._render(
            "problem.html",
            situation,
            problem=problem,
            old=old,
            gantt=self._gantt(situation, verdict, run) if verdict and run else None,
            record=record,
            offer=offer_for(problem, situation) if situation.viewer else None,
        )

    def _record(
        self, situation: Situation, problem: Problem | None, incident_ids: Collection[str] = ()
    ) -> Record | None:
        """Reads the errors of a problem's failed tasks, and its incident's events, from the state database.

        If the problem is None or has no incident, the events are those of `incident_ids`. Returns None if nobody is
        signed in, or if the database is down.
        """
        if situation.viewer:
            with suppress(StateError), self._stored.reading() as state:
                situation.catch_up(state)
                incident = situation.incident_of(problem) if problem else None
                if incident:
                    incident_ids = [each for each in (incident.id, incident.follows) if each]
                return Record(errors_of(state, problem, incident) if problem else [], events_of(state, incident_ids))
        return None

    def _silences(self) -> Response:
        situation = self._situation()
        if situation.viewer:
            with suppress(StateError), self._stored.reading() as state:
                situation.catch_up(state)
        return self._render("silences.html", situation)

    def _dags(self) -> Response:
        situation = self._situation()
        return self._render("dags.html", situation, found=search(situation.dag_standings, situation.dag, request.args))

    def _dag(self, situation: Situation, dag_id: str) -> Response:
        verdict, problems = situation.dags.get(dag_id), situation.about(About.DAG, dag_id)
        if verdict is None:
            if problems:
                return self._problem(situation, problems[0].id)
            near = [(name, addresses().dag(name)) for name in similar_names(dag_id, situation.dag_standings)]
            return self._absent(situation, "DAG", "airflow", near)
        asked = _run_called(verdict, request.args.get("run"))
        of_problems = (_run_called(verdict, as_json(each.details).get("run_id")) for each in problems)
        started = (each for each in verdict.facts.runs if each.started)
        run = next(filter(None, chain([asked], of_problems, started, verdict.facts.runs)), None)
        gantt = self._gantt(situation, verdict, run) if run else None
        return self._render(
            "dag.html",
            situation,
            verdict=verdict,
            gantt=gantt,
            run_is_gone=bool(request.args.get("run")) and asked is None,
            durations=durations_of(verdict, self._config.verdicts.for_dag(verdict.dag), gantt) if gantt else None,
            runs=runs_around(verdict, run) if run else None,
        )

    def _metrics(self) -> Response:
        situation = self._situation()
        found = search(situation.metric_standings, situation.producer_of, request.args)
        return self._render("freshness.html", situation, found=found)

    def _metric(self, situation: Situation, subject: str) -> Response:
        # Accept both `project / metric` and `project/metric`.
        subject = subject if subject in situation.metrics else subject.replace("/", " / ", 1)
        if subject in situation.metrics:
            return self._render("metric.html", situation, subject=subject)
        near = [(name, addresses().metric(name)) for name in similar_names(subject, situation.metrics)]
        return self._absent(situation, "metric", "freshness", near)

    def _history(self) -> Response:
        situation, days = self._situation(), request.args.get("days", DEFAULT_DAYS, type=_whole_number)
        if not 1 <= days <= MOST_DAYS:
            abort(400, f"The number of days must be a whole number from 1 to {MOST_DAYS}.")
        figures = last_days(situation.history, days) if situation.history else None
        return self._render("history.html", situation, days=days, figures=figures)

    def _gantt(self, situation: Situation, verdict: DagVerdict, run: Run) -> Gantt:
        is_held = run.id in verdict.facts.tasks or not run.finished
        archived = None if is_held else self._older_runs.facts_up_to(run, situation.now)
        thresholds, every_task = self._config.verdicts.for_dag(verdict.dag), request.args.get("tasks") == "all"
        now = situation.airflow.now if situation.airflow else situation.now
        return gantt_of(verdict, run, archived, thresholds, now, every_task)

    def _absent(self, situation: Situation, what: str, source: str, near: list[tuple[str, str]]) -> Response:
        if not situation.can_read(source):
            return self._render("source_unreadable.html", situation, what=what)
        return self._render("missing.html", situation, 404, what=what, near=near)


def _run_called(verdict: DagVerdict, run_id: str | None) -> Run | None:
    return next((run for run in verdict.facts.runs if run.run_id == run_id), None)


def _whole_number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 9 else 0

"""A DAG that is paused, overdue or slow is a fault of its own while it holds others up.

Whether that is worth a page depends on thresholds, which the judge does not repeat. So it demands no such page. It
checks that each one is true, and is not repeated without a reason.
"""

import re

_STOP = re.compile(r"(dag\d\d) (is paused|has not started|is running long|has (?:a|\d+) stuck|is about to overrun)")


def stopped_dags_in(text):
    return {dag_id for dag_id, _ in _STOP.findall(text)}


class Stops:
    def __init__(self, airflow):
        self._airflow = airflow
        self._paged, self._last_read = set(), 0
        self._holding_up = {}
        """For each DAG, when it last kept a run from succeeding."""

    def note_airflow(self, time):
        for run in (run for dag in self._airflow.dags for run in dag.runs if not run.went_well):
            self._holding_up |= dict.fromkeys(run.kept_waiting_by, time)
        self._last_read = time

    def may_page_again(self):
        """After a silence, a snooze or a change of route."""
        self._paged.clear()

    def calls_for(self, message, person, written_from):
        lines = "\n".join(line for line in message.text.splitlines() if not line.startswith("Cause: "))
        dags, stops = {dag.dag_id: dag for dag in self._airflow.dags}, set()
        for dag_id, what in _STOP.findall(lines):
            if self._holding_up.get(dag_id, 0) >= min(written_from, self._last_read):
                dag = dags[dag_id]
                slow_runs = () if what == "is paused" else tuple(run for run in dag.runs if run.state == "running")[:1]
                stops.add((dag_id, what, dag.pauses, slow_runs, person))
        new, self._paged = stops - self._paged, self._paged | stops
        return bool(new)

"""Judges the alerts at the receivers: none is lost, none is left open, and no late trigger reopens one."""

from dataclasses import dataclass

from tests.simulation.judge.claims import dags_in
from tests.simulation.judge.faults import BLIND, WELL_FOR
from tests.simulation.judge.pages import SHARED_PAGE_WITHIN, Judge
from tests.simulation.judge.recovery import is_recovered
from tests.simulation.judge.timeline import MAYBE, MINUTE, YES

RECOVERS_WITHIN = 3 * MINUTE
"""After an outage: the pause before the next try, and the minute for which a resolve waits for a late trigger."""


@dataclass(eq=False)
class SeenAlert:
    """As its receiver has it."""

    place: tuple
    """The kind of receiver, and the channel of the routes that send there."""
    key: str
    text: str
    """All that its triggers have said of what is wrong."""
    status: str = "triggered"
    has_grown: bool = False
    """More subjects have joined it."""

    @property
    def subjects(self):
        return dags_in(self.text) | ({BLIND} if "blind" in self.text else set())


class AlertJudge(Judge):
    """Whether a page was called for is the other judge's question. This one asks what became of it at the receivers."""

    def __init__(self, airflow, kinds):
        super().__init__(airflow)
        self._airflow, self._kinds = airflow, kinds
        self._down_at, self._trouble_at, self._lacking_since, self._blamed = {}, {}, {}, set()

    def note_answer_on_the_phone(self, alert):
        """It takes the faults that the alert names, which may not be all of those DAGs' faults."""
        for fault in self._faults:
            if fault.subject in alert.subjects and fault.taken is not YES:
                fault.taken, fault.was_taken = MAYBE, True
                for reason in fault.reasons:
                    reason.required = False
                if alert.has_grown:
                    self._faults.add_reason(fault, "it may have joined after the answer", required=False)

    def review_alerts(self, alerts, places_down):
        """Called after `review`, with every alert that any receiver has ever opened."""
        timeline = self._timeline
        self._down_at |= dict.fromkeys(places_down, timeline.now)
        self.counts["alerts"] = len(alerts)
        self._forbid_reopening(alerts)
        if not timeline.look.sees_airflow:
            self._trouble_at[BLIND] = timeline.now
            return
        still_open = [alert for alert in alerts if alert.status != "resolved"]
        self._demand_alerts(still_open)
        self._demand_resolves(still_open)

    def expect_all_resolved(self, alerts):
        for alert in alerts:
            if alert.status != "resolved":
                self._blame("alert left open", alert, f"{alert.key} is open in the morning: {alert.text[:100]}")

    def _blame(self, kind, alert, text):
        if (kind, alert) not in self._blamed:
            self._blamed.add((kind, alert))
            self._violate(kind, alert.subjects, text)

    def _is_reachable(self, place):
        return self._timeline.now - self._down_at.get(place, 0) > RECOVERS_WITHIN + self._pace

    def _forbid_reopening(self, alerts):
        first = {}
        for alert in alerts:
            if first.setdefault((alert.place, alert.key), alert) is not alert:
                self._blame("alert reopened", alert, f"{alert.key} was triggered after its resolve")

    def _demand_alerts(self, still_open):
        """A fault that was paged, and that nobody has taken, has an open alert at each receiver of its route."""
        now, lacking = self._timeline.now, {}
        for fault in self._faults:
            # After a pause it pages only when it fails again. A wait can be paged under its cause's name.
            was_paused = fault.dag and fault.dag.pauses != fault.pauses_before
            if fault.present is not YES or not fault.page or fault.blockers or was_paused or self._is_excused(fault):
                continue
            for place in filter(self._is_reachable, ((kind, fault.route.channel) for kind in self._kinds)):
                self.counts["checks that a fault has its alert"] += 1
                if not any(alert.place == place and fault.subject in alert.subjects for alert in still_open):
                    since = lacking[fault, place] = self._lacking_since.get((fault, place), now)
                    # A fault with a reason for another page may be waiting to share that page.
                    if now - since >= (SHARED_PAGE_WITHIN if fault.reasons else 0):
                        self._violate("lost alert", {fault.subject}, f"{fault} has no open alert at {place}")
        self._lacking_since = lacking

    def _demand_resolves(self, still_open):
        """A subject that comes and goes, or whose failed run another DAG needs, may keep its alert for a while."""
        timeline = self._timeline
        for dag in self._airflow.dags:
            runs_in_trouble = (run for run in dag.runs if not run.went_well and (run.failures or run.kept_waiting_by))
            for run in runs_in_trouble:
                if run.state == "running" or not all(map(is_recovered, run.failures)):
                    self._trouble_at |= dict.fromkeys({dag.dag_id, *run.kept_waiting_by}, timeline.now)
        self._trouble_at |= {fault.subject: timeline.now for fault in self._faults if fault.present}
        for alert in (alert for alert in still_open if self._is_reachable(alert.place)):
            troubled = (self._trouble_at.setdefault(each, timeline.now) for each in (*alert.subjects, BLIND, alert))
            if timeline.now - max(*troubled, timeline.disturbed_at) > WELL_FOR + SHARED_PAGE_WITHIN + self._pace:
                self._blame("alert left open", alert, f"{alert.key} is open, though all in it has long been well")

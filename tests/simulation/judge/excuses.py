"""Why a fault need not page: it is silenced, outside its route's hours, or covered by its cause."""

from tests.simulation.airflow import SENSOR_CRASH
from tests.simulation.judge.recovery import is_in_plain_sight
from tests.simulation.judge.timeline import MAYBE, MINUTE, NO, SLACK, YES

OUTBOX_PATIENCE = MINUTE
"""A cause whose page has waited in the outbox for longer than this covers nothing in other channels."""


class Excuses:
    def __init__(self, faults, timeline):
        self._faults, self._timeline = faults, timeline
        self._stops = {}
        """For each slow or paused DAG that was paged or acknowledged as such: the runs that it then had going."""
        self._behind_a_stop = set()
        """The failures of the sensors that gave up on one of those DAGs."""

    def note_stops(self, dag_ids):
        for dag in (dag for dag in self._faults.labels if dag.dag_id in dag_ids):
            self._stops[dag] = [run for run in dag.runs if run.state == "running"]

    def follow_stops(self):
        """A stop's page may cover the sensors that have given up on it so far, and no later one once it is over."""
        stopped = {dag.dag_id for dag in self._stops}
        failures = (each.newest for each in self._faults if each.blockers)
        self._behind_a_stop.update(each for each in failures if stopped & each.blockers.slow_dags)
        for dag, runs in list(self._stops.items()) if self._timeline.look.sees_airflow else ():
            if not dag.paused and all(run.state != "running" for run in runs):
                del self._stops[dag]

    def is_silenced(self, fault):
        labels, found = self._faults.labels, NO
        for silence, sure in self._timeline.silences():
            if silence.match.fits(labels.get(fault.dag)):
                found = max(found, sure)
            elif silence.downstream:
                matched = {dag.dag_id for dag in labels if silence.match.fits(labels[dag])}
                found = max(found, min(sure, _is_held_up_by(fault, matched)))
        return found

    def is_quiet(self, fault):
        in_hours = self._faults.route_of(fault).hours.includes(self._timeline.look.clock)
        return self.is_silenced(fault) if in_hours else YES

    def is_covered(self, fault):
        """Whether somebody has been woken for what its newest failure waited for, or is being woken now."""
        failure = fault.newest
        if not fault.blockers:
            return NO
        causes = [
            each
            for each in failure.blockers.failures | _failures_around_slow_runs(failure)
            if each in self._faults.of_failure
        ]
        found = max((self._is_covered_by(fault, cause) for cause in causes), default=NO)
        if found is not YES:
            by_a_sibling = self._is_covered_by_a_sibling(fault, causes)
            if by_a_sibling:
                fault.route_was_paged_for = failure
            # Each route is paged once for a quiet cause, so the cover may outlast the sibling.
            found = max(found, by_a_sibling, MAYBE if fault.route_was_paged_for is failure else NO)
        # While a run is failed in a task of its own, that task's page is the run's. Its sensors can page afterwards.
        fails_by_itself = any(not each.blockers for each in failure.run.standing_failures)
        if fails_by_itself or failure in self._behind_a_stop:
            found = max(found, MAYBE)
        # A sensor that has crashed looks like one that gave up. An older failure may have another cause.
        older_causes = {self._causes_of(each) for each in fault.failures if is_in_plain_sight(each)}
        # A failure that came and went unseen pages once, whatever it waited for.
        in_doubt = failure.error is SENSOR_CRASH or len(older_causes) > 1 or not is_in_plain_sight(failure)
        # In a run that has timed out, the task that failed need not be why the awaited task never ran.
        failed_runs = (each.run for each in failure.blockers.failures if each.task_id)
        in_doubt = in_doubt or any(task.state == "skipped" for run in failed_runs for task in run.tasks.values())
        return min(found, MAYBE) if in_doubt or _has_lost_evidence(fault) else found

    def _causes_of(self, failure):
        roots = failure.blockers.roots if failure.blockers else ()
        return frozenset(map(self._faults.of_failure.get, roots))

    def _is_covered_by(self, fault, cause):
        of_failure = self._faults.of_failure
        covers = self._covers(of_failure[cause], fault)
        # A success that was marked by hand, or a pause, can wipe out the evidence.
        evidence_stays = not (cause.undone == "marked" or _was_marked(fault.blockers) or cause.run.dag.pauses)
        if cause not in fault.blockers.roots or not evidence_stays:
            covers = min(covers, MAYBE)
        if covers is YES:
            fault.covered_by[cause] = fault.newest
            return YES
        if covers and of_failure[cause].page and not self.is_quiet(of_failure[cause]):
            fault.maybe_covered = fault.newest
        if cause in fault.covered_by:
            # What was covered stays so when its cause is silenced or fixed, unless the ack that covered it is undone.
            # While a further page for the cause cannot be delivered, other routes may be paged.
            is_held = of_failure[cause].reasons and self._timeline.anything_is_delayed
            is_paged = of_failure[cause].page and not is_held
            return YES if is_paged and evidence_stays and fault.covered_by[cause] is fault.newest else MAYBE
        if fault.maybe_covered is fault.newest:
            return MAYBE
        if cause.undone and fault.page:
            # What is left to do after a fix is in the hands of whoever made the fix.
            return MAYBE
        return MAYBE if any(of_failure[each] is of_failure[cause] for each in fault.covered_by) else covers

    def _covers(self, cause, symptom):
        quiet = self.is_quiet(cause)
        if cause.taken:
            return min(cause.taken, MAYBE if quiet else YES)
        if quiet is YES:
            return MAYBE if cause.page and cause.well_since is not None else NO
        if cause.page or cause.was_taken:
            return MAYBE if quiet or cause.reasons or cause.present is not YES else YES
        if not any(reason.allowed_at or reason.arose == self._timeline.now for reason in cause.reasons):
            return MAYBE if cause.reasons and cause.present else NO
        return min(self._is_about_to_page(cause, symptom), MAYBE if quiet else YES)

    def _is_about_to_page(self, cause, symptom):
        timeline, route, symptom_route = self._timeline, self._faults.route_of(cause), self._faults.route_of(symptom)
        if not route.rota.on_duty(timeline.look.clock):
            return MAYBE if route == symptom_route else NO
        if route.channel in timeline.look.channels_down and route.channel != symptom_route.channel:
            owed_since = min(reason.owed_since or timeline.now for reason in cause.reasons)
            return NO if timeline.now - max(owed_since, timeline.disturbed_at) > OUTBOX_PATIENCE + SLACK else MAYBE
        surely = cause.present is YES and any(reason.required for reason in cause.reasons)
        return YES if surely and not timeline.anything_is_delayed else MAYBE

    def _is_covered_by_a_sibling(self, fault, causes):
        """Behind a quiet cause the first faults page, once for each route, and cover the later ones while they last."""
        route, found = self._faults.route_of(fault), NO
        for other in self._faults:
            if other is fault or not other.blockers or not other.present or self._faults.route_of(other) != route:
                continue
            on_its_way = other.reasons and not self._timeline.can_deliver_to(route.channel)
            if not (other.page or other.taken or on_its_way):
                continue
            roots = self._causes_of(fault.newest)
            same_roots = roots and roots == self._causes_of(other.newest) and all(map(is_in_plain_sight, causes))
            paged_for_them = other.page and other.page.time >= min(each.time for each in causes or [other.newest])
            if same_roots and paged_for_them and other.present is YES and not fault.page and not self.is_quiet(other):
                found = YES
            elif fault.newest.run.kept_waiting_by & other.newest.run.kept_waiting_by:
                found = max(found, MAYBE)
        return found


def _is_held_up_by(fault, dag_ids):
    if not any(each.blockers and dag_ids & each.run.kept_waiting_by for each in fault.failures):
        return NO
    # The task may also be failed in an older run, for a reason that the silence does not match.
    older = (each.blockers.roots if each.blockers else () for each in fault.failures if is_in_plain_sight(each))
    if not all(any(root.run.dag.dag_id in dag_ids for root in roots) for roots in older):
        return MAYBE
    if _has_lost_evidence(fault):
        return MAYBE
    roots = fault.blockers.roots if fault.blockers and fault.newest.error is not SENSOR_CRASH else ()
    return YES if roots and all(each.run.dag.dag_id in dag_ids and is_in_plain_sight(each) for each in roots) else MAYBE


def _was_marked(blockers):
    """Marking a run as a success by hand, anywhere on the way to the root cause, can wipe out the evidence."""
    return any(each.undone == "marked" for each in blockers.failures)


def _has_lost_evidence(fault):
    return any(_was_marked(each.blockers) for each in fault.failures if each.blockers and is_in_plain_sight(each))


def _failures_around_slow_runs(failure):
    """The failures that made an awaited run late, and those of that run which the sensor may have seen.

    DAGs are read one after another, so what fails within a minute of a sensor may have failed before it.
    """
    slow = (dag for dag in failure.run.dag.upstream if dag.dag_id in failure.blockers.slow_dags)
    runs = list(filter(None, (dag.scheduled_run(failure.run.due) for dag in slow)))
    just_after = {each for run in runs for each in run.failures if 0 <= each.time - failure.time <= MINUTE}
    return just_after.union(*(run.kept_waiting_by_failures for run in runs))

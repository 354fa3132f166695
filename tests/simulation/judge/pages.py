"""The judge. It knows what really happened and the rule of who is paged, and reads only what the chat received.

Each fault collects reasons for a page. Never too many: a page must use up a reason of a fault that it names.
Never too few: a reason that the rule insists on must be used up in time. Nothing in this folder imports the product.
"""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from tests.simulation.judge.claims import Claims, dags_in
from tests.simulation.judge.excuses import Excuses
from tests.simulation.judge.faults import BLIND, NEW, Faults, Page
from tests.simulation.judge.recovery import is_in_plain_sight
from tests.simulation.judge.stops import Stops, stopped_dags_in
from tests.simulation.judge.timeline import MAYBE, MINUTE, NO, SLACK, YES, Timeline

SHARED_PAGE_WITHIN = 5 * MINUTE
OUTLIVED = "its sensor is left after a shared page"
TAKEN_BACK = "the ack was taken back"
STORM = 5
"""More faults than this in five minutes share their pages."""
_ABOUT_A_FAILURE = re.compile("fail|same error|Resolved|Cleared|⏸ Paused")


class Violation(NamedTuple):
    kind: str
    time: float
    subjects: frozenset
    text: str


class Judge:
    def __init__(self, airflow):
        self.violations, self.counts = [], Counter()
        self._pace, self._timeline = airflow.pace, Timeline()
        self._faults, self._claims = Faults(airflow, self._timeline), Claims(airflow)
        self._excuses = Excuses(self._faults, self._timeline)
        self._reasons_arose, self._storm_announced = [], {}
        self._on_duty, self._handovers, self._backups = {}, Counter(), set()
        self._silences, self._config = set(), None
        self._first_pages, self._stops = Counter(), Stops(airflow)

    def note_ack(self, dag_id, printed, snoozed_until=None):
        """`printed` is the command's answer, which names what it took; None if the command was refused."""
        if printed and snoozed_until:
            self._stops.may_page_again()
        self._excuses.note_stops(stopped_dags_in(printed or ""))
        for fault in self._faults:
            has_paged = fault.present is YES and fault.page
            is_own = fault.present is YES and not fault.blockers
            if printed is None and fault.subject == dag_id and has_paged and is_own:
                self._violate("refused command", {dag_id}, f"{fault} was paged, yet nobody can take it")
            elif printed and fault.subject in dags_in(printed) and (fault.well_since is None or fault.stays_open):
                sure = YES if is_own or has_paged else MAYBE
                fault.taken, fault.was_taken, fault.snoozed_until = sure, True, snoozed_until
                # A page that is already in the outbox still goes out.
                fault.reasons = [reason for reason in fault.reasons if sure is MAYBE or reason.allowed_at]
                for reason in fault.reasons:
                    reason.required = False

    def note_unack(self, printed):
        for fault in self._faults:
            if fault.subject in dags_in(printed) and fault.taken:
                self._faults.add_reason(fault, TAKEN_BACK, required=not fault.page and fault.taken is YES)
                fault.taken, fault.snoozed_until = NO, None
                # The wait for the backup starts again.
                fault.escalations_left = max(fault.escalations_left, 1)

    def review(self, look, messages):
        """Called after each refresh, with what the chat has received since the last."""
        self._claims.forget_channels(
            _channels_left(self._config or look.config, look.config, self._faults.labels.values())
        )
        self._timeline.move_to(look)
        silences = {id(silence) for silence, _ in self._timeline.silences()}
        if self._silences - silences or look.config != self._config:
            self._stops.may_page_again()
        self._silences, self._config = silences, look.config
        self._faults.update()
        if look.sees_airflow:
            self._claims.note_airflow(look.time)
            self._stops.note_airflow(look.time)
        self._follow_rotas()
        for fault in self._faults:
            self._follow_circumstances(fault)
        for fault in self._faults:
            self._note_what_is_allowed(fault)
        self._first_pages.clear()
        for message in messages:
            self._read(message)
        self._excuses.follow_stops()
        for fault in self._faults if not look.stale else ():
            self._demand_pages(fault)
            self._demand_escalation(fault)
        self.counts["faults"] = self._faults.opened

    def expect_quiet(self, errors_logged):
        for subjects, text in self._claims.still_open():
            self._violate("not quiet in the end", subjects, text)
        for error in errors_logged[:1]:
            self._violate("error in the log", (), error)

    def _violate(self, kind, subjects, text):
        self.violations.append(Violation(kind, self._timeline.now, frozenset(subjects), text))

    def _address(self, route):
        return route.channel, route.rota.on_duty(self._timeline.look.clock)

    def _follow_rotas(self):
        routes = self._timeline.look.config.routes
        on_duty = {route.name: self._address(route)[1] for route in routes}
        self._handovers.update({who for name, who in on_duty.items() if who and self._on_duty.get(name, who) != who})
        self._on_duty |= on_duty
        self._backups |= {route.rota.backup for route in routes}

    def _follow_circumstances(self, fault):
        """A fault pages again when its snooze or its silence ends, and when it moves to another channel."""
        route, silenced, add = self._faults.route_of(fault), self._excuses.is_silenced(fault), self._faults.add_reason
        if fault.snoozed_until is not None and self._timeline.look.clock >= fault.snoozed_until:
            add(fault, "its snooze has ended", required=fault.taken is fault.present is YES)
            fault.taken, fault.snoozed_until = NO, None
        untaken = fault.present is YES and not fault.taken
        if fault.silenced and silenced is not YES and fault.taken is not YES:
            fault.reasons = [each for each in fault.reasons if each.required or each.why != "its silence has ended"]
            # If its ack was taken back since the last look, the silence may have ended first.
            was_taken = any(
                each.why == TAKEN_BACK and each.arose >= self._timeline.looked_before for each in fault.reasons
            )
            surely = untaken and not was_taken and (fault.silenced, silenced) == (YES, NO)
            add(fault, "its silence has ended", required=surely)
        if fault.route and fault.route != route:
            add(fault, "its route has changed", required=untaken and fault.route.channel != route.channel)
            fault.unanswered_since = None
        fault.silenced, fault.route = silenced, route

    # Never too many.

    def _is_allowed(self, fault, reason):
        timeline = self._timeline
        if YES in (fault.taken, self._excuses.is_quiet(fault), self._excuses.is_covered(fault)):
            return False
        if fault.present:
            return True
        # If a silence and its fault both ended since the last refresh, the fault may have outlasted the silence.
        if fault.last_present >= timeline.looked_before or (reason.is_a_failure and reason.arose == timeline.now):
            return True
        # It ended while it was waiting to share a page.
        ended_ago = timeline.now - max(fault.last_present, reason.arose, timeline.disturbed_at)
        since_the_last_look = max(self._pace, timeline.now - timeline.looked_before)
        return bool(reason.allowed_at) and ended_ago <= SHARED_PAGE_WITHIN + since_the_last_look

    def _note_what_is_allowed(self, fault):
        timeline, route = self._timeline, fault.route
        for reason in fault.reasons:
            if self._is_allowed(fault, reason):
                self._reasons_arose += [timeline.now] * (not reason.allowed_at)
                reason.allowed_at[self._address(route)] = timeline.now
                if fault.may_escalate_from is None:
                    fault.may_escalate_from, fault.escalations_left = timeline.fast_time, 1
        if fault.may_escalate_from is None or not fault.present or YES in (fault.taken, self._excuses.is_quiet(fault)):
            return
        if timeline.fast_time - fault.may_escalate_from >= route.escalate_after - SLACK:
            fault.backup_allowed_at[route.channel, route.rota.backup] = timeline.now

    def _read(self, message):
        written_from = self._timeline.written_from(message.channel)
        if "Many problems at once" in message.text:
            self._storm_announced[message.channel] = self._timeline.now
        # To give a DAG as the cause of others, or as merely held up, is not to page for its failure.
        lines = (line for line in message.text.splitlines() if not line.startswith("Cause: "))
        subjects = dags_in(" ".join(filter(_ABOUT_A_FAILURE.search, lines)))
        subjects |= {BLIND} if "blind" in message.text else set()
        named = [fault for fault in self._faults if fault.subject in subjects]
        for person in message.mentioned:
            if "Handover" in message.text.partition("\n")[0]:
                self._judge_handover(message, person)
            elif person in self._backups:
                self._judge_escalation(message, person, named, written_from)
            else:
                self._judge_page(message, person, named, written_from)
        for dag_ids, text in self._claims.false_ones(message, written_from):
            self._violate("false news", dag_ids, text)

    def _judge_handover(self, message, person):
        self.counts["handover notes with a mention"] += 1
        if self._handovers[person]:
            self._handovers[person] -= 1
        else:
            self._violate("needless handover", (), f"{message.message_id} mentions {person} again for one handover")

    def _judge_page(self, message, person, named, written_from):
        timeline, address = self._timeline, (message.channel, person)
        self.counts["pages"] += 1
        used = {fault: reason for fault in named if (reason := self._reason_for(fault, address, written_from))}
        used = {fault: reason for fault, reason in used.items() if _may_be_about(message, fault)} or used
        behind = self._reasons_behind_a_slow_dag(message, address, written_from)
        behind = {fault: reason for fault, reason in behind.items() if fault not in used}
        used |= behind
        if self._stops.calls_for(message, person, written_from) and not used:
            self.counts["pages because a DAG that others need has stopped"] += 1
            self._excuses.note_stops(stopped_dags_in(message.text))
            return
        if not used:
            self._violate("needless page", dags_in(message.text), f"nothing calls for {message.message_id} to {person}")
            return
        self.counts[f"pages because {next(iter(used.values())).why}"] += 1
        waited = timeline.now - written_from
        if not waited:
            self._check_sharing(message, used)
        for fault, reason in used.items():
            # A page that has waited in the outbox may be followed by others, for the reasons that arose meanwhile.
            # It also names the DAG's other failures, so it uses up only the DAG's oldest reason.
            is_oldest = all(reason.arose <= its.arose for other, its in used.items() if other.dag is fault.dag)
            others = [each for each in fault.reasons if not (each is reason and is_oldest)]
            # The page for a relapse may be followed by the one that the fault before it was waiting to share.
            shared = [each for each in others if fault.stays_open is MAYBE and each.allowed_at and each is not reason]
            # A page may also still be waiting for the channel that the fault had before its route changed.
            held = [each for each in fault.reasons if each not in shared and self._may_wait_in_the_outbox(each)]
            fault.reasons = others if waited else shared + held
            for each in fault.reasons:
                each.required = False
            fault.page = Page(timeline.now, timeline.fast_time - waited, person)
            fault.escalations_left += 1
            if not waited:
                fault.taken = NO
            # A sensor that was only named beside another fault may yet page for itself.
            beside_its_dag = any(each is not fault and each.dag is fault.dag for each in used)
            if fault in behind or (fault.blockers and beside_its_dag):
                fault.reasons.append(replace(reason, why=OUTLIVED, required=False))

    def _may_wait_in_the_outbox(self, reason):
        timeline = self._timeline
        return any(timeline.now > time >= timeline.written_from(to) for (to, _), time in reason.allowed_at.items())

    def _reason_for(self, fault, address, written_from):
        for reason in fault.reasons:
            # An earlier page of this very refresh may have covered the fault since.
            still_allowed = written_from < self._timeline.now or self._is_allowed(fault, reason)
            if reason.allowed_at.get(address, 0) >= written_from and still_allowed:
                return reason
        return None

    def _reasons_behind_a_slow_dag(self, message, address, written_from):
        """A DAG that is slow or paused is the cause of the sensors that gave up on it. Its page stands for theirs."""
        config, late = self._timeline.look.config, written_from < self._timeline.now
        named = {
            dag.dag_id
            for dag, labels in self._faults.labels.items()
            if dag.dag_id in message.text and (late or self._address(config.route_of(labels)) == address)
        }
        used = {}
        for fault in self._faults:
            reason = next((each for each in fault.reasons if each.why != OUTLIVED), None)
            if reason and fault.present and fault.blockers and (slow := named & fault.blockers.slow_dags):
                self._excuses.note_stops(slow)
                used[fault] = reason
        return used

    def _check_sharing(self, message, used):
        """A storm shares its pages, and so do DAGs whose error names something that they share."""
        new = [fault for fault, reason in used.items() if (reason.why, reason.arose) == (NEW, self._timeline.now)]
        # A DAG that already has a thread is paged there.
        posted = {each.subject for each in self._faults if each.page}
        if not new or any(len(fault.failures) > 1 or fault.subject in posted for fault in new):
            return
        route, shared = new[0].route.name, {error for fault in new for error in fault.errors_read if error.shared}
        self._first_pages.update([route, *((route, error) for error in shared)])
        if self._first_pages[route] == STORM + 1:
            self._violate("needless page", dags_in(message.text), "a storm does not share its pages")
        if len(used) == 1 and any(self._first_pages[route, error] == 2 for error in shared):
            self._violate("needless page", dags_in(message.text), "DAGs with the same error do not share a page")

    def _judge_escalation(self, message, person, named, written_from):
        self.counts["escalations"] += 1
        # The backup is paged for a slow DAG in place of the sensors that gave up on it.
        named += [each for each in self._faults if each.blockers and each.blockers.slow_dags & dags_in(message.text)]
        due = [each for each in named if each.backup_allowed_at.get((message.channel, person), 0) >= written_from]
        for_a_stop = self._stops.calls_for(message, person, written_from)
        if not for_a_stop and not any(fault.escalations_left for fault in due):
            self._violate("needless escalation", dags_in(message.text), f"nothing calls for {message.message_id}")
        for fault in named:
            fault.escalated = True
            if fault in due and written_from == self._timeline.now and _may_be_about(message, fault):
                fault.escalations_left = max(fault.escalations_left - 1, 0)

    # Never too few.

    def _is_excused(self, fault):
        return fault.taken or self._excuses.is_quiet(fault) or self._excuses.is_covered(fault)

    def _demand_pages(self, fault):
        now, (channel, person) = self._timeline.now, self._address(fault.route)
        for reason in fault.reasons:
            came_and_went = reason.is_a_failure and reason.arose == now
            if not (reason.required and (fault.present is YES or came_and_went) and person) or self._is_excused(fault):
                reason.owed_since = None
                continue
            reason.owed_since = reason.owed_since or now
            if self._timeline.can_deliver_to(channel) and now >= self._deadline(fault, reason):
                subjects = {fault.subject, *(fault.blockers.dag_ids if fault.blockers else ())}
                self._violate("lost page", subjects, f"{fault} woke nobody, though {reason.why}")
                for each in fault.reasons:
                    each.required = False

    def _deadline(self, fault, reason):
        lately = reason.owed_since - SHARED_PAGE_WITHIN - self._pace
        in_a_storm = sum(time >= lately for time in self._reasons_arose) > STORM
        in_a_storm |= self._storm_announced.get(fault.route.channel, 0) >= lately
        shares_its_error = any(
            other is not fault and (error.shared or other.subject == fault.subject)
            for other in self._faults
            for error in other.errors_sent & fault.errors_sent
        )
        # A symptom may outlive its cause by a few minutes, in which the scheduler catches up.
        outlives_its_cause = fault.blockers and (
            fault.blockers.slow_dags or not all(map(is_in_plain_sight, fault.blockers.failures))
        )
        # The faults behind one quiet cause share their pages, as a storm does.
        shares_a_cause = fault.blockers and any(
            each.blockers and each.page and each.page.time >= lately for each in self._faults
        )
        if in_a_storm or shares_its_error or outlives_its_cause or shares_a_cause:
            return max(reason.owed_since, self._timeline.disturbed_at) + SHARED_PAGE_WITHIN
        after_the_refresh = self._timeline.look.since_the_refresh and reason.why == "its snooze has ended"
        return reason.owed_since + bool(after_the_refresh or self._timeline.a_silence_has_only_just_ended())

    def _demand_escalation(self, fault):
        timeline, route = self._timeline, fault.route
        unanswered = fault.page and fault.present is YES and not fault.escalated
        if not unanswered or not route.rota.backup or self._is_excused(fault):
            fault.unanswered_since = None
            return
        fault.unanswered_since = max(fault.unanswered_since or timeline.now, fault.page.time, timeline.disturbed_at)
        overdue = timeline.now - fault.unanswered_since >= route.escalate_after + SLACK
        if overdue and timeline.can_deliver_to(route.channel):
            self._violate("lost escalation", {fault.subject}, f"nobody took {fault}, and the backup was not paged")
            fault.escalated = True


def _channels_left(before, after, dags):
    """Those that a route or a DAG has left by a change of the config."""
    if before is after:
        return set()
    channels = {route.name: route.channel for route in after.routes}
    moves = [(route.channel, channels.get(route.name)) for route in before.routes]
    moves += [(before.route_of(dag).channel, after.route_of(dag).channel) for dag in dags]
    return {old for old, new in moves if old != new}


def _may_be_about(message, fault):
    """A message that names some tasks of a DAG is not about that DAG's other tasks."""
    named = set(re.findall(r"\w+", message.text)).intersection(fault.dag.tasks if fault.dag else ())
    return not named or not fault.task_id or fault.task_id in named

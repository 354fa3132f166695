"""Reads what messages say about DAGs, and checks it against what really happened."""

import re
from typing import NamedTuple

from tests.simulation.judge.recovery import is_recovered

_DAG = re.compile(r"\bdag\d\d\b")
_LIST = r"((?:dag\d\d(?: \(\d+\))?(?:, )?)+)"
_CLAIMS = {
    "recovered": re.compile(rf"(dag\d\d) has recovered|✅ (?:Over|Recovered|Resolved) \(\d+\): {_LIST}"),
    "cleared": re.compile(rf"(dag\d\d) was cleared|🔁 Cleared \(\d+\): {_LIST}"),
    "failing with the same error": re.compile(rf"The same error in \d+ other DAGs?: {_LIST}"),
    "paused": re.compile(rf"(dag\d\d) was paused|⏸ Paused \(\d+\): {_LIST}"),
    "held up": re.compile(rf"Held up by another team's fault(?: \(\d+\))?: {_LIST}"),
    "done holding up": re.compile(r"All that (dag\d\d) held up has recovered"),
}
_DATE = re.compile(r"\(\d+ \w+ \d\d:\d\d UTC\)")
_OTHER_PROBLEM = re.compile(r".{0,12}(dag\d\d (is paused|has not started)|Runs that failed because of dag\d\d)")
"""In the thread of one of these, "resolved" is about that problem, and not about the DAG's failures."""


def dags_in(text):
    return set(_DAG.findall(text))


class _Truth(NamedTuple):
    time: float
    holds_for: dict
    """For each claim, the DAGs of which it is true."""
    has_failed_runs: set


class Claims:
    def __init__(self, airflow):
        self._airflow = airflow
        self._truths, self._other_problems, self._dated_claims = [], set(), set()
        self._claims_made, self._first_messages, self._first_named = {}, {}, {}

    def note_airflow(self, time):
        """Called whenever the service could read Airflow."""
        holds_for = {claim: set() for claim in _CLAIMS}
        still_held_up_by = set()
        for dag in self._airflow.dags:
            failures = [failure for run in dag.runs for failure in run.failures]
            open_failures = [failure for failure in failures if not is_recovered(failure)]
            facts = {
                "recovered": all(failure.undone for failure in open_failures) and _newest_is_recovered(failures),
                "cleared": any(
                    run.failures and not run.standing_failures and run.state == "running" for run in dag.runs
                ),
                "failing with the same error": any(each.error and each.error.shared for each in failures),
                "paused": dag.paused,
                "held up": any(run.kept_waiting_by and not run.went_well for run in dag.runs),
            }
            for claim, is_true in facts.items():
                holds_for[claim] |= {dag.dag_id} if is_true else set()
            for failure in failures:
                if failure.blockers and not failure.undone and not dag.paused:
                    still_held_up_by |= {each.run.dag.dag_id for each in failure.blockers.roots}
        holds_for["done holding up"] = {dag.dag_id for dag in self._airflow.dags} - still_held_up_by
        runs = (run for dag in self._airflow.dags for run in dag.runs)
        has_failed_runs = {run.dag.dag_id for run in runs if run.ended and run.standing_failures}
        self._truths.append(_Truth(time, holds_for, has_failed_runs))

    def false_ones(self, message, written_from):
        """An edit repeats what was true earlier, so only the claims that are new in a message are checked."""
        claims = set(_claims_in(message.text))
        new, self._claims_made[message.message_id] = claims - self._claims_made.get(message.message_id, set()), claims
        if message.message_id == message.thread_id:
            # A thread that follows its route to another channel repeats its first message, with the date that it had.
            if date := _DATE.search(message.text.partition("\n")[0]):
                new = {claim for claim in new if (claim, date[0]) not in self._dated_claims}
                self._dated_claims |= {(claim, date[0]) for claim in claims}
            self._first_messages[message.message_id] = message
        for dag_id in dags_in(message.text):
            self._first_named.setdefault((message.thread_id, dag_id), written_from)
        # A thread's last message sums up how each of its DAGs ended, which may have been a while ago.
        sums_up = message.text.startswith("Nothing here is open any more")
        if other_problem := _OTHER_PROBLEM.match(message.text):
            self._other_problems.add((message.thread_id, *dags_in(other_problem[0])))
        for claim, dag_id in sorted(new):
            if sums_up and (message.thread_id, dag_id) in self._other_problems:
                continue
            since = self._first_named[message.thread_id, dag_id] if sums_up else written_from
            if not any(dag_id in truth.holds_for[claim] for truth in self._truths_since(since)):
                yield {dag_id}, f"{message.message_id} says that {dag_id} is {claim}, which it is not"

        found = re.match(r"✅ (dag\d\d) has recovered: ", message.text)
        truths = self._truths_since(written_from) if found and "still failed" not in message.text else ()
        if truths and all(found[1] in truth.has_failed_runs for truth in truths):
            yield {found[1]}, f"{message.message_id} does not say that runs of {found[1]} are still failed"

    def _truths_since(self, time):
        return self._truths[max((index for index, truth in enumerate(self._truths) if truth.time <= time), default=0) :]

    def forget_channels(self, channels):
        """A thread follows its route to another channel, and its first message in the old channel stays as it was."""
        self._first_messages = {key: each for key, each in self._first_messages.items() if each.channel not in channels}

    def still_open(self):
        for message in self._first_messages.values():
            if message.text[0] in "🔴🟠🔁":
                yield dags_in(message.text), f"{message.message_id} still says: {message.text.splitlines()[0]}"


def _newest_is_recovered(failures):
    return not failures or is_recovered(max(failures, key=lambda failure: (failure.run.due, failure.time)))


def _claims_in(text):
    for claim, pattern in _CLAIMS.items():
        for found in pattern.finditer(text):
            yield from ((claim, dag_id) for dag_id in dags_in(found[0]))
    if text.startswith("Held up by this"):
        for line in text.splitlines():
            yield from (("held up", dag_id) for dag_id in dags_in(line) if line.startswith("•"))

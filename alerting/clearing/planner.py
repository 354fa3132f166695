"""Plans how to clear a failed DAG and the runs that it blocked, using Airflow's dry run. It changes nothing."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from alerting.clearing.airflow import Airflow, Refusal, RunSnapshot
from alerting.clearing.cause import find_cause
from alerting.clearing.plan import ALL_OFFERS, Need, Offer, Plan, Status, Step
from alerting.matching import labels_of
from alerting.routes import Routes
from exporter.causes.cascade import Candidate, Cascade
from exporter.causes.dag_runs import EXPECTED, TaskIds, date_of
from exporter.causes.graph import EdgeKind
from exporter.causes.origins import Trouble
from exporter.errors import OncallError
from exporter.evaluation import Evaluation
from exporter.model.commands import clear_command
from exporter.model.facts import Release, Run, RunKind
from exporter.sources.airflow_api.answers import to_time
from exporter.words import some_of

MOST_STEPS = 50
MOST_OFFERED_RUNS = 20
_CANNOT_CLEAR = (Release.V1_10, Release.V2_0, Release.V2_3)


def make_plan(asked: Plan, evaluation: Evaluation, routes: Routes, connect: Callable[[], Airflow]) -> Plan:
    """Works out which runs and tasks to clear, and returns the plan. `asked` holds only the person's request.

    Before Airflow 2.4 the plan has no steps, and only lists the commands to run by hand. Raises `OncallError` with the
    reason if no plan can be made.
    """
    if (verdicts := evaluation.airflow.value) is None:
        raise OncallError("Airflow cannot be read, so its failed runs are unknown")
    cause = find_cause(evaluation, asked.subjects)
    cascade = Cascade(cause.subject, verdicts, evaluation.problems, evaluation.dismissed)
    candidates = cascade.candidates()
    plan = replace(
        asked, status=Status.SHOWN, cause=cause.subject, route=routes.of(labels_of(cause)).name, read_at=verdicts.now
    )
    if (release := verdicts.links.release) in _CANNOT_CLEAR:
        return replace(plan, left_out=_commands(release, candidates))
    offers = _offers(cascade, candidates, asked.choices)
    planner = _Planner(cascade, connect(), {offer.key for offer in offers if offer.selected})
    for candidate in candidates:
        planner.add(candidate)
    if planner.surplus:
        planner.left_out.append(
            f"A plan clears at most {MOST_STEPS} runs. For the other {planner.surplus}, ask again when it has finished."
        )
    left_out = tuple(dict.fromkeys(planner.left_out))
    return replace(plan, steps=tuple(planner.steps.values()), offers=offers, left_out=left_out)


def _commands(release: Release, candidates: Sequence[Candidate]) -> tuple[str, ...]:
    commands = (
        clear_command(release, each.run, only_failed=True) + f"  # only if you want it: {each.doubt}" * bool(each.doubt)
        for each in candidates
    )
    advice = "Before 2.4, Airflow's API cannot clear a run. Run these in order, waiting for each run to succeed:"
    return (advice, *commands)


def _key(run: Run) -> str:
    return f"{run.dag_id}/{run.run_id}"


def _offers(cascade: Cascade, candidates: Sequence[Candidate], choices: Collection[str]) -> tuple[Offer, ...]:
    dag_ids = dict.fromkeys(each.run.dag_id for each in candidates)
    texts = {
        dag_id: f"Unpause {dag_id}, which Airflow has paused. It may then start the runs that it has missed"
        for dag_id in dag_ids
        if cascade.airflow.dags[dag_id].paused_by_airflow
    }
    doubtful = [each for each in candidates if each.doubt]
    newest = {each.run for each in sorted(doubtful, key=lambda each: each.run.due)[-MOST_OFFERED_RUNS:]}
    for run, _, doubt in doubtful:
        if run in newest or _key(run) in choices:
            texts[_key(run)] = f"Clear {run.dag_id} {run.run_id}: {doubt}"
    names = {key: {ALL_OFFERS, str(number), key} for number, key in enumerate(texts, 1)}
    if unknown := set(choices).difference([ALL_OFFERS], *names.values()):
        raise OncallError(f"{min(unknown)[:250]!r} is not on offer; ask for the plan without it, to see what is")
    return tuple(Offer(key, text, not names[key].isdisjoint(choices)) for key, text in texts.items())


class _Planner:
    """Builds a plan's steps, one run at a time.

    Add upstream runs first, because a step can depend only on earlier steps.
    """

    def __init__(self, cascade: Cascade, api: Airflow, selected: Collection[str]) -> None:
        self._cascade, self._verdicts, self._api, self._selected = cascade, cascade.airflow, api, selected
        self.steps: dict[Run, Step] = {}
        self.left_out: list[str] = []
        self.surplus = 0

    def add(self, candidate: Candidate) -> None:
        run = candidate.run
        if candidate.doubt and _key(run) not in self._selected:
            return
        if len(self.steps) >= MOST_STEPS:
            self.surplus += 1
        elif run.kind is RunKind.BACKFILL and not self._api.v2:
            self._leave_out(run, "Airflow 2 does not run a backfill that is cleared. Start the backfill again")
        elif step := self._step(candidate):
            self.steps[run] = step

    def _step(self, candidate: Candidate) -> Step | None:
        run = candidate.run
        dag, now = self._api.dag(run.dag_id), self._api.run(run.dag_id, run.run_id)
        if dag["is_paused"] and run.dag_id not in self._selected:
            self.left_out.append(f"{run.dag_id}: it is paused, so its runs are cleared only if it is unpaused.")
            return None
        started = to_time(now.row["start_date"])
        if started and run.started and abs(started - run.started) > 1:
            raise Refusal(f"{run.dag_id} {run.run_id} has just been cleared, or `actions` names another Airflow")
        if not (tasks := self._tasks(candidate, now)):
            return None
        failed = now.failed_tasks()
        instances = Counter(each["task_id"] for each in now.broken(tasks))
        in_order = self._cascade.upstream_first(run.dag_id, tasks)
        return Step(
            run.dag_id,
            run.run_id,
            self._verdicts.links.run(run),
            {task_id: instances[task_id] for task_id in sorted(in_order, key=lambda each: each not in failed)},
            now.fingerprint(tasks),
            left_out=tuple(sorted((failed | self._triggers_that_have_run(run, now)) - tasks)),
            commit=self._api.commit_of_a_rerun(dag, now),
            failed_on=now.row.get("bundle_version") or "",
            starts=tuple(dict.fromkeys(filter(None, (self._triggered_by(run, each) for each in in_order)))),
            needs=self._needs(run, tasks, failed),
            selected=bool(candidate.doubt),
            unpauses=dag["is_paused"] and not any(step.dag_id == run.dag_id for step in self.steps.values()),
        )

    def _tasks(self, candidate: Candidate, now: RunSnapshot) -> set[str]:
        """Returns the ids of the tasks to clear in the candidate's run: its failed tasks and those downstream of them.

        A failed task is left out if its failure does not come from the DAG that the plan starts from, if it would fail
        again, or if it could trigger a DAG twice. The reason is added to `left_out`. `now` is the run as Airflow's API
        shows it.
        """
        run, failed = candidate.run, now.failed_tasks()
        if not failed and now.row["state"] == "failed":
            command = clear_command(self._verdicts.links.release, run, only_failed=False)
            self._leave_out(run, f"it has no failed task, as after a timeout. To repeat all its tasks: {command}")
        reasons = {task_id: why for task_id in sorted(failed) if (why := self._reason_to_leave_out(candidate, task_id))}
        for task_id in sorted(self._triggers_that_have_run(run, now)):
            target = self._triggered_by(run, task_id) or "another DAG"
            reasons[task_id] = (
                f"could trigger {target} a second time. Once its run of {target} has succeeded, mark {task_id}"
                " as a success in Airflow. If it started no run, clear it there"
            )
        for task_id, why in reasons.items():
            self._leave_out(run, f"{task_id} {why}")
        if not (own := failed - reasons.keys()):
            return set()
        listed = self._api.dry_run(now, own, downstream=True)
        if missing := sorted(own - listed):
            self._leave_out(run, f"Airflow's dry run does not list {some_of(missing, 3)}. Look at the run in Airflow")
        return listed - reasons.keys() if own & listed else set()

    def _reason_to_leave_out(self, candidate: Candidate, task_id: str) -> str:
        """Returns why a failed task must be left out of the plan, or "" if it can be cleared."""
        run, origins = candidate.run, candidate.waits.get(task_id)
        if origins is None:
            is_the_cause = run.dag_id == self._cascade.cause
            return "" if is_the_cause else f"failed for a reason of its own. Afterwards, clear {run.dag_id} itself"
        if others := self._cascade.other_causes(origins):
            return f"also waits for {some_of(others, 3)}, which is another cause. Fix that one first"
        failed = [origin.run for origin in origins if origin.trouble is Trouble.FAILED and origin.run]
        missing = [other for other in failed if other not in self.steps]
        unmet = self._cascade.unmet(run, task_id)
        missing += [other for other, task_ids in unmet if other.finished and not self._makes_succeed(other, task_ids)]
        if missing:
            return f"needs {missing[0].dag_id} {missing[0].run_id}, which this plan does not make succeed"
        return ""

    def _makes_succeed(self, run: Run, task_ids: TaskIds) -> bool:
        step = self.steps.get(run)
        return step is not None and self._cascade.lineage(run, task_ids).isdisjoint(step.left_out)

    def _needs(self, run: Run, tasks: Collection[str], failed: Collection[str]) -> tuple[Need, ...]:
        """Returns the upstream runs and tasks that must succeed before `tasks` are cleared in `run`.

        For a task in `failed`, that is every upstream run that it still waits for. For any other task, only the runs
        that the plan clears earlier count, because the rest may themselves depend on `run`.
        """
        needs = []
        for task_id in sorted(tasks):
            for other, task_ids in self._cascade.unmet(run, task_id):
                if task_id in failed or other in self.steps:
                    date = (other.due if self._api.v2 else date_of(other)) if other.state == EXPECTED else 0
                    needs.append(Need(other.dag_id, other.run_id, task_ids, date))
        return tuple(dict.fromkeys(needs))

    def _triggers_that_have_run(self, run: Run, now: RunSnapshot) -> set[str]:
        """Returns the run's failed or upstream_failed tasks that may already have triggered another DAG.

        Clearing one could trigger that DAG twice. A task that never ran is safe to clear, so it is not returned.
        """
        structure = self._verdicts.dags[run.dag_id].facts.structure
        known = {each.task_id for each in structure.triggers} if structure else set()
        by_class = {each["task_id"] for each in now.instances if "TriggerDagRun" in (each.get("operator") or "")}
        broken = now.broken(known | by_class)
        return {each["task_id"] for each in broken if each["state"] == "failed" or each["try_number"]}

    def _triggered_by(self, run: Run, task_id: str) -> str:
        edges = (each for each in self._verdicts.graph.edges_out_of(run.dag_id) if each.kind is EdgeKind.TRIGGER)
        return next((edge.downstream for edge in edges if task_id in edge.upstream_tasks), "")

    def _leave_out(self, run: Run, why: str) -> None:
        self.left_out.append(f"{run.dag_id} {run.run_id}: {why}{'.' * ('airflow ' not in why)}")

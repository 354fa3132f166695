"""What breaks in the simulated Airflow, and what people do there."""

from tests.simulation.airflow import DAY, NEVER, SENSOR_CRASH, Breakage, Error

OWN_ERRORS = [
    Error("ValueError: row {} has no currency"),
    Error("KeyError: 'column_{}'"),
    Error("AssertionError: expected at least {} rows"),
    Error("ZeroDivisionError: division by zero in step {}"),
    Error("FileNotFoundError: no input in /tmp/batch-{}/part.csv"),
]
STOCK_SENTENCE = Error("airflow.exceptions.AirflowException: Job {} finished with state FAILED")
SHARED_ERRORS = [
    Error('psycopg2.OperationalError: connection to server at "dwh.example.org", port 5432 failed: session {}', True),
    Error('psycopg2.errors.UndefinedTable: relation "core.orders" does not exist at character {}', True),
]


class AirflowEvents:
    def __init__(self, airflow, random, count, after):
        """`count` records an event. `after` takes the least and the most ticks to wait, and what to do then."""
        self._airflow, self._random, self._count, self._after = airflow, random, count, after

    # What breaks in Airflow.

    def _pick_task(self, dags=None):
        dag = self._random.choice(dags or self._airflow.dags)
        specs = [spec for spec in dag.tasks.values() if not spec.sensor and not spec.all_done]
        return dag, self._random.choice(specs).task_id

    def _break(self, dag, task_id, errors, runs, **fields):
        until = self._airflow.tick + runs * (dag.period or 20)
        dag.breakages[task_id] = Breakage(errors, until, **fields)

    def break_a_task(self):
        self._break(*self._pick_task(), [self._random.choice(OWN_ERRORS)], self._random.choice([1, 1, 2, 3, 10]))

    def break_a_much_needed_task(self):
        sensors = [spec.sensor for dag in self._airflow.dags for spec in dag.tasks.values() if spec.sensor]
        picked = self._pick_task([sensor.dag for sensor in sensors])
        self._break(*picked, [self._random.choice(OWN_ERRORS)], self._random.choice([1, 2, 3]))

    def break_another_task_of_a_failing_dag(self):
        if run := self._pick_failed_run():
            self._count("further tasks of a failing DAG")
            if self._random.random() < 0.5:
                run.dag.breakages.clear()
            self._break(*self._pick_task([run.dag]), [self._random.choice(OWN_ERRORS)], 2)

    def change_an_error(self):
        if broken := [each for dag in self._airflow.dags for each in dag.breakages.values() if each.errors]:
            self._count("changes of error")
            breakage = self._random.choice(broken)
            breakage.errors, breakage.until = [self._random.choice(OWN_ERRORS)], self._airflow.tick + 40

    def make_a_dag_flap(self):
        self._count("flapping DAGs")
        often = sorted(self._airflow.dags, key=lambda dag: dag.period or NEVER)[:6]
        errors = self._random.sample(OWN_ERRORS, self._random.choice([1, 2, 4]))
        self._break(*self._pick_task(often), errors, 20, chance=0.55)

    def fail_once(self):
        """A task with retries gets over it."""
        self._break(*self._pick_task(), [OWN_ERRORS[0]], 2, tries=1)

    def slow_a_task_down(self):
        """Its run overlaps the next, which may succeed before this one fails."""
        dag, task_id = self._pick_task()
        self._count("slow tasks", task_id)
        errors = self._random.choice([[], [OWN_ERRORS[1]]])
        self._break(dag, task_id, errors, 2, tries=1, extra_ticks=self._random.randint(5, 2 * (dag.period or 10)))

    def hang_a_task(self):
        if with_timeout := [dag for dag in self._airflow.dags if dag.timeout]:
            dag, task_id = self._pick_task(with_timeout)
            self._count("hung tasks", task_id)
            self._break(dag, task_id, [], 1, extra_ticks=NEVER)
            for spec in dag.tasks.values():
                if spec.sensor and self._random.random() < 0.5:
                    self._break(*self._pick_task([spec.sensor.dag]), [OWN_ERRORS[2]], 1)

    def crash_a_sensor(self):
        dag, spec = self._random.choice(
            [(dag, spec) for dag in self._airflow.dags for spec in dag.tasks.values() if spec.sensor]
        )
        self._break(dag, spec.task_id, [SENSOR_CRASH], 1)
        if self._random.random() < 0.5:
            self._break(*self._pick_task([spec.sensor.dag]), [OWN_ERRORS[3]], 1, extra_ticks=6)

    def _break_many(self, number, errors):
        first = self._random.randrange(len(self._airflow.dags) - number + 1)
        for dag in self._airflow.dags[first : first + number]:
            self._break(*self._pick_task([dag]), errors, 1)

    def raise_a_storm(self):
        self._count("storms")
        self._break_many(self._random.randint(10, 20), OWN_ERRORS)

    def break_something_shared(self):
        self._count("outages of something that DAGs share")
        self._break_many(self._random.randint(2, 6), [self._random.choice(SHARED_ERRORS)])

    def fail_with_a_stock_sentence(self):
        self._count("unrelated DAGs with one stock sentence")
        self._break_many(self._random.randint(2, 4), [STOCK_SENTENCE])

    # What people do in Airflow.

    def _pick_failed_run(self):
        runs = [run for dag in self._airflow.dags for run in dag.runs if run.standing_failures and not dag.paused]
        return self._random.choice(runs) if runs else None

    def trigger(self, dag):
        # Of some DAGs the reader cannot see `conf`.
        conf = None if "hidden-conf" in dag.tags else self._random.randint(1, 3)
        self._count("triggered runs", dag.dag_id)
        return self._airflow.add_run(dag, "triggered", self._airflow.now + 1.5 + len(dag.runs) % 40 / 100, conf)

    def trigger_overlapping_runs(self):
        if dags := [dag for dag in self._airflow.dags if not dag.period and not dag.paused]:
            dag = self._random.choice(dags)
            self._count("bursts of overlapping triggered runs", dag.dag_id)
            self._break(*self._pick_task([dag]), [OWN_ERRORS[0]], 1, only_run=self.trigger(dag))
            for _ in range(4):
                self._after(1, 3, lambda: dag.paused or self.trigger(dag))

    def backfill(self):
        failed = self._pick_failed_run()
        dag = failed.dag if failed and self._random.random() < 0.7 else self._random.choice(self._airflow.dags)
        if dag.period and not dag.paused:
            self._count("backfills", dag.dag_id)
            due = self._airflow.start - 5 * DAY + (dag.offset + len(dag.runs) * dag.period) * self._airflow.pace
            run = self._airflow.add_run(dag, "backfill", due)
            if self._random.random() < 0.7:
                self._break(*self._pick_task([dag]), [self._random.choice(OWN_ERRORS)], 1, only_run=run)

    def clear(self):
        if run := self._pick_failed_run():
            fixed = self._random.random() < 0.6
            self._count("clears after a fix" if fixed else "clears without a fix", f"{run.dag.dag_id} {run.run_id}")
            if fixed:
                run.dag.breakages.clear()
            self._airflow.clear(run)

    def mark_a_success(self):
        if (run := self._pick_failed_run()) and run.state == "failed":
            self._count("runs marked as a success", f"{run.dag.dag_id} {run.run_id}")
            self._airflow.mark_success(run)

    def pause(self):
        if (run := self._pick_failed_run()) and all(each.state != "running" for each in run.dag.runs):
            self._count("pauses", run.dag.dag_id)
            self._airflow.set_paused(run.dag, True)
            self._after(
                2, 25, lambda: (self._count("unpauses", run.dag.dag_id), self._airflow.set_paused(run.dag, False))
            )

    def change_an_owner(self):
        if run := self._pick_failed_run():
            run.dag.owner = self._random.choice(["team-a", "team-b", "team-c"])
            run.dag.changes += 1
            self._count("changes of owner", f"{run.dag.dag_id} to {run.dag.owner}")

"""A random graph of daily DAGs, joined by sensors, triggers and assets."""

from dataclasses import dataclass, field
from random import Random

from exporter.settings import HOUR, MINUTE

ON_A_CLOCK_SHARE = 0.6


@dataclass
class TaskSpec:
    after: list[str]
    seconds: float = 0
    senses: tuple[str, str] | None = None
    """For a sensor: the DAG and the task that it waits for. An empty task id means the whole run."""
    days_back: int = 0
    waiting_state: str = "running"
    triggers: str = ""
    waits_for_child: bool = False

    @property
    def works(self) -> bool:
        return not self.senses and not self.triggers


@dataclass
class DagSpec:
    tasks: dict[str, TaskSpec]
    due: float | None = None
    """When the DAG is scheduled, in seconds after midnight. None if a trigger or an asset starts it."""
    trigger: tuple[str, str] | None = None
    assets: list[tuple[str, str]] = field(default_factory=list)
    """The assets that start the DAG, each as the DAG and the task that produce it."""
    needs_all: bool = True
    owner: str = ""

    @property
    def work(self) -> list[str]:
        return [task_id for task_id, task in self.tasks.items() if task.works]


def random_graph(chance: Random, size: int) -> dict[str, DagSpec]:
    dags: dict[str, DagSpec] = {}
    for number in range(size):
        dag_id, dag = f"dag_{number:02}", DagSpec(_work(chance), owner=f"team-{number % 5}")
        # A DAG on either of two assets runs twice a day, and nothing depends on it.
        earlier = [name for name, each in dags.items() if each.needs_all]
        if number < 4 or chance.random() < ON_A_CLOCK_SHARE:
            dag.due = chance.randrange(0, 4 * int(HOUR), 30 * int(MINUTE))
            on_a_clock = [name for name in earlier if dags[name].due is not None]
            for target in chance.sample(on_a_clock, min(chance.randint(1, 3), number)) if number >= 3 else ():
                _add_sensor(dag, target, dags[target], chance)
        elif chance.random() < 0.4:
            parent = chance.choice(earlier)
            dag.trigger = parent, f"start_{dag_id}"
            dags[parent].tasks[dag.trigger[1]] = TaskSpec(
                [chance.choice(dags[parent].work)], triggers=dag_id, waits_for_child=chance.random() < 0.5
            )
        else:
            dag.assets = [
                (name, chance.choice(dags[name].work)) for name in chance.sample(earlier, chance.randint(1, 2))
            ]
            dag.needs_all = len(dag.assets) == 1 or chance.random() < 0.6
        dags[dag_id] = dag
    return dags


def _work(chance: Random) -> dict[str, TaskSpec]:
    tasks: dict[str, TaskSpec] = {}
    for number in range(chance.randint(2, 5)):
        after = chance.sample(sorted(tasks), min(len(tasks), chance.choice((0, 1, 1, 2))))
        tasks[f"step_{number}"] = TaskSpec(after, chance.uniform(2, 20) * MINUTE)
    return tasks


def _add_sensor(dag: DagSpec, target_id: str, target: DagSpec, chance: Random) -> None:
    sensor = f"wait_for_{target_id}"
    dag.tasks[chance.choice(dag.work)].after.append(sensor)
    dag.tasks[sensor] = TaskSpec(
        [],
        senses=(target_id, chance.choice([*target.work, ""])),
        days_back=int(chance.random() < 0.1),
        waiting_state=chance.choice(("running", "up_for_reschedule", "deferred")),
    )

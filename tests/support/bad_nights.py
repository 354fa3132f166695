"""Random faults in a simulated warehouse."""

from random import Random

from benchmarks.causes.graph import random_graph
from benchmarks.causes.nights import Nights, RunKey


def bad_night(seed):
    """One fault or two, with sensors that wait or fail. Also gives the DAGs whose tasks got to fail."""
    chance = Random(seed)
    dags = random_graph(chance, 30)
    chosen = chance.sample([dag_id for dag_id, dag in dags.items() if dag.needs_all][:10], 1 + seed % 2)
    failing = [(dag_id, chance.choice(dags[dag_id].work)) for dag_id in chosen]
    nights = Nights(dags, seed, failing, sensors_fail=seed % 4 < 2)
    return nights, {dag_id for dag_id, task_id in failing if nights.fate(RunKey(dag_id, 0), task_id).state == "failed"}

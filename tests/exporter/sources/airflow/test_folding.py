from itertools import product

from exporter.model.facts import ACTIVE_TASK_STATES, FINISHED_TASK_STATES, NO_STATE
from exporter.sources.airflow.folding import Group, fold, single_task


def test_the_short_way_for_a_plain_task_gives_the_same():
    states = (NO_STATE, "unheard_of", *ACTIVE_TASK_STATES, *FINISHED_TASK_STATES)
    for state, started, ended, seconds, tries in product(states, [None, 5.0], [None, 9.0], [None, 0.0, 4.0], [0, 1, 3]):
        group = Group(state, 1, started, ended, seconds, max(tries - 1, 0), tries, -1, "Bash", "pool", None)
        assert single_task("a", state, started, ended, seconds, tries, "Bash", "pool") == fold("a", [group], ())

"""Short ways to break DAGs, and to ask who was paged, on a `Channel`."""

from tests.support.announcements import bad, dag, good
from tests.support.facts import NOW

FAILED = bad()
FAILING, WELL = dag(good(), FAILED), dag(good(), FAILED, good(NOW))


def storm(failing, well=()):
    """Each is a range of the DAGs' numbers."""
    return [
        *(dag(good(), bad(), dag_id=f"mart_{number:02}") for number in failing),
        *(dag(good(), bad(), good(NOW), dag_id=f"mart_{number:02}") for number in well),
    ]


def paging(channel, subject="etl"):
    """As `status --json` has it, with times in seconds after `NOW`."""
    evaluation = channel.service._evaluation()
    (problem,) = (each for each in evaluation.problems if each.subject == subject and each.severity == "page")
    channel.service.step()
    return channel.service.overview.of(evaluation, channel.now)[problem.id].as_json(lambda at: f"{at - NOW:.0f}")


def poll(channel):
    for reader in channel.service.receivers.readers.values():
        reader.poll()
    channel.settle()

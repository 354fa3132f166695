"""What the thread says about changes and lost workers."""

from exporter.changes.events import FailedTry, Loss
from exporter.changes.findings import Findings, TryFindings
from exporter.model.records import ChangeKind
from exporter.problems.changes import Change, FailureEvent, LostWorker, OldCommit, Unknown, WhatChanged
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.facts import NOW

COMMIT = Change(ChangeKind.COMMIT, "Commit b, after a", NOW - 60, NOW - 7200, "b", url="https://git.example.org/a...b")
VARIABLES = [Change(ChangeKind.VARIABLE, f"Variable <b>{name} was set", NOW - 99) for name in "xyz"]


def try_of(failed, dag_id="etl"):
    return FailedTry.of(failed[0], failed[1][1])._replace(dag_id=dag_id)


def dags(failed, *dag_ids):
    return [dag((failed[0]._replace(dag_id=dag_id), failed[1]), dag_id=dag_id) for dag_id in dag_ids]


def test_the_mention_does_not_wait_and_the_first_message_gets_three_changes_later(channel):
    failed = bad()
    channel.show(dag(failed, good(), runbook_url="https://wiki.example.org/etl"))
    assert channel.mentions == [DUTY]
    assert "The team's runbook" in channel.roots[0].text
    assert "hange" not in channel.roots[0].text
    posts = len(channel.chat.posts())

    changes = WhatChanged("good", NOW - 7200, (COMMIT, *VARIABLES))
    about = TryFindings(old_commit=OldCommit("b", "c"))
    channel.findings = Findings({try_of(failed): changes}, tries={try_of(failed): about})
    channel.settle()
    lines = channel.roots[0].text.splitlines()
    first, second, third = (line for line in lines if line.startswith("•"))
    assert first == "• Commit b, after a"
    assert second.startswith("• Variable <b>x was set, ")
    assert third.endswith(" and 1 more")
    assert any(line.startswith("It was cleared, and failed again on its old commit b.") for line in lines)
    assert (len(channel.chat.posts()), channel.mentions) == (posts, [DUTY])


def test_no_change_seen_comes_with_what_could_not_be_seen(channel):
    failed = bad()
    unknown = Unknown("whether the DAG's code changed", "no opt-in", "airflow.read_source: true")
    marked = TryFindings(FailureEvent("marked", "validate was marked as failed by duty-b", NOW))
    changes = WhatChanged("good", NOW - 7200, routine=("the host",), unknown=(unknown,))
    channel.findings = Findings({try_of(failed): changes}, tries={try_of(failed): marked})
    channel.show(dag(failed, good()))
    text = channel.roots[0].text
    assert "No change seen since the last success" in text
    assert "except what also changes between green runs: the host." in text
    assert "Cannot tell whether the DAG's code changed: it needs airflow.read_source: true." in text
    assert "validate was marked as failed by duty-b." in text
    assert "validate was marked as failed by duty-b." in channel.replies[0].text


def test_a_storm_names_the_deploy(channel):
    failed, dag_ids = bad(), [f"dag{number}" for number in range(7)]
    channel.findings = Findings({try_of(failed, each): WhatChanged("good", NOW - 7200, (COMMIT,)) for each in dag_ids})
    channel.show(*dags(failed, *dag_ids))
    assert "7 DAGs broke on one deploy: Commit b, after a" in channel.roots[0].text


def test_a_lost_worker_is_one_page_that_names_the_host(channel):
    failed, dag_ids = bad(), ("a", "b", "c", "d")
    tries = [try_of(failed, dag_id) for dag_id in dag_ids]
    channel.findings = Findings(
        losses=dict.fromkeys(tries, Loss(NOW - 30, "worker-7")),
        lost_workers=dict.fromkeys(tries, LostWorker("worker-7", NOW - 30, dag_ids)),
    )
    channel.show(*dags(failed, "a"))
    channel.show(*dags(failed, *dag_ids))
    channel.show(*dags(failed, *dag_ids), after=300)
    (root,) = channel.roots
    assert channel.mentions == [DUTY]
    assert "Worker worker-7 was lost with its tasks" in root.text
    assert "Holds up 4 DAGs" in root.text

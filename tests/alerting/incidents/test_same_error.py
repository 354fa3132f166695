import pytest

from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good
from tests.support.facts import NOW

GOOD, BAD = good(), bad()
REFUSED = "psycopg2.OperationalError: connection to server at dwh, port 5432 failed: too many clients for session {}"
OTHER = 'psycopg2.errors.UndefinedTable: relation "orders" does not exist'


def fail(channel, dag_id, error, failed=BAD):
    traceback = TRACEBACK.rpartition("\n")[0] + "\n" + error
    channel.service.receive_callback(callback(failed, dag_id=dag_id, traceback=traceback))
    return dag(GOOD, BAD, failed, dag_id=dag_id) if failed is not BAD else dag(GOOD, BAD, dag_id=dag_id)


def test_dags_that_fail_with_one_error_share_a_thread_whose_one_mention_names_them_all(channel):
    alike = [fail(channel, f"load{number}", REFUSED.format(4711 + number)) for number in range(8)]
    channel.show(*alike, fail(channel, "other", "KeyError: 'customer_id' is not in the frame of orders"))
    shared, other, listing = channel.replies
    assert len(listing.links) == 7
    assert (len(channel.roots), shared.alerted, other.alerted) == (2, {DUTY}, {DUTY})
    assert all(f"load{number}" in shared.text for number in range(8))

    channel.show(dag(GOOD, fixed(BAD), dag_id="load0"), *alike[1:], dag(GOOD, BAD, dag_id="other"))
    assert channel.roots[0].text.startswith("🟠 load0 has recovered; 7 more in this thread have not")
    channel.show(*(dag(GOOD, fixed(BAD), dag_id=each.dag.dag_id) for each in alike), dag(GOOD, BAD, dag_id="other"))
    assert channel.roots[0].text.startswith("✅ load0 has recovered")
    assert "✅ Resolved (8)" in channel.replies[-1].text


def test_one_that_follows_joins_the_thread_and_is_named_within_five_minutes(channel):
    first = fail(channel, "first", REFUSED.format(1))
    channel.show(first)
    second = fail(channel, "second", REFUSED.format(2))
    channel.show(first, second)
    assert channel.mentions == [DUTY]
    channel.show(first, second, after=4 * MINUTE)
    assert (len(channel.roots), channel.replies[-1].alerted) == (1, {DUTY})
    assert "second failed at validate" in channel.replies[-1].text


def test_an_exit_code_proves_no_common_cause(channel):
    error = "airflow.exceptions.AirflowException: Bash command failed. The command returned a non-zero exit code 1."
    channel.show(fail(channel, "one", error), fail(channel, "two", error))
    assert len(channel.roots) == 2


@pytest.mark.parametrize("error", [OTHER, "TypeError: 'NoneType' object is not subscriptable"])
def test_one_that_goes_on_to_fail_with_another_error_leaves_the_thread_and_shows_that_error(channel, error):
    lead = fail(channel, "lead", REFUSED.format(1))
    channel.show(lead, fail(channel, "peer", REFUSED.format(2)))
    channel.show(lead, fail(channel, "peer", error, bad(NOW + 9 * MINUTE)), after=10 * MINUTE)
    shared, own = channel.roots
    assert [
        post.text for post in channel.chat.posts() if shared.id in (post.id, post.root) and "peer" in post.text
    ] == [channel.replies[0].text]
    assert (channel.replies[-1].root, error in channel.replies[-1].text) == (own.id, True)
    assert not any(post.text.strip() == "With the same error:" for post in channel.replies)


@pytest.mark.parametrize("after", [10 * MINUTE, 5 * HOUR])
def test_those_that_go_on_to_share_another_error_stay_together(channel, after):
    channel.show(*(fail(channel, name, REFUSED.format(1)) for name in "abc"))
    again = bad(NOW + after - MINUTE)
    channel.show(*(fail(channel, name, OTHER, again) for name in "abc"), after=after)
    assert (len(channel.roots), channel.mentions) == (1, [DUTY, DUTY])


@pytest.mark.parametrize("error", [OTHER, None])
def test_the_others_are_not_told_anew_because_the_first_has_failed_differently(channel, error):
    lead, peer = (fail(channel, name, REFUSED.format(1)) for name in ("lead", "peer"))
    channel.show(lead, peer)
    again = bad(NOW + 9 * MINUTE)
    lead = fail(channel, "lead", error, again) if error else dag(GOOD, BAD, again, dag_id="lead")
    channel.show(lead, peer, after=10 * MINUTE)
    channel.show(lead, fail(channel, "peer", REFUSED.format(2), again))
    assert (len(channel.roots), channel.mentions) == (1, [DUTY, DUTY] if error else [DUTY])

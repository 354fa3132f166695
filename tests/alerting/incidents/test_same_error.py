from exporter.settings import MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good

GOOD, BAD = good(), bad()
REFUSED = "psycopg2.OperationalError: connection to server at dwh, port 5432 failed: too many clients for session {}"


def fail(channel, dag_id, error):
    traceback = TRACEBACK.rpartition("\n")[0] + "\n" + error
    channel.service.receive_callback(callback(BAD, dag_id=dag_id, traceback=traceback))
    return dag(GOOD, BAD, dag_id=dag_id)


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
    assert "✅ Over (8)" in channel.replies[-1].text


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

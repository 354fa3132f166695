import pytest

from tests.support.chat_mocks import MockSlack
from tests.support.cli import run_cli

QUERY = "SELECT 'shop' AS project, 'orders' AS metric, date '2020-01-01' AS latest"


@pytest.fixture
def settings(recordings):
    url = recordings.load("3.3.2").url
    return {"airflow__database_url": url, "freshness__database_url": url, "freshness__query": QUERY}


@pytest.mark.parametrize(
    ("name", "says"), [("hourly", "etl_payments failed"), ("Freshness", "░░░░░░░░░░ 0 of 1 fresh")]
)
def test_a_dry_run_needs_no_chat_and_writes_nothing(settings, tmp_path, name, says):
    done = run_cli("report", name, "--dry-run", cwd=tmp_path, **settings)
    assert (done.returncode, done.stderr) == (0, "")
    assert says in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_it_posts_now_and_says_if_the_chat_is_away(settings, tmp_path):
    with MockSlack() as chat:
        settings |= {f"chat__{key}": value for key, value in chat.settings().items()}
        done = run_cli("report", "freshness", cwd=tmp_path, **settings)
    assert done.stdout == "2 messages posted or updated.\n"
    assert "orders is" in chat.posts()[1].text

    done = run_cli("report", "hourly", cwd=tmp_path, **settings)
    assert done.returncode == 1
    assert "the report waits in the outbox" in done.stderr


def test_a_chat_with_an_empty_token_stops_the_start(tmp_path):
    (tmp_path / "airflow-oncall.yaml").write_text('chat: {kind: slack, channel: C0123, token: ""}')
    done = run_cli("report", "hourly", cwd=tmp_path, airflow__database_url="sqlite://")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "chat.token: is empty" in done.stderr

import pytest

from airflow_oncall.config import load_config
from exporter.errors import ConfigError

CLEAN = """\
timezone: Europe/Berlin
airflow:
  database_url: postgresql://reader:s3cret@db/airflow
  refresh: 15m
freshness:
  database_url: postgresql://reader@db/dwh
  query: SELECT 1
  projects:
    "2024": {delay: 90m}
    "007": {delay: 6h}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_load(content):
        (tmp_path / "airflow-oncall.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config()

    return write_and_load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("airflow:", "Airflow:").replace("database_url", "DATABASE-URL").replace("Berlin", "berlin"),
        CLEAN.replace("15m", "15 min").replace("90m", "1h 30m").replace("6h", "6 Hours"),
        CLEAN.replace('"', ""),
        f"---\n{CLEAN}statsd:\n",
    ],
    ids=["crlf", "bom", "utf-16", "blank lines", "letter case", "durations", "numeric names", "empty section"],
)
def test_a_file_as_people_save_it_gives_the_clean_result(load, saved):
    clean = load(CLEAN)
    assert (clean.airflow.refresh, str(clean.timezone)) == (900, "Europe/Berlin")
    assert {name: project.delay for name, project in clean.freshness.projects.items()} == {"2024": 5400, "007": 21600}
    assert load(saved) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("refresh", "refesh", "airflow: unknown key 'refesh'; did you mean refresh?"),
        ("15m", "15", "airflow.refresh: '15' needs a unit"),
        ("15m", "09:00", "airflow.refresh: '09:00' needs a unit"),
        ("15m", "soon", "airflow.refresh: 'soon' is not a duration"),
        ("15m", "0s", "airflow.refresh: Input should be greater than 0"),
        ("Europe/Berlin", "Berlin", "timezone: 'Berlin' is not a time zone"),
        ("  refresh", "\trefresh", "indent with spaces, not tabs"),
        ("timezone: ", "timezone:\u00a0", "no-break space"),
        ("  refresh: 15m", "  refresh: 15m\n  refresh: 1m", "line 5: refresh is given twice"),
        ("postgresql://reader:s3cret", "oracle://reader:s3cret", "airflow.database_url: must start with postgresql://"),
        ("postgresql://reader:s3cret", "reader:s3cret", "airflow.database_url: is not a URL"),
        ("s3cret", "x@s3cret", "write it as %40"),
        ("s3cret", "x@s3cret?y", "write it as %40"),
        ("s3cret@db", "s3cret@db:port", "airflow.database_url: is not a URL"),
        ("database_url: postgresql://reader:s3cret", 'database_url: "postgresql://reader:s3cret', "line"),
        ("  refresh: 15m", "  ui_url: https://u:s3cret@host", "airflow.ui_url: must not hold a user or password"),
        ("timezone:", "chat: {kind: slack, channel: C1, token:s3cret}\ntimezone:", "chat: unknown key 'token'"),
        ("timezone:", "chat: {kind: slack, channel: C1, token: ''}\ntimezone:", "chat.token: is empty"),
        ("timezone:", "hook_token_file: nowhere\ntimezone:", "hook_token_file cannot be read: No such file"),
        ("timezone:", "hook_token_file: s3cret\ntimezone:", "relative to the current folder"),
        ("freshness:", "freshness:\n  due: '06:30'", "write `delay: 6h 30m`"),
        ("timezone:", "verdicts: {dags: [{queued_after: 1m}]}\ntimezone:", "verdicts.dags.0: needs match"),
        (CLEAN, "- a list", "must hold keys with values"),
        (CLEAN, "#" * 1_000_001, "larger than 1 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_gets_one_line_with_its_cause_and_no_secret(load, old, new, message):
    with pytest.raises(ConfigError) as raised:
        load(CLEAN.replace(old, new))
    text = str(raised.value)
    assert message in text
    assert text.startswith("airflow-oncall.yaml")
    assert "s3cret" not in text
    assert "\n" not in text


def test_the_environment_wins_and_secrets_can_come_from_files(load, monkeypatch, tmp_path):
    (tmp_path / "url").write_text("postgres://other@db/airflow\r\n")
    monkeypatch.setenv("AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL_FILE", "url")
    monkeypatch.setenv("AIRFLOW_ONCALL_WORKERS__MINIMUM", "5")
    monkeypatch.setenv("AIRFLOW_ONCALL_CHAT__TOKEN", "")
    monkeypatch.setenv("AIRFLOW_ONCALL_PORT", "tcp://set-by-kubernetes:9112")
    config = load(CLEAN.replace("airflow:", "AIRFLOW:"))
    assert config.airflow.database_url.get_secret_value() == "postgres://other@db/airflow"
    assert (config.airflow.refresh, config.workers.minimum, config.chat) == (900, 5, None)


def test_a_misspelt_variable_is_named(load, monkeypatch):
    monkeypatch.setenv("AIRFLOW_ONCALL_AIRFLW__DATABASE_URL", "sqlite://")
    with pytest.raises(ConfigError, match=r"AIRFLW__DATABASE_URL\): unknown key 'airflw'; did you mean airflow"):
        load("")

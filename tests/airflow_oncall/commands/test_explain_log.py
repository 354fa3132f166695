import gzip
import json
import os

import pytest
from typer.testing import CliRunner

from airflow_oncall.cli import app
from exporter.errors import ConfigError
from tests.support.cli import run_cli
from tests.support.recordings import FOLDER, RELEASES
from tests.support.task_logs import BASH, recorded_log, task_log


@pytest.fixture
def explain(tmp_path):
    def run(content, *options):
        path = tmp_path / "task.log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = CliRunner().invoke(app, ["explain-log", str(path), *map(str, options)], catch_exceptions=False)
        return json.loads(done.stdout)[0] if "--json" in options else done.stdout

    return run


def test_logs_of_each_release_and_plain_output_give_one_reason_and_fingerprint(tmp_path):
    plain = tmp_path / "dbt.txt"
    plain.write_text('08:03:36  Database Error in model tax (tax.sql)\n  column "rate" does not exist\n08:03:36  Done.')
    files = [*(FOLDER / "logs" / release / "dbt.log" for release in RELEASES), plain]
    found = json.loads(run_cli("explain-log", *files, "--json", cwd=tmp_path).stdout)
    assert [each["file"] for each in found] == list(map(str, files))
    assert [each["reason"] for each in found[-2:]] == [
        f'column "{name}" does not exist' for name in ("amount_eur", "rate")
    ]
    assert len({each["fingerprint"] for each in found}) == 1
    assert all(len(each["excerpt"]) <= 12 and f"  {each['reason']}" in each["excerpt"] for each in found)


def test_the_excerpt_of_a_long_traceback_ends_with_the_exception(explain):
    frames = "".join(f'  File "a.py", line {number}, in f\n    f()\n' for number in range(30))
    log = task_log([], "no rows").replace("  File", f"{frames}  File")
    excerpt = explain(log, "--json")["excerpt"]
    assert (len(excerpt), excerpt[-1]) == (12, "airflow.exceptions.AirflowException: no rows")


@pytest.mark.parametrize("wrap", [lambda lines, *_: "\n".join(lines), task_log], ids=["plain", "task log"])
def test_an_error_that_the_good_log_has_too_is_passed_over(explain, tmp_path, wrap):
    good = tmp_path / "good.log"
    good.write_text(wrap(["ERROR: could not send 12 metrics"]))
    log = wrap(["orders.csv: checksum mismatch in block 7", "ERROR: could not send 345 metrics"], BASH)
    assert explain(log, "--json")["reason"] == "ERROR: could not send 345 metrics"
    assert explain(log, "--json", "--good", good)["reason"] == "orders.csv: checksum mismatch in block 7"


def test_plain_output_with_no_sign_of_an_error_gives_its_last_words(explain):
    assert explain("Reading orders\nNothing came today\nexit status 1\n", "--json")["reason"] == "Nothing came today"


@pytest.mark.parametrize("log", ["", "\n\n", task_log(["ERROR: survived"])])
def test_no_failure_is_made_up(explain, log):
    assert explain(log, "--json") | {"file": ""} == {"file": "", "reason": None, "excerpt": [], "fingerprint": None}
    assert explain(log).endswith(": no failure found\n")


@pytest.mark.parametrize("options", [(), ("--json",)])
@pytest.mark.parametrize("wrap", [lambda lines, *_: "\n".join(lines), task_log], ids=["plain", "task log"])
def test_secrets_and_terminal_codes_are_not_printed(explain, wrap, options):
    lines = ["PGPASSWORD=plumjam \x1b]0;title\x07", "error: cannot reach postgresql://etl:plumjam@dwh/shop"]
    shown = str(explain(wrap(lines, BASH), *options))
    assert "etl:***@dwh" in shown
    assert "PGPASSWORD=***" in shown
    assert not any(part in shown for part in ("plumjam", "\x1b", "x1b"))


@pytest.mark.parametrize("release", ["2.11.2", "3.3.2"])
def test_a_log_saved_on_windows_or_piped_gives_the_same(explain, release):
    log = recorded_log(release, "copy")
    clean = explain(log, "--json")
    assert explain(log.replace("\n", "\r\n").encode("utf-8-sig"), "--json") == clean
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "w") as pipe:
            pipe.write(log)
        assert clean["reason"] in CliRunner().invoke(app, ["explain-log", f"/dev/fd/{reading}"]).stdout


def test_what_is_no_log_is_refused_with_the_cause(explain, tmp_path):
    log = recorded_log("2.11.2", "copy")
    for content in (gzip.compress(log.encode()), log.encode("utf-16")):
        with pytest.raises(ConfigError, match="is not UTF-8 text"):
            explain(content)
    for path, cause in ((tmp_path, "Is a directory"), (tmp_path / "none", "No such file")):
        with pytest.raises(ConfigError, match=cause):
            explain(log, "--good", path)

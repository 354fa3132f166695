import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest
from cryptography.fernet import Fernet

from alerting.rota.keeper import RotaKeeper, rota_samples
from alerting.rota.settings import RotaSettings
from exporter.errors import ConfigError
from exporter.settings import UTC, validate
from exporter.sources.airflow_common.settings import AirflowSettings

NOW = datetime.fromisoformat("2026-12-31T12:00Z").timestamp()
ROTA = {"people": {"Café": 123}, "shifts": [{"from": "2026-12-28", "who": "Café"}]}
YAML = "people:\n  Café: 123\nshifts:\n  - from: 2026-12-28\n    who: Café\n"
GRANT = "GRANT SELECT (key, val, is_encrypted) ON variable TO airflow_oncall"


def refreshed(tmp_path, url=None, **settings):
    airflow = url and AirflowSettings(database_url=url)
    with closing(RotaKeeper(RotaSettings(**settings), airflow, UTC, tmp_path / "state")) as keeper:
        keeper.refresh()
    return keeper


def gauges(keeper):
    return {
        (sample.metric.short_name, *sample.labels): sample.value
        for sample in rota_samples([keeper], keeper.on_duty(NOW))
    }


@pytest.mark.parametrize(
    "content",
    [
        YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.encode("utf-16"),
        YAML.replace("shifts", "Shifts").replace("who: Café", "WHO: café ").encode(),
        (YAML + "  -\n  - from:\n    who:\noverrides:\nfallback: ''\n").encode(),
        json.dumps(ROTA, indent="\t").encode(),
        YAML.replace("  ", "\t").encode(),
        YAML.replace("who: Café", "who:\u00a0Cafe\u0301").encode(),
    ],
    ids=["Windows", "UTF-16", "letter case", "empty rows", "JSON with tabs", "YAML with tabs", "pasted"],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "rota").write_bytes(content)
    keeper = refreshed(tmp_path, file=tmp_path / "rota")
    assert (keeper.error, keeper.on_duty(NOW)) == (None, ("Café", "123"))


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (b"shifts: [", "line 1"),
        (b"", "names nobody"),
        (YAML.encode("cp1252"), "save it as UTF-8"),
        (b"#" * 1_000_001, "larger than 1 MB"),
        (None, "No such file"),
    ],
    ids=["syntax", "empty", "encoding", "size", "removed"],
)
def test_a_broken_edit_keeps_the_last_good_rota_across_a_restart(tmp_path, broken, cause):
    file = tmp_path / "rota"
    file.write_bytes(YAML.encode())
    running = refreshed(tmp_path, file=file)
    file.unlink() if broken is None else file.write_bytes(broken)
    running.refresh()
    for keeper in (running, refreshed(tmp_path, file=file)):
        assert cause in keeper.error
        assert gauges(keeper) == {("rota_ok",): 0, ("on_duty_info", "Café"): 1}

    file.write_text("fallback: lead")
    running.refresh()
    assert gauges(running) == {("rota_ok",): 1, ("on_duty_info", "lead"): 1}


def test_with_no_good_rota_nobody_is_on_duty(tmp_path):
    assert gauges(refreshed(tmp_path, file=tmp_path / "absent")) == {("rota_ok",): 0}


def test_a_state_folder_that_cannot_be_written_does_not_cost_the_rota(tmp_path):
    (tmp_path / "state").touch()
    (tmp_path / "rota").write_text("fallback: lead")
    assert gauges(refreshed(tmp_path, file=tmp_path / "rota")) == {("rota_ok",): 1, ("on_duty_info", "lead"): 1}


def test_an_encrypted_variable_is_read_with_the_documented_grant_and_any_of_several_keys(tmp_path, recording):
    keys = f"{Fernet.generate_key().decode()}, {recording.expected['fernet_key']}"
    assert GRANT.rpartition(" TO")[0] in refreshed(tmp_path, recording.url, variable="oncall_schedule").error
    recording.execute(GRANT)
    keeper = refreshed(tmp_path, recording.url, variable="oncall_schedule", fernet_key=keys)
    shifts = recording.expected["variables"]["oncall_schedule"]["shifts"]
    noons = [datetime.fromisoformat(f"{shift['from']}T12:00Z").timestamp() for shift in shifts]
    assert len(shifts) > 1
    assert [keeper.on_duty(noon).name for noon in noons] == [shift["who"] for shift in shifts]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"variable": "plain"}, None),
        ({"variable": "secret"}, "is encrypted; set rota.fernet_key"),
        ({"variable": "secret", "fernet_key": Fernet.generate_key().decode()}, "not encrypted with rota.fernet_key"),
        ({"variable": "null"}, "names nobody"),
        ({"variable": "x' OR '1'='1"}, "is not in the database"),
    ],
    ids=["plain", "no key", "wrong key", "null", "absent"],
)
def test_a_variable_is_plain_or_says_what_it_lacks(tmp_path, settings, cause):
    token = Fernet(Fernet.generate_key()).encrypt(b"fallback: lead").decode()
    with closing(sqlite3.connect(tmp_path / "airflow.db")) as database, database:
        database.execute("CREATE TABLE variable (key, val, is_encrypted)")
        rows = [("plain", json.dumps(ROTA), False), ("secret", token, True), ("null", None, None)]
        database.executemany("INSERT INTO variable VALUES (?, ?, ?)", rows)
    keeper = refreshed(tmp_path, f"sqlite:///{tmp_path}/airflow.db", **settings)
    assert cause in keeper.error if cause else keeper.on_duty(NOW).handle == "123"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "one of file, url and variable"),
        ({"file": "a", "variable": "b"}, "one of file, url and variable"),
        ({"variable": "b", "fernet_key": "s3cret"}, "not a Fernet key"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, cause):
    with pytest.raises(ConfigError, match=cause):
        validate(RotaSettings, given, "rota")


def test_refreshes_from_several_threads_keep_the_copy_without_a_warning(tmp_path, caplog):
    path = tmp_path / "rota.yaml"
    keeper = RotaKeeper(RotaSettings(file=path), None, UTC, tmp_path / "state")
    with ThreadPoolExecutor(4) as pool:
        for number in range(50):
            path.write_text(f"fallback: U{number}")
            list(pool.map(lambda _: keeper.refresh(), range(4)))
    assert ((tmp_path / "state/last-good-rota.yaml").read_text(), caplog.messages) == ("fallback: U49", [])


def test_each_name_has_a_last_good_copy_of_its_own(tmp_path):
    def keeper(name):
        return RotaKeeper(RotaSettings(file=tmp_path / "rota"), None, UTC, tmp_path / "state", name)

    names = ["rota", "team/a", "team a", "../team.a"]
    for name in names:
        (tmp_path / "rota").write_text(f"fallback: {name}")
        keeper(name).refresh()
    assert [keeper(name).on_duty(NOW).name for name in names] == names
    assert len(list((tmp_path / "state").iterdir())) == len(names)


def test_only_a_database_that_does_not_answer_is_out_of_reach(tmp_path, recording):
    assert refreshed(tmp_path, f"sqlite:///{tmp_path}/absent/airflow.db", variable="a").out_of_reach
    assert not refreshed(tmp_path, recording.url, variable="no grant").out_of_reach
    assert not refreshed(tmp_path, file=tmp_path / "absent").out_of_reach


TURNS = "rotation: {from: 2026-12-28, who: [a, b, c]}\n"


@pytest.mark.parametrize(
    ("rota", "configured", "backup"),
    [
        (TURNS, None, None),
        (TURNS, "lead", "lead"),
        (TURNS + "backup: chief", "lead", "chief"),
        (TURNS + "backup: Next", None, "b"),
        (TURNS + "backup: a", None, "b"),
        (TURNS + "backup: lead\npeople: {a: U1, lead: U1}", None, "b"),
        (TURNS + "overrides: [{from: 2026-12-31, to: 2026-12-31, who: b}]", "next", "c"),
        (TURNS + "overrides: [{from: 2027-01-01, to: 2027-01-01, who: c}]", "next", "b"),
        ("shifts: [{from: 2026-12-28, who: a}, {from: 2027-01-04, who: a}, {from: 2027-01-11, who: b}]", "next", "b"),
        ("shifts: [{from: 2027-01-04, who: a}]", "lead", "lead"),
        ("rotation: {from: 2026-12-28, who: a}", "next", None),
    ],
)
def test_the_backup_is_a_person_or_the_next_in_turn_and_never_the_one_on_duty(tmp_path, rota, configured, backup):
    (tmp_path / "rota").write_text(rota)
    person = refreshed(tmp_path, file=tmp_path / "rota", backup=configured).backup(NOW)
    assert (person and person.name) == backup

from datetime import UTC, datetime, timedelta

from airflow_oncall.config import Config
from airflow_oncall.doctor.notifications import check_rota
from tests.support.cli import run_cli


def test_it_shows_the_coming_shifts_and_the_gaps(tmp_path):
    first, last, after = (datetime.now(UTC) + timedelta(days=days) for days in (5, 6, 7))
    (tmp_path / "rota.yaml").write_text(
        f"people: {{'[b]duty-a': U1}}\nshifts: [{{from: {first:%F}, to: {last:%F}, who: '[b]duty-a'}}]"
    )
    done = run_cli("rota", cwd=tmp_path, rota__file="rota.yaml")
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "On duty: nobody. Times are in UTC.",
        "",
        "From Until Who Handle By",
        f"now {first:%a %F} 00:00 nobody",
        f"{first:%a %F} 00:00 {after:%a %F} 00:00 [b]duty-a U1 shift",
        f"{after:%a %F} 00:00 further notice nobody",
    ]
    assert (done.returncode, (tmp_path / "state").exists()) == (0, False)


def test_it_shows_the_last_good_rota_and_why_the_new_one_is_broken(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/last-good-rota.yaml").write_text("fallback: lead")
    (tmp_path / "rota.yaml").write_text("shifts: [{from: 01/02/2027, who: a}]")
    done = run_cli("rota", cwd=tmp_path, rota__file="rota.yaml")
    assert (done.returncode, done.stdout.split(".")[0]) == (2, "On duty: lead")
    assert "could be 2027-01-02 or 2027-02-01" in done.stderr


def test_it_names_those_whom_the_chat_cannot_mention(tmp_path):
    (tmp_path / "rota.yaml").write_text("people: {duty-a: U1}\nrotation: {from: 2026-01-05, who: [duty-a, dutya]}")
    chat = {"chat__kind": "slack", "chat__url": "http://127.0.0.1:9", "chat__token": "t", "chat__channel": "C1"}
    done = run_cli("rota", cwd=tmp_path, rota__file="rota.yaml", **chat)
    assert done.returncode == 2
    assert "slack cannot mention 'dutya';" in done.stderr


def test_it_shows_each_routes_rota_even_if_another_is_broken(tmp_path):
    (tmp_path / "b.yaml").write_text("{fallback: duty-b, backup: lead}")
    (tmp_path / "airflow-oncall.yaml").write_text(
        "rota: {file: gone.yaml}\nroutes: [{match: {owner: b}, rota: {file: b.yaml}}, {match: {tag: x}}]"
    )
    done = run_cli("rota", cwd=tmp_path)
    assert done.stdout.startswith("For tag=x, default:\n\nFor owner=b:\nOn duty: duty-b. Backup: lead.")
    assert (done.returncode, "gone.yaml" in done.stderr) == (2, True)


def test_it_and_doctor_list_the_events_that_were_left_out(tmp_path):
    def event(title, first, last):
        start, end = (f"{datetime.now(UTC) + timedelta(days=days):%Y%m%dT%H%M%SZ}" for days in (first, last))
        return f"BEGIN:VEVENT\nUID:{first}\nSUMMARY:{title}\nDTSTART:{start}\nDTEND:{end}\nEND:VEVENT\n"

    events = event("On call: duty-a", -3, 4) + event("Jury duty", -0.5, 0.5) + event("Last retro", -2, -1.9)
    (tmp_path / "rota.ics").write_text(f"BEGIN:VCALENDAR\n{events}END:VCALENDAR\n")
    printed = run_cli("rota", cwd=tmp_path, rota__file="rota.ics").stdout
    assert printed.startswith("On duty: duty-a.")
    [line] = printed.partition("Events that were left out:\n")[2].splitlines()
    assert line.endswith("'Jury duty': it names no known person")

    on_duty, left_out = check_rota(Config(state_dir=tmp_path, rota={"file": tmp_path / "rota.ics"}))
    assert (on_duty.text, left_out.level) == ("duty-a is on duty", "warn")
    assert left_out.text.endswith("28 days: 'Jury duty' (it names no known person)")

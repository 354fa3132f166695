import pytest

from alerting.templates.renderer import bar
from exporter.checks.workers import WorkersVerdict
from exporter.errors import ConfigError
from exporter.model.facts import ImportErrorRecord
from exporter.settings import HOUR
from tests.support.announcements import DUTY, bad, callback, dag, fixed, good, metrics
from tests.support.facts import NOW, active, run
from tests.support.recordings import FOLDER


def override(channel, name, source):
    folder = channel.folder / "templates"
    folder.mkdir()
    (folder / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    channel.restart(chat={"templates_dir": folder})


def test_an_override_as_windows_saves_it_is_used_and_escapes(channel):
    source = '\ufeff{% import "parts.j2" as parts %}\r\nKaputt: {{ item.name }}\r\n{{ parts.causes(item) }}\r\n'
    override(channel, "failure.j2", source)
    channel.show(dag(bad(), dag_id="<b>etl"))
    assert channel.roots[0].text == "Kaputt: <b>etl\nvalidate"


@pytest.mark.parametrize(
    ("name", "source", "says"),
    [
        ("failure.j2", "fine\n{% if %}", r"failure\.j2, line 2"),
        ("failure.j2", "{{ item|nonsense }}", r"failure\.j2, line 1: No filter named 'nonsense'"),
        ("Failures.j2", "text", r"Failures\.j2 overrides no template; did you mean failure\.j2"),
        ("failure.j2", "é".encode("utf-16"), r"failure\.j2 cannot be read: not UTF-8"),
    ],
)
def test_a_broken_override_stops_the_start_and_is_named(channel, name, source, says):
    with pytest.raises(ConfigError, match=says):
        override(channel, name, source)


@pytest.mark.parametrize("name", ["failure_reply.j2", "parts.j2"])
@pytest.mark.parametrize("source", ["{{ misspelt }}", "{{ 1 / 0 }}", "{{ item.__class__.__mro__ }}", ""])
def test_an_override_that_fails_does_not_lose_the_mention(channel, caplog, name, source):
    override(channel, name, source)
    channel.show(dag(bad()))
    assert channel.replies[0].text.startswith(f"@{DUTY}: etl failed at validate")
    assert f"{name} in chat.templates_dir" in caplog.text


@pytest.mark.parametrize(("done", "filled"), [(0, 0), (1, 1), (500, 5), (999, 9), (1000, 10)])
def test_a_bar_is_full_or_empty_only_if_that_is_true(done, filled):
    assert bar(done, 1000) == "█" * filled + "░" * (10 - filled)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_templates_of_a_release_still_work_as_overrides(channel, caplog, release):
    channel.restart(chat={"templates_dir": FOLDER / f"templates-{release}"})
    going, failed = run("running", NOW - 7 * HOUR), bad()
    others = [
        dag(good(NOW - 2 * HOUR), schedule="0 * * * *", next_due=NOW - HOUR, dag_id="hourly"),
        dag((going, []), dag_id="slow"),
    ]
    facts = {
        "active_tasks": (active(going, since=NOW - 7 * HOUR)._replace(dag_id="slow"),),
        "import_errors": (ImportErrorRecord("a.py", "E"),),
    }
    channel.show(dag(failed), *others, **facts)
    channel.service.receive_callback(callback(failed))
    storm = [dag(failed, dag_id=f"dag{number}") for number in range(6)]
    channel.read("workers", WorkersVerdict(1, 3))
    channel.read("freshness", metrics(["shop/revenue"]))
    channel.show(dag(failed), *others, *storm, **facts, scheduler_heartbeat=NOW - 300)
    channel.report("hourly")
    channel.lose("workers")
    channel.show(dag(fixed(failed)), after=6 * HOUR)
    channel.report("freshness")

    assert len(channel.chat.posts()) > 15
    lacking = ["parts.j2 in chat.templates_dir is not used"] if release == "0.1.0" else []
    assert [message.partition(",")[0] for message in caplog.messages] == lacking

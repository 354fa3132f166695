import resource
import sqlite3
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from alerting.store.backend import StateError
from alerting.store.store import StateStore
from alerting.store.tables import Table
from tests.support.chat_outbox import Outbox


@pytest.fixture
def limit_files():
    """Makes the system refuse to write past that many bytes of any file, as a full disk does; None lifts it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft if size is None else size, hard))

    yield limit
    limit(None)


def execute(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(sql)


def test_records_come_back_as_they_were_put_from_a_private_file(tmp_path):
    values = {"number": 1798690000.1234567, "none": None, "007": {"text": "é\ud800\x00", "list": [1.0, "1"]}}
    folder = tmp_path / "new ?#% folder"
    with StateStore(folder).transaction() as state:
        for key, value in [("number", 0), *values.items(), ("gone", 1)]:
            state.put("kind", key, value)
        state.put("other", "number", 2)
        state.delete("kind", "gone")
    with StateStore(folder).transaction() as state:
        assert {key: state.get("kind", key) for key in state.keys("kind")} == values
    assert stat.S_IMODE((folder / "state.sqlite").stat().st_mode) == 0o600


def test_records_and_messages_commit_together_or_not_at_all(outbox):
    def announce_and_fail():
        with outbox.store.transaction() as state:
            state.put("incident", "a", 1)
            state.post("a", "a")
            assert state.message("a")
            raise KeyError

    with pytest.raises(KeyError):
        announce_and_fail()
    with outbox.store.transaction() as state:
        assert (state.get("incident", "a"), state.message("a")) == (None, None)


def test_a_message_with_a_lone_surrogate_is_delivered_and_not_edited_again(chat, outbox):
    outbox.post("a\udc80")
    outbox.deliver()
    outbox.edit("a\udc80", "a\udc80")
    outbox.deliver()
    assert [(post.text, post.edits) for post in chat.posts()] == [("a?", 0)]


def test_the_migrations_make_the_tables_that_the_code_expects(tmp_path):
    with StateStore(tmp_path).transaction() as state:
        assert compare_metadata(MigrationContext.configure(state.session.connection()), Table.metadata) == []


def test_a_file_from_a_newer_release_is_refused_and_left_untouched(chat, outbox):
    outbox.post("a")
    execute(outbox.path, "UPDATE alembic_version SET version_num = '99'")
    before = outbox.path.read_bytes()
    with pytest.raises(StateError, match="a newer release wrote it"):
        outbox.post("b")
    outbox.deliver()
    outbox.sender.upkeep()
    assert (outbox.path.read_bytes(), chat.posts()) == (before, [])
    assert outbox.gauges() == {"chat_up": 1, "state_up": 0}


def test_a_full_disk_shows_until_there_is_room_and_loses_nothing(chat, outbox, limit_files):
    outbox.post("before")
    limit_files(outbox.path.stat().st_size)
    with pytest.raises(StateError):
        outbox.post("long", "x" * 50_000)
    outbox.deliver(passes=2)
    assert (len(chat.posts()), outbox.gauges()["state_up"]) == (1, 0)
    limit_files(None)
    outbox.post("after")
    outbox.deliver()
    assert ([post.text for post in chat.posts()], outbox.gauges()["state_up"]) == (["before", "after"], 1)


def test_a_disk_that_fills_during_a_delivery_repeats_nothing(chat, outbox, limit_files):
    outbox.post("a")
    chat.intercept = lambda body: limit_files(0)
    outbox.deliver(passes=3)
    assert outbox.gauges()["state_up"] == 0
    limit_files(None)
    outbox.deliver()
    assert (len(chat.posts()), outbox.gauges()["outbox_backlog"]) == (1, 0)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
        lambda content: content.replace(b'{"open": true}', b'{"\xff\xfe\xff\xfe": true}'),
    ],
    ids=["overwritten", "cut short", "pages", "text"],
)
def test_a_damaged_file_is_kept_aside_and_reported_and_a_new_one_begins(tmp_path, chat, outbox, damage):
    with outbox.store.transaction() as state:
        state.put("incident", "a", {"open": True})
    damaged = damage(outbox.path.read_bytes())
    outbox.path.write_bytes(damaged)
    with pytest.raises(StateError, match="is kept as"), outbox.store.transaction() as state:
        state.get("incident", "a")
    assert outbox.gauges()["state_up"] == 0

    outbox.post("after")
    outbox.deliver()
    [aside] = tmp_path.glob("state.sqlite.damaged-*")
    notice, after = chat.posts()
    assert aside.read_bytes() == damaged
    assert aside.name in notice.text
    assert (after.text, outbox.gauges()["state_up"]) == ("after", 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.replace(b'{"open": true', b'{"\xff\xfe\xff\xfe": true'),
        lambda content: content[:-4096],
    ],
    ids=["record", "cut short"],
)
def test_what_waited_in_a_damaged_file_is_delivered_in_its_thread_by_the_next_process(tmp_path, chat, outbox, damage):
    outbox.post("root")
    outbox.post("sent", thread="root")
    outbox.deliver()
    outbox.post("first", thread="root")
    outbox.post("garbled", thread="root")
    execute(outbox.path, "UPDATE messages SET mentions = 'x' WHERE key = 'garbled'")
    outbox.post("second", thread="root")
    with outbox.store.transaction() as state:
        state.put("incident", "a", {"open": True, "padding": "x" * 20_000})
    outbox.path.write_bytes(damage(outbox.path.read_bytes()))
    with pytest.raises(StateError, match="is kept as"), outbox.store.transaction() as state:
        state.get("incident", "a")
    outbox.store.close()

    Outbox(tmp_path, chat).deliver()
    root, *replies, notice = chat.posts()
    assert [(post.text, post.root) for post in replies] == [(text, root.id) for text in ("sent", "first", "second")]
    assert "damaged" in notice.text


@pytest.mark.parametrize("obstacle", ["state", "state/leader.lock/x"])
def test_a_folder_that_cannot_be_used_is_tried_again(tmp_path, chat, obstacle):
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).touch()
    outbox = Outbox(tmp_path / "state", chat)
    outbox.deliver()
    assert outbox.gauges()["state_up"] == 0
    (tmp_path / "state").rename(tmp_path / "moved")
    outbox.deliver()
    assert outbox.gauges()["state_up"] == 1

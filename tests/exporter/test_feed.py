import pytest

from exporter.errors import SourceError
from exporter.feed import Feed
from tests.support.servers import wait_for


class Source:
    def __init__(self):
        self.now, self.answer = 0, "facts"
        self.feed = Feed("airflow", self.read, 15, clock=lambda: self.now)

    def read(self):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    def at(self, now, refresh=True):
        self.now = now
        if refresh:
            self.feed.refresh()
        reading = self.feed.reading()
        return reading.up, reading.value


def test_nothing_is_known_before_the_first_read():
    assert Source().at(0, refresh=False) == (False, None)


@pytest.mark.parametrize("error", [SourceError("refused"), KeyError("a bug of ours")])
def test_a_source_is_down_at_once_and_withdrawn_after_three_missed_refreshes(error):
    source = Source()
    assert source.at(0) == (True, "facts")
    source.answer = error
    assert [source.at(now) for now in (15, 30)] == [(False, "facts")] * 2
    assert source.at(45) == (False, None)
    source.answer = "new facts"
    assert source.at(60) == (True, "new facts")


def test_a_read_that_hangs_goes_blind_too():
    source = Source()
    source.at(0)
    assert source.at(44, refresh=False) == (True, "facts")
    assert source.at(55, refresh=False) == (False, None)
    assert source.feed.reading().error == "no answer for 55 s"


def test_a_lasting_fault_is_logged_once(caplog):
    source = Source()
    source.answer = SourceError("refused")
    for now in (0, 15, 30):
        source.at(now)
    assert caplog.messages == ["cannot read airflow: refused"]


def test_a_prompt_brings_more_than_one_refresh_forward():
    refreshes = []
    feed = Feed("airflow", lambda: "facts", 3600)
    feed.start(lambda: refreshes.append(feed.reading().up))
    wait_for(lambda: refreshes, "the first refresh")
    feed.refresh_soon()
    wait_for(lambda: len(refreshes) > 2, "two more refreshes")
    feed.stop()
    assert all(refreshes)

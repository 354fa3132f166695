"""Each way in which Airflow quietly does nothing, in a real database, beside a look-alike that must stay quiet."""

from contextlib import closing

import pytest

from tests.support.stage import Stage


@pytest.fixture(params=["1.10.15", "2.11.2", "3.3.2"])
def stage(request, recordings):
    with closing(Stage(recordings.load(request.param))) as staged:
        yield staged

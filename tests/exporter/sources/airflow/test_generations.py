"""Every test of the recordings, again on each generation of Airflow's schema and on SQLite."""

import pytest

from exporter.model.facts import Release
from tests.exporter.test_recordings import *  # noqa: F403
from tests.support import derived
from tests.support.gauges import read_facts

GENERATIONS = {
    "1.10.15/as-1.10.6": Release.V1_10,
    "1.10.15/as-1.10.7": Release.V1_10,
    "1.10.15/as-1.10.9": Release.V1_10,
    "1.10.15/as-2.0.0": Release.V2_0,
    "1.10.15/as-2.1.0": Release.V2_0,
    "1.10.15/as-2.1.4": Release.V2_0,
    "1.10.15/as-2.2.0": Release.V2_0,
    "2.11.2/as-2.3.0": Release.V2_3,
    "2.11.2/as-2.5.0": Release.V2_4,
    "2.11.2/as-2.7.0": Release.V2_7,
    "2.11.2/as-2.8.0": Release.V2_7,
    "3.3.2/as-3.0.0": Release.V3,
    "3.3.2/as-3.1.0": Release.V3,
    "3.3.2/as-3.4.0": Release.V3,
    "1.10.15/sqlite": Release.V1_10,
    "2.11.2/sqlite": Release.V2_7,
    "3.3.2/sqlite": Release.V3,
}


@pytest.fixture(scope="module", params=GENERATIONS)
def recorded(request, tmp_path_factory):
    if request.param.endswith("sqlite"):
        return derived.on_sqlite(request.param, tmp_path_factory.mktemp("sqlite"))
    return derived.on_postgres(request.param, request.getfixturevalue("postgres"))


def test_the_release_is_recognised(recorded):
    facts = read_facts(recorded.url, recorded.now)
    assert (facts.release, facts.untested) == (GENERATIONS[recorded.name], ())

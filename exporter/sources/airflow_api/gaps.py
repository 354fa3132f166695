"""What the REST API cannot tell. docs/rest-api.md has the same table, which a test compares."""

from exporter.model.gaps import Fact, Gap

_EVERY = (99, 0)
UNTIL = {
    Fact.UNRUN_EDGES: _EVERY,
    Fact.PASSED_TICKS: _EVERY,
    Fact.TASK_LIMITS: _EVERY,
    Fact.FIRST_POKES: _EVERY,
    Fact.RESUMPTIONS: _EVERY,
    Fact.EARLIER_CLEARS: _EVERY,
    Fact.CLEARED_FAILURES: _EVERY,
    Fact.TIME_ZONES: _EVERY,
    Fact.TASK_HEARTBEATS: (3, 0),
    Fact.QUEUEING_TIMES: (3, 0),
    Fact.ASSET_ARRIVALS: (2, 9),
}
"""The first version whose API tells each."""


def api_gaps(version: tuple[int, int]) -> dict[Fact, Gap]:
    return {fact: Gap("the REST API does not show it") for fact, until in UNTIL.items() if version < until}

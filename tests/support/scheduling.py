"""A pytest plugin that shares the test files among the workers of `make test`, so that no core stands idle."""

from itertools import chain

from xdist.scheduler import LoadFileScheduling

SHARING_SYNAPSE = "tests/alerting/chat/"
MOSTLY_WAITING = (
    (
        "tests/oncall_demo/test_bad_night.py",
        "tests/faults/",
        "tests/alerting/rules/test_delivery.py",
        "tests/alerting/rules/test_on_service.py",
        "tests/simulation/test_threaded_service.py",
        "tests/airflow_oncall/test_web.py",
    ),
    (
        "tests/deploy/test_stack.py",
        "tests/oncall_demo/test_command.py",
        "tests/alerting/rules/test_queries.py",
        "tests/deploy/test_helm_pods.py",
        "tests/exporter/sources/statsd/test_source.py",
        "tests/exporter/sources/test_workers.py",
        "tests/exporter/sources/test_http.py",
        "tests/exporter/changes/test_by_api.py",
        "tests/exporter/test_feed.py",
        "tests/exporter/test_monitor.py",
        "tests/alerting/receivers/test_served.py",
        "tests/alerting/receivers/test_one_way.py",
        "tests/alerting/airflow_hooks/",
        "tests/alerting/outbox/",
    ),
)
"""Two groups of tests that mostly wait for servers and timers. One worker runs each whole group.

That leaves two workers to keep two cores busy; four busy ones need more CPU time for the same work.
"""
ORDER = (
    *chain(*MOSTLY_WAITING),
    SHARING_SYNAPSE,
    "tests/airflow_oncall/",
    "tests/dashboards/",
    "tests/alerting/test_replicas.py",
    "tests/exporter/sources/",
    "tests/simulation/",
    "tests/alerting/test_random_nights.py",
    "tests/oncall_demo/",
    "tests/benchmarks/",
    "tests/alerting/",
)
"""The files that wait a little come while the two groups start their servers, and those that only compute come while
the groups wait. Short files come last, so that no worker is left running a long one alone."""


def pytest_collection_modifyitems(config, items):
    def place(item):
        places = (place for place, start in enumerate(ORDER) if item.nodeid.startswith(start))
        return next(places, len(ORDER))

    if config.getoption("shuffle") is None and hasattr(config, "workerinput"):
        items.sort(key=place)


class _ByGroupOrFile(LoadFileScheduling):
    def _split_scope(self, nodeid):
        groups = (paths[0] for paths in (*MOSTLY_WAITING, (SHARING_SYNAPSE,)) if nodeid.startswith(paths))
        return next(groups, None) or super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    in_order = config.getoption("dist") == "loadfile" and config.getoption("shuffle") is None
    return _ByGroupOrFile(config, log) if in_order else None

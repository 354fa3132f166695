"""A pytest plugin that shares the test files among the workers of `make test`, so that no core stands idle."""

import os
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
IN_SPARE_TIME = ("tests/simulation/test_nights.py", "tests/simulation/test_the_judge_can_fail.py")
"""These never wait for a real clock. A fifth worker runs them at a low priority, when a core would be idle."""
LOW_PRIORITY = 10
GROUPS = (*MOSTLY_WAITING, IN_SPARE_TIME, (SHARING_SYNAPSE,))
ORDER = (
    *chain(*GROUPS),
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


def _runs_in_groups(config):
    return config.getoption("dist") == "loadfile" and config.getoption("shuffle") is None


def pytest_xdist_make_scheduler(config, log):
    return _ByGroupOrFile(config, log) if _runs_in_groups(config) else None


def pytest_configure_node(node):
    node.workerinput["in_groups"] = _runs_in_groups(node.config)


def _is_a_worker_with_groups(config):
    return hasattr(config, "workerinput") and config.workerinput["in_groups"]


def pytest_collection_modifyitems(config, items):
    def place(item):
        places = (place for place, start in enumerate(ORDER) if item.nodeid.startswith(start))
        return next(places, len(ORDER))

    if _is_a_worker_with_groups(config):
        items.sort(key=place)


def pytest_runtest_setup(item):
    if _is_a_worker_with_groups(item.config) and item.nodeid.startswith(IN_SPARE_TIME):
        os.nice(max(0, LOW_PRIORITY - os.nice(0)))


class _ByGroupOrFile(LoadFileScheduling):
    def _split_scope(self, nodeid):
        groups = (paths[0] for paths in GROUPS if nodeid.startswith(paths))
        return next(groups, None) or super()._split_scope(nodeid)

    def _reschedule(self, node):
        # A worker cannot get its priority back, so it must take no tests that have deadlines, unless it is the last.
        others = [each for each in self.nodes if each is not node and not each.shutting_down]
        if others and IN_SPARE_TIME[0] in self.assigned_work[node] and not node.shutting_down:
            node.shutdown()
        super()._reschedule(node)

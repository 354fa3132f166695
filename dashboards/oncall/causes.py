"""The on-call dashboard's tables of root causes, and of product metrics that are late or at risk."""

from dashboards.common import CLOCK, FACTS_UNKNOWN, SOURCES_DOWN, TO_THE_TOP
from dashboards.kit.colours import ALARM, CALM, NEUTRAL, PLAIN, UNKNOWN, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.links import TO_PROBLEM
from dashboards.kit.notices import Notice
from dashboards.kit.promql import chosen, either, gauge, info, joined, labelled, series, sources, unless, where
from dashboards.kit.tables import Column, Fit, in_state, state_column, table
from dashboards.oncall.verdicts import SOME_METRICS_UNKNOWN, STALE
from exporter.metrics import catalog
from exporter.problems import kinds
from exporter.problems.kind import Severity

_PROBLEM = "kind, subject"
_COLOURS = {Severity.PAGE: ALARM, Severity.NOTICE: WARNING, Severity.INFO: NEUTRAL}
_FIT = Fit(9)


def bands() -> list[Band]:
    return [Band(11, [17, 7], [_causes(), _metrics()])]


def _first_of(key: str, *exprs: str) -> str:
    """Returns PromQL that picks, for each value of the labels `key`, the first query in `exprs` that has a series.

    The picked series keeps its labels, and has the value 1.
    """
    ranked = (f"0 * {expr} - {place}" for place, expr in enumerate(exprs))
    return f"(0 * topk by ({key}) (1, {either(*ranked)}) + 1)"


def _states() -> str:
    """Returns PromQL that labels each problem with the text and colour of its cell in the Problem column.

    If replicas of the exporter disagree on the severity, the most urgent wins.
    """
    doubts = gauge(catalog.PROBLEM, f'kind=~"{kinds.UNKNOWN.name}|{kinds.UNTESTED.name}|{kinds.CHECK_FAILED.name}"')
    by_severity = (
        in_state(gauge(catalog.PROBLEM, f'severity="{severity}"'), colour, "$1", "kind")
        for severity, colour in _COLOURS.items()
    )
    return _first_of(_PROBLEM, in_state(doubts, UNKNOWN, "$1", "kind"), *by_severity)


def _acknowledgements() -> str:
    return _first_of(
        _PROBLEM,
        labelled(gauge(catalog.PROBLEM_SILENCED), "answer", "silenced: $1", "by"),
        labelled(gauge(catalog.PROBLEM_ACKNOWLEDGED), "answer", "$1", "by"),
        labelled(gauge(catalog.PROBLEM_UNACKNOWLEDGED), "answer", "nobody yet"),
        gauge(catalog.PROBLEM_RANK),
    )


def _roots() -> str:
    roots = info(catalog.PROBLEM_INFO, _PROBLEM)
    # A DAG that has disappeared has no owners or tags to filter by, so it shows under every filter.
    not_picked = unless(series(catalog.DAG_INFO), chosen(series(catalog.DAG_INFO)), "dag_id")
    of_others = unless(
        where(series(catalog.PROBLEM_INFO), not_picked, "dag_id"), chosen(series(catalog.DAG_HELD_UP)), _PROBLEM
    )
    # A source that one replica cannot read is no problem while another replica can read it.
    read = labelled(labelled(f"({sources()} == 1)", "subject", "$1", "source"), "kind", kinds.BLIND.name)
    return unless(unless(roots, of_others, _PROBLEM), read, _PROBLEM)


def _of_failures(by_dag: str) -> str:
    """Returns PromQL that gives each failure problem its DAG's value from the query `by_dag`.

    The result can be joined to the table of root causes as a column.
    """
    names = "|".join(kind.name for kind in kinds.KINDS.values() if kind.family == kinds.FAILING.family)
    failures = gauge(catalog.PROBLEM_INFO, f'kind=~"{names}"', by=f"{_PROBLEM}, dag_id")
    return f"max by ({_PROBLEM}) ({failures} * on (dag_id) group_left () {by_dag})"


def _causes() -> Panel:
    changed = _of_failures(f"({gauge(catalog.DAG_LAST_CHANGE, by='dag_id')} * 1000)")
    seen = _of_failures(gauge(catalog.DAG_ERROR_SEEN_BEFORE))
    rows = joined(joined(_roots(), _states(), _PROBLEM, "state"), _acknowledgements(), _PROBLEM, "answer")
    return table(
        Heading(
            17,
            "Causes, worst first",
            "What are the root causes, which DAGs and metrics does each hold up, and who has acknowledged it?"
            " For a failure: when did its DAG last change, and how often has its error been seen before?",
        ),
        f"({rows} / on ({_PROBLEM}) group_left () {gauge(catalog.PROBLEM_RANK)})",
        [
            state_column("Problem", 140),
            Column("Where", "subject", link=TO_PROBLEM),
            Column("What", "brief"),
            Column("Holds up DAGs, metrics", "impact", width=195),
            Column(
                "Since", expr=f"{gauge(catalog.PROBLEM_SINCE)} * 1000", key=_PROBLEM, width=125, unit="dateTimeFromNow"
            ),
            Column("Last changed", expr=changed, key=_PROBLEM, width=120, unit="dateTimeFromNow"),
            Column("Error seen", expr=seen, key=_PROBLEM, width=100, unit="suffix:× before", words={0: ("new", PLAIN)}),
            Column("Owner", "owner", width=135),
            Column("Who has it", "answer", width=125),
        ],
        [
            Notice("Not everything can be seen", UNKNOWN, either(SOURCES_DOWN, FACTS_UNKNOWN)),
            Notice("Nothing is wrong", CALM),
        ],
        source=None,
        fit=_FIT,
    )


def _metrics() -> Panel:
    key = "project, metric"
    due = info(catalog.PRODUCT_METRIC_DUE, key)

    def of_kind(name: str, word: str, lift: float) -> str:
        deadline = info(catalog.PRODUCT_METRIC_DUE, key, f'kind="{name}"')
        return in_state(f"{lift} - {deadline}", WARNING, word)

    # Metrics at risk come first, because they can still be delivered on time.
    rows = either(
        of_kind(kinds.AT_RISK.name, "at risk", 2 * TO_THE_TOP),
        of_kind(kinds.STALE_METRIC.name, "late", TO_THE_TOP),
        of_kind(kinds.MISSING_METRIC.name, "missing", TO_THE_TOP),
    )
    return table(
        Heading(13, "Metrics that are late or at risk", "Which product metrics miss their deadline, or will, and why?"),
        f'label_join(topk by ({key}) (1, {rows}), "name", " / ", "project", "metric")',
        [
            state_column("State", 100),
            Column("Metric", "name"),
            Column("Due", expr=f"max by ({key}) ({due}) * 1000", key=key, width=95, unit=CLOCK),
            Column("Because of", "cause"),
        ],
        [
            Notice("Some metrics are unknown", UNKNOWN, SOME_METRICS_UNKNOWN),
            Notice("Every metric is fresh", CALM, STALE),
            Notice("No metrics found", UNKNOWN),
        ],
        source="freshness",
        fit=_FIT,
    )

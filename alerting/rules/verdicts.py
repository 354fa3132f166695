"""Builds the alert rules for the kinds of problem, such as a failing DAG.

The rules only repeat the exporter's gauges: the exporter decides what is wrong and how urgent it is.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from alerting.rules.queries import SAME_PROBLEM, JobQueries, copy_label, quoted, with_label
from alerting.rules.rule import SEVERITY_LABELS, Rule
from exporter.metrics import catalog
from exporter.problems.kind import About, Kind
from exporter.problems.kinds import BLIND, KINDS

_PROBLEM = ("kind", "subject")
_METRIC = ("project", "metric")
_KEPT_FOR = "1d"
_IMPACT = '{{ with $value }}; it holds up {{ printf "%.0f" . }} DAG{{ if ne . 1.0 }}s{{ end }}{{ end }}'


def kinds_by_rule(kinds: Iterable[Kind] = KINDS.values()) -> dict[str, list[Kind]]:
    grouped = defaultdict(list)
    for kind in kinds:
        if kind.rule:
            grouped[kind.rule].append(kind)
    return dict(grouped)


def verdict_rules(job: JobQueries, kinds: Iterable[Kind] = KINDS.values()) -> list[Rule]:
    return [_rule(job, name, sharing) for name, sharing in kinds_by_rule(kinds).items()]


def _rule(job: JobQueries, name: str, kinds: Sequence[Kind]) -> Rule:
    first = kinds[0]
    queries = [_unreadable_sources(job) if kind is BLIND else _roots(job, kind) for kind in kinds]
    about = dict.fromkeys(label for kind in kinds for label in _subject_labels(kind.about))
    query = job.unless_silenced(f"({' or '.join(queries)})")
    return Rule(
        name=name,
        query=f"{query} or {_while_unknown(job, query)}" if first.about is About.METRIC else query,
        labels=(*_PROBLEM, "severity", "owner", "task_id", *about),
        severity=first.severity,
        summary=_by_kind(kinds, lambda kind: kind.title) + _IMPACT,
        description=_by_kind(kinds, lambda kind: kind.runbook),
        advice="\n\n".join(kind.advice for kind in kinds if kind.advice),
        panel=first.panel,
        pending=first.pending,
        sources=tuple(dict.fromkeys(kind.source for kind in kinds if kind.source)),
    )


def _roots(job: JobQueries, kind: Kind) -> str:
    """Returns the query for the root causes of one kind. Its value is the number of DAGs that the cause blocks.

    That number is not a label, because each change of a label would start a new alert.
    """
    known = ("owner",) if kind.task_moves_on else ("owner", "task_id")
    of_metric = _METRIC if kind.about is About.METRIC else ()
    info = job.folded(catalog.PROBLEM_INFO, (*_PROBLEM, *known, *of_metric), kind=kind.name)
    held_up = job.folded(catalog.PROBLEM_HOLDS_UP, _PROBLEM, kind=kind.name)
    # If replicas disagree on the severity, the most urgent wins.
    severity = f" or {SAME_PROBLEM} ".join(
        with_label(job.folded(catalog.PROBLEM, _PROBLEM, kind=kind.name, severity=ours), "severity", label)
        for ours, label in SEVERITY_LABELS.items()
    )
    query = f"{info} * {SAME_PROBLEM} group_left (severity) ({severity}) * {SAME_PROBLEM} group_left () {held_up}"
    return query if kind.about in (About.METRIC, About.INSTALLATION) else copy_label(query, "subject", kind.about)


def _while_unknown(job: JobQueries, alerts: str) -> str:
    """Returns a query that keeps a product metric's alert firing while the metric's database cannot be read.

    The rule as a whole cannot keep its last state, because the metrics in other databases are still checked.
    """

    def last_seen(expr: str) -> str:
        return f"max_over_time((0 * ({expr}) + time())[{_KEPT_FOR}:1m])"

    same = f"on (job, {', '.join(_METRIC)})"
    judged = job.folded(catalog.PRODUCT_METRIC_STALE, _METRIC)
    to_the_last = f"({last_seen(alerts)} >= {same} group_left () {last_seen(judged)})"
    return f"0 * {to_the_last} and {same} {job.series(catalog.PRODUCT_METRIC_UNKNOWN)} unless {same} {judged}"


def _unreadable_sources(job: JobQueries) -> str:
    """Returns PromQL with a series for each source, such as Airflow's database, that no replica can read."""
    query = copy_label(f"{job.folded(catalog.SOURCE_UP, ['source'])} == 0", "source", "subject")
    return with_label(with_label(query, "kind", BLIND.name), "severity", SEVERITY_LABELS[BLIND.severity])


def _subject_labels(about: About) -> tuple[str, ...]:
    """Returns the labels that name the problem's subject, such as `dag_id`. Users route alerts by them."""
    return {About.METRIC: _METRIC, About.INSTALLATION: ()}.get(about, (about.value,))


def _by_kind(kinds: Sequence[Kind], wording: Callable[[Kind], str]) -> str:
    texts = {kind.name: wording(kind).format(subject="{{ $labels.subject }}") for kind in kinds}
    if len(set(texts.values())) == 1:
        return texts[kinds[0].name]
    return "".join(f"{{{{ if eq $labels.kind {quoted(name)} }}}}{text}{{{{ end }}}}" for name, text in texts.items())

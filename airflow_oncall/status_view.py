"""Prints the current problems in a terminal, for the `status` command."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, tzinfo

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from airflow_oncall.impact import impact_text
from airflow_oncall.reasons import Reason
from airflow_oncall.summary import Summary, summarize
from airflow_oncall.terminal import plain
from airflow_oncall.why import why_in_brief
from alerting.overview import WhoIsPaged, uncovered_symptoms
from exporter.evaluation import Evaluation
from exporter.masking import mask_secrets
from exporter.problems import kinds
from exporter.problems.details import BrokenImport, CheckError, as_json
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem, problem_id
from exporter.words import day_and_time, some_of

NAMED_SYMPTOMS = 6
_SEVERITY_STYLES = {Severity.PAGE: "red", Severity.NOTICE: "yellow", Severity.INFO: "dim"}
_SOURCE_STYLES = {"up": "green", "down": "bold red", "not configured": "dim"}


def print_status(
    evaluation: Evaluation,
    zone: tzinfo = UTC,
    every_symptom: bool = False,
    answers: Mapping[str, WhoIsPaged] = {},
    most_roots: int | None = None,
    reasons: Mapping[str, Reason] = {},
    secrets: Collection[str] = (),
) -> None:
    """Prints each root cause with its impact and its symptoms, then whether each data source is up.

    `answers` says who was paged for each problem, and `reasons` has each failed run's error. Both are keyed by the
    problem's id.
    """
    summary, console = summarize(evaluation), Console(highlight=False)
    console.print(plain(summary.headline, "bold green" if summary.calm else "bold red"))
    every_group = summary.by_root
    groups = every_group[:most_roots]
    alone = uncovered_symptoms(evaluation, answers) if answers else frozenset()
    if groups:
        console.print()
    kind_width = max((len(root.kind.name) for root, _ in groups), default=0)
    for root, symptoms in groups:
        table = Table.grid(Column(width=kind_width, no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        table.add_row(plain(root.kind.name, _SEVERITY_STYLES[root.severity]), _described(root))
        if impact := impact_text(root, zone):
            table.add_row("", plain(impact, "bold"))
        if error := error_text(root, secrets):
            table.add_row("", plain(error))
        reason = reasons[root.id].lines(zone, in_full=False) if root.id in reasons else ()
        for line in (*reason, *why_in_brief(root, zone)):
            table.add_row("", plain(line))
        if answer := _who_is_paged(answers.get(root.id), zone):
            table.add_row("", plain(answer, "cyan"))
        for line in _symptom_lines(symptoms, every_symptom, alone, answers, zone):
            table.add_row("", line)
        console.print(table)
        print_runs_to_clear(console, root)
    if left_out := len(every_group) - len(groups):
        console.print(plain(f"and {left_out} more", "dim"))
    console.print()
    _print_sources(console, evaluation, summary, answers, zone)


def _symptom_lines(
    symptoms: Sequence[Problem],
    every: bool,
    uncovered: Collection[str],
    answers: Mapping[str, WhoIsPaged],
    zone: tzinfo,
) -> Iterator[Padding]:
    """Yields the lines that list a root cause's symptoms.

    Symptoms are normally grouped by kind. A symptom gets a line of its own if `every` is true, or if its id is in
    `uncovered`: the symptoms that must page somebody themselves, separately from their root cause.
    """
    for symptom in (each for each in symptoms if every or each.id in uncovered):
        yield Padding.indent(_in_full(symptom), 2)
        if answer := _who_is_paged(answers.get(symptom.id), zone):
            yield Padding.indent(plain(answer, "cyan"), 4)
    for text in _folded([each for each in symptoms if not (every or each.id in uncovered)]):
        yield Padding.indent(text, 2)


def _print_sources(
    console: Console, evaluation: Evaluation, summary: Summary, answers: Mapping[str, WhoIsPaged], zone: tzinfo
) -> None:
    if tally := Counter(standing.word for standing in evaluation.standings.values()).most_common():
        console.print(plain(f"{'DAGs':<10} " + ", ".join(f"{number} {word}" for word, number in tally), "dim"))
    for source in summary.sources:
        line = f"{source.name:<10} {source.state}" + (f": {source.error}" if source.error else "")
        if answer := _who_is_paged(answers.get(problem_id(kinds.BLIND, source.name)), zone):
            line += f" ({answer})"
        console.print(plain(line, _SOURCE_STYLES[source.state]), soft_wrap=True)


def _who_is_paged(answer: WhoIsPaged | None, zone: tzinfo) -> str:
    return answer.sentence(lambda time: day_and_time(time, zone)) if answer else ""


def error_text(problem: Problem, secrets: Collection[str]) -> str:
    """Returns the exception's text for a DAG import error or a crashed check, and "" for any other problem.

    Secrets are masked, with the config's own `secrets`. The web UI must not show this text without a login.
    """
    details = problem.details
    return mask_secrets(details.reason, secrets) if isinstance(details, BrokenImport | CheckError) else ""


def print_runs_to_clear(console: Console, root: Problem, with_links: bool = False) -> None:
    """Prints the Airflow commands that clear the runs that failed because of the DAG in `root`.

    Prints nothing unless `root` is of the kind `to clear`. Warnings and links are printed as shell comments, so that
    the whole output can be pasted into a shell.
    """
    if root.kind is not kinds.TO_CLEAR:
        return
    for caution in as_json(root.details)["cautions"]:
        console.print(plain(f"  # {caution}", "yellow"), soft_wrap=True)
    for run in as_json(root.details)["runs"]:
        if with_links and run["url"]:
            console.print(plain(f"  # {run['url']}", "dim"), soft_wrap=True)
        console.print(plain(f"  {run['command']}"), soft_wrap=True)


def _described(problem: Problem) -> Text:
    subject = plain(problem.subject, f"bold link {problem.url}" if problem.url else "bold")
    return Text("  ").join(filter(None, [subject, plain(problem.detail), plain(", ".join(problem.owners), "dim")]))


def _in_full(symptom: Problem) -> Text:
    return Text.assemble(plain(f"{symptom.kind.name}: ", "dim"), _described(symptom))


def _folded(symptoms: Sequence[Problem]) -> Iterator[Text]:
    subjects: dict[str, set[str]] = defaultdict(set)
    for symptom in symptoms:
        subjects[symptom.kind.name].add(symptom.subject)
    for kind, names in subjects.items():
        yield plain(f"{kind}: {some_of(sorted(names), NAMED_SYMPTOMS)}", "dim")

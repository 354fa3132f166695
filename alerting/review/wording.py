"""Puts the incident statistics into words, for the terminal, the chat and the web UI."""

from collections.abc import Callable

from alerting.incidents.incident import EndedBy, SeenBefore
from alerting.review.figures import DagCost, Figures, Punctuality, Spread
from exporter.words import count, duration

_ENDINGS = {
    EndedBy.RETRY: "A retry ended it.",
    EndedBy.CLEAR: "A clear ended it.",
    EndedBy.MARK: "It was marked as a success.",
    EndedBy.DEPLOY: "It ended after a deploy.",
    EndedBy.DEPLOY_AND_CLEAR: "It ended after a deploy and a clear.",
    EndedBy.LATER_RUN: "A later run succeeded.",
    EndedBy.PAUSE: "The DAG was paused.",
}


def figure_lines(figures: Figures) -> list[tuple[str, str]]:
    """Returns the headline figures as (label, text) pairs, leaving out those with nothing to say."""
    earlier = len(figures.incidents) - figures.opened
    pages = [f"{figures.pages}", f"{figures.night_pages} at night" if figures.pages else ""]
    pages.append(f"{figures.escalations} to the backup" if figures.escalations else "")
    lines = {
        "Incidents": f"{figures.opened}" + (f", and {earlier} from before" if earlier else ""),
        "Pages": ", ".join(filter(None, pages)),
        "Time to acknowledge": _spread(figures.to_acknowledge),
        "Time to recover": _spread(figures.to_recover),
        "Not watched": f"{duration(figures.blind_seconds)}, so incidents may be missing" * bool(figures.blind_seconds),
    }
    return [(label, text) for label, text in lines.items() if text]


def cost_text(cost: DagCost) -> str:
    pages = count(cost.pages, "page") + (f" ({cost.night_pages} at night)" if cost.night_pages else "")
    held_up = f", held up {count(cost.held_up, 'DAG')}" if cost.held_up else ""
    return f"{count(cost.incidents, 'incident')}, {pages}, open for {duration(cost.open_seconds)}{held_up}"


def flaky_text(retried_runs: int, runs: int, lost_seconds: float | None) -> str:
    cost = "" if lost_seconds is None else f", which cost {duration(lost_seconds)}"
    return f"needed a retry in {retried_runs} of its last {count(runs, 'run')}{cost}"


def seen_before_text(seen: SeenBefore, when: Callable[[float], str]) -> str:
    """Returns the text that follows "Seen before": how often the error occurred, when last, and how it ended then."""
    often = "once, on" if seen.times == 1 else f"{seen.times} times, last on"
    return f"{often} {when(seen.last or 0)}. {last_outcome(seen)}".rstrip()


def last_outcome(seen: SeenBefore) -> str:
    """Returns sentences that say who acknowledged the error last time, and how it ended. Empty if both are unknown."""
    taken = f"{seen.taken_by} took it. " if seen.taken_by else ""
    return (taken + (_ENDINGS[seen.ended_by] if seen.ended_by else "")).rstrip()


def punctuality_text(project: Punctuality) -> str:
    if project.percent is None:
        return "unknown"
    unknown = f"; {project.unknown} unknown" if project.unknown else ""
    return f"{project.percent}% ({project.on_time} of {project.on_time + project.late}{unknown})"


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return ""
    if spread.number == 1:
        return duration(spread.median)
    return f"{duration(spread.median)} (median of {spread.number}), at most {duration(spread.longest)}"

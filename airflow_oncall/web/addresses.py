"""Addresses of the pages. Links are relative, so that they work under any prefix that a proxy adds."""

from urllib.parse import quote, urlencode

from exporter.problems.kind import About
from exporter.problems.problem import Problem

SECTIONS = {About.DAG: "dags", About.METRIC: "freshness"}


def fits_in_a_path(name: str) -> bool:
    """Proxies decode or refuse an escaped slash, and browsers resolve dots."""
    return "/" not in name and "\\" not in name and bool(name.strip("."))


class Addresses:
    def __init__(self, top: str) -> None:
        """`top` leads from the current page to `/`, and ends in a slash."""
        self.top = top

    def of(self, section: str, name: str = "", **query: object) -> str:
        in_path = fits_in_a_path(name)
        query = query if in_path or not name else {"id": name, **query}
        path = f"{self.top}{section}/{quote(name, safe='') if in_path else ''}"
        return f"{path}?{urlencode(query)}" if query else path

    def problem(self, problem_id: str) -> str:
        return self.of("problems", problem_id)

    def dag(self, dag_id: str, **query: object) -> str:
        return self.of(SECTIONS[About.DAG], dag_id, **query)

    def metric(self, subject: str) -> str:
        return self.of(SECTIONS[About.METRIC], subject)

    def subject(self, problem: Problem) -> str:
        """Of its DAG or metric, if it is about one."""
        section = SECTIONS.get(problem.kind.about)
        return self.of(section, problem.subject) if section else self.problem(problem.id)

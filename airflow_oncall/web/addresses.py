"""Addresses of the pages. Links are relative, so that they work under any prefix that a proxy adds."""

from urllib.parse import quote, urlencode, urlsplit

from flask import request

from airflow_oncall.config import Config
from exporter.problems.kind import About
from exporter.problems.problem import Problem

SECTIONS = {About.DAG: "dags", About.METRIC: "freshness"}


def public_prefix(config: Config) -> str:
    """Returns the path of `public_url`, such as `/oncall`, or an empty string."""
    return urlsplit(config.public_url or "").path


def fits_in_a_path(name: str) -> bool:
    """Whether a name is safe in a URL's path. Proxies decode or refuse escaped slashes, and browsers resolve dots."""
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

    def silences(self) -> str:
        return f"{self.top}silences"

    def subject(self, problem: Problem) -> str:
        """The page of the problem's DAG or metric, or else the problem's own."""
        section = SECTIONS.get(problem.kind.about)
        return self.of(section, problem.subject) if section else self.problem(problem.id)


def addresses() -> Addresses:
    """Returns addresses relative to the current request. An escaped slash in its raw path is not counted as a level."""
    path = str(request.environ["REQUEST_URI"]).partition("?")[0].removeprefix(request.script_root)
    return Addresses("../" * (path.count("/") - 1) or "./")

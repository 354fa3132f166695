"""Builds the URLs of the web UI. They are relative, so that they work under any path prefix that a proxy adds."""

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
    """Returns True if `name` can be used as one segment of a URL's path.

    A name with a slash or backslash cannot, because proxies decode or refuse those. Nor can a name of only dots,
    because browsers resolve it.
    """
    return "/" not in name and "\\" not in name and bool(name.strip("."))


class Addresses:
    def __init__(self, top: str) -> None:
        """Builds URLs below `top`, the URL of the web UI's home page, such as `../`. `top` must end in a slash."""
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
        """Returns the URL of the DAG or metric that the problem is about, or the problem's URL if there is neither."""
        section = SECTIONS.get(problem.kind.about)
        return self.of(section, problem.subject) if section else self.problem(problem.id)


def addresses() -> Addresses:
    """Returns a builder of URLs that are relative to the current request's path."""
    path = str(request.environ["REQUEST_URI"]).partition("?")[0].removeprefix(request.script_root)
    return Addresses("../" * (path.count("/") - 1) or "./")

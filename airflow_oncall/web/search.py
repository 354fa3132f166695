"""Searches and filters the web UI's lists of DAGs and metrics, by a query such as `?q=orders&owner=finance&page=2`."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from math import ceil
from typing import NamedTuple

from exporter.model.facts import Dag
from exporter.standing import Standing

PAGE_SIZE = 200
_FILTERS = ("owner", "tag", "state")
_LONGEST_NAME = 250
_SUGGESTED = 5


class Found(NamedTuple):
    asked: Mapping[str, str]
    """The search and the filters that are set."""
    choices: Mapping[str, list[str]]
    """The values that are offered for each filter."""
    standings: Mapping[str, Standing]
    """The state, such as healthy or late, of every DAG or metric that matches, worst first."""
    shown: list[str]
    """The names on this page."""
    page: int
    pages: int
    near: list[str]
    """Similar names, if nothing matches."""


def search(standings: Mapping[str, Standing], dag_of: Callable[[str], Dag | None], query: Mapping[str, str]) -> Found:
    """Filters a list of DAGs or metrics by a URL's `query`, and returns the matches and the requested page of them.

    `standings` maps each name to its state, such as failing. Each word of the parameter `q` must be part of the name.
    The owner and tag filters apply to the DAG that `dag_of` returns for the name.
    """
    asked = {key: value for key in ("q", *_FILTERS) if (value := query.get(key, "").strip()[:_LONGEST_NAME])}
    words = asked.get("q", "").casefold().replace("/", " ").split()
    choices: dict[str, set[str]] = {key: set() for key in _FILTERS}
    matching = {}
    for name, standing in standings.items():
        dag = dag_of(name)
        values = {"owner": dag.owners if dag else (), "tag": dag.tags if dag else (), "state": (standing.word,)}
        for key in _FILTERS:
            choices[key].update(values[key])
        filters_fit = (asked[key].casefold() in map(str.casefold, values[key]) for key in _FILTERS if key in asked)
        if all(word in name.casefold() for word in words) and all(filters_fit):
            matching[name] = standing
    pages, typed_page = max(ceil(len(matching) / PAGE_SIZE), 1), query.get("page", "")[:9]
    page = min(max(int(typed_page), 1), pages) if typed_page.isdecimal() else 1
    return Found(
        asked,
        {key: sorted(choices[key] | ({asked[key]} if key in asked else set()), key=str.casefold) for key in _FILTERS},
        matching,
        list(matching)[(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
        page,
        pages,
        similar_names(asked["q"], standings) if words and not matching else [],
    )


def similar_names(typed: str, names: Iterable[str]) -> list[str]:
    """Returns a few of `names` that the user may have meant by `typed`, ignoring letter case.

    Names with a similar spelling come before names that contain `typed`.
    """
    wanted, by_folded = typed[:_LONGEST_NAME].casefold(), {name.casefold(): name for name in names}
    near = [*get_close_matches(wanted, by_folded, n=_SUGGESTED), *(each for each in by_folded if wanted in each)]
    return [by_folded[each] for each in dict.fromkeys(near)][:_SUGGESTED]

"""Lists the DAGs and metric projects of each notification route, and warns of routes that match nothing.

Maintenance windows that match nothing get a warning too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

from airflow_oncall.config import Config
from airflow_oncall.doctor.findings import Finding, Level
from alerting.hours import ALWAYS
from alerting.inventory import Inventory
from alerting.matching import Match
from alerting.routes import Route, Routes
from exporter.evaluation import Evaluation
from exporter.words import count, some_of

_SHORTEST_GROUP = 3
_NAMED_DAGS = 10
_SPELLING = "check its spelling against the ids, owners and tags in Airflow, and the projects"


def check_routes(config: Config, evaluation: Evaluation) -> Iterator[Finding]:
    if not (config.routes or config.maintenance):
        return
    if evaluation.airflow.value is None:
        yield Finding(Level.WARN, "routes", "routes and maintenance windows were not checked: Airflow cannot be read")
        return
    inventory = Inventory().updated(evaluation)
    projects_unknown = evaluation.freshness is not None and evaluation.freshness.value is None

    def can_be_judged(match: Match) -> bool:
        return not (projects_unknown and (match.project or match.kind))

    with closing(Routes(config)) as routes:
        for route in routes if config.routes else ():
            takers = {routes.of(labels) for labels in inventory.matched_by(route.match)}
            if route in takers or route is routes.top:
                yield Finding(Level.OK, "routes", _describe_route(route, routes, inventory))
            elif takers:
                earlier = ", ".join(each.label for each in routes if each in takers)
                text = f"route {route.label} gets nothing: all that it matches goes to {earlier}"
                yield Finding(Level.WARN, "routes", text, "the first matching route wins, so move this one up")
            elif can_be_judged(route.match):
                yield Finding(Level.WARN, "routes", f"route {route.label} matches nothing", _SPELLING)
    for window in config.maintenance:
        if can_be_judged(window.match) and not any(inventory.matched_by(window.match)):
            text = f"the window {window.cron!r} for {window.match} matches nothing"
            yield Finding(Level.WARN, "maintenance", text, _SPELLING)
        if window.downstream is None and (held_up := inventory.downstream_of(window.match)):
            named = some_of(held_up, _NAMED_DAGS)
            text = f"the window {window.cron!r} for {window.match} does not silence the DAGs downstream: {named}"
            advice = "add `downstream: true` to silence those too, or `downstream: false` if they should page"
            yield Finding(Level.WARN, "maintenance", text, advice)


def _describe_route(route: Route, routes: Routes, inventory: Inventory) -> str:
    """Returns a line that names a notification route's chat channel and receivers, and the DAGs that it gets.

    Metric projects are listed too. A DAG is listed under the route that its failure would take.
    """
    dags = [dag_id for dag_id in inventory.dags if routes.of(inventory.of_dag(dag_id)) is route]
    projects = [project for project in inventory.producers if routes.of(inventory.of_project(project)) is route]
    parts = [
        f"{count(len(names), noun)}: {_compactly(names, list(known))}"
        for names, known, noun in ((dags, inventory.dags, "DAG"), (projects, inventory.producers, "project"))
        if names
    ]
    if route is routes.top:
        parts.append("all else")
    elif route.match.kind:
        parts.append(f"only {' and '.join(route.match.kind)}")
    channel = route.chat.channel or route.chat.kind if route.chat else "no chat"
    channel = ", ".join([channel, *(receiver.label for receiver in route.receivers)])
    hours = "" if route.hours == ALWAYS else f", mentions {route.hours.text}"
    return f"{route.label} → {channel}{hours}: {'; '.join(parts) or 'some metrics'}"


def _compactly(names: Sequence[str], known: Sequence[str]) -> str:
    """Joins `names` with commas, and replaces each large group of similar names with a pattern: `sales_* (12)`.

    `known` is all the names that exist. A pattern is not used if it would also match one that is not in `names`.
    """

    def patterns(name: str) -> list[str]:
        cuts = [position for position, character in enumerate(name) if character in "_.-"]
        return [f"{name[: cut + 1]}*" for cut in cuts] + [f"*{name[cut:]}" for cut in reversed(cuts)]

    left = set(names)
    foreign = {pattern for name in known if name not in left for pattern in patterns(name)}
    groups = []
    while fits := Counter(pattern for name in sorted(left) for pattern in patterns(name) if pattern not in foreign):
        pattern, number = fits.most_common(1)[0]
        if number < _SHORTEST_GROUP:
            break
        groups.append(f"{pattern} ({number})")
        left = {name for name in left if pattern not in patterns(name)}
    return ", ".join([*groups, *sorted(left)])

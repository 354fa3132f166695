"""Finds the person whom somebody means by a name or a mention."""

import re
from collections.abc import Collection

from alerting.rota.document import Person, fold_name
from alerting.routes import Route, Routes
from exporter.errors import OncallError
from exporter.words import some_of

_SLACK_MENTION = re.compile(r"<@(\w+)(\|[^>]*)?>")
_NAMED = 10


def people_in_reach(routes: Routes, route: Route) -> set[Person]:
    """Everybody who is named by a rota of the route's channel, whether or not they have a shift."""
    keepers = (each.rota for each in routes if each.rota and routes.channel_of(each) is routes.channel_of(route))
    rotas = [keeper.rota for keeper in keepers if keeper.rota]
    return {person for rota in rotas for person in (*rota.people(), *(Person(*each) for each in rota.handles.items()))}


def person_called(people: Collection[Person], *spellings: str) -> Person:
    """By handle, else by name, else by first name. Raises unless exactly one person fits."""
    wanted = {_plain(each) for each in spellings} - {""}
    for found in (
        [each for each in people if _plain(each.handle) in wanted],
        [each for each in people if _plain(each.name) in wanted],
        [each for each in people if _plain(each.name).partition(" ")[0] in wanted],
    ):
        if len({each.handle for each in found}) > 1:
            raise OncallError(f"that could be {some_of(sorted(each.name for each in found), _NAMED, ' or ')}")
        if found:
            return min(found)
    if not people:
        raise OncallError("there is no rota, so there is nobody to choose from")
    raise OncallError(f"name one person from the rota: {some_of(sorted({each.name for each in people}), _NAMED)}")


def _plain(typed: str) -> str:
    return " ".join(fold_name(_SLACK_MENTION.sub(r"\1", typed)).split()).strip("@*`.,:! ")

"""Finds the person in a rota whom a typed name or a chat mention refers to."""

import re
from collections.abc import Collection

from alerting.rota.document import Person, fold_name
from alerting.routes import Route, Routes
from exporter.errors import OncallError
from exporter.words import some_of

_SLACK_MENTION = re.compile(r"<@(\w+)(\|[^>]*)?>")
_NAMED = 10


def people_of_channel(routes: Routes, route: Route) -> set[Person]:
    """Returns everybody in the rotas that share the route's chat channel, whether or not they have a shift."""
    keepers = (each.rota for each in routes if each.rota and routes.channel_of(each) is routes.channel_of(route))
    rotas = [keeper.rota for keeper in keepers if keeper.rota]
    return {person for rota in rotas for person in (*rota.people(), *(Person(*each) for each in rota.handles.items()))}


def person_called(people: Collection[Person], *spellings: str) -> Person:
    """Returns the person whom one of `spellings` names. Handles are tried first, then full names, then first names.

    Raises `OncallError` unless exactly one person matches.
    """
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

from collections.abc import Mapping
from typing import Any, NamedTuple


class Draft(NamedTuple):
    """A message before it is worded. A second draft with the same key edits the first."""

    key: str
    template: str
    context: Mapping[str, Any]
    thread: str | None = None
    """The key of the message that it replies to."""
    route: str = ""
    """Of a root; a reply goes where its root went."""
    hint: bool = False
    """If it mentions somebody, it ends with how to answer."""

"""Reads YAML and JSON that people have typed, with limits on size and clear error messages."""

from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import yaml

from exporter.errors import ConfigError

MAX_BYTES = 1_000_000
_MAX_DEPTH = 50
_TAGS_OF_TEXT = [f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "timestamp")]
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


def _measure(node: yaml.Node, measured: dict[yaml.Node, tuple[int, int]]) -> tuple[int, int]:
    """Returns a node's size and depth with every alias expanded. It does not expand them, so it stays fast."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1, 0
    if node not in measured:
        # Start at the maximum depth, so that an alias inside its own anchor is refused as nested too deeply.
        measured[node] = 0, _MAX_DEPTH
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes, depths = zip((0, 0), *(_measure(child, measured) for child in children), strict=True)
        measured[node] = size, depth = sum(sizes) + 1, max(depths) + 1
        if depth > _MAX_DEPTH:
            raise RecursionError
        # A file within the size limit can exceed twice that limit only through aliases.
        if size > 2 * MAX_BYTES:
            raise yaml.MarkedYAMLError(problem="its aliases make it larger than 1 MB", problem_mark=node.start_mark)
    return measured[node]


class _TextLoader(yaml.SafeLoader):
    """A YAML loader that keeps scalars as text, and refuses duplicate keys.

    Standard YAML would turn 09:00 into 540, a project named 007 into 7, and `no` into False.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    # A tag such as !!int changes nothing, and one such as !!binary is refused.
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    } | dict.fromkeys(_TAGS_OF_TEXT, yaml.SafeLoader.construct_yaml_str)

    def construct_document(self, node: yaml.Node) -> Any:
        _measure(node, {})
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be plain text", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _hint(content: bytes | str, problem: str) -> str:
    """Returns a hint for the causes of an error that are invisible in an editor: tabs and no-break spaces."""
    if "'\\t'" in problem:
        return "; indent with spaces, not tabs"
    pasted = isinstance(content, bytes) and "\N{NO-BREAK SPACE}".encode() in content
    return "; the file has a no-break space, perhaps from pasting" if pasted else ""


def parse_yaml(content: bytes | str, origin: str) -> Any:
    """Parses YAML from text, UTF-8 or UTF-16. An error never quotes the line, which could hold a secret."""
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{origin} is larger than 1 MB")
    try:
        return yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ConfigError(f"{origin}, line {line}: {error.problem}{_hint(content, str(error.problem))}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{origin} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{origin} is nested too deeply") from None


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None

"""YAML and JSON as people type them."""

from pathlib import Path
from typing import Any, ClassVar

import yaml

from exporter.errors import ConfigError

MAX_BYTES = 1_000_000
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text: YAML would turn 09:00 into 540, a project 007 into 7 and `no` into False."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _hint(content: bytes | str, problem: str) -> str:
    """For the causes that cannot be seen in an editor."""
    if "'\\t'" in problem:
        return "; indent with spaces, not tabs"
    pasted = isinstance(content, bytes) and "\N{NO-BREAK SPACE}".encode() in content
    return "; the file has a no-break space, perhaps from pasting" if pasted else ""


def parse_yaml(content: bytes | str, origin: str) -> Any:
    """Bytes may be UTF-8 or UTF-16. Errors never quote the line, which could hold a secret."""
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

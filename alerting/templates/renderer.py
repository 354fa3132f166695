"""Words drafts with the user's templates, or else with ours."""

import difflib
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import BaseLoader, ChoiceLoader, DictLoader, PackageLoader, StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from alerting.state.state import State
from alerting.templates.draft import Draft
from exporter.errors import ConfigError, first_line
from exporter.words import count, duration

log = logging.getLogger(__name__)

SUFFIX = ".j2"
BAR_WIDTH = 10


def bar(done: int, total: int) -> str:
    """Full only when all is done, and empty only when nothing is."""
    filled = max(done * BAR_WIDTH // total, min(done, 1)) if total else 0
    return "█" * filled + "░" * (BAR_WIDTH - filled)


def names(items: Sequence[Mapping[str, Any]], length: int) -> str:
    """As many as fit in about `length` characters. With their counts and the rest, they add up to all the items."""
    shown: list[str] = []
    rest = len(items)
    for name, number in Counter(item["name"] for item in items).items():
        length -= len(name) + len(", ")
        if shown and length < 0:
            break
        shown.append(f"{name} ({number})" if number > 1 else name)
        rest -= number
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


class Renderer:
    def __init__(self, timezone: ZoneInfo, templates_dir: Path | None = None) -> None:
        self._timezone = timezone
        ours = PackageLoader("alerting.templates", "defaults")
        self._defaults = self._environment(ours)
        self._overridden = None
        if templates_dir:
            overrides = {path.name: self._checked(path) for path in sorted(templates_dir.glob(f"[!.]*{SUFFIX}"))}
            self._overridden = self._environment(ChoiceLoader([DictLoader(overrides), ours]))

    def render(self, draft: Draft) -> str:
        name = draft.template + SUFFIX
        if self._overridden:
            try:
                if text := self._overridden.get_template(name).render(draft.context).strip():
                    return text
                log.error("%s in chat.templates_dir gave no text, so the default is used", name)
            except Exception as error:
                log.error("%s in chat.templates_dir failed, so the default is used: %s", name, first_line(error))
        return self._defaults.get_template(name).render(draft.context).strip()

    def send(self, drafts: Iterable[Draft], state: State) -> None:
        for draft in drafts:
            message = self.render(draft)
            # Whichever of the two does not apply has no effect.
            state.post(draft.key, message, draft.thread)
            state.edit(draft.key, message)

    def _environment(self, loader: BaseLoader) -> ImmutableSandboxedEnvironment:
        environment = ImmutableSandboxedEnvironment(
            loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters.update(when=self._when, duration=duration, counted=count, bar=bar, names=names)
        return environment

    def _when(self, time: float) -> str:
        local = datetime.fromtimestamp(time, self._timezone)
        return f"{local.day} {local:%b %H:%M %Z}"

    def _checked(self, path: Path) -> str:
        known = self._defaults.list_templates()
        if path.name not in known:
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(path.name.lower(), known, 1))
            raise ConfigError(f"{path} overrides no template{hint}")
        try:
            source = path.read_text(encoding="utf-8-sig")
            self._defaults.from_string(source)
        except TemplateSyntaxError as error:
            raise ConfigError(f"{path}, line {error.lineno}: {error.message}") from None
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"{path} cannot be read: {getattr(error, 'strerror', 'not UTF-8 text')}") from None
        return source

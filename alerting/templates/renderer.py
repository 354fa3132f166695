"""Renders chat messages with the user's templates, falling back on the default ones."""

import difflib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from jinja2 import BaseLoader, ChoiceLoader, DictLoader, PackageLoader, StrictUndefined, TemplateSyntaxError
from jinja2.nodes import Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup, escape

from alerting.chat.markup import parse
from alerting.rota.schedule import Person
from alerting.store.state import State
from exporter.errors import ConfigError, first_line
from exporter.words import count, day_and_time, did_you_mean, duration

log = logging.getLogger(__name__)

SUFFIX = ".j2"
GENERAL = "problem.j2"
BARE = "bare.j2"
PARTS = "parts.j2"
BAR_WIDTH = 10
_MENTION = Markup('<mention who="{}">{}</mention>')


class Draft(NamedTuple):
    """A report, or the reply to a command, before it is rendered.

    Sending a draft with the key of an earlier one edits the earlier message.
    """

    key: str
    template: str
    context: Mapping[str, Any]
    thread: str | None = None
    """The key of the message that this one replies to. None starts a new thread."""
    route: str = ""
    """The route whose channel gets the message. It is ignored for a reply, which follows its thread."""


def bar(done: int, total: int) -> str:
    """Draws a progress bar. It is full only when all is done, and empty only when nothing is."""
    filled = max(done * BAR_WIDTH // total, min(done, 1)) if total else 0
    return "█" * filled + "░" * (BAR_WIDTH - filled)


def names(items: Sequence[Mapping[str, Any]], length: int) -> str:
    """Lists the items' names in about `length` characters, as in "a (2), b and 3 more". Every item is counted."""
    shown: list[str] = []
    rest = len(items)
    for name, number in Counter(item["name"] for item in items).items():
        length -= len(name) + len(", ")
        if shown and length < 0:
            break
        shown.append(f"{name} ({number})" if number > 1 else name)
        rest -= number
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


def worded(wording: str, name: str) -> Markup:
    """A template filter that returns `wording` as markup, with `name` in place of `{subject}`.

    `wording` is the title or the recovery text of a problem. If it has no `{subject}`, it is returned in bold.
    """
    if "{subject}" not in wording:
        return Markup("<b>{}</b>").format(wording)
    return escape(wording).format(subject=name)


def has_a_mention(text: str) -> bool:
    return any(span.who for span in parse(text))


def mention(person: Person) -> str:
    return _MENTION.format(person.handle, person.name)


def _items(context: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    if "items" in context:
        return list(context["items"])
    return [context["item"]] if "item" in context else [*context.get("open", ()), *context.get("ended", ())]


class Renderer:
    def __init__(self, timezone: ZoneInfo, templates_dir: Path | None = None) -> None:
        self._timezone = timezone
        ours = PackageLoader("alerting.templates", "defaults")
        self._defaults = self._environment(ours)
        self._known = self._defaults.list_templates()
        self._overridden = None
        if templates_dir:
            overrides = {path.name: self._checked(path) for path in sorted(templates_dir.glob(f"[!.]*{SUFFIX}"))}
            if lacking := self._macros_lacking(overrides):
                log.error("%s in chat.templates_dir is not used, as it lacks the macros %s", PARTS, ", ".join(lacking))
                del overrides[PARTS]
            self._overridden = self._environment(ChoiceLoader([DictLoader(overrides), ours]))

    def render(self, template: str, context: Mapping[str, Any]) -> str:
        """Renders the named template, or problem.j2 if there is no template of that name.

        If the user's template fails, the default one is used. If that fails too, a minimal message still gives the
        names and the mention.
        """
        name = template + SUFFIX if template + SUFFIX in self._known else GENERAL
        if self._overridden:
            try:
                if text := self._overridden.get_template(name).render(context).strip():
                    return text
                log.error("%s in chat.templates_dir gave no text, so the default is used", name)
            except Exception as error:
                log.error("%s in chat.templates_dir failed, so the default is used: %s", name, first_line(error))
        try:
            return self._defaults.get_template(name).render(context).strip()
        except Exception as error:
            log.error("%s failed, so the message goes out with only names and mentions: %s", name, first_line(error))
            return self._defaults.get_template(BARE).render(context, items=_items(context)).strip()

    def send(self, draft: Draft, state: State) -> None:
        state.post_or_edit(draft.key, self.render(draft.template, draft.context), draft.thread, draft.route)

    def _environment(self, loader: BaseLoader) -> ImmutableSandboxedEnvironment:
        environment = ImmutableSandboxedEnvironment(
            loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters.update(
            when=self._when, clock=self._clock, duration=duration, counted=count, bar=bar, names=names, worded=worded
        )
        return environment

    def _when(self, time: float) -> str:
        return day_and_time(time, self._timezone)

    def _clock(self, time: float) -> str:
        return f"{datetime.fromtimestamp(time, self._timezone):%H:%M}"

    def _macros_lacking(self, overrides: Mapping[str, str]) -> list[str]:
        if PARTS not in overrides:
            return []
        ours = (name for name in vars(self._defaults.get_template(PARTS).module) if not name.startswith("_"))
        theirs = {macro.name for macro in self._defaults.parse(overrides[PARTS]).find_all(Macro)}
        return [name for name in ours if name not in theirs]

    def _checked(self, path: Path) -> str:
        known = self._known
        if path.name not in known:
            hint = did_you_mean(difflib.get_close_matches(path.name.lower(), known, 1))
            raise ConfigError(f"{path} overrides no template{hint}")
        try:
            source = path.read_text(encoding="utf-8-sig")
            self._defaults.from_string(source)
        except TemplateSyntaxError as error:
            raise ConfigError(f"{path}, line {error.lineno}: {error.message}") from None
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"{path} cannot be read: {getattr(error, 'strerror', 'not UTF-8 text')}") from None
        return source

"""Parses a command such as `ack` or `snooze 2h` from a chat message.

A message is a command if it starts with a command's word and is not a question. A typo is never carried out, because a
false `ack` would stop a page. It is returned with `mistyped` set, so that its author gets an answer.
"""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import pytimeparse2

from exporter.settings import DAY, MINUTE

EYES = "👀"
LONGEST_SNOOZE_DAYS = 7


class Verb(StrEnum):
    ACK = "ack"
    SNOOZE = "snooze"
    UNACK = "unack"
    NOTE = "note"
    ASSIGN = "assign"
    SILENCE = "silence"
    DISMISS = "dismiss"
    CLEAR = "clear"
    CONFIRM = "confirm"
    CANCEL = "cancel"
    HELP = "help"


class Command(NamedTuple):
    verb: Verb
    seconds: float | None = None
    """The length of a snooze or a silence."""
    mistyped: bool = False
    """True if the command was mistyped and must not be carried out. `verb` is then what was probably meant."""
    remark: str = ""
    """The text after the command and its duration, as typed: a remark, a note, a reason or a person.

    For `clear` it is a DAG's id. For `confirm` and `cancel` it is a plan's code.
    """
    choices: tuple[str, ...] = ()
    """The numbers of the optional runs that `clear with` selects from a plan, or `all`."""


ACK = Command(Verb.ACK)

_VERBS = {
    **dict.fromkeys(("ack", "acked", "ack'd", "acking", "acknowledge", "acknowledged", "acknowledging"), Verb.ACK),
    **dict.fromkeys(("unack", "unacknowledge", "unsnooze"), Verb.UNACK),
    "snooze": Verb.SNOOZE,
    "note": Verb.NOTE,
    **dict.fromkeys(("assign", "reassign"), Verb.ASSIGN),
    "silence": Verb.SILENCE,
    "dismiss": Verb.DISMISS,
    "help": Verb.HELP,
}
_NEED_A_REMARK = (Verb.NOTE, Verb.ASSIGN, Verb.SILENCE)
_OTHER_TOOLS_SNOOZE = ("mute",)
_LONG_SPELLINGS = ("acknowledge", "snooze", "unack", "silence")
_SLIPS_FOR_ACK = ("ak", "acj", "avk", "axk", "sck")
_NEAR_BUT_REAL = (
    *("unpack", "unpacked", "unstack", "acknowledges", "acknowledgement", "acknowledgment"),
    *("silenced", "silences", "since", "slice", "science", "assigns", "assigning", "again"),
)

_FIRST_WORD = re.compile(r"[/!]?(un[- ])?([a-z']+)(.*)")
_DECORATION = re.compile(r"[*`\u200b-\u200f\u2060\ufe0f\ufeff]|\b_+|_+\b")
_SHORTCODE = re.compile(r":[a-z0-9_+-]+:")
_WORD = re.compile(r"[\w'’@]+")
_PART_OF_A_LONGER_NAME = re.compile(r"[-./=_(\[]*\w")
"""Matches what follows a command's word if the word only starts a longer name, as in `ack.py` or `ack-timeout`."""
_QUESTION = re.compile(r"(?!\s*[,.;:!]+\s|\s+[-(]|\s*[–—])((?![.!]\s).)*\?")
"""Matches the text after a command's word if the sentence is a question, such as `ack this?`.

It does not match `ack, is it the vendor?`, where only the remark is a question.
"""
_TALK_ABOUT_A_COMMAND = re.compile(r" (is|was|does|did|has)(n't)?\b")
_MEANT_AS_A_SILENCE = re.compile(r"\W*(\d|$)| (this|it|all|please|until|till)\b")
"""Matches text after "silence" that shows a command was meant, unlike "silence from the vendor so far"."""
_CLEAR = re.compile(r"(?: dag (\S+?))?(?: with((?:,? (?:and )?(?:\d{1,3}|all))+))?(?:,? please)?[.!]*")
_MEANT_AS_A_CLEAR = re.compile(r" (it|this|all|\d+|with \d.*)\W*")
_CODE = re.compile(r"(?::? (?:plan )?(\d{3,9}))?(?:,? please)?[.!]*")
_BEFORE_A_PERSON = re.compile(r"^((this|it) )?to\s+|^(this|it)\s+|[\s,]+please\W*$", re.IGNORECASE)
_BEFORE_A_REMARK = re.compile(r"[*`]*([,.;!–—\s]|[:-]\s)*")
_NO_REMARK = re.compile(r"\W*(this|it|please)?\W*")
_AMOUNTS = re.compile(r"(\d+(\.\d+)?\s*(w(eeks?)?|d(ays?)?|h(ours?|rs?)?|m(inutes?|ins?)?)(?![a-z])\s*)+")
_SPOKEN_AMOUNTS = (
    (r"^(this |it )?(for )?", ""),
    (r"^half an hour", "30m"),
    (r"^(an?|one) ", "1 "),
    (r"(?<=\d),(?=\d)", "."),
    (r" and (?=\d)", " "),
    (r"^(\d+h\d\d)\b", r"\1m"),
)


def parse_command(text: str, our_names: Iterable[str] = ()) -> Command | None:
    """Returns the command that starts the message, or None. A command in a quotation or a code block is ignored."""
    text, names = text.lstrip("\r\n"), [name for name in our_names if name]
    command = _command_in(text, names)
    if command is None or command.mistyped or command.verb not in (Verb.ACK, Verb.SNOOZE, *_NEED_A_REMARK):
        return command
    remark = _remark(text, command, names)
    if command.verb is Verb.ASSIGN:
        remark = _BEFORE_A_PERSON.sub("", remark.partition("\n")[0].strip())
    if not remark and command.verb in _NEED_A_REMARK:
        return Command(command.verb, mistyped=True)
    return command._replace(remark=remark)


def _command_in(text: str, our_names: list[str]) -> Command | None:
    line = text.partition("\n")[0]
    if line.startswith(("```", "    ", "\t")):
        return None
    line = _without_our_name(_tidy(line), our_names)
    if line in (EYES, ":eyes:"):
        return ACK
    if not (found := _FIRST_WORD.fullmatch(_SHORTCODE.sub(EYES, line))):
        return None
    word, rest = ("un" if found[1] else "") + found[2], found[3]
    verb = _VERBS.get(word)
    if verb is Verb.HELP:
        return Command(verb) if _is_wordless(rest) else None
    if _QUESTION.match(rest):
        return None
    if word in (Verb.CLEAR, Verb.CONFIRM, Verb.CANCEL):
        return _parse_clearing_command(Verb(word), rest)
    if verb is None:
        return _mistyped(word, rest)
    if verb in (Verb.SNOOZE, Verb.SILENCE):
        return _with_a_length(verb, rest)
    if _PART_OF_A_LONGER_NAME.match(rest) or (verb is not Verb.NOTE and _TALK_ABOUT_A_COMMAND.match(rest)):
        return None
    if verb is Verb.DISMISS:
        return Command(verb) if _NO_REMARK.fullmatch(rest) else None
    if verb is Verb.ACK and _AMOUNTS.fullmatch(_in_figures(rest).rstrip(".!")):
        # An `ack` has no end, so whoever writes `ack 2h` wants a snooze.
        return Command(Verb.SNOOZE, mistyped=True)
    return Command(verb)


def _parse_clearing_command(verb: Verb, rest: str) -> Command | None:
    """Parses `rest`, the text after `clear`, `confirm` or `cancel`. Returns None if the line is not a command.

    These commands can change Airflow, so the whole line must be the command: "Clear skies" is not one.
    """
    if verb is Verb.CLEAR:
        if found := _CLEAR.fullmatch(rest):
            return Command(verb, remark=found[1] or "", choices=tuple(re.findall(r"\d+|all", found[2] or "")))
        return Command(verb, mistyped=True) if _MEANT_AS_A_CLEAR.fullmatch(rest) else None
    if (found := _CODE.fullmatch(rest)) and (found[1] or verb is Verb.CANCEL):
        return Command(verb, remark=found[1] or "")
    return Command(verb, mistyped=True) if found or re.match(r"\W*\d{3}", rest) else None


def _remark(text: str, command: Command, our_names: list[str]) -> str:
    """Returns the free text after the command, such as "on it" in "ack, on it", or "" if there is none.

    The command ends with the shortest run of words that parses as `command`.
    """
    ends = (word.end() for word in _WORD.finditer(text))
    end = next((end for end in ends if _command_in(text[:end], our_names) == command), len(text))
    remark = _BEFORE_A_REMARK.sub("", text[end:], count=1).strip()
    for name in our_names:
        remark = re.sub(rf"(^|\s+){re.escape(name)}$", "", remark, flags=re.IGNORECASE)
    return "" if _NO_REMARK.fullmatch(_SHORTCODE.sub("", remark.casefold())) else remark


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return " ".join(_DECORATION.sub("", text).split())


def _without_our_name(line: str, names: Iterable[str]) -> str:
    """Removes the bot's name from the line. Anybody else's name stays, since the line is then addressed to them."""
    for name in filter(None, (re.escape(_tidy(name)) for name in names)):
        line = re.sub(rf"^{name}[:,]? | {name}$|(?<=\w)(?=@){name}\b", "", line)
    return line


def _is_wordless(text: str) -> bool:
    return not any(character.isalnum() for character in text)


def _with_a_length(verb: Verb, rest: str) -> Command | None:
    seconds = _seconds(rest)
    if seconds and MINUTE <= seconds <= LONGEST_SNOOZE_DAYS * DAY:
        return Command(verb, seconds)
    is_talk = _TALK_ABOUT_A_COMMAND.match(rest) or (verb is Verb.SILENCE and not _MEANT_AS_A_SILENCE.match(rest))
    return None if is_talk and not seconds else Command(verb, mistyped=True)


def _in_figures(text: str) -> str:
    text = text.lstrip(" :,")
    for spoken, plain in _SPOKEN_AMOUNTS:
        text = re.sub(spoken, plain, text)
    return text


def _seconds(text: str) -> float | None:
    text = _in_figures(text)
    found = _AMOUNTS.match(text)
    if not found or re.match(r"\d|and a half", text[found.end() :]):
        return None
    seconds = pytimeparse2.parse(found[0].strip())
    return float(seconds) if seconds else None


def _mistyped(word: str, rest: str) -> Command | None:
    verb = _probably_meant(word)
    if (verb in (Verb.SNOOZE, Verb.SILENCE) or word in _OTHER_TOOLS_SNOOZE) and _seconds(rest):
        return Command(verb or Verb.SNOOZE, mistyped=True)
    may_have_a_remark = verb in (Verb.ACK, Verb.NOTE, Verb.ASSIGN) and not _PART_OF_A_LONGER_NAME.match(rest)
    return Command(verb, mistyped=True) if verb and (may_have_a_remark or _is_wordless(rest)) else None


def _probably_meant(word: str) -> Verb | None:
    """Returns the command of which `word` is probably a typo, or None.

    Short commands are one letter away from many real words, so for them only swapped or doubled letters count.
    """
    if word in _NEAR_BUT_REAL:
        return None
    if word in _SLIPS_FOR_ACK:
        return Verb.ACK
    for spelling, verb in _VERBS.items():
        is_close = spelling in _LONG_SPELLINGS and difflib.SequenceMatcher(a=word, b=spelling).ratio() >= 0.8
        if word[0] == spelling[0] and (set(word) == set(spelling) or is_close):
            return verb
    return None

"""Picks the reason out of what a failed program printed.

Each line is scored by general signs: what it looks like, where it stands, and whether the last good run printed it too.
After a change to a sign or its weight, run `python -m benchmarks.reasons`.
"""

import errno
import math
import os
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from alerting.tracebacks.identity import is_only_an_exit

GAP = "[…]"
EXCERPT_LINES = 12
LINES_BEFORE = 2
LINES_AFTER = 2
LINES_OF_END = 3
LINES_SEARCHED = 2000
CHARACTERS_SEARCHED = 500
# An exception this close before another is a part of its chain.
LINES_OF_CHAIN = 40
LEAST_SCORE = 0.5


class Sign(Enum):
    EXCEPTION = auto()
    ERROR_LEVEL = auto()
    FAILURE_WORD = auto()
    TROUBLE = auto()
    SYSTEM_ERROR = auto()
    SOURCE_POSITION = auto()
    UNDER_HEADING = auto()
    HARMLESS = auto()
    ECHOED_COMMAND = auto()
    ADVICE = auto()
    EXIT_STATUS = auto()
    TALLY = auto()
    FEW_WORDS = auto()
    HEADING = auto()
    AFTER_ERROR = auto()
    CHAINED = auto()
    IN_GOOD_RUN = auto()


WEIGHTS = {
    Sign.EXCEPTION: 5.5,
    Sign.ERROR_LEVEL: 2.5,
    Sign.FAILURE_WORD: 2,
    Sign.TROUBLE: 2.5,
    Sign.SYSTEM_ERROR: 1.5,
    Sign.SOURCE_POSITION: 2,
    Sign.UNDER_HEADING: 2,
    Sign.HARMLESS: -3,
    Sign.ECHOED_COMMAND: -4,
    Sign.ADVICE: -3,
    Sign.EXIT_STATUS: -5,
    Sign.TALLY: -3,
    Sign.FEW_WORDS: -1.5,
    Sign.HEADING: -1.5,
    Sign.AFTER_ERROR: -2,
    Sign.CHAINED: -2.5,
    Sign.IN_GOOD_RUN: -10,
}

# The name of a pod's container, and the clock of most loggers.
_PREFIX = re.compile(
    r"^(?:\[base\] (?:logs: )?)?"
    r"(?:\[?(?:\d{2,4}[/-]\d\d[/-]\d\d[ T])?\d\d:\d\d:\d\d(?:[.,+]\d[\d.,:+]{0,15})?Z?\]?(?: {1,2}|$))?"
)
# Stack frames, lines with no letter, markers for machines, and the complaints of a login shell.
_NOISE = re.compile(
    r"\s*+(?:at [^\s(]++(?: ?\(|$)|at .*:\d++\)$|from \S+:\d|\S+:\d++:in [`']|\.\.\. \d+ more|[\W\d_]*+$"
    r"|\S*\w=\d++,\w++=\S*+$|\S*/\.(?:bashrc|bash_profile|profile): line )"
)
_PYTHON_FRAME = re.compile(r' {0,3}File ".*", line \d')
_ANY_EXCEPTION = re.compile(r"[\w.]++(?::|$)")
_EXCEPTION = re.compile(
    r"""\s*+(?:Caused by: |: |E  ++|Exception in thread "[^"]*+" )?"""
    r"((?:[\w$]++\.)*+(?=[A-Z])[\w$]*(?:\wError|Exception)(?:: .*|:?$)"
    r"|[\w.]+\.(?:errors?|exceptions?|exc)\.\w++: .*)"
)
# An exception, or any of the next five patterns, makes a line a candidate.
_ERROR_LEVEL = re.compile(
    r"\b(?:ERROR|ERR|FATAL|CRITICAL|SEVERE)\b(?!=)|[✖✗✘❌●]|^[\w.-]++: \(\d++\) "
    r"|(?i:\b(?:error|fatal|panic)(?: ?\[?[A-Z]*\d++\]?)?[:\]]|^\s*+error\b|\bpanicked\b)"
)
_FAILURE_WORD = re.compile(
    r"(?<![\w/.-])(?:fail(?:ed|ures?|ing|s)?|errors?|aborted|crashed|not ok)(?![\w/=-]|\.\w)", re.IGNORECASE
)
_TROUBLE = re.compile(
    r"\b(?:can ?not|(?:ca|could|did|does|is|was|wo)n.t|(?:could|did|does|do|is|are|was) not|unable|failed to|no such"
    r"|not (?:found|available|installed|defined|allowed|permitted|supported|in|an?)|no \w++ (?:\w++ )?(?:found|left)"
    r"|un(?:expected|defined|known|resolved|recogni[sz]ed|supported|authori[sz]ed|reachable|available|met|caught)"
    r"|invalid|illegal|missing|denied|refused|rejected|forbidden|expect(?:ed|ing)|exceed(?:ed|s)|violat(?:es|ion)"
    r"|timed out|too (?:many|long|large|few)|out of|mismatch|conflicts?|corrupt(?:ed)?|killed|segmentation fault"
    r"|must|assert(?:ion|ing)?|[45]\d\d\W{1,3}https?)\b",
    re.IGNORECASE,
)
# The operating system's own words, such as "Connection refused", which most programs pass on.
_SYSTEM_ERROR = re.compile("|".join(re.escape(os.strerror(number)) for number in errno.errorcode))
_SOURCE_POSITION = re.compile(r"\w\.[A-Za-z]\w{0,9}(?:: ?\d++[:, ]|\(\d++,\d++\))|^\s*+\d++:\d++\s|: line \d++: ")
# These patterns lower a candidate's score.
_DOUBTS = {
    Sign.HARMLESS: re.compile(
        r"\bwarn(?:ing)?s?\b(?!=)|Warning:|deprecat|\b(?:ignor|skipp|retry)(?:ed|ing)\b|[✓✔]|(?-i:\bPASSED\b)"
        r"|^\W*+(?:note|hint|debug|help|ok|pass(?:ed)?)\b|\b(?:ok|passed|success(?:ful(?:ly)?)?)\W*+$",
        re.IGNORECASE,
    ),
    Sign.ECHOED_COMMAND: re.compile(r"^(?:\$|\++) \S"),
    Sign.ADVICE: re.compile(
        r"(?:^|[.:!(\]] *+|please )(?:see|visit|refer to|re-?run|run with|try|this is|is the)\b"
        r"|\b(?:for (?:more|details|help|further)|above|log of)\b",
        re.IGNORECASE,
    ),
    Sign.EXIT_STATUS: re.compile(
        r"\bexit(?:ed)?(?: with)?:? ?(?:code|status|value|\d)|\d exit status|\bcommand\b.*\b(?:failed|exited)|non-?zero"
        r"|\b(?:error|errno|code|status) \(?\d{1,3}\)?\W*+$|(?-i:\bcode [A-Z_]++$)"
        r"|\(code \d{1,3}\)|: (?:exiting|giving up)(?: now)?\W*+$",
        re.IGNORECASE,
    ),
    Sign.TALLY: re.compile(
        r"(?<!line )\b\d++ (?:\w++ )?(?:errors?|fail(?:ed|ing|ures?)|problems?|passed)\b(?!: \w)"
        r"|\b(?:errors|failures|failed|pass)[:=] ?\d|\btotal time\b",
        re.IGNORECASE,
    ),
}
# Such as "Database Error in model orders" or "There was 1 failure:". The error itself is on the next line.
_HEADING = re.compile(
    r"\s*+[A-Z][a-z]++ Error(?: in .*)?$|.*\.\.\. ?(?:ERROR|FAIL(?:ED)?)$"
    r"|.*\b(?i:errors?|fail(?:ed|ures?)|exception|problems?|wrong)\b[^:]{0,40}:$"
)
_ANNOUNCEMENT = re.compile(r":\s*+$|^[\w.]++: (?:\d++ \w++ errors? for \S++|An error occurred while calling \S++)$")
_WORD = re.compile(r"[^\W\d_]{2,}")
_WORD_WITH_DIGIT = re.compile(r"\b[^\W\d]*+\d\w*+")


class Excerpt(NamedTuple):
    reason: str | None
    """The line that most likely says why the program failed. None if no line looks like an error."""
    lines: list[str]
    last_words: str = ""
    """A fallback for when `reason` is None: the last line that the last successful run did not print.

    Lines such as advice and exit statuses are passed over.
    """


def excerpt_of(output: Sequence[str], good_output: Sequence[str] = ()) -> Excerpt:
    """Picks the reason for a failure, and the lines around it, out of a program's output.

    `good_output` is what the same program printed when it last succeeded. Secrets must already be masked in both.
    """
    lines = _without_noise(output)[-LINES_SEARCHED:]
    usual = {_without_numbers(line) for line in _without_noise(good_output)}
    candidates = _candidates(lines, usual)
    scores = {position: _score(signs, len(lines) - 1 - position) for position, signs in candidates.items()}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    others = [at for at in ranked if _score(candidates[at], 0) > LEAST_SCORE]
    if ranked and scores[ranked[0]] > LEAST_SCORE:
        exception = _EXCEPTION.match(lines[ranked[0]])
        return Excerpt(exception[1] if exception else lines[ranked[0]].strip(), _around(lines, ranked[0], others))
    if not lines:
        return Excerpt(None, [])
    new = (at for at in reversed(range(len(lines))) if _without_numbers(lines[at]) not in usual)
    last = next((at for at in new if not any(_doubts(lines[at][:CHARACTERS_SEARCHED]))), len(lines) - 1)
    return Excerpt(None, _around(lines, last, others), lines[last].strip())


def needs_next_lines(first_line: str) -> bool:
    """Whether the first line of an exception's message only announces the error, as "2 validation errors" does."""
    return bool(_ANNOUNCEMENT.search(first_line[:CHARACTERS_SEARCHED]))


def _without_noise(output: Sequence[str]) -> list[str]:
    lines = (_PREFIX.sub("", line).rstrip() for line in output)
    return [line for line in lines if not _NOISE.match(line[:CHARACTERS_SEARCHED])]


def _without_numbers(line: str) -> str:
    return _WORD_WITH_DIGIT.sub("#", line[:CHARACTERS_SEARCHED])


def _score(signs: set[Sign], lines_to_end: int) -> float:
    """Returns a score that is higher the likelier an output line is the reason for the failure.

    `signs` are the clues found in the line. A line far from the end scores less, as the program went on after it.
    """
    return sum(WEIGHTS[sign] for sign in signs) - math.log(1 + lines_to_end / 5)


def _candidates(lines: list[str], usual: set[str]) -> dict[int, set[Sign]]:
    """Returns the output lines that could be an error, as a map from each line's index to the clues found in it.

    `usual` holds the lines of the last successful run, with their numbers removed.
    """
    found: dict[int, set[Sign]] = {}
    last_exception, in_stack = None, False
    for position, whole in enumerate(lines):
        line, after_stack = whole[:CHARACTERS_SEARCHED], in_stack
        # The source lines of a Python traceback often hold words such as "raise ValueError('invalid')".
        in_stack = bool(_PYTHON_FRAME.match(line)) or (in_stack and line.startswith("    "))
        before = found.get(position - 1, set())
        if in_stack or not (signs := set(_signs_of_error(line, Sign.HEADING in before, after_stack))):
            continue
        found[position] = signs
        signs.update(_doubts(line))
        if Sign.EXCEPTION in signs:
            if last_exception is not None and position - last_exception <= LINES_OF_CHAIN:
                found[last_exception].add(Sign.CHAINED)
            last_exception = last_exception if Sign.EXIT_STATUS in signs else position
        elif len(_WORD.findall(line)) < 4:
            signs.add(Sign.FEW_WORDS)
        if _HEADING.match(line):
            signs.add(Sign.HEADING)
        if _follows_from(before, signs):
            signs.add(Sign.AFTER_ERROR)
        if _without_numbers(line) in usual:
            signs.add(Sign.IN_GOOD_RUN)
    return found


def _follows_from(before: set[Sign], signs: set[Sign]) -> bool:
    """Whether an error line is probably just a consequence of an error on the previous line.

    `signs` are the clues found in the line, such as a log level of ERROR, and `before` those in the previous line.
    """
    if Sign.EXCEPTION in signs or before & {Sign.HEADING, Sign.HARMLESS, Sign.IN_GOOD_RUN}:
        return False
    return Sign.ERROR_LEVEL in signs & before or signs == before - {Sign.AFTER_ERROR}


def _signs_of_error(line: str, under_heading: bool, after_stack: bool) -> Iterator[Sign]:
    if _EXCEPTION.match(line) or (after_stack and _ANY_EXCEPTION.match(line)):
        yield Sign.EXCEPTION
    elif _ERROR_LEVEL.search(line):
        yield Sign.ERROR_LEVEL
    elif _FAILURE_WORD.search(line):
        yield Sign.FAILURE_WORD
    if _TROUBLE.search(line):
        yield Sign.TROUBLE
    if _SYSTEM_ERROR.search(line):
        yield Sign.SYSTEM_ERROR
    if _SOURCE_POSITION.search(line):
        yield Sign.SOURCE_POSITION
    if under_heading:
        yield Sign.UNDER_HEADING


def _doubts(line: str) -> Iterator[Sign]:
    yield from (sign for sign, pattern in _DOUBTS.items() if pattern.search(line))
    if is_only_an_exit(line):
        yield Sign.EXIT_STATUS


def _around(lines: list[str], best: int, others: list[int]) -> list[str]:
    """Returns the excerpt to show: the lines around index `best`, and the last lines of the output.

    Any room that is left goes to the other likely errors, at the indexes `others`.
    """
    unlike: dict[str, int] = {}
    for position in (best, *others):
        unlike.setdefault(_without_numbers(lines[position]), position)
    wanted = [range(best - LINES_BEFORE, best + LINES_AFTER + 1)]
    wanted += [range(len(lines) - LINES_OF_END, len(lines))]
    wanted += [range(position, position + 2) for position in list(unlike.values())[:EXCERPT_LINES]]
    wanted += [range(best - reach, best + reach + 1) for reach in range(EXCERPT_LINES)]
    chosen: set[int] = set()
    for span in wanted:
        more = chosen | {position for position in span if 0 <= position < len(lines)}
        if len(_with_gaps(lines, more)) <= EXCERPT_LINES:
            chosen = more
    return _with_gaps(lines, chosen)


def _with_gaps(lines: list[str], positions: set[int]) -> list[str]:
    shown: list[str] = []
    for position in sorted(positions):
        shown += [GAP, lines[position]] if shown and position - 1 not in positions else [lines[position]]
    return shown

"""Shortens a message to a chat service's size limit.

The cut is made before the message is converted to the service's markup, so it cannot break that markup.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from alerting.chat.markup import Message, Span

SHORTEST_PRE = 600
GAP = "[…]"


def shorten(message: Message, fits: Callable[[Message], bool]) -> Message:
    """Returns the message, shortened until `fits` accepts it.

    The middle of each `pre` block is cut first. If that is not enough, the end of the message is cut too.
    """
    if fits(message):
        return message
    length = sum(len(span.text) for span in message)
    room = _largest(range(SHORTEST_PRE, length), lambda room: fits(_with_short_pres(message, room)))
    short = _with_short_pres(message, room)
    if fits(short):
        return short
    return _beginning(short, _largest(range(length), lambda room: fits(_beginning(short, room))))


def _largest(lengths: range, fits: Callable[[int], bool]) -> int:
    """Returns the largest length in `lengths` that `fits` accepts, or the smallest length if it accepts none."""
    return lengths.start + max(0, bisect_left(lengths, True, key=lambda room: not fits(room)) - 1)


def _with_short_pres(message: Message, room: int) -> Message:
    return [replace(span, text=_without_middle(span.text, room)) if span.pre else span for span in message]


def _without_middle(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    # Long lines go first, so that an exception with a huge message still shows its name.
    half = room // 4
    text = "\n".join(line[:half] + GAP + line[-half:] if len(line) > 2 * half else line for line in text.split("\n"))
    if len(text) <= room:
        return text
    head, tail = text[: room // 5].rpartition("\n")[0], text[-room * 4 // 5 :].partition("\n")[2]
    return "\n".join(filter(None, [head, GAP, tail]))


def _beginning(message: Message, room: int) -> Message:
    """Returns the message cut to its first `room` characters.

    So that they are not lost, the mentions and the last code block from the removed part are appended.
    """
    kept: list[Span] = []
    for position, span in enumerate(message):
        if len(span.text) > room:
            whole = span.pre or span.who
            rest = message[position:]
            mentions = [part for later in rest if later.who for part in (Span(" "), later)]
            last_pre = [later for later in rest if later.pre][-1:]
            cut = [replace(span, text=span.text[:room])] if room and not whole else []
            return [*kept, *cut, Span(f" {GAP}"), *mentions, *last_pre]
        kept.append(span)
        room -= len(span.text)
    return kept

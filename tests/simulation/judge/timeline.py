"""The circumstances of each refresh: the time, the config, the silences, and what can be reached."""

from enum import IntEnum
from typing import NamedTuple

from tests.simulation.teams import Config

MINUTE, HOUR = 60, 3600
SLACK = 30
"""Seconds by which the service's steps within one refresh may precede the moment at which the judge looks."""
RETRY_WITHIN = MINUTE
"""After a chat is back, the outbox has this long to notice."""


class Sure(IntEnum):
    """`MAYBE` is for what the rule leaves open, or the service cannot know. A page is then allowed, not demanded."""

    NO = 0
    MAYBE = 1
    YES = 2


NO, MAYBE, YES = Sure


class Look(NamedTuple):
    time: float
    clock: float
    """What the service's own clock shows."""
    config: Config
    silences: list
    channels_down: frozenset
    blind: bool = False
    """No replica can read Airflow. As long as one can, the service is not blind."""
    has_never_read: bool = False
    """The replica has just started. It gives Airflow a while to answer before it calls itself blind."""
    since_the_refresh: float = 0
    """The seconds for which the service has gone on stepping."""
    stale: bool = False
    """The step was taken by a standby that had just taken over, before its own next refresh."""

    @property
    def sees_airflow(self):
        return not self.blind and not self.stale


class Timeline:
    def __init__(self):
        self.look = None
        self.looked_before = 0
        self.fast_time = 0
        """Passes like the real time, and also by each jump of the service's clock, which may make a timer run out."""
        self.disturbed_at = 0
        """When the clock last jumped. The service's timers may start again from then."""
        self._delays = {}

    @property
    def now(self):
        return self.look.time

    def move_to(self, look):
        before, self.look = self.look or look, look
        self.looked_before = before.time
        jump = abs((look.clock - look.time) - (before.clock - before.time))
        self.fast_time += look.time - before.time + jump
        if jump > 1:
            self.disturbed_at = look.time
        for silence in look.silences:
            silence.has_ended |= look.clock >= silence.ends

        # A delay is kept for one look past its end, since that is when the late messages arrive.
        self._delays = {channel: span for channel, span in self._delays.items() if span[1] > before.time}
        for channel in look.channels_down:
            self._delays[channel] = self._delays.get(channel, (before.time,))[0], look.time + RETRY_WITHIN

    def written_from(self, channel):
        """The earliest time at which a message that arrives in the channel now can have been written."""
        return self._delays.get(channel, (self.now,))[0]

    def can_deliver_to(self, channel):
        return self._delays.get(channel, (0, 0))[1] <= self.now

    @property
    def anything_is_delayed(self):
        return bool(self._delays)

    def a_silence_has_only_just_ended(self):
        """Since the refresh. The rule gives the service until the next one."""
        look = self.look
        return any(0 <= look.clock - silence.ends < look.since_the_refresh for silence in look.silences)

    def silences(self):
        """Each silence and maintenance window that is in force, and how sure that is."""
        clock = self.look.clock
        for silence in self.look.silences:
            if clock < silence.ends and (silence.starts <= clock or self.disturbed_at):
                yield silence, MAYBE if silence.has_ended or clock < silence.starts else YES
        yield from ((window, YES) for window in self.look.config.windows if window.span.includes(clock))

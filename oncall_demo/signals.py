import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for number in _STOPS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal ends the block at any point, and is no fault."""
    for number in _STOPS:
        signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt):
        yield

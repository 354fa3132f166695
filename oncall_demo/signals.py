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
    """Lets Ctrl-C, SIGTERM or a closed terminal end the `with` block at any point, without an error."""
    for number in _STOPS:
        signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt):
        yield

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_AGAIN_AFTER = 1


def _is_cleaning_up() -> bool:
    error = sys.exc_info()[1]
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _report_unless_interrupt(dropped: "sys.UnraisableHookArgs") -> None:
    if dropped.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(dropped)


def _interrupt(*_: object) -> None:
    # A finalizer or an extension module can drop the exception, so try again until the clean-up has begun.
    sys.unraisablehook = _report_unless_interrupt
    signal.signal(signal.SIGALRM, _interrupt)
    signal.alarm(_AGAIN_AFTER)
    # A second Ctrl-C must not cut the clean-up short.
    if not _is_cleaning_up():
        raise KeyboardInterrupt


@contextmanager
def until_stopped() -> Iterator[None]:
    """Lets Ctrl-C, SIGTERM or a closed terminal end the `with` block at any point, without an error."""
    for number in _STOPS:
        signal.signal(number, _interrupt)
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        if signal.getsignal(signal.SIGALRM) is _interrupt:
            for number in (*_STOPS, signal.SIGALRM):
                signal.signal(number, signal.SIG_IGN)

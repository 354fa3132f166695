"""Tunes Python's garbage collector and glibc's allocator, to keep a long-running process small and fast."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BUFFER = 256 * 1024
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def importing() -> Iterator[None]:
    """Turns garbage collection off for a block of imports, and exempts their objects from later collections.

    Collecting would take a third of a short command's time.
    """
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()


def tune_memory() -> None:
    """Makes garbage collection rarer, and stops each thread from keeping freed memory.

    Call this once, before any thread starts.
    """
    # By default, the rows read in each refresh trigger full collections, which take a fifth of the refresh's time.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if _GLIBC:
        # By default, each thread keeps as much memory as the largest /metrics response that it has handled.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE_BUFFER)


def release_free_memory() -> None:
    """Returns the memory that this process has freed to the operating system. Does nothing without glibc."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)

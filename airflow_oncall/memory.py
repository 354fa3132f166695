"""Settings of the garbage collector and the allocator, for a process that runs for months."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BUFFER = 256 * 1024


def tune_memory() -> None:
    """Call it once, before any thread starts."""
    # By default the rows of each refresh set off full collections, which take a fifth of its time.
    gc.freeze()
    gc.set_threshold(100_000)
    if _GLIBC:
        # By default each thread keeps the megabytes of the largest text of gauges that it has handled.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE_BUFFER)


def release_free_memory() -> None:
    """Gives the system back what a refresh has used and freed."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)

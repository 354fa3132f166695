"""Settings of the garbage collector and the allocator for a process that runs for months."""

import ctypes
import gc
import platform

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BUFFER = 256 * 1024


def tune_memory() -> None:
    """Call it once, before any thread starts."""
    # By default the rows of each refresh set off full collections, which take a fifth of its time.
    gc.freeze()
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":
        # By default each thread keeps the megabytes of the largest text of gauges that it has handled.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BUFFER)

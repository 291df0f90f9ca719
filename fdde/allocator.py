"""Keeping freed memory in the process, for commands that run the same large computation many times."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """glibc gives XLA's scratch buffer back after every call, and faulting it in again can double a CPU step.

    This is process-wide, so commands call it and the library does not. Call it before threads start.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # the other arenas map every block above 64 MB regardless
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)

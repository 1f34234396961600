"""Keeps freed memory in the process, since every iteration needs the same tensors again.

By default glibc gives large blocks back to the system, and faulting them in again can cost a tenth
of a run's time.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
LARGEST_KEPT_BLOCK = 32 * 2**20  # the most that glibc allows


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, 4 * LARGEST_KEPT_BLOCK)

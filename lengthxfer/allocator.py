"""Stops glibc from handing a step's scratch memory back to the system after every step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Without this, a CPU step spends about a third of its time on fresh pages.

    It affects the whole process, so only commands call it, before JAX starts its threads.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)  # Other arenas map large blocks whatever the setting.
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # Never: a step of BERT frees gigabytes.

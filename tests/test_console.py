import platform
import subprocess
import sys

import pytest

# In a process of its own, since the setting can't be undone. The block is never touched.
PROGRAM = """
import ctypes
from lengthxfer import console

libc = ctypes.CDLL(None)
libc.sbrk.restype = libc.malloc.restype = ctypes.c_void_p
console.keep_freed_memory()
heap_end = libc.sbrk(None)
libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(3 << 30))))
print(round((libc.sbrk(None) - heap_end) / 2**30))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has the setting")
def test_gigabytes_that_a_step_frees_stay_in_the_heap():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "3\n"

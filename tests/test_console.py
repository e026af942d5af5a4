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


# A cell's process imports this file again, and so finds the task.
CELL = """
import ctypes
import os
import threading
import types

from lengthxfer import config
from lengthxfer.sweeps import runner

libc = ctypes.CDLL(None)
libc.sbrk.restype = libc.malloc.restype = ctypes.c_void_p
os.sched_getaffinity = lambda process: range(int(os.environ["CORES"]))


def allocate_in_threads(config, workdir):
    blocks, all_alive = [], threading.Barrier(4)

    def allocate():
        blocks.append(libc.malloc(ctypes.c_size_t(200 << 20)))
        all_alive.wait()

    threads = [threading.Thread(target=allocate) for _ in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    return {"in_heap": sum(block < libc.sbrk(None) for block in blocks)}


runner.TASKS["classify"] = types.SimpleNamespace(run=allocate_in_threads)
if __name__ == "__main__":
    print(runner.train(runner.Cell(config.default_config("classify"), None), "unused")["in_heap"])
"""

pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="only glibc has the setting"
)


@pytest.mark.parametrize(("cores", "share_the_heap"), [(2, True), (16, False)])
def test_a_cells_threads_share_the_heap_only_on_few_cores(
    cores, share_the_heap, tmp_path, monkeypatch
):
    monkeypatch.setenv("CORES", str(cores))
    (tmp_path / "cell.py").write_text(CELL)
    in_heap = subprocess.check_output([sys.executable, tmp_path / "cell.py"], text=True)
    assert (in_heap == "4\n") == share_the_heap


def test_gigabytes_that_a_step_frees_stay_in_the_heap():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "3\n"

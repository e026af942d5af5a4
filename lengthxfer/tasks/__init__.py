"""Whole experiments: a config goes in, and results.json comes out. Internal.

Each task's module has `check(config)`, which refuses what can't run, and `run(config, folder)`.
Those that train a classifier also take `save_model`, and the transfer task has further options.
"""

from etils import epy

with epy.lazy_imports():  # They load JAX, which --help should not wait for.
    from lengthxfer.tasks import classify, pretrain, transfer

TASKS = {"transfer": transfer, "classify": classify, "pretrain": pretrain}

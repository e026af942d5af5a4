"""Whole experiments: a config goes in, results come out. Internal."""

import importlib
from types import ModuleType


def named(task: str) -> ModuleType:
    """The module with a task's `check(config)` and `run(config, folder)`."""
    return importlib.import_module(f"{__name__}.{task}")

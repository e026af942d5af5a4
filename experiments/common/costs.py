"""The time and peak memory of a whole command, in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import flatten
from lengthxfer.flags import load_config


def command_cost(module: str, *arguments: object, cache: str | None = None) -> dict[str, float]:
    """Runs `python -m MODULE`, with `cache` in place of the user's cache folder if it is given."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | ({"LENGTHXFER_CACHE": cache} if cache else {})
    started = time.monotonic()
    process = subprocess.Popen(command, stdout=sys.stderr, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": time.monotonic() - started, "peak_gigabytes": peak_bytes / 1e9}


def run_cost(
    base: str, config: ConfigDict, cache: str | None = None
) -> tuple[dict[str, Any], dict[str, float]]:
    """Trains a variant of the config `base` from the start. Returns its results and its cost."""
    shipped, wanted = flatten(load_config(base).to_dict()), flatten(config.to_dict())
    flags = [f"--config.{key}={value}" for key, value in wanted.items() if value != shipped[key]]
    with tempfile.TemporaryDirectory() as folder:
        cost = command_cost(
            "lengthxfer.main", f"--config={base}", f"--workdir={folder}", *flags, cache=cache
        )
        return json.loads(Path(folder, "results.json").read_text()), in_minutes(cost)


def in_minutes(cost: dict[str, float]) -> dict[str, float]:
    return {"minutes": cost["seconds"] / 60, "peak_gigabytes": cost["peak_gigabytes"]}


def format_seconds(seconds: float) -> str:
    return f"{seconds:.{1 if seconds < 10 else 0}f} s"

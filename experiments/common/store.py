"""Runs of the main command, kept as small JSON files from which tables are rebuilt."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lengthxfer.flags import load_config
from lengthxfer.tasks import workdir

RESULTS = Path(__file__).parent / "results"
POLARITY_TASKS = [
    (name, direction)
    for name in ("mov_en", "res_en", "mov_ko")
    for direction in ("long_to_short", "short_to_long")
]


def run(config_name: str, overrides: dict[str, Any]) -> tuple[dict[str, Any], Path]:
    """The results and workdir of a run, which is trained unless `runs/` has it already."""
    config = load_config(config_name)
    config.update_from_flattened_dict(overrides)
    folder = workdir.default_folder(config)
    if not (folder / workdir.RESULTS).exists():
        flags = [f"--config.{key}={value}" for key, value in overrides.items()]
        command = [sys.executable, "-m", "lengthxfer.main", f"--config={config_name}", *flags]
        cost = measured(command)
        (folder / "cost.json").write_text(json.dumps(cost))
    return json.loads((folder / workdir.RESULTS).read_text()), folder


def measured(command: Sequence[str]) -> dict[str, float]:
    started = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"minutes": (time.monotonic() - started) / 60, "peak_gigabytes": peak_bytes / 1e9}


def cost(folder: Path) -> dict[str, float]:
    """The time and peak memory of the whole command that `run` started."""
    return json.loads((folder / "cost.json").read_text())


def has_overrides() -> bool:
    """Then the script's output is not the docs', and a `Table`'s cells don't belong in it."""
    return any(argument.startswith("--config.") for argument in sys.argv)


class Table:
    """Cells by name in `results/NAME.json`. Delete a cell, or the file, to compute it again."""

    def __init__(self, name: str) -> None:
        self._path = RESULTS / f"{name}.json"
        self._cells = json.loads(self._path.read_text()) if self._path.exists() else {}

    def cell(self, compute: Any, *arguments: Any) -> dict[str, Any]:
        """`compute(*arguments)`, unless it is stored. Its values are numbers or lists of them."""
        key = " ".join(map(str, arguments))
        if key not in self._cells:
            values = compute(*arguments)
            self._cells[key] = {name: np.round(x, 4).tolist() for name, x in values.items()}
            lines = (f" {json.dumps(key)}: {json.dumps(x)}" for key, x in self._cells.items())
            self._path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return self._cells[key]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown, with floats to three places."""
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print()

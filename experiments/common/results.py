"""A script's results file: its tables and figures, and when, where and by what they were made."""

import dataclasses
import datetime
import functools
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from lengthxfer.fitting.run_record import git_commit
from lengthxfer.storage import atomic_file, file_sha256

FOLDER = Path(__file__).parents[1] / "results"
FIGURES = Path(__file__).parents[2] / "docs/figures"

Origin = dict[str, str]  # The "Date", "Commit" and "Hardware" of a run or a measurement.


@dataclasses.dataclass
class Report:
    """What a script has made so far.

    Attributes:
        tables: Those that a page may show, in Markdown.
        further: Those that only its file holds, such as a plot's numbers.
        origins: Of every run and measurement that it read. A resumed script has several.
    """

    tables: list[str] = dataclasses.field(default_factory=list)
    figures: list[Path] = dataclasses.field(default_factory=list)
    further: list[str] = dataclasses.field(default_factory=list)
    origins: list[Origin] = dataclasses.field(default_factory=list)


report = Report()


def write(name: str, command: str) -> None:
    """Writes the report to `results/NAME.md`, and its figures to the docs."""
    origins, lines = report.origins or [origin()], [f"- Command: `{command}`"]
    for field in "Date", "Commit", "Hardware":
        values = sorted({each.get(field, "not recorded") for each in origins})
        lines.append(f"- {field}: {'; '.join(values)}")
    for figure in report.figures:
        shutil.copyfile(figure, FIGURES / figure.name)
        lines.append(f"- Figure: `docs/figures/{figure.name}`, SHA-256 {file_sha256(figure)}")
    further = ["## Further numbers", *report.further] if report.further else []
    blocks = [f"# {name}", "\n".join(lines), *report.tables, *further]
    with atomic_file(FOLDER / f"{name}.md") as file:
        file.write("\n\n".join(blocks).encode() + b"\n")
    print(f"Wrote {FOLDER / name}.md", file=sys.stderr)


def origin() -> Origin:
    """Describes today, this checkout and this machine."""
    return {"Date": datetime.date.today().isoformat(), "Commit": _commit(), "Hardware": _hardware()}


@functools.cache
def _commit() -> str:
    return re.sub(r"^(\w{7})\w+", r"\1", git_commit() or "not a checkout")


@functools.cache
def _hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    # Asking here would make this process hold the accelerator that its runs need.
    ask = "import jax; print(jax.device_count(), 'x', jax.devices()[0].device_kind)"
    devices = subprocess.run([sys.executable, "-c", ask], capture_output=True, text=True).stdout
    processor = named[1] if named else platform.machine()
    return f"{processor}, cores: {cores}, JAX devices: {devices.strip() or 'not recorded'}"

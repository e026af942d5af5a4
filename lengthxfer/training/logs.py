"""What a run shows while it trains: a progress bar, JSON Lines and TensorBoard events."""

import contextlib
import json
import logging
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
from etils import epath

from lengthxfer.storage import atomic_file, is_remote
from lengthxfer.terminal import progress_bar
from lengthxfer.training import hosts, profiling
from lengthxfer.training.devices import Devices
from lengthxfer.training.progress import ACCURACY, Progress, Work

_METRICS = "metrics.jsonl"
_log = logging.getLogger(__name__)


class Diverged(Exception):
    """The loss or the weights are no longer finite."""


def read_metrics(folder: epath.Path) -> list[dict[str, Any]]:
    """Returns the lines of a run's log, without any that a crash has torn."""
    path, records = folder / _METRICS, []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):
            records.append(json.loads(line))
    return records


class TrainingLog:
    """Collects the steps' metrics on the devices, and fetches and writes them in bulk.

    The steps of one fetch share their rates. Only the leading process writes, and it shows
    progress if logging is at INFO.
    """

    def __init__(
        self, folder: epath.Path, title: str, progress: Progress, max_steps: int, devices: Devices
    ) -> None:
        self._title, self._progress, step = title, progress, progress.step
        self._files = _LogFiles(folder, step) if hosts.is_leader() else None
        # A finished run is only restored.
        shown = hosts.is_leader() and _log.isEnabledFor(logging.INFO) and step < max_steps
        if shown and step:
            _log.info("%s: continuing after step %d", title, step)
        self._bar = progress_bar(title, max_steps, "steps", done=step, shown=shown)
        own = devices.members[len(devices.members) * jax.process_index() // jax.process_count()]
        count = jax.process_count() if own.platform == "cpu" else len(devices.members)
        self._peak = count * profiling.peak_flops(own) if step < max_steps else 0
        self._unwritten: list[tuple[int, Mapping[str, Any]]] = []

    def start_stage(self, name: str) -> None:
        self._stage, self._is_warm = name, False
        self._since, self._waited = time.monotonic(), 0.0

    @contextlib.contextmanager
    def waiting_for_input(self) -> Iterator[None]:
        """Counts the block's time as waiting, unless the devices were still busy at its end."""
        started = time.monotonic()
        yield
        if not self._unwritten or self._unwritten[-1][1]["loss"].is_ready():
            self._waited += time.monotonic() - started

    def add(self, step: int, metrics: Mapping[str, jax.Array]) -> None:
        """Takes a step's metrics, without waiting for them."""
        self._unwritten.append((step, metrics))
        if not self._is_warm:  # The first step of a stage compiles, and stays out of the rates.
            self._since, self._waited, self._is_warm = time.monotonic(), 0.0, True

    def write_all_but_the_last(self) -> None:
        """Leaves the newest step to run while the host writes."""
        self._fetch(len(self._unwritten) - 1, None)

    def write_all(self, more: Callable[[], dict[str, float]] | None = None) -> None:
        """Waits for every step. `more` gives further metrics of the last, and is not timed."""
        self._fetch(len(self._unwritten), more)

    def write(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        if self._files:
            self._files.write(step, stage, metrics)
            status = f"loss {metrics['loss']:.3f}, {metrics['tokens_per_second']:,.0f} tokens/s"
            self._bar.set_description_str(f"{self._title}, {stage}", refresh=False)
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(step - self._bar.n)

    def end_stage(self, max_steps: int) -> None:
        progress, metrics = self._progress, self._progress.best_metrics
        self._bar.total -= max_steps - progress.stage_step
        if metrics and not self._bar.disable:
            name = ACCURACY if ACCURACY in metrics else next(iter(metrics))
            self._bar.write(
                f"{self._title}, {self._stage}: {name.replace('_', ' ')} {metrics[name]:.3f} "
                f"at step {progress.best_step} of {progress.stage_step}",
                file=sys.stderr,
            )

    def flush(self) -> None:
        if self._files:
            self._files.flush()

    def close(self) -> None:
        self._bar.close()
        if self._files:
            self._files.close()

    def _fetch(self, count: int, more: Callable[[], dict[str, float]] | None) -> None:
        if count < 1:
            return
        fetched, self._unwritten = jax.device_get(self._unwritten[:count]), self._unwritten[count:]
        now = time.monotonic()
        lines = {step: {name: float(x) for name, x in each.items()} for step, each in fetched}
        for step, line in lines.items():
            if not math.isfinite(line["loss"]):
                raise Diverged(f"the loss is {line['loss']} at step {step}")
        tokens, operations = (
            sum(x.pop(key) for x in lines.values()) for key in ("tokens", "flops")
        )
        work = Work(tokens, operations / self._peak, now - self._since, self._waited)
        self._progress.work += work
        if more:
            lines[max(lines)] |= more()
        # Validation is not timed. Writing is, as part of the steps that it overlaps with.
        self._since, self._waited = time.monotonic() if more else now, 0.0
        for step, line in lines.items():
            self.write(step, self._stage, line | work.rates())


class _LogFiles:
    """Continues after `step`, forgetting what an interrupted run logged beyond it.

    A bucket can't be appended to, so its logs grow locally and are uploaded at each flush.
    """

    def __init__(self, folder: epath.Path, step: int) -> None:
        self._stack = contextlib.ExitStack()
        self._bucket = folder if is_remote(folder) else None
        self._folder = Path(
            self._stack.enter_context(tempfile.TemporaryDirectory()) if self._bucket else folder
        )
        self._stack.callback(self._upload)
        kept = [line for line in read_metrics(folder) if line["step"] <= step]
        with atomic_file(self._folder / _METRICS) as file:
            file.writelines(json.dumps(line).encode() + b"\n" for line in kept)
        self._lines = self._stack.enter_context((self._folder / _METRICS).open("a", buffering=1))
        events = _tensorboard().SummaryWriter(str(self._folder), purge_step=step + 1)
        self._events = self._stack.enter_context(events)

    def write(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        self._lines.write(json.dumps({"step": step, "stage": stage, **metrics}) + "\n")
        for name, value in metrics.items():
            self._events.add_scalar(f"{stage}/{name}", value, step)

    def flush(self) -> None:
        self._events.flush()
        self._upload()

    def close(self) -> None:
        self._stack.close()

    def _upload(self) -> None:
        if self._bucket:
            for path in self._folder.iterdir():
                (self._bucket / path.name).write_bytes(path.read_bytes())


def _tensorboard() -> Any:
    """Imports tensorboardX without the PyTorch that it wants for a type hint, and saves seconds."""
    is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        import tensorboardX
    finally:
        if is_hidden:
            del sys.modules["torch"]
    return tensorboardX

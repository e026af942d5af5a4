"""What a run shows while it trains: a progress bar, JSON Lines and TensorBoard events."""

import contextlib
import json
import logging
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etils import epath

from lengthxfer.progress_bar import ProgressBar
from lengthxfer.storage import atomic_file, is_remote
from lengthxfer.training import hosts

_METRICS = "metrics.jsonl"
_log = logging.getLogger(__name__)


def read_metrics(folder: epath.Path) -> list[dict[str, Any]]:
    """Returns the lines of a run's log, without any that a crash has torn."""
    path, records = folder / _METRICS, []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):
            records.append(json.loads(line))
    return records


class TrainingLog:
    """Logs a training. Only the leading process writes; it shows progress if logging is at INFO."""

    def __init__(self, folder: epath.Path, title: str, step: int, most_steps: int) -> None:
        self._title = title
        self._is_shown = hosts.is_leader() and _log.isEnabledFor(logging.INFO)
        self._files = _LogFiles(folder, step) if hosts.is_leader() else None
        if self._is_shown and 0 < step < most_steps:
            _log.info("%s: continuing after step %d", title, step)
        is_finished = step == most_steps  # Such a run is only restored.
        self._bar = ProgressBar(
            title, most_steps, "steps", done=step, shown=self._is_shown and not is_finished
        )

    def write(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        if not self._files:
            return
        self._files.write(step, stage, metrics)
        rate = metrics.get("tokens_per_second")
        status = f"loss {metrics['loss']:.3f}" + (f", {rate:.0f} tokens/s" if rate else "")
        self._bar.advance(step - self._bar.done, f"{self._title}, {stage}", status)

    def end_stage(
        self, stage: Mapping[str, Any], metrics: Mapping[str, float], most_steps: int
    ) -> None:
        if self._is_shown and metrics:
            self._bar.total -= most_steps - stage["steps"]
            name, value = next(iter(metrics.items()))
            self._bar.write(
                f"{self._title}, {stage['name']}: {name.replace('_', ' ')} {value:.3f} "
                f"at step {stage['best_step']} of {stage['steps']}"
            )

    def flush(self) -> None:
        if self._files:
            self._files.flush()

    def close(self) -> None:
        self._bar.close()
        if self._files:
            self._files.close()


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

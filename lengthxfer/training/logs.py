"""What a run shows while it trains: a progress bar, JSON Lines and TensorBoard events."""

import contextlib
import json
import logging
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tqdm
from etils import epath

from lengthxfer.storage import atomic_file, is_remote
from lengthxfer.training import hosts

_METRICS = "metrics.jsonl"
_log = logging.getLogger(__name__)


def read_metrics(folder: epath.Path) -> list[dict[str, Any]]:
    """The lines of a run's log, without any that a crash has torn."""
    path, records = folder / _METRICS, []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):
            records.append(json.loads(line))
    return records


class TrainingLog:
    """Only the leading process writes, and it shows a bar only if the logger is at INFO."""

    def __init__(self, folder: epath.Path, title: str, step: int, most_steps: int) -> None:
        self._title = title
        self._is_shown = hosts.is_leader() and _log.isEnabledFor(logging.INFO)
        self._files = _LogFiles(folder, step) if hosts.is_leader() else None
        if self._is_shown and 0 < step < most_steps:
            _log.info("%s: continuing after step %d", title, step)
        self._bar = tqdm.tqdm(
            desc=title,
            initial=step,
            total=most_steps,
            leave=False,
            disable=not self._is_shown or step == most_steps,  # A finished run is only restored.
            mininterval=0.2 if sys.stderr.isatty() else 30,  # A log file gets few redraws.
            maxinterval=60,
            bar_format="{desc} {bar} {n}/{total} steps, at most {remaining} left{postfix}",
        )

    def write(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        if not self._files:
            return
        self._files.write(step, stage, metrics)
        rate = metrics.get("tokens_per_second")
        status = f"loss {metrics['loss']:.3f}" + (f", {rate:.0f} tokens/s" if rate else "")
        self._bar.set_description_str(f"{self._title}, {stage}", refresh=False)
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(step - self._bar.n)

    def end_stage(
        self, stage: Mapping[str, Any], metrics: Mapping[str, float], most_steps: int
    ) -> None:
        if self._is_shown and metrics:
            self._bar.total -= most_steps - stage["steps"]
            name, value = next(iter(metrics.items()))
            self._bar.write(
                f"{self._title}, {stage['name']}: {name.replace('_', ' ')} {value:.3f} "
                f"at step {stage['best_step']} of {stage['steps']}",
                file=sys.stderr,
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
        self._events = self._stack.enter_context(_event_writer(self._folder, step + 1))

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


def _event_writer(folder: Path, first_step: int) -> Any:
    """tensorboardX imports any PyTorch that it finds, for a type hint. That takes seconds."""
    is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        import tensorboardX
    finally:
        if is_hidden:
            del sys.modules["torch"]
    return tensorboardX.SummaryWriter(str(folder), purge_step=first_step)

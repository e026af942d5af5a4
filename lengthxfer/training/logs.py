"""What a run shows while it trains: a progress bar, JSON Lines and TensorBoard events."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import tensorboardX
import tqdm

from lengthxfer.storage import atomic_file


class TrainingLog:
    def __init__(self, folder: Path, title: str, step: int, most_steps: int) -> None:
        """Continues after `step`, forgetting what an interrupted run logged beyond it."""
        path = folder / "metrics.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        with atomic_file(path) as file:
            file.writelines(line + b"\n" for line in lines if json.loads(line)["step"] <= step)
        self._lines = path.open("a", encoding="utf-8", buffering=1)
        self._events = tensorboardX.SummaryWriter(str(folder), purge_step=step + 1)
        self._title = title
        on_terminal = sys.stderr.isatty()
        self._bar = tqdm.tqdm(
            desc=title,
            initial=step,
            total=most_steps,
            leave=False,
            mininterval=0.2 if on_terminal else 30,  # A log file gets few redraws.
            maxinterval=60,
            bar_format="{desc} {bar} {n}/{total} steps, at most {remaining} left{postfix}",
        )

    def write(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        self._lines.write(json.dumps({"step": step, "stage": stage, **metrics}) + "\n")
        for name, value in metrics.items():
            self._events.add_scalar(f"{stage}/{name}", value, step)
        self._bar.set_description_str(f"{self._title}, {stage}", refresh=False)
        if "loss" in metrics:
            self._bar.set_postfix_str(f"loss {metrics['loss']:.3f}", refresh=False)
        self._bar.update(step - self._bar.n)

    def end_stage(self, summary: str, steps_saved: int) -> None:
        self._bar.total -= steps_saved
        self._bar.write(f"{self._title}, {summary}", file=sys.stderr)

    def flush(self) -> None:
        self._events.flush()

    def close(self) -> None:
        self._bar.close()
        self._events.close()
        self._lines.close()

"""Progress on standard error: a bar on a terminal, and a plain line now and then in a log."""

import sys
import time
from typing import Self

import tqdm

_SECONDS_BETWEEN_LINES = 30


class ProgressBar:
    """Shows how much of `total` is done, and the time left at the measured rate."""

    def __init__(self, title: str, total: int, unit: str, *, shown: bool, done: int = 0) -> None:
        self.total, self.done = total, done
        self._title, self._unit, self._shown, self._first = title, unit, shown, done
        self._started = self._written = time.monotonic()
        self._bar = tqdm.tqdm(
            desc=title,
            initial=done,
            total=total,
            leave=False,
            disable=not (shown and sys.stderr.isatty()),
            bar_format=f"{{desc}} {{bar}} {{n}}/{{total}} {unit}, at most {{remaining}} left"
            "{postfix}",
        )

    def advance(self, count: int, title: str = "", status: str = "") -> None:
        self.done += count
        self._bar.total = self.total
        self._bar.set_description_str(title or self._title, refresh=False)
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(count)
        now = time.monotonic()
        if self._bar.disable and count and now - self._written >= _SECONDS_BETWEEN_LINES:
            seconds = (self.total - self.done) * (now - self._started) / (self.done - self._first)
            left = f"at most {tqdm.tqdm.format_interval(seconds)} left"
            details = [f"{self.done}/{self.total} {self._unit}", left, status]
            self.write(f"{title or self._title}: {', '.join(filter(None, details))}")
            self._written = now

    def write(self, line: str) -> None:
        if self._shown:
            self._bar.write(line, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

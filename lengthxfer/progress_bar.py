"""Progress on standard error: a bar on a terminal, and a plain line now and then in a log."""

import io
import sys

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 30


def progress_bar(title: str, total: int, unit: str, *, shown: bool, done: int = 0) -> tqdm:
    """Shows how much of `total` is done, and the time left at the measured rate."""
    counts = f"{{n}}/{{total}} {unit}, at most {{remaining}} left{{postfix}}"
    options = {"desc": title, "total": total, "initial": done, "disable": not shown, "leave": False}
    if sys.stderr.isatty():
        return tqdm(bar_format="{desc} {bar} " + counts, **options)
    return tqdm(
        bar_format="{desc}: " + counts,
        file=_Lines(),
        delay=_SECONDS_BETWEEN_LINES,
        mininterval=_SECONDS_BETWEEN_LINES,
        miniters=1,
        position=0,  # Or it would move the cursor when another bar is open.
        **options,
    )


class _Lines(io.TextIOBase):
    """Gives each of tqdm's redrawings a line of its own, without the carriage returns."""

    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr)
        return len(text)

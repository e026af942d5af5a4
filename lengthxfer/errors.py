"""The exceptions that commands report as a single line, and the limits on input."""

from collections.abc import Sequence

# Beyond these, input is refused. They lie far above real use, and usually mean a misread file.
MAX_CHARACTERS = 20_000_000  # In one text: over three million words.
MAX_CLASSES = 1000
TEXT_TOO_LONG = f"a text is over the limit of {MAX_CHARACTERS:,} characters; split it"


class UserError(ValueError):
    """A problem that the user can fix. The message names the cause and the remedy."""


class Terminated(Exception):
    """The process got SIGTERM, and stopped cleanly."""


def quoted(values: Sequence[str], most: int = 8) -> str:
    """Lists the first few values in quotes, shortened to fit in a message."""
    shown = [repr(value if len(value) <= 30 else f"{value[:27]}...") for value in values[:most]]
    return ", ".join([*shown, "..."] if len(values) > most else shown)

"""The exceptions that commands report as a single line."""


class UserError(ValueError):
    """A problem that the user can fix. The message names the cause and the remedy."""


class Terminated(Exception):
    """Training got SIGTERM, and has saved a checkpoint."""

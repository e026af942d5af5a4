"""The one exception that commands report as a single line."""


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""

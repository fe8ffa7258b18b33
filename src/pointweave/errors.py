"""The one exception that users are meant to see."""


class PointweaveError(Exception):
    """A problem that the user can mend. The message names the cause, and the command prints it with no traceback."""

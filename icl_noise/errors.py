"""The one exception that the programs show as a message instead of a traceback."""


class UserError(Exception):
    """A problem that the message alone explains: bad input, a missing result, a diverged run."""

"""The error that tells a user's mistake from a fault in backpass."""


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause."""

"""The errors that tell a user's mistake from a fault in backpass."""


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause."""


class OptionError(InputError):
    """An option of the table reader may mend it. The message advises the command line's flag.

    For a front that has no flags, `cause` is the message without that advice. `option` is a field
    of the reader's `Hints`, `values` are those worth trying, and `cell` is the text in question.
    """

    def __init__(
        self,
        message: str,
        cause: str = "",
        option: str = "",
        values: tuple[str, ...] = (),
        cell: str = "",
    ) -> None:
        super().__init__(message)
        self.cause, self.option, self.values, self.cell = cause or message, option, values, cell

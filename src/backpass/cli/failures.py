"""The one place where a command's failure becomes a message and an exit code."""

import functools
import os
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn, ParamSpec

from backpass.common.errors import InputError

Options = ParamSpec("Options")

SYSTEM_FAILURE, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 1, 2, 130, 141


def reported[**Options](command: Callable[Options, None]) -> Callable[Options, None]:
    """Wrap a command. It raises `InputError` for bad input, and lets `OSError` pass."""

    @functools.wraps(command)
    def run(*args: Options.args, **kwargs: Options.kwargs) -> None:
        earlier_hook, sys.unraisablehook = sys.unraisablehook, _exit_on_lost_interrupt
        try:
            command(*args, **kwargs)
            sys.stdout.flush()
        except KeyboardInterrupt:
            _fail("Interrupted.", INTERRUPTED)
        except BrokenPipeError:
            # Python flushes stdout again as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(CLOSED_PIPE)
        except InputError as error:
            _fail(f"Error: {error}", BAD_INPUT)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            misnamed = isinstance(error, FileNotFoundError | IsADirectoryError)
            _fail(
                f"Error: {place}{error.strerror or error}",
                BAD_INPUT if misnamed else SYSTEM_FAILURE,
            )
        except MemoryError:
            _fail("Error: there is not enough memory for this.", SYSTEM_FAILURE)
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            _fail(
                "Error: this is a fault in backpass, not in your input. Please report it: "
                f"{type(error).__name__} in {where.name}, line {where.lineno}: {error}",
                SYSTEM_FAILURE,
            )
        finally:
            sys.unraisablehook = earlier_hook

    return run


def _exit_on_lost_interrupt(lost: sys.UnraisableHookArgs) -> None:
    """Ctrl-C can land in one of the compiler's callbacks, from which Python cannot raise it."""
    if lost.exc_type is KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(lost)


def _fail(message: str, code: int) -> NoReturn:
    from backpass.cli.terminal import tell

    tell(message)
    sys.exit(code)

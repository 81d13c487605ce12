"""Checks a student's weights, and names the mistake that reproduces wrong ones.

An `exercise` gets its right answer from the engine. `typed` decides which numbers agree with a
student's. Each of the `mistakes` changes a step of the right one of the `programs`; `candidates`
runs them, and `fitting` finds another rate or count of epochs. `diagnosis` looks for the simplest
that ends at the student's weights, and `results` puts what it finds into words and JSON.
"""

import os
from collections.abc import Callable
from pathlib import Path

from numpy.typing import ArrayLike

from backpass.common.errors import InputError
from backpass.lab.checker.diagnosis import Checker
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.results import Check, ClassCheck, Unreadable
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.training.tracing import Layers

__all__ = ["Check", "ClassCheck", "check_path"]

MOST_FILES = 2000
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def check_path(
    path: Path,
    start: Network,
    X: ArrayLike,
    T: ArrayLike,
    solver: GradientDescent,
    epochs: int,
    read: Callable[[Path], Layers],
    *,
    average: bool = False,
    loss: str = "squared",
    unscaled: ArrayLike | None = None,
) -> Check | ClassCheck:
    """Check one student's weights, or a folder of them.

    Parameters
    ----------
    path : Path
        A file of weights after training, or a folder. Each file in a folder or its subfolders is
        one student's, except for hidden files.
    start : Network
        The starting weights and the activations. It has one hidden layer.
    X : array-like of shape (n_rows, n_inputs)
        The inputs as the network gets them, after any scaling.
    T : array-like of shape (n_rows, n_outputs)
        The coded targets. For one output it may be 1-D.
    solver : GradientDescent
        The learning rate, momentum and batch size. Patterns are taken in the order of the rows.
    epochs : int
        The epochs that the student ran.
    read : callable
        Reads a file as a list of (W, b), or raises InputError.
    average : bool, default False
        Whether J is the mean over a batch's patterns. By default it is their sum.
    loss : {"squared", "cross_entropy"}, default "squared"
        The criterion J.
    unscaled : array-like of shape (n_rows, n_inputs), optional
        The inputs before scaling, to recognise a program that left the scaling out.

    Returns
    -------
    Check or ClassCheck
        The result for a file or for a folder. Both have `matches`, `blocks()` and `json()`, and
        a folder's has `csv()`.

    Examples
    --------
    >>> import backpass as bp
    >>> start = bp.Network([([[0.5]], [0.2]), ([[0.7]], [-0.2])])
    >>> mine = bp.Network([([[0.5605]], [0.2]), ([[0.7864]], [-0.2])]).layers
    >>> check = check_path(Path("mine"), start, [[1]], [1], bp.GradientDescent(), 1, lambda _: mine)
    >>> check.matches
    False
    """
    exercise = Exercise(start, X, T, solver, epochs, average, loss, unscaled)
    checker = Checker(exercise)

    def check(file: Path) -> Check:
        return checker.check(exercise.flattened(read(file), file))

    def row(file: Path) -> Check | Unreadable:
        try:
            return check(file) if file.is_file() else Unreadable("it is not a file")
        except InputError as error:  # the row names the file, and has no room for an example
            return Unreadable(str(error).split("\n")[0].removeprefix(str(file)).strip(":. "))
        except OSError as error:
            return Unreadable(error.strerror or str(error))

    if not path.is_dir():
        return check(path)
    return ClassCheck(exercise, {_name(f.relative_to(path)): row(f) for f in _files(path)})


def _name(path: Path) -> str:
    """As text, even if an archive from another system left bytes in it that are not UTF-8."""
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def _files(folder: Path) -> list[Path]:
    """The visible files in a folder and below it. A subfolder with none stands for itself."""
    found: list[Path] = []
    pending = [folder]
    while pending:
        path = pending.pop()
        inside = _visible(path) if path == folder or not path.is_symlink() else []
        pending += sorted(inside, key=lambda each: (each.name.casefold(), each.name), reverse=True)
        if not inside:
            found.append(path)
        if len(found) > MOST_FILES:
            raise InputError(f"{folder} has more than the limit of {MOST_FILES:,} files to check")
    if found == [folder]:
        raise InputError(f"{folder} has no files to check")
    return found


def _visible(folder: Path) -> list[Path]:
    try:
        paths = list(folder.iterdir())
    except OSError:  # it is a file, or a folder that may not be opened
        return []
    hidden = (".", "~$")  # Office marks an open file with the second
    return [p for p in paths if not (p.name.startswith(hidden) or p.name.lower() in SYSTEM_FILES)]

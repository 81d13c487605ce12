"""Which class a target or an output stands for, however the classes are coded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count


def decoded(
    T: NDArray[Any], z: NDArray[Any], classes: Sequence[str]
) -> tuple[NDArray[np.intp], Floats, str]:
    """Each target row's class, a score for each output row and class, and the boundary's name."""
    for name, columns in (("T has", T.shape[1]), ("predict returns", z.shape[1])):
        if columns not in (1, len(classes)):
            raise InputError(
                f"{name} {count(columns, 'column')}, but {len(classes)} classes are named"
            )
    if not _is_numeric(z):
        z = np.eye(len(classes))[_positions(z[:, 0], classes)]
    if not _is_numeric(T):
        T = np.eye(len(classes))[_positions(T[:, 0], classes)]
    T, z = T.astype(float), z.astype(float)
    if not (np.isfinite(T).all() and np.isfinite(z).all()):
        raise InputError("T and the outputs must be finite")

    if T.shape[1] > 1:
        if z.shape[1] == 1:
            raise InputError("predict returns one number, so T must be one number for each row")
        return T.argmax(1), z, "boundary"
    if z.shape[1] == 1 and len(classes) == 2:
        return _two_classes(T[:, 0], z)
    codes = np.unique(T)
    if np.isin(codes, range(len(classes))).all():  # some classes may have no row
        codes = np.arange(len(classes))
    if len(codes) != len(classes):
        raise InputError(
            f"T has {count(len(codes), 'value')}, but {len(classes)} classes are named"
        )
    scores = z if z.shape[1] > 1 else -np.abs(z - codes)  # one output means the nearest code
    return codes.searchsorted(T[:, 0]), scores, "boundary"


def _two_classes(t: Floats, z: Floats) -> tuple[NDArray[np.intp], Floats, str]:
    if t.min() < 0:
        middle, reach = 0.0, 1.0
    elif not np.ptp(t):
        middle, reach = 0.5, 0.5
    elif t.max() > 1 and len(np.unique(t)) > 2:
        raise InputError(f"T has {len(np.unique(t))} values, but 2 classes are named")
    else:
        middle, reach = float(t.max() + t.min()) / 2, float(np.ptp(t)) / 2
    return np.where(t > middle, 0, 1), (z - middle) / reach, f"z = {middle:g}"


def _is_numeric(values: NDArray[Any]) -> bool:
    return not isinstance(values.flat[0], str)


def _positions(names: NDArray[Any], classes: Sequence[str]) -> list[int]:
    position = {name: n for n, name in enumerate(classes)}
    if unknown := {*names.tolist()} - {*position}:
        raise InputError(f"{min(map(str, unknown))!r} is not among the classes that are named")
    return [position[name] for name in names.tolist()]

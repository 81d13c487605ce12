"""Rows that repeat. Holding out a copy of a training row would reward memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Cells = Sequence[NDArray[Any]]  # columns of numbers


def originals(cells: Cells) -> NDArray[np.intp]:
    """For each row, the first row that equals it."""
    _, first, group = np.unique(_fingerprints(cells), return_index=True, return_inverse=True)
    return first[group]


def distinct(cells: Cells) -> int:
    return int(1 + np.count_nonzero(np.diff(np.sort(_fingerprints(cells)))))


def distinct_by_chance(cells: Cells) -> int:
    """How many rows would differ if each column were drawn on its own."""
    random = np.random.default_rng(0)
    return distinct([random.permutation(values) for values in cells])


def were_copied(inputs: Cells, targets: Cells) -> bool:
    """Whether the repeats look like those of a bootstrap, an oversampled class or a join.

    They do not if chance explains them, or if the table is a few cases that come again and again.
    """
    rows, found = len(inputs[0]), distinct([*inputs, *targets])
    return found < rows <= 4 * found and rows - distinct_by_chance(inputs) < (rows - found) / 2


def _fingerprints(cells: Cells) -> NDArray[np.uint64]:
    """A hash of each row, since sorting whole rows takes many times as long."""
    hashes = np.zeros(len(cells[0]), np.uint64)
    for values in cells:
        hashes ^= np.add(values, 0.0, dtype=float).view(np.uint64)  # adding turns −0 into 0
        hashes ^= hashes >> 32
        hashes *= 0x9E3779B97F4A7C15
    return hashes

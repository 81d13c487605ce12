"""Which rows are held out. Copies of a row stay together, or the score would reward memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.tables.columns import Column

FOLDS = 5
MOST_TO_CROSS_VALIDATE = 2_500
MOST_HELD_OUT = 50_000


@dataclass(frozen=True, eq=False)
class Split:
    folds: list[NDArray[np.intp]]  # the rows that each fit does without
    copies: int  # rows that repeat an earlier one
    together: bool  # whether those were kept with it


def split(columns: Sequence[Column], y: NDArray[Any], stratify: bool, seed: int) -> Split:
    """Every fold of a small table, or one of a large one. `y` holds numbers or class positions."""
    cells = [y, *(column.values for column in columns)]
    _, first, original = np.unique(_fingerprints(cells), return_index=True, return_inverse=True)
    copies = len(y) - len(first)
    together = bool(copies) and not _must_repeat(cells)
    if not together:
        first = original = np.arange(len(y))

    # Dealing like cards, unlike scikit-learn's splitters, takes classes with fewer rows than folds.
    order = np.random.default_rng(seed).permutation(np.argsort(first))
    if stratify:
        order = order[np.argsort(y[first[order]], kind="stable")]
    hands = min(max(FOLDS, -(-len(y) // MOST_HELD_OUT)), len(order))
    hand = np.empty(len(order), int)
    hand[order] = np.arange(len(order)) % hands
    used = range(hands) if len(y) <= MOST_TO_CROSS_VALIDATE else [hands - 1]
    return Split([np.flatnonzero(hand[original] == n) for n in used], copies, together)


def _fingerprints(cells: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    """A hash of each row, since sorting whole rows takes many times as long."""
    hashes = np.zeros(len(cells[0]), np.uint64)
    for values in cells:
        hashes ^= np.add(values, 0.0, dtype=float).view(np.uint64)  # adding turns −0 into 0
        hashes ^= hashes >> 32
        hashes *= 0x9E3779B97F4A7C15
    return hashes


def _must_repeat(cells: Sequence[NDArray[Any]]) -> bool:
    """With fewer possible rows than rows, equal ones are separate cases, not copies."""
    possible = 1
    for values in cells:
        possible *= len(np.unique(values))
        if possible >= len(values):
            return False
    return True

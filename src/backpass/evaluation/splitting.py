"""Which rows are held out. Copies of a row stay together, or the score would reward memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.model import copies
from backpass.tables.columns import Column

FOLDS = 5
MOST_TO_CROSS_VALIDATE = 2_500
MOST_HELD_OUT = 50_000
MANY_CASES = 40


@dataclass(frozen=True, eq=False)
class Split:
    folds: list[NDArray[np.intp]]  # the rows that each fit does without
    copies: int  # rows that repeat an earlier one
    together: bool  # whether those were kept with it


def split(columns: Sequence[Column], y: NDArray[Any], stratify: bool, seed: int) -> Split:
    """Every fold of a small table, or one of a large one. `y` holds numbers or class positions."""
    cells = [y, *(column.values for column in columns)]
    repeats = len(y) - copies.distinct(cells)
    together = bool(repeats) and not _must_repeat(cells)
    original = copies.originals(cells) if together else np.arange(len(y))

    # Dealing like cards, unlike scikit-learn's splitters, takes classes with fewer rows than folds.
    order = np.random.default_rng(seed).permutation(np.flatnonzero(original == np.arange(len(y))))
    if stratify:
        order = order[np.argsort(y[order], kind="stable")]
    hands = min(max(FOLDS, -(-len(y) // MOST_HELD_OUT)), len(order))
    hand = np.empty(len(y), int)
    hand[order] = np.arange(len(order)) % hands
    used = range(hands) if len(y) <= MOST_TO_CROSS_VALIDATE else [hands - 1]
    return Split([np.flatnonzero(hand[original] == n) for n in used], repeats, together)


def _must_repeat(cells: copies.Cells) -> bool:
    """With fewer possible rows than rows, equal ones are separate cases, not copies.

    That is, unless there are many cases, and yet far fewer than chance would give.
    """
    possible = 1
    for values in cells:
        possible *= len(np.unique(values))
        if possible >= len(values):
            return False
    _, *inputs = cells
    return not MANY_CASES <= copies.distinct(inputs) < 0.8 * copies.distinct_by_chance(inputs)

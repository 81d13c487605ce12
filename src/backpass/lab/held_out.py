"""Which rows the lab and the playground hold out of training."""

import numpy as np
from numpy.typing import NDArray

from backpass.lab.dataset import Dataset
from backpass.model import splits
from backpass.tables.columns import Column, ColumnKind


def stratified_folds(dataset: Dataset, folds: int, seed: int) -> NDArray[np.intp]:
    """Each row's fold."""
    numbers = np.zeros(len(dataset.y), np.intp)
    for n, fold in enumerate(_split(dataset, folds, seed, None)):
        numbers[fold.test] = n
    return numbers


def held_out_share(dataset: Dataset, share: float, seed: int) -> NDArray[np.bool_]:
    """True for about this share of the rows. Rows added by clicking are never held out."""
    held = np.zeros(len(dataset.y), bool)
    for fold in _split(dataset, 1, seed, share) if share else ():
        held[fold.test] = True
    return held


def _split(dataset: Dataset, folds: int, seed: int, share: float | None) -> list[splits.Fold]:
    given = len(dataset.y) - dataset.added
    X, y = dataset.X[:given], dataset.y[:given]
    groups = splits.copies([Column("", ColumnKind.NUMBER, values) for values in X.T], y)
    strata = -y if dataset.classes else None
    return splits.split(given, folds, seed, share=share, strata=strata, groups=groups)

"""Which rows are held out of training."""

import numpy as np
from numpy.typing import NDArray

from backpass.lab.dataset import Dataset


def stratified_folds(dataset: Dataset, folds: int, seed: int) -> NDArray[np.intp]:
    """Each row's fold: shuffle the rows, sort them by class, and deal them to the folds in turn."""
    shuffle = np.random.default_rng(seed).random(len(dataset.y))
    order = np.lexsort((shuffle, -dataset.y))
    return np.argsort(order) % folds


def held_out_share(dataset: Dataset, share: float, seed: int) -> NDArray[np.bool_]:
    """True for a random share of the rows. Rows added by clicking are never held out."""
    given = len(dataset.y) - dataset.added
    count = min(round(share * given), given - 1)
    chosen = np.random.default_rng(seed).permutation(given)[:count]
    return np.isin(range(len(dataset.y)), chosen)

"""Target encoding: the mean of the target in each cell of a grid, shrunk toward 0.

A mean is Σt / (n + prior), as if each cell had `prior` more rows with the overall mean. A training
row gets the means of the other folds, or a network would learn to read its own target there.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model import splits
from backpass.model.blocks import Axis, Means
from backpass.model.examples import Examples

FOLDS, MOST_OUTPUTS = 5, 8
PRIORS = 2.0 ** np.arange(-2, 11)

Cells = NDArray[np.intp]


class Folds(NamedTuple):
    """Each row's fold and weight."""

    fold: Cells
    weights: Floats

    @classmethod
    def of(cls, examples: Examples, seed: int) -> Self:
        """A group, a stretch of time or the copies of a row stay in one fold."""
        fold = np.zeros(len(examples), np.intp)
        kept_together = {"groups": examples.split_groups, "order": examples.order}
        for n, each in enumerate(splits.split(len(examples), FOLDS, seed + 1, **kept_together)):  # type: ignore[arg-type]
            fold[each.test] = n
        weights = np.ones(len(fold)) if examples.weights is None else examples.weights
        return cls(fold, weights / weights.mean())

    def totals(self, cells: Cells, values: Floats) -> tuple[Floats, Floats]:
        """Weighted sums of each row of `values`: for each cell, and for each row's other folds."""
        places, size = cells * FOLDS + self.fold, (cells.max() + 1) * FOLDS
        by_fold = np.array([np.bincount(places, self.weights * each, size) for each in values])
        by_cell = np.einsum("kcf->kc", by_fold.reshape(len(values), -1, FOLDS))
        return by_cell, by_cell.take(cells, 1) - by_fold.take(places, 1)

    def best_prior(self, cells: Cells, T: Floats) -> tuple[float, float]:
        """The prior that predicts T best out of fold, and the share of T's squares it explains."""
        _, others = self.totals(cells, np.vstack([np.ones(len(cells)), T]))
        count, sums = others[0], others[1:]
        # Σ t² − (t − mean)² = Σ 2 t mean − mean²
        agreement, size = (self.weights * np.einsum("kp,kp->p", sums, x) for x in (T, sums))
        gains = [np.sum((2 * agreement - size / (count + p)) / (count + p)) for p in PRIORS]
        total = np.einsum("kp,kp,p->", T, T, self.weights) + 1e-30
        return float(PRIORS[np.argmax(gains)]), float(max(gains) / total)


def chosen_outputs(T: Floats, complementary: bool) -> tuple[int, ...]:
    """The outputs that vary most. Of two classes, one implies the other."""
    count = 1 if complementary and T.shape[1] == 2 else MOST_OUTPUTS
    return tuple(sorted(np.argsort(-T.var(0).round(6), kind="stable")[:count].tolist()))


def centred(T: Floats, outputs: Sequence[int], folds: Folds) -> Floats:
    """Outputs × rows."""
    chosen = np.ascontiguousarray(T.T[list(outputs)], float)
    return np.asarray(chosen - np.average(chosen, 1, folds.weights)[:, None])


def empty(kind: type[Means], axes: Sequence[Axis], outputs: Sequence[int], *priors: float) -> Any:
    features = np.zeros((0, len(outputs) * len(priors) + 1), np.float32)
    return kind(tuple(axes), tuple(outputs), priors, np.zeros(0, np.int64), features)


def filled(grid: Means, cells: Cells, folds: Folds, *targets: Floats) -> tuple[Any, Floats]:
    """The grid with its features, and the rows' out-of-fold features.

    They are the means of each of the `targets`, and then n / (n + prior): how far to trust them.
    """
    present = np.flatnonzero(np.bincount(cells))
    rows = np.zeros(present[-1] + 1, np.intp)
    rows[present] = np.arange(len(present))
    totals = folds.totals(rows.take(cells), np.vstack([*targets, np.ones(len(cells))]))
    priors = np.append(np.repeat(grid.priors, len(grid.outputs)), grid.priors[-1])[:, None]
    features, out_of_fold = ((sums / (sums[-1] + priors)).T for sums in totals)
    return replace(grid, cells=present, features=features.astype(np.float32, "C")), out_of_fold

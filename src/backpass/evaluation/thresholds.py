"""The probability from which a row counts as positive: choosing it, and what others would find."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from backpass.common.checks import Floats
from backpass.evaluation.scoring import Scored
from backpass.model.tasks import Scores

RECALLS = 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
PARTS = 10


def choose(
    scored: Scored, rule: float | str, rows: slice | NDArray[np.bool_] = slice(None)
) -> float:
    """The number given, or the one with the best "balanced" accuracy or "f1" on these rows."""
    if not isinstance(rule, str):
        return rule
    if len(np.unique(scored.y[rows])) < 2:
        return 0.5
    cuts, recall, alarms, odds = _curve(scored, rows)
    merit = recall - alarms if rule == "balanced" else recall / (1 + recall + odds * alarms)
    best = int(merit.argmax())
    return float(cuts[best : best + 2].mean())  # halfway to the next row, for a margin


def applied(scored: Scored, rule: float | str, seed: int) -> Scored:
    """With each row decided by a threshold that was chosen without it, or its cluster."""
    assert scored.positive is not None
    units = np.arange(len(scored.y)) if scored.clusters is None else scored.clusters
    numbers = np.unique(units, return_inverse=True)[1]
    parts = np.random.default_rng(seed).permutation(numbers.max() + 1)[numbers] % PARTS
    cuts = np.array([choose(scored, rule, parts != part) for part in range(PARTS)])
    flagged = scored.outputs[:, scored.positive] >= cuts[parts]
    return replace(scored, decisions=np.where(flagged, scored.positive, 1 - scored.positive))


def options(scored: Scored) -> list[Scores]:
    """For each of some recalls, the highest threshold that reaches it, and what that costs."""
    sought, chances = scored.y == scored.positive, scored.outputs[:, scored.positive]
    if sought.all() or not sought.any():
        return []
    cuts, recall, *_ = _curve(scored, slice(None))
    found: list[Scores] = []
    for n in np.unique(np.searchsorted(recall, np.array(RECALLS) - 1e-9)):
        threshold = _short(*np.append(cuts, 0)[n : n + 2].tolist())
        flagged = chances >= threshold
        finding = scored.finding(flagged)
        found.append(
            {
                "threshold": threshold,
                "recall": finding["recall"],
                "precision": finding["precision"],
                "flagged": scored.mean(flagged),
                "found": int(np.sum(flagged & sought)),
                "false_alarms": int(np.sum(flagged & ~sought)),
            }
        )
    return found


def _curve(scored: Scored, rows: slice | NDArray[np.bool_]) -> tuple[Floats, Floats, Floats, float]:
    """Falling thresholds, their true and false positive rates, and the odds against a positive."""
    sought, chances = scored.y[rows] == scored.positive, scored.outputs[rows, scored.positive]
    weights = None if scored.weights is None else scored.weights[rows]
    alarms, recall, cuts = metrics.roc_curve(
        sought, chances, sample_weight=weights, drop_intermediate=False
    )
    return cuts[1:], recall[1:], alarms[1:], float(1 / np.average(sought, weights=weights) - 1)


def _short(highest: float, below: float) -> float:
    """A number with few digits that is at most `highest`, and flags the same rows."""
    middle = (highest + below) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
    return next((each for each in rounded if below < each <= highest), highest)

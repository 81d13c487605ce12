"""A member's score on its held-out rows after each epoch: scikit-learn's `validation_scores_`."""

from dataclasses import replace

import numpy as np

from backpass.common.checks import Floats
from backpass.network import Network
from backpass.training.runs import Run


def scored(run: Run, loss: str, X: Floats, T: Floats, weights: Floats | None) -> Run:
    """The run, with scores in place of its snapshots. An epoch that diverged has NaN."""
    scores = np.full(run.epochs, np.nan)
    for epoch, network in run.snapshots.items():
        with np.errstate(all="ignore"):
            scores[epoch - 1] = _score(network, loss, X, T, weights)
    return replace(run, snapshots={}, validation_scores=scores)


def _score(network: Network, loss: str, X: Floats, T: Floats, weights: Floats | None) -> float:
    """Accuracy or R². scikit-learn's functions take longer to check their input than an epoch."""
    z = network.predict(X, 1).astype(float)
    if network.output == "softmax":
        return float(np.average(z.argmax(1) == T.argmax(1), weights=weights))
    if network.output == "logistic":
        return float(np.average(((z > 0.5) == (T > 0.5)).all(1), weights=weights))
    if loss == "poisson":
        z = np.exp(z)
    error = np.average((T - z) ** 2, 0, weights)
    variance = np.average((T - np.average(T, 0, weights)) ** 2, 0, weights)
    return float(np.where(np.ptp(T, axis=0) > 0, 1 - error / variance, error == 0).mean())

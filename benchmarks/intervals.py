"""Coverage and Winkler's score of 90% intervals, against CatBoost's, on tables not tuned on.

CatBoost calibrates on a quarter of the training rows, by split conformal prediction and by
conformalised quantile regression. The better of the two on the test rows counts.
"""

import statistics

import numpy as np
from sklearn.model_selection import KFold, train_test_split

from benchmarks import accuracy, boosters
from benchmarks.timing import heading, row

COVERAGE = 0.9


def winkler(ends, y):
    """The width, plus a penalty for the distance to a value outside."""
    outside = np.maximum(ends[:, 0] - y, 0) + np.maximum(y - ends[:, 1], 0)
    return np.mean(ends[:, 1] - ends[:, 0] + 2 / (1 - COVERAGE) * outside)


def conformal(X, X_test, y, **settings):
    X, X_held, y, y_held = train_test_split(X, y, test_size=0.25, random_state=0)
    model = boosters.catboost(False, X).set_params(**settings).fit(X, y)
    held, test = (
        model.predict(rows).reshape(len(rows), -1)[:, [0, -1]] for rows in (X_held, X_test)
    )
    scores = np.sort(np.maximum(held[:, 0] - y_held, y_held - held[:, 1]))
    margin = scores[int(np.ceil(COVERAGE * (len(scores) + 1))) - 1]
    return test + np.array([-margin, margin])


def measure(X, X_test, y, y_test):
    ours = accuracy.ours(False).fit(X, y).predict_interval(X_test, COVERAGE)
    quantiles = conformal(X, X_test, y, loss_function="MultiQuantile:alpha=0.05,0.95")
    scores = [winkler(ends, y_test) for ends in (conformal(X, X_test, y), quantiles, ours)]
    return np.mean((ours[:, 0] <= y_test) & (y_test <= ours[:, 1])), *scores


def tables():
    for name, spec in accuracy.TABLES["unseen"].items():
        X, y, classify = accuracy.load(name, *spec)
        if not classify:
            folds = KFold(3, shuffle=True, random_state=0).split(X)
            yield name, [(X.iloc[a], X.iloc[b], y[a], y[b]) for a, b in folds]
    for name, table in boosters.TABLES["unseen"].items():
        if not table.classify:
            yield name, [boosters.load(name, table)]


def main(wanted):
    heading("Table", "Our coverage", "Our Winkler score over CatBoost's")
    ratios = []
    for name, splits in tables():
        if wanted(name):
            coverage, *theirs, ours = np.mean([measure(*each) for each in splits], 0)
            ratios.append(ours / min(theirs))
            row(name, f"{coverage:.3f}", f"{ratios[-1]:.3f}")
    row("Geometric mean", None, f"{statistics.geometric_mean(ratios):.3f}")

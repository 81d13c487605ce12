"""Milliseconds through the estimators, with scikit-learn's own settings on both sides.

That is one network of 100 ReLU units, batches of 200, and the same solver and epochs.
"""

import warnings

from sklearn import datasets, neural_network, preprocessing

import backpass as bp
from benchmarks.timing import best, heading, row

CASES = [  # estimator, solver, rows, columns, epochs
    ("MLPClassifier", "adam", 300, 13, 200),
    ("MLPClassifier", "adam", 3_000, 30, 100),
    ("MLPRegressor", "adam", 3_000, 8, 100),
    ("MLPRegressor", "adam", 100_000, 20, 20),
    ("MLPClassifier", "adam", 10_000, 200, 30),
    ("MLPRegressor", "sgd", 10_000, 20, 50),
    ("MLPClassifier", "lbfgs", 3_000, 30, 100),
]


def times(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        fit = best(lambda: model.fit(X, y))
    return [1e3 * t for t in (fit, *(best(lambda: model.predict(x), 20) for x in (X[:1], X)))]  # noqa: B023


def main(wanted):
    jobs = ("fit", "predict one row", "predict all")
    heading(
        "Estimator", "Solver", "Table", *(f"{job}: theirs / ours" for job in jobs), "Lead in fit"
    )
    for name, solver, rows, columns, epochs in CASES:
        if not wanted(f"{name}/{solver}/{rows}"):
            continue
        if name == "MLPClassifier":
            X, y = datasets.make_classification(
                rows, columns, n_classes=3, n_informative=8, flip_y=0.2, random_state=0
            )
        else:
            X, y = map(preprocessing.scale, datasets.make_friedman1(rows, columns, random_state=0))
        theirs = getattr(neural_network, name)(
            solver=solver, max_iter=epochs, n_iter_no_change=epochs, tol=0, random_state=0
        )
        ours = getattr(bp, name)(members=1)
        shared = theirs.get_params().items()
        ours.set_params(**{key: value for key, value in shared if key in ours.get_params()})
        ours.set_params(batch_size=200)
        pairs = list(zip(times(theirs, X, y), times(ours, X, y), strict=True))
        assert theirs.n_iter_ == ours.n_iter_ == epochs
        cells = [f"{a:,.4g} / {b:,.4g}" for a, b in pairs]
        row(name, solver, f"{rows:,} × {columns}", *cells, f"{pairs[0][0] / pairs[0][1]:.1f}×")

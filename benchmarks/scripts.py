"""What `commands` runs as other processes: its tables, and the jobs in pandas and scikit-learn.

Each function imports just what it needs, as a script of its own would.
"""

import sys
from pathlib import Path


def table(path, rows):
    """Friedman's first function of 20 columns, with a class cut from it. The noise's RMSE is 1."""
    import numpy as np
    import polars as pl

    rows = int(rows)
    random = np.random.default_rng(rows)
    with Path(path).open("wb") as file:
        for start in range(0, rows, 500_000):
            x = random.random((20, min(rows - start, 500_000))).round(4)
            y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
            y = (y + random.normal(size=len(y))).round(3)
            y = np.array(["low", "mid", "high"])[np.digitize(y, [12, 17])] if "class" in path else y
            frame = pl.DataFrame({f"x{n}": values for n, values in enumerate(x)} | {"y": y})
            frame.write_csv(file, include_header=start == 0)


def train(path, model):
    """With early stopping, since scikit-learn's defaults take three times as long."""
    import joblib
    import pandas as pd
    from sklearn import model_selection, neural_network, pipeline, preprocessing

    X = pd.read_csv(path)
    y = X.pop("y")
    X, X_test, y, y_test = model_selection.train_test_split(X, y, test_size=0.05, random_state=0)
    kind = neural_network.MLPRegressor if y.dtype.kind == "f" else neural_network.MLPClassifier
    network = kind(early_stopping=True, random_state=0)
    fitted = pipeline.make_pipeline(preprocessing.StandardScaler(), network).fit(X, y)
    print(fitted.score(X_test, y_test))
    joblib.dump(fitted, model)


def predict(model, path, out):
    import joblib
    import pandas as pd

    fitted = joblib.load(model)
    X = pd.read_csv(path, usecols=fitted.feature_names_in_)
    if hasattr(fitted, "predict_proba"):
        answers = pd.DataFrame(fitted.predict_proba(X), columns=fitted.classes_)
        answers.insert(0, "prediction", fitted.classes_[answers.to_numpy().argmax(1)])
    else:
        answers = pd.DataFrame({"prediction": fitted.predict(X)})
    answers.to_csv(out, index=False)


def library(path, solver):
    """A hundred epochs of 20-16-1."""
    import numpy as np

    import backpass as bp

    table = np.loadtxt(path, delimiter=",", skiprows=1)
    table = (table - table.mean(0)) / table.std(0)
    network = bp.Network.random([20, 16, 1], output="identity", seed=0)
    X, T, stop = table[:, :-1], table[:, -1], bp.Stop(epochs=100)
    bp.train(network, X, T, getattr(bp, solver)(), stop, average=True).network.predict(X)


def estimator(path, module):
    """A fit at the defaults, and its predictions."""
    import importlib

    import pandas as pd

    X = pd.read_csv(path)
    y = X.pop("y")
    importlib.import_module(module).MLPRegressor(random_state=0).fit(X, y).predict(X)


def error(path, predictions):
    """The RMSE, or the share of wrong classes."""
    import polars as pl

    y, z = pl.read_csv(path, columns=["y"])["y"], pl.read_csv(predictions)["prediction"]
    print(((y - z) ** 2).mean() ** 0.5 if y.dtype.is_float() else (y != z).mean())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

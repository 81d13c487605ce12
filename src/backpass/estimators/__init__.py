"""scikit-learn's protocol, as a thin adapter over `model`."""

import os
from pathlib import Path

import numpy as np

from backpass.estimators.classifier import MLPClassifier
from backpass.estimators.regressor import MLPRegressor
from backpass.model import file
from backpass.model.targets import Task

__all__ = ["MLPClassifier", "MLPRegressor", "load"]


def load(path: str | os.PathLike[str]) -> MLPClassifier | MLPRegressor:
    """A fitted estimator, from a file that `save` or `backpass train` wrote."""
    model = file.load(Path(path))
    estimator = MLPRegressor() if model.target.task == Task.REGRESSION else MLPClassifier()
    estimator.model_, estimator.n_features_in_ = model, len(model.encoding.codes)
    if model.named:
        estimator.feature_names_in_ = np.array([code.name for code in model.encoding.codes], object)
    return estimator

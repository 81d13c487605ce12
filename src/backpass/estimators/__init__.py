"""scikit-learn's protocol, as a thin adapter over `model`."""

import dataclasses
import math
import os
from pathlib import Path

import numpy as np

from backpass.estimators.classifier import MLPClassifier
from backpass.estimators.regressor import MLPRegressor
from backpass.model import file
from backpass.model.recipe import NEVER
from backpass.model.tasks import Classification

__all__ = ["MLPClassifier", "MLPRegressor", "load"]


def load(path: str | os.PathLike[str]) -> MLPClassifier | MLPRegressor:
    """Open a saved model as a fitted estimator. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that `save` or `backpass train` wrote, or an estimator pickled by backpass 0.1.0.

    Returns
    -------
    MLPClassifier or MLPRegressor
        With its training settings. It ignores a frame's extra columns, and can be trained further
        by `partial_fit` or `warm_start`.

    Raises
    ------
    InputError
        If the file is not a model, is damaged, or is from a newer backpass.

    Examples
    --------
    >>> import tempfile
    >>> import backpass as bp
    >>> model = bp.MLPRegressor(members=1, random_state=0).fit([[0], [1], [2]], [0, 2, 4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.json")
    ...     loaded = bp.load(f"{folder}/model.json")
    >>> loaded.predict([[1]]) == model.predict([[1]])
    array([ True])
    """
    path = Path(path)
    if path.is_file() and not file.is_model(path):
        from backpass.estimators import old_pickles

        return old_pickles.load(path)
    model = file.load(path)
    task = model.task
    estimator = MLPClassifier() if task.decision else MLPRegressor()
    if isinstance(task, Classification) and task.positive is not None:
        estimator.set_params(
            threshold=task.threshold, pos_label=task.classes.tolist()[task.positive]
        )
    if model.training:
        settings = dataclasses.asdict(model.training.recipe)
        if settings["loss"] in ("squared", "absolute"):  # as scikit-learn spells them
            settings["loss"] += "_error"
        if settings["n_iter_no_change"] == NEVER:
            settings["n_iter_no_change"] = math.inf
        settings["class_weight"] = weights = model.training.class_weight
        if isinstance(weights, tuple):
            settings["class_weight"] = dict(zip(model.task.classes.tolist(), weights, strict=False))
        estimator.set_params(**{k: v for k, v in settings.items() if k in estimator.get_params()})
    estimator.model_, estimator.n_features_in_ = model, len(model.encoding.inputs)
    estimator._selects_columns = True  # `backpass train` leaves columns out by itself
    if model.named:
        estimator.feature_names_in_ = np.array(
            [each.name for each in model.encoding.inputs], object
        )
    return estimator

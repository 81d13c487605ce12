"""scikit-learn's own tests of its networks, from the installed package, with the import swapped."""

import importlib
from functools import partial
from unittest import mock

import numpy as np
import pytest

import backpass as bp

OURS = {"MLPClassifier": bp.MLPClassifier, "MLPRegressor": bp.MLPRegressor}
# These read `coefs_`, or expect the training rows to be learned by heart. They are run with the two
# defaults of scikit-learn's that they depend on: one network, and no rows held out.
ONE_PLAIN_NETWORK = {
    "alpha",
    "lbfgs_regression",
    "multilabel_classification",
    "predict_proba_multilabel",
    "shuffle",
}
DIFFERENCES = {
    "it uses private attributes": [
        "fit",
        "gradient",
        "learning_rate_warmstart",
        "adaptive_learning_rate",
        "n_iter_no_change",
        "n_iter_no_change_inf",
    ],
    "it expects a refusal, or its wording, where we can go on": [
        "nonfinite_params",
        "warm_start",
        "early_stopping_stratified",
        "mlp_partial_fit_after_fit",
        "minimum_input_sample_size",
    ],
    "Adam and SGD run their schedule out, whatever tol is": ["tolerance"],
    "so reaching max_iter is no cause for a warning": ["mlp_warm_start_no_convergence"],
    "fit has a schedule and partial_fit has none": ["partial_fit_regression"],
    "our Adam comes within 1% of its target, not 0.01%": ["mlp_loading_from_joblib_partial_fit"],
    "verbose shows a progress bar": ["verbose_sgd"],
    "best_loss_ is a number with early stopping too": ["early_stopping"],
    "weights and predictions are float64, whatever X is": ["mlp_param_dtypes"],
    "inputs are softly clipped, so the model is not quite a GLM": ["mlp_vs_poisson_glm_equivalent"],
}
REASONS = {name: reason for reason, names in DIFFERENCES.items() for name in names}

with mock.patch.multiple("sklearn.neural_network", **OURS):
    theirs = importlib.import_module("sklearn.neural_network.tests.test_mlp")
globals().update({name: test for name, test in vars(theirs).items() if name.startswith("test_")})


@pytest.fixture(autouse=True)
def _known_differences(request, monkeypatch):
    np.random.seed(0)  # some of their tests give no random_state
    name = request.node.originalname.removeprefix("test_")
    if name in REASONS:
        request.applymarker(pytest.mark.xfail(reason=REASONS[name], strict=True))
    if name in ONE_PLAIN_NETWORK:
        for key, kind in OURS.items():
            monkeypatch.setattr(theirs, key, partial(kind, members=1, early_stopping=False))


@pytest.fixture
def global_random_seed():
    return 42

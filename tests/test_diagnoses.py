"""Findings are true, and their advice can be followed."""

import numpy as np
import pytest

import backpass as bp
from backpass.training import diagnostics

XOR = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), np.array([-1.0, 1, 1, -1])
ANGLES = np.linspace(0.5, 3 * np.pi, 100)
ARM = np.column_stack([ANGLES * np.cos(ANGLES), ANGLES * np.sin(ANGLES)])
SPIRALS = np.vstack([ARM, -ARM]) / np.vstack([ARM, -ARM]).std(0), np.repeat([1.0, -1], 100)


@pytest.mark.parametrize("hidden", ["tanh", "logistic"])
@pytest.mark.parametrize("solver", [bp.LBFGS(), bp.GradientDescent(rate=5.0)], ids=repr)
@pytest.mark.parametrize("data", [XOR, SPIRALS], ids=["xor", "spirals"])
def test_findings_fit_the_run(data, solver, hidden):
    X, T = data
    for seed in range(4):
        start = bp.Network.random([2, 4, 1], hidden=hidden, seed=seed)
        run = bp.train(start, X, T, solver, bp.Stop(gradient=1e-2, epochs=400))
        right = np.mean(np.sign(run.network.predict(X)).ravel() == T)
        assert right > 0.8 or not run.converged
        assert right < 1 or "local minimum" not in str(run)
        assert "standardis" not in str(run)
        assert not (isinstance(solver, bp.LBFGS) and "learning rate" in str(run))


def test_xor_without_a_hidden_layer_is_told_to_add_one():
    run = bp.train(bp.Network.random([2, 1], seed=0), *XOR)
    assert [finding.kind for finding in run.findings] == ["underfitting"]


def test_jitter_is_not_overfitting_but_a_rise_is():
    jitter = np.random.default_rng(0).lognormal(0, 0.3, 2000)
    falling = np.linspace(1, 0.5, 2000)
    assert not diagnostics.overfitting(jitter, falling)
    assert diagnostics.overfitting(jitter * np.linspace(1, 2, 2000), falling)

"""`trace` with a solver and several steps, against plain NumPy and against `train`."""

import numpy as np
import plain_lab
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import backpass as bp

X, T = np.split(np.random.default_rng(0).uniform(-1, 1, (7, 5)), [3], axis=1)
START = plain_lab.start(3, 4, 2)
NETWORK = bp.Network([(W[:, 1:], W[:, 0]) for W in START])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 8), st.sampled_from([0, 0.5, 0.9]), st.booleans(), st.integers(1, 3))
def test_the_steps_match_numpy(size, alpha, mean, epochs):
    solver = bp.GradientDescent(0.1, alpha, size, shuffle=False)
    steps = bp.trace(NETWORK, X, T, solver, steps=epochs * -(-7 // size), average=mean)
    end, records = plain_lab.train(START, X, T, epochs, alpha=alpha, size=size, mean=mean)
    assert steps[-1].network.weights == pytest.approx(plain_lab.flat(end), abs=1e-13)
    assert np.concatenate([step.rows for step in steps]).tolist() == [*range(7)] * epochs
    shares = np.concatenate([step.layers[0].delta_W_by_pattern[:, 1, 0] for step in steps])
    assert shares == pytest.approx([each["change_w(y2<-x1)"] for each in records], abs=1e-13)
    moved = sum(step.layers[1].delta_W for step in steps)
    np.testing.assert_allclose(moved, (end[1] - START[1])[:, 1:], atol=1e-13)


@pytest.mark.parametrize(
    "solver",
    [
        bp.GradientDescent(0.1, 0.5, 3),
        bp.GradientDescent(0.1, 0.5, 3, schedule="cosine", nesterov=True),
        bp.Adam(0.01, 3),
        bp.Rprop(),
        bp.LBFGS(),
        bp.LevenbergMarquardt(),
    ],
    ids=repr,
)
def test_the_steps_are_those_of_train(solver):
    count = 9 if getattr(solver, "batch_size", None) else 3
    steps = bp.trace(NETWORK, X, T, solver=solver, steps=count, seed=5)
    run = bp.train(NETWORK, X, T, solver, bp.Stop(epochs=3), seed=5)
    assert steps[-1].network.weights.tolist() == run.network.weights.tolist()
    J = np.reshape([step.J for step in steps], (3, -1)).sum(1)
    np.testing.assert_allclose(J, run.losses, rtol=1e-12)
    for before, step in zip([NETWORK, *(step.network for step in steps)], steps, strict=False):
        np.testing.assert_allclose(step.z, before.predict(X[step.rows]), atol=1e-14)


def test_a_rate_stands_for_gradient_descent():
    calls = (0.3,), (bp.GradientDescent(0.3),)
    traces = [bp.trace(NETWORK, X, T, *call) for call in calls] + [
        bp.trace(NETWORK, X, T, rate=0.3)
    ]
    end, _ = plain_lab.train(START, X, T, 1, eta=0.3)
    for each in traces:
        assert each.network.weights == pytest.approx(plain_lab.flat(end), abs=1e-14)


def test_the_list_ends_where_training_diverges():
    linear = bp.Network([([[1.0]], [0.0])], output="identity")
    run = bp.train(linear, [10], [0], bp.GradientDescent(1))
    assert len(bp.trace(linear, [10], [0], 1, steps=1000)) == run.epochs < 1000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bp.trace(NETWORK, X, T, bp.Adam(), rate=0.1), "not both"),
        (lambda: bp.trace(NETWORK, X, T, steps=0), "steps must be at least 1"),
        (lambda: bp.trace(NETWORK, X, T, rate=-1), "learning rate must be positive"),
        (lambda: bp.trace(NETWORK, X, T, bp.Adam()).layers[0].delta_W_by_pattern, "not a sum"),
    ],
)
def test_what_has_no_meaning_is_refused(call, cause):
    with pytest.raises(bp.InputError, match=cause):
        call()

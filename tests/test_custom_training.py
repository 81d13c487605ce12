"""Networks with the user's activations and losses, and with an activation for each layer."""

import copy
import math
import pickle
import subprocess
import sys
from types import SimpleNamespace

import msgspec
import numpy as np
import oracle
import pytest
from formulas import ACTIVATIONS, LOSSES
from numpy.testing import assert_allclose, assert_array_equal

import backpass as bp
from backpass import figures
from backpass.engine import lanes, specialised

SOFTSIGN, QUARTIC = bp.Activation(*ACTIVATIONS["softsign"]), bp.Loss(*LOSSES["quartic"])
TANH = bp.Activation(np.tanh, lambda net: 1 - np.tanh(net) ** 2)
SQUARED = bp.Loss(lambda z, t: (z - t) ** 2 / 2, lambda z, t: z - t)
XOR = oracle.XOR_X, oracle.XOR_T


def assert_follows_the_oracle(sizes, rows, functions, loss, dtype):
    """`functions` and `loss` are built-in names, or pairs of functions that the oracle calls."""
    *hidden, output = (bp.Activation(*f) if isinstance(f, tuple) else f for f in functions)
    network = bp.Network.random(sizes, hidden, output, seed=rows, dtype=dtype)
    plain = SimpleNamespace(layers=network.layers, activations=functions, output=functions[-1])
    random = np.random.default_rng(rows)
    X, weights = 2 * random.normal(size=(rows, sizes[0])).astype(dtype), random.uniform(0, 2, rows)
    z = oracle.forward(plain, X)[0][-1]
    T = z[::-1] / 2 + z.mean() / 2
    T = random.integers(2, size=z.shape) if isinstance(loss, tuple) else T
    tolerance = 1e-11 if dtype == "float64" else 2e-5
    assert_allclose(network.predict(X), z, tolerance, tolerance)
    own = bp.Loss(*loss) if isinstance(loss, tuple) else loss
    J, gradients = bp.gradient(network, X, T, own, sample_weight=weights)
    expected_J, expected = oracle.gradient(plain, X, T, loss, weights)
    assert J == pytest.approx(expected_J, rel=tolerance, abs=tolerance)
    scale = 1 + abs(oracle.flat(expected)).max()
    assert_allclose(oracle.flat(gradients), oracle.flat(expected), atol=tolerance * scale)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_follow_the_oracle(name, dtype):
    f = ACTIVATIONS[name]
    for sizes, rows in ([3, 5, 2, 2], 19), ([40, 33, 17, 3], 3), ([2, 9, 3, 1], 1100):
        assert_follows_the_oracle(sizes, rows, [f, "identity", f], "squared", dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LOSSES)
def test_losses_follow_the_oracle(name, dtype):
    for sizes, rows, output in ([3, 5, 3], 19, "softmax"), ([40, 33, 3], 3, "logistic"):
        assert_follows_the_oracle(sizes, rows, ["silu", output], LOSSES[name], dtype)


def test_the_gradient_is_that_of_the_reported_loss():
    sine = bp.Activation(np.sin, np.cos)
    network, X, T = oracle.example([3, 4, 3, 4, 2], 9)
    network = bp.Network(network.layers, [SOFTSIGN, bp.Tanh(2, 0.5), sine], SOFTSIGN)
    options = {"average": True, "weight_decay": 0.03, "sample_weight": np.arange(9.0)}

    def J(weights):
        return bp.gradient(network.with_weights(weights), X, T, QUARTIC, **options)[0]

    nudges = 1e-6 * np.eye(len(network.weights))
    differences = [(J(network.weights + h) - J(network.weights - h)) / 2e-6 for h in nudges]
    gradient = oracle.flat(bp.gradient(network, X, T, QUARTIC, **options)[1])
    assert_allclose(gradient, differences, atol=1e-8)


@pytest.mark.parametrize(
    "solver",
    [
        bp.GradientDescent(0.01, batch_size=1),
        bp.GradientDescent(0.01, 0.5),
        bp.Adam(0.01, batch_size=7),
        bp.Rprop(),
        bp.LBFGS(),
        bp.LevenbergMarquardt(),
        bp.LevenbergMarquardt(bayesian=True),
    ],
    ids=lambda solver: type(solver).__name__,
)
def test_every_solver_takes_the_steps_of_the_built_in_twin(solver):
    built_in, X, T = oracle.example([3, 5, 2], 30)
    loss = "squared" if isinstance(solver, bp.LevenbergMarquardt) else SQUARED
    given, validation = (X, T, solver, bp.Stop(epochs=8)), (X[:9], T[:9])
    run = bp.train(
        bp.Network(built_in.layers, TANH, TANH), *given, loss=loss, validation=validation
    )
    expected = bp.train(built_in, *given, validation=validation)
    assert_allclose(run.network.weights, expected.network.weights, atol=1e-8)
    assert_allclose(run.validation_losses, expected.validation_losses, 1e-7)


def test_levenberg_marquardt_refuses_a_custom_loss():
    with pytest.raises(bp.InputError, match="for a custom loss, use LBFGS"):
        bp.train(bp.Network.random([2, 2, 1]), *XOR, bp.LevenbergMarquardt(), loss=SQUARED)


def test_trace():
    network = bp.Network.random([2, 3, 2, 1], [SOFTSIGN, "identity"], seed=0)
    epoch = bp.trace(network, *XOR, loss=QUARTIC)
    first, second, last = epoch.layers
    assert_allclose(first.y, first.net / (1 + abs(first.net)))
    assert_array_equal(second.y, second.net)
    assert_allclose(last.delta, (XOR[1] - epoch.z) ** 3 * (1 - epoch.z**2))
    run = bp.train(network, *XOR, stop=bp.Stop(epochs=1), loss=QUARTIC)
    assert_allclose(epoch.network.weights, run.network.weights)


def test_a_lookup_trains_as_its_dense_form():
    random = np.random.default_rng(0)
    inputs, T = bp.Lookup(random.integers(9, size=(50, 2)), [9, 9]), random.normal(size=50)
    network = bp.Network.random([18, 5, 1], SOFTSIGN, SOFTSIGN, seed=0)
    rest = T, bp.GradientDescent(0.01, batch_size=8), bp.Stop(epochs=5)
    sparse, dense = (bp.train(network, X, *rest, loss=QUARTIC) for X in (inputs, inputs.dense()))
    assert_allclose(sparse.network.predict(inputs), dense.network.predict(inputs.dense()))


def test_threads_change_nothing():
    network, X, T = oracle.example([20, 64, 64, 1], 4000, dtype="float32")
    network = bp.Network(network.layers, [SOFTSIGN, TANH], "identity")
    given = network, X, T, bp.Adam(batch_size=2000), bp.Stop(epochs=3)
    one, four = (bp.train(*given, loss=QUARTIC, threads=n).network for n in (1, 4))
    assert_array_equal(one.predict(X, threads=1), four.predict(X, threads=4))


@pytest.mark.parametrize(
    ("name", "loss", "dtype"),
    [("softsign", "quartic", "float64"), ("softsign", "huber", "float64"), ("gelu", "power", "f")],
)
def test_unrolled_code_and_lanes_give_the_same_bits(name, loss, dtype, monkeypatch):
    f, loss = bp.Activation(*ACTIVATIONS[name]), bp.Loss(*LOSSES[loss])
    starts = [bp.Network.random([2, 2, 1], f, "identity", seed, dtype) for seed in range(12)]
    given = *XOR, bp.GradientDescent(0.02), bp.Stop(epochs=30)
    monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", math.inf)
    general = [bp.train(start, *given, loss=loss) for start in starts]
    monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", -math.inf)
    before = len(lanes.propagate_alone.addresses), len(lanes.propagate.addresses)
    together = bp.train_many(starts, *given, loss=loss, threads=1)
    assert len(lanes.propagate_alone.addresses) > before[0]
    assert len(lanes.propagate.addresses) > before[1]
    for ours, theirs in zip(together, general, strict=True):
        assert_array_equal(ours.losses, theirs.losses)
        assert_array_equal(ours.network.weights, theirs.network.weights)


@pytest.mark.parametrize("rows", [1, 3, 21, 50_001])
@pytest.mark.parametrize("units", [1, 37])
def test_padding_may_be_outside_the_domain(rows, units):
    log = bp.Activation(np.log, lambda net: 1 / net)
    layers = [(np.ones((units, 20)), np.ones(units)), (np.ones((1, units)), [0])]
    network, X = bp.Network(layers, log, log), np.ones((rows, 20))
    for inputs in (X, X, bp.Lookup(np.zeros((rows, 20), int), [1] * 20)):
        assert_allclose(network.predict(inputs), np.log(units * np.log(21)))
    assert np.isfinite(oracle.flat(bp.gradient(network, X, X[:, 0])[1])).all()
    with pytest.raises(bp.InputError, match="the log activation is not finite at net = 0"):
        network.predict(-X)


def test_a_formula_that_overflows_is_named_as_the_cause():
    softplus = bp.Activation(*ACTIVATIONS["softplus"], name="softplus")
    network = bp.Network.random([2, 8, 1], softplus, "identity", seed=0, dtype="float32")
    run = bp.train(network, 1000 * XOR[0], XOR[1])
    assert "the softplus activation is not finite at net = 89.1 in float32" in str(run)
    network = bp.Network([([[0, 0]], [-1])], output="identity")
    run = bp.train(network, XOR[0], XOR[1] > 0, bp.LBFGS(), loss=bp.Loss(*LOSSES["entropy"]))
    assert run.reason == "diverged"
    assert "the custom loss is not finite at z = 0" in str(run)


def test_findings_go_by_the_users_loss():
    random = np.random.default_rng(0)
    x, line = random.uniform(-1, 1, 400), bp.Network.random([1, 4, 1], output="identity", seed=0)
    t, quantile = x + random.normal(size=400), bp.Loss(*LOSSES["quantile"])
    run = bp.train(line, x, t, bp.LBFGS(), loss=quantile)
    assert np.mean(t < run.network.predict(x)[:, 0]) == pytest.approx(0.9, abs=0.02)
    assert not run.findings

    assert bp.train(line, x, 0 * x + 2, bp.LBFGS(), loss=SQUARED).converged

    counts, poisson = random.poisson(np.exp(2 + x)), bp.Loss(*LOSSES["poisson"])
    options = {"loss": poisson, "average": True, "validation": (x[:50], counts[:50])}
    run = bp.train(line, x, counts, bp.GradientDescent(0.01), bp.Stop(gradient=0.01), **options)
    assert run.losses[-1] < 0
    assert (run.converged, run.rises, run.findings) == (True, 0, ())

    saturated = bp.Network([([[50, 50]] * 2, [20, 20]), ([[50, 50]], [0])], TANH, TANH)
    assert [f.kind for f in bp.train(saturated, *XOR, loss=QUARTIC).findings] == ["saturated"]


def test_targets_are_checked():
    network = bp.Network.random([1, 1], output=SOFTSIGN)
    with pytest.raises(bp.InputError, match="can only reach -1 to 1"):
        bp.train(network, [1, 2], [0, 3])
    network = bp.Network.random([1, 1], output="identity")
    with pytest.raises(bp.InputError, match="counts, but T has negative targets"):
        bp.train(network, [1, 2], [3, -1], loss="poisson")
    with pytest.raises(bp.InputError, match="validation T has negative"):
        bp.train(network, [1, 2], [3, 1], loss="poisson", validation=([1], [-1]))


def test_each_closure_keeps_its_own_constant():
    units = []
    for slope in (0.1, 0.2, 0.1):
        units.append(
            bp.Activation(lambda x: np.maximum(slope * x, x), lambda x: np.where(x > 0, 1, slope))  # noqa: B023
        )
    outputs = [bp.Network([([[1.0]], [0.0])], output=f).predict([-1]).item() for f in units]
    assert outputs == [-0.1, -0.2, -0.1]
    assert units[0] == units[2] != units[1]


def test_an_autoencoder_with_a_linear_middle():
    angle = np.linspace(0, 3, 50)
    X = np.c_[np.cos(angle), np.sin(angle)]
    network = bp.Network.random([2, 6, 1, 6, 2], ["tanh", "identity", "tanh"], "identity", seed=0)
    run = bp.train(network, X, X, bp.LevenbergMarquardt(), bp.Stop(loss=1e-4))
    assert run.network.hidden == ("tanh", "identity", "tanh")
    assert_allclose(oracle.forward(run.network, X)[0][-1], X, atol=0.02)


def test_lists_of_activations():
    assert bp.Network.random([2, 3, 3, 1], ["relu", "relu"]).hidden == "relu"
    assert bp.Network.random([2, 3, 3, 1], "relu").activations == ("relu", "relu", "tanh")
    assert bp.Network.random([2, 1], []).activations == ("tanh",)
    with pytest.raises(bp.InputError, match=r"lists 2 activation.* has 1 hidden"):
        bp.Network.random([2, 3, 1], ["relu", "tanh"])
    with pytest.raises(bp.InputError, match=r"hidden\[1\] must be one of .* not 'softmax'"):
        bp.Network.random([2, 3, 3, 1], ["relu", "softmax"])
    network = bp.Network.random([2, 3, 2, 1], [SOFTSIGN, "identity"], TANH, seed=0)
    assert "hidden [custom, identity], output custom tanh" in repr(network)
    figure = figures.hidden_space(network, XOR[0], XOR[1][:, 0], ["a", "b"])
    shown = np.vstack([dots.get_offsets() for dots in figure.axes[0].collections[-2:]])
    assert_allclose(np.sort(shown, 0), np.sort(bp.trace(network, *XOR).layers[1].y, 0))


def test_a_pickle_trains_on_in_another_process():
    network = bp.Network.random([2, 3, 2, 1], [SOFTSIGN, bp.Tanh(2, 0.5)], TANH, seed=0)
    run = bp.train(network, *XOR, stop=bp.Stop(epochs=5), loss=QUARTIC)
    assert copy.deepcopy(network).activations == network.activations
    script = """if True:
        import pickle, sys, backpass as bp
        run, data, loss = pickle.load(sys.stdin.buffer)
        pickle.dump(bp.train(run, *data, stop=bp.Stop(epochs=5), loss=loss), sys.stdout.buffer)
    """
    sent = pickle.dumps((run, XOR, QUARTIC))
    answer = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    expected = bp.train(network, *XOR, stop=bp.Stop(epochs=10), loss=QUARTIC).network
    assert_array_equal(pickle.loads(answer.stdout).network.weights, expected.weights)


def test_estimators_and_models_refuse_what_they_could_not_save():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 2
    for model in (
        bp.MLPRegressor(activation=SOFTSIGN),
        bp.MLPRegressor(loss=QUARTIC),
        bp.MLPClassifier((3, 3), activation=["tanh", "identity"]),
    ):
        with pytest.raises(bp.InputError, match=r"saved and exported.*bp\.Network and bp\.train"):
            model.fit(X, y)
    model = bp.MLPRegressor((3, 3), solver="lbfgs", members=1, random_state=0).fit(X, X[:, 0])
    for hidden in (TANH, ["tanh", "relu"]):
        member = bp.Network(model.model_.members[0].layers, hidden, "identity")
        with pytest.raises(bp.InputError, match="cannot save or export"):
            msgspec.structs.replace(model.model_, members=(member,))

"""The compiled passes against the oracle, finite differences and NumPy's own functions."""

import ctypes
import mmap
import sys

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import backpass as bp
from backpass import activations
from backpass.engine.activations import ACTIVATIONS
from backpass.engine.losses import LOSSES

HIDDEN = [*activations.HIDDEN, bp.Tanh(1.716, 2 / 3)]
ELEMENTWISE_LOSSES = [loss for loss in LOSSES if loss not in ("cross_entropy", "poisson")]
ENDS = [(output, loss) for output in [*HIDDEN, "softmax"] for loss in ELEMENTWISE_LOSSES]
ENDS += [("logistic", "cross_entropy"), ("softmax", "cross_entropy")]
ENDS += [("relu", "poisson"), ("logistic", "poisson")]  # whose targets are never negative
DTYPES = ["float32", "float64"]
ragged = st.sampled_from([1, 2, 3, 7, 8, 16, 17, 33, 64, 129])


@settings(max_examples=400)
@given(
    sizes=st.lists(ragged, min_size=2, max_size=4),
    rows=ragged | st.sampled_from([257, 1100]),
    hidden=st.sampled_from(HIDDEN),
    end=st.sampled_from(ENDS),
    dtype=st.sampled_from(DTYPES),
    weighted=st.booleans(),
)
def test_ragged_sizes_follow_the_oracle(sizes, rows, hidden, end, dtype, weighted):
    output, loss = end
    sizes[-1] += output == "softmax" and sizes[-1] == 1
    network, X, T = oracle.example(sizes, rows, hidden, output, dtype=dtype)
    weights = np.arange(1, rows + 1) % 3 * 0.75 if weighted else None
    tolerance = 1e-11 if dtype == "float64" else 2e-5
    assert_allclose(network.predict(X), oracle.forward(network, X)[0][-1], atol=tolerance)
    J, gradients = bp.gradient(network, X, T, loss, sample_weight=weights)
    expected_J, expected = oracle.gradient(network, X, T, loss, weights)
    assert J == pytest.approx(expected_J, rel=tolerance, abs=tolerance)
    scale = 1 + abs(oracle.flat(expected)).max()
    assert_allclose(oracle.flat(gradients), oracle.flat(expected), atol=tolerance * scale)


@pytest.mark.parametrize("hidden", HIDDEN, ids=str)
@pytest.mark.parametrize(("output", "loss"), ENDS, ids=str)
def test_gradient_is_that_of_the_reported_loss(hidden, output, loss):
    network, X, T = oracle.example([3, 4, 3, 3], 9, hidden, output, seed=3)
    options = {"average": True, "weight_decay": 0.03, "sample_weight": np.arange(9.0)}

    def J(weights):
        return bp.gradient(network.with_weights(weights), X, T, loss, **options)[0]

    nudges = 1e-6 * np.eye(len(network.weights))
    differences = [(J(network.weights + h) - J(network.weights - h)) / 2e-6 for h in nudges]
    assert_allclose(
        oracle.flat(bp.gradient(network, X, T, loss, **options)[1]), differences, atol=1e-7
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "exact"), [("tanh", np.tanh), ("logistic", special.expit)])
def test_vector_functions_are_good_to_a_few_ulp(name, exact, dtype):
    info = np.finfo(dtype)
    magnitudes = np.geomspace(float(info.tiny) * 8, float(info.max) / 8, 50_000)
    x = np.concatenate([magnitudes, -magnitudes, np.linspace(-80, 80, 200_001)]).astype(dtype)
    unit = bp.Network([(np.ones((1, 1), dtype), np.zeros(1, dtype))], output=name)
    expected = exact(x.astype(np.longdouble))
    error = abs(unit.predict(x)[:, 0] - expected)
    floor = 8 * info.tiny if name == "logistic" else 0
    assert (error <= 4 * info.eps * abs(expected) + floor).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("net", [1e-3, 0.5, 3, 12, 50, 1e4, 1e15])
def test_cross_entropy_is_stable(dtype, net):
    W, tolerance = (
        np.array([[1], [0]], dtype),
        {"rel": 8 * float(np.finfo(dtype).eps), "abs": 1e-30},
    )
    logistic = bp.Network([(W[:1], np.zeros(1, dtype))], output="logistic")
    for target, sign in [(0, 1), (1, -1)]:
        J, _ = bp.gradient(logistic, [[net]], [target], "cross_entropy")
        assert J == pytest.approx(np.logaddexp(0, sign * net), **tolerance)
    softmax = bp.Network([(W, np.zeros(2, dtype))], output="softmax")
    J, [(_, bias_gradient)] = bp.gradient(softmax, [[net]], [[0, 1]], "cross_entropy")
    assert J == pytest.approx(np.logaddexp(0, net), **tolerance)
    assert_allclose(bias_gradient, special.expit(net) * np.array([1, -1]), rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_tanh_reaches_one_and_never_passes_it(dtype):
    unit = bp.Network([(np.ones((1, 1), dtype), np.zeros(1, dtype))], output="tanh")
    assert abs(unit.predict(np.linspace(-25, 25, 100_001, dtype=dtype))).max() == 1
    flat = np.linspace(15, 20, 100_001, dtype=dtype)
    for x in flat, -flat:
        assert abs(unit.predict(x)).max() == 1
        assert_allclose(unit.predict(x)[:, 0], np.tanh(x), rtol=4 * np.finfo(dtype).eps)
    assert_array_equal(unit.predict(np.array([-1e30, -20, 20, 1e30], dtype))[:, 0], [-1, -1, 1, 1])


def test_rows_read_in_place_do_not_reach_the_next_prediction():
    network, X, _ = oracle.example([21, 5, 2], 1000, dtype="float32")
    X = X.astype("float32")
    expected = oracle.forward(network, X)[0][-1]
    for rows in slice(None), slice(7, 9), slice(300, None), slice(None, None, 2):
        assert_allclose(network.predict(X[rows]), expected[rows], atol=1e-5)


@pytest.mark.parametrize("rows", [5, 300, 1000])
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_kind_of_array_gives_the_same_result(rows, dtype):
    network, X, T = oracle.example([21, 5, 2], rows, dtype=dtype)
    X = np.round(4 * X)
    frozen, wide = X.copy(), np.repeat(X, 2, axis=1)
    frozen.flags.writeable = False
    backwards = X[::-1, ::-1].copy()[::-1, ::-1]
    kinds = [frozen, np.asfortranarray(X), wide[:, ::2], backwards, X.tolist()]
    for variant in kinds + [X.astype(other) for other in ("f2", "f4", "f8", ">f8", "i2", object)]:
        assert_allclose(network.predict(variant), network.predict(X), atol=1e-6)
        assert_array_equal(
            bp.gradient(network, variant, T)[1][0][0], bp.gradient(network, X, T)[1][0][0]
        )


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("columns", [1, 7, 17, 129])
@pytest.mark.parametrize("rows", [1, 7, 17, 300])
def test_vector_loads_stay_inside_the_callers_array(rows, columns):
    network, X, T = oracle.example([columns, 9, 1], rows, dtype="float32")
    room = -(-X.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + room), mmap.PAGESIZE, 0)
        == 0
    )
    at_the_edge = memory[room - X.nbytes : room].view(X.dtype).reshape(X.shape)
    at_the_edge[:] = X
    assert bp.gradient(network, at_the_edge, T)[0] == bp.gradient(network, X, T)[0]
    assert_array_equal(network.predict(at_the_edge), network.predict(X))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activations_range_and_onnx_form_agree_with_its_kernel(name):
    reference = pytest.importorskip("onnx.reference")
    from onnx import helper

    record, nodes = ACTIVATIONS[name], []
    X = np.linspace(-30, 30, 6000).reshape(2, -1).T * [1, -0.5]
    X = np.vstack([X, -X])
    values = {"x": X}

    def node(operator, *inputs):
        names = [x if isinstance(x, str) else f"constant {x}" for x in inputs]
        values.update({n: np.array(x) for n, x in zip(names, inputs, strict=True) if n != x})
        nodes.append(helper.make_node(operator, names, [f"node {len(nodes)}"]))
        return nodes[-1].output[0]

    result = record.onnx(node, "x")
    for step in nodes:
        inputs = {n: values[n] for n in step.input}
        [values[step.output[0]]] = reference.ReferenceEvaluator(step).run(None, inputs)
    y = bp.Network([(np.eye(2), np.zeros(2))], output=name).predict(X)
    assert_allclose(values[result], y, atol=1e-12)
    assert record.range[0] <= y.min() < y.max() <= record.range[1]


def test_predict_recovers_after_bad_input():
    network, X, _ = oracle.example([3, 4, 1], 9)
    expected = network.predict(X[:1])
    for bad, cause in [(np.nan, "NaN"), (np.inf, "infinite")]:
        with pytest.raises(ValueError, match=rf"X\[0, 0\] is {cause}"):
            network.predict(np.full((9, 3), bad))
    assert_array_equal(network.predict(X[:1]), expected)
    assert network.predict(X[:0]).shape == (0, 1)


def test_trace_gives_the_books_numbers():
    network, X, T = oracle.example([2, 3, 2], 5, bp.Tanh(1.716, 2 / 3))
    trace = bp.trace(network, X, T, rate=0.3)
    (_, y, z), (hidden_slope, output_slope) = oracle.forward(network, X)
    hidden, output = trace.layers
    assert_allclose(hidden.net, X @ network.layers[0][0].T + network.layers[0][1])
    assert_allclose(hidden.y, y)
    assert_allclose(trace.z, z)
    assert_allclose(output.delta, (T - z) * output_slope)
    assert_allclose(hidden.delta, hidden_slope * (output.delta @ network.layers[1][0]))
    assert_allclose(hidden.delta_W_by_pattern.sum(0), hidden.delta_W)
    run = bp.train(network, X, T, bp.GradientDescent(0.3), bp.Stop(epochs=1))
    assert_allclose(trace.network.weights, run.network.weights, rtol=1e-14)
    assert (trace.J, trace.gradient_norm) == pytest.approx((run.losses[0], run.gradient_norms[0]))


@pytest.mark.parametrize("batch", [1, 7, 200])
def test_numpys_integers_serve_as_sizes(batch):
    _, X, T = oracle.example([20, 60, 2], 400)
    results = []
    for whole in int, np.int64:
        network = bp.Network.random([whole(20), whole(60), whole(2)], seed=0)
        solver = bp.GradientDescent(1e-3, batch_size=whole(batch))
        run = bp.train(network, X, T, solver, bp.Stop(epochs=whole(2)), threads=whole(2))
        results.append([run.network.predict(X), bp.trace(network, X, T, solver).J])
    np.testing.assert_equal(*results)

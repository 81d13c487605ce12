"""What a user's formula may contain, how exactly it runs, and the check of its derivative."""

import ctypes
import math
import re

import numpy as np
import pytest
from formulas import ACTIVATIONS, LOSSES, sigmoid
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import backpass as bp
from backpass.custom.recording import record
from backpass.engine.machine.elementary import FUNCTIONS
from backpass.engine.machine.expressions import numpy_function
from backpass.engine.machine.kernels import Cell, LateElementwise
from backpass.engine.machine.memory import address_of, aligned_zeros


@LateElementwise
def evaluate(expression, x: Cell, y: Cell, result: Cell):
    result.set(expression.emit(x, y))


def compiled(function, x, y):
    """Unlike a network, this lets infinities and NaN in and out."""
    expression = record("f", function, ["x", "y"], [np.ones(2), np.ones(2)])
    arrays = [aligned_zeros(len(x), x.dtype) for _ in range(3)]
    arrays[0][:], arrays[1][:] = x, y
    signature = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * 4)
    signature(evaluate.address(expression, x.dtype))(len(x), *map(address_of, arrays))
    return arrays[2]


def assert_follows_numpy(function, dtype, arguments=1, ends=(np.inf, 1e-30, 1e30), ulp=16):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    ends = np.r_[0, np.nan, np.outer([1, -1], [0.5, 1, 2, 3, *ends]).ravel()]
    sizes = np.r_[random.uniform(0, 6, 2000), np.geomspace(1e-12, 80, 2000), 200, 1e3]
    x, y = (random.permutation(np.r_[sizes, -sizes]) for _ in range(2))
    x, y = np.r_[x, np.repeat(ends, len(ends))], np.r_[y, np.tile(ends, len(ends))]
    x, y = x.astype(dtype), y.astype(dtype)
    got = compiled(lambda *xy: function(*xy[:arguments]), x, y)
    with np.errstate(all="ignore"):
        operands = np.array([x, y][:arguments], float)
        expected = np.asarray(function(*operands), float)
        allowed = ulp * info.eps * abs(expected) + 10 * info.tiny
        # More is allowed where rounding the arguments would change the result.
        for nudge in np.r_[np.eye(arguments), -np.eye(arguments)] * 2 * info.eps:
            moved = function(*operands * (1 + nudge[:, None]))
            allowed += np.nan_to_num(abs(moved - expected), nan=0, posinf=0) * (ulp > 0)
        expected = expected.astype(dtype)
        close = (abs(got - expected) <= allowed) & np.isfinite(expected)
    assert_array_equal(got[~close], expected[~close])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_function_follows_numpy(dtype):
    exact = "less less_equal greater greater_equal equal not_equal floor ceil trunc rint sign"
    finite = "power float_power hypot huber sin cos tan"
    for name in FUNCTIONS.keys() - {"where"}:
        function = numpy_function(name)
        options = {"ends": ()} if name in finite.split() else {}
        options |= {"ulp": 0} if name in exact.split() else {}
        assert_follows_numpy(function, dtype, function.nin, **options)
    for power in (0, 1, 2, 3, 7, -1, -2, 0.5, 1.5, -1.5, 1 / 3):
        assert_follows_numpy(lambda x, power=power: x**power, dtype, ends=())


def test_arithmetic_has_numpys_bits():
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    assert_array_equal(compiled(lambda x, y: x * y - y / 3 * x, x, y), x * y - y / 3 * x)


def test_a_sine_with_no_phase_left_is_not_made_up():
    assert np.isnan(compiled(lambda x, _: np.sin(x), np.float32([1e8]), 0))


@settings(max_examples=60)
@given(
    name=st.sampled_from(sorted(ACTIVATIONS.keys() - {"tanh gelu"})),
    steepness=st.floats(-3, 5).map(lambda power: 10**power),
    height=st.floats(-3, 4).map(lambda power: 10**power),
    shift=st.sampled_from([0, 0.037, -1.5, 0.3371]),
    offset=st.sampled_from([0, 1, 1e4]),
)
def test_a_right_derivative_is_accepted(name, steepness, height, shift, offset):
    f, slope = ACTIVATIONS[name]
    activation = bp.Activation(
        lambda x: offset + height * f(steepness * (x - shift)),
        lambda x: height * steepness * slope(steepness * (x - shift)),
    )
    assert activation.f(shift) == pytest.approx(offset + height * f(np.zeros(1))[0])


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (np.log, lambda x: 1 / x),
        (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
        (np.cbrt, lambda x: 1 / (3 * np.cbrt(x) ** 2)),
        (np.tan, lambda x: 1 / np.cos(x) ** 2),
        (np.arctanh, lambda x: 1 / (1 - x * x)),
        (np.floor, np.zeros_like),
        (lambda x: np.heaviside(x, 0.5), lambda x: 0),
        (lambda x: np.exp(x * x), lambda x: 2 * x * np.exp(x * x)),
        (lambda x: sigmoid(900 * x), lambda x: 900 * np.exp(-900 * x) * sigmoid(900 * x) ** 2),
        (lambda x: 1.7159 * np.tanh(2 * x / 3), lambda x: 1.144 * (1 - np.tanh(0.6667 * x) ** 2)),
    ],
)
def test_poles_jumps_overflow_and_rounded_constants_raise_no_alarm(f, slope):
    assert bp.Activation(f, slope).f(0.4) == f(0.4)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_wrong_sign_or_factor_is_named(name):
    f, slope = ACTIVATIONS[name]
    with pytest.raises(bp.InputError, match="wrong sign"):
        bp.Activation(f, lambda x: -1.0 * slope(x))
    with pytest.raises(bp.InputError, match=r"It is 1\.0(1|099\d?) times"):
        bp.Activation(f, lambda x: 1.01 * slope(x))


@pytest.mark.parametrize(
    ("f", "slope", "hint"),
    [
        (np.tanh, lambda y: 1 - y**2, "y = f(net)"),
        (sigmoid, lambda y: y * (1 - y), "y = f(net)"),
        (ACTIVATIONS["elu"][0], lambda y: np.where(y > 0, 1, y + 1), "y = f(net)"),
        (ACTIVATIONS["softsign"][0], lambda x: 1 / (1 + x) ** 2, None),
        (ACTIVATIONS["leaky"][0], lambda x: x > 0, None),
        (ACTIVATIONS["relu6"][0], lambda x: x > 0, None),
        (ACTIVATIONS["swish"][0], sigmoid, None),
        (abs, lambda x: np.sqrt(x) ** 0.1 / x**0.05, None),
    ],
)
def test_a_wrong_derivative_is_shown_where_it_is_wrong(f, slope, hint):
    with pytest.raises(bp.InputError, match=r"derivative .* is wrong") as caught:
        bp.Activation(f, slope)
    message = str(caught.value)
    found = re.search(r"net = (\S+) it gives (\S+), but finite differences give (\S+)\. ", message)
    net, got, expected = map(np.float64, found.groups())
    with np.errstate(invalid="ignore"):
        assert_allclose(got, slope(net), 1e-5)
    assert_allclose(expected, (f(net + 1e-6) - f(net - 1e-6)) / 2e-6, 1e-4)
    assert hint in message if hint else ". It " not in message


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_checked_too(name):
    term, slope = LOSSES[name]
    bp.Loss(term, slope)
    with pytest.raises(bp.InputError, match=r"at z = \S+, t = \S+ it gives .* wrong sign"):
        bp.Loss(term, lambda z, t: -slope(z, t))
    with pytest.raises(bp.InputError, match="It is 2 times"):
        bp.Loss(term, lambda z, t: 2 * slope(z, t))


def test_a_slope_is_checked_again_on_the_targets():
    net = bp.Network.random([1, 1], output="identity", seed=0)
    signs_only = bp.Loss(
        lambda z, t: np.maximum(0, 1 - t * z) ** 2, lambda z, t: 2 * (z - t) * (t * z < 1)
    )
    assert bp.gradient(net, [1, 2], [-1, 1], signs_only)[0] > 0
    with pytest.raises(bp.InputError, match="t = 0 it gives"):
        bp.train(net, [1, 2], [0, 1], loss=signs_only)
    small_only = bp.Loss(lambda z, t: special.huber(5e3, z - t), lambda z, t: z - t)
    with pytest.raises(bp.InputError, match=r"slope .* is wrong"):
        bp.train(net, [1, 2], [190_000, 250_000], loss=small_only)


def test_large_targets_raise_no_alarm():
    cauchy = bp.Loss(lambda z, t: np.log1p((z - t) ** 2), lambda z, t: 2 / (z - t + 1 / (z - t)))
    net, T = bp.Network([([[0.0]], [0.0])], output="identity"), np.array([654_184, 1_200_610])
    assert bp.gradient(net, [1, 2], T, cauchy)[0] == pytest.approx(np.log1p(T**2).sum())


def test_a_derivative_may_be_wrong_on_purpose():
    step = bp.Activation(np.sign, np.ones_like, check=False)
    J, [(W, b)] = bp.gradient(bp.Network([([[2.0]], [0.0])], output=step), [3], [-1])
    assert (J, W, b) == (2, 6, 2)


@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (lambda x: x if x > 0 else 0, "np.where"),
        (lambda x: max(x, 0), "np.maximum"),
        (lambda x: np.where(0 < x < 1, x, 0), r"\(a > 0\) & \(a < 1\)"),
        (lambda x: 1 / (1 + math.exp(-x)), "np.exp for math.exp"),
        (lambda x: np.exp(x) / np.exp(x).sum(), "softmax"),
        (lambda x: x - np.mean(x), "one unit"),
        (lambda x: np.max(x, 0), "np.maximum"),
        (lambda x: np.add.reduce(x), "one unit"),
        (lambda x: x / len(x), "one unit"),
        (lambda x: x @ x, "one unit"),
        (lambda x: x[0], "position"),
        (lambda x: [max(v, 0) for v in x], "loops"),
        (lambda x: np.asarray(x) + 1, "Leave out np.array"),
        (np.vectorize(lambda x: x), "np.vectorize"),
        (stats.norm.cdf, "ndtr"),
        (special.gamma, "uses gamma. Write it with .* erf"),
        (lambda x: x ^ 2, r"a \*\* 2"),
        (lambda x: x * np.array([1, 2]), "one number"),
        (lambda x: x * 1j, "not a real number"),
        (lambda x: x + np.random.default_rng().normal(), "random"),
        (lambda x: x[x > 0], "element by element"),
        (lambda x: None, "return one array"),
        (lambda x, a: a * x, "missing 1 required"),
    ],
)
def test_what_cannot_be_compiled_says_what_to_write(f, advice):
    with pytest.raises(bp.InputError, match=rf"^f\(net\) .*{advice}"):
        bp.Activation(f, np.cos)


def test_arguments_of_the_wrong_kind():
    with pytest.raises(TypeError, match="derivative must be a function"):
        bp.Activation(np.sin, "cos")
    with pytest.raises(bp.InputError, match="adds up a loss's terms itself"):
        bp.Loss(lambda z, t: np.sum((z - t) ** 2) / 2, lambda z, t: z - t)
    with pytest.raises(bp.InputError, match=r"bp\.Activation\(f, derivative\)"):
        bp.Network.random([1, 2, 1], np.tanh)
    with pytest.raises(bp.InputError, match=r"bp\.Loss\(term, slope\)"):
        bp.train(bp.Network.random([1, 1]), [1], [1], loss=lambda z, t: z - t)

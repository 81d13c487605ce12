"""The losses. To add an elementwise one, write its kernel and name it in `_KERNELS`."""

from collections.abc import Callable

from backpass.engine.activations import LOGISTIC, apply_derivative
from backpass.engine.machine.expressions import Differentiable
from backpass.engine.machine.functions import at_least, at_most, exp, log1p, sign
from backpass.engine.machine.jit import compiled
from backpass.engine.machine.kernels import Cell, LateElementwise, elementwise, elementwise_switch
from backpass.engine.machine.vectors import Value, where
from backpass.engine.state import Shard

#: `kernel(t, z)` returns one output's term of J, and the error −∂J/∂z.
LossKernel = Callable[[Value, Value], tuple[Value, Value]]


def _squared(t: Value, z: Value) -> tuple[Value, Value]:
    return 0.5 * (t - z) * (t - z), t - z


def _absolute(t: Value, z: Value) -> tuple[Value, Value]:
    return abs(t - z), sign(t - z)


def _huber(t: Value, z: Value) -> tuple[Value, Value]:
    """Squared for errors up to 1, and linear beyond."""
    clipped = at_most(at_least(t - z, -1), 1)
    return clipped * (t - z - 0.5 * clipped), clipped


def _poisson(t: Value, z: Value) -> tuple[Value, Value]:
    """Half the deviance of a count t, where z is the logarithm of its mean."""
    log_t = sign(t - 1) * log1p(at_least(t, 1 / at_least(t, 1e-30)) - 1)  # log1p takes u ≥ 0
    return exp(z) - t + t * (log_t - z), t - exp(z)


_KERNELS: dict[str, LossKernel | None] = {
    "squared": _squared,
    "cross_entropy": None,  # it depends on the output activation; see below
    "absolute": _absolute,
    "huber": _huber,
    "poisson": _poisson,
}
#: Compiled code knows a loss by its position here.
LOSSES = tuple(_KERNELS)
CROSS_ENTROPY = LOSSES.index("cross_entropy")
CUSTOM_LOSS = len(LOSSES)


def _weighted(J: Value, error: Value, delta: Cell, weight: Cell, scale: Value) -> Value:
    """Set `delta` from the error and return J, both multiplied by the sample weight."""
    # Padding has weight 0 but may hold anything, and 0 × ∞ is NaN, so multiplying is not enough.
    delta.set(where(weight > 0, scale * weight * error, 0))
    return where(weight > 0, weight * J, 0)


def _apply_kernel(
    kernel: LossKernel, t: Cell, z: Cell, delta: Cell, weight: Cell, scale: Value
) -> Value:
    return _weighted(*kernel(t, z), delta, weight, scale)


_elementwise_loss = elementwise_switch(_apply_kernel, list(_KERNELS.values()))


@LateElementwise
def custom_loss(
    loss: Differentiable, t: Cell, z: Cell, delta: Cell, weight: Cell, scale: Value
) -> Value:
    return _weighted(loss.value.emit(z, t), -loss.slope.emit(z, t), delta, weight, scale)


_run_custom = custom_loss.call

# With cross-entropy f′ cancels, leaving δ = t − z. J is computed from net, because z may have been
# rounded to 0 or 1.


@elementwise
def _logistic_cross_entropy(
    t: Cell, z: Cell, delta: Cell, weight: Cell, scale: Value, net: Cell
) -> Value:
    J = at_least(net, 0) - t * net + log1p(exp(-abs(net)))
    return _weighted(J, t - z, delta, weight, scale)


@elementwise
def _softmax_cross_entropy(
    t: Cell, z: Cell, delta: Cell, weight: Cell, scale: Value, net: Cell, peak: Cell, log: Cell
) -> Value:
    return _weighted(t * (peak - net + log), t - z, delta, weight, scale)


@elementwise
def _take_log(total: Cell) -> None:
    total.set(log1p(total - 1))


# Not inlined: LLVM would load every loss's constants at the start of each pass, which slows
# the smallest networks by a tenth.
@compiled
def evaluate_loss(shard: Shard) -> float:
    """Return the tile's J, and set the output layer's δ_k = (t_k − z_k) f′(net_k)."""
    out, weight, scale = shard.layers[shard.depth], shard.sample_weight, shard.delta_scale
    t, z, delta, net = shard.targets, out.y, out.delta, out.net
    if shard.loss != CROSS_ENTROPY:
        if shard.loss == CUSTOM_LOSS:
            J = _run_custom(shard.custom_loss, out.size, t, z, delta, weight, scale)
        else:
            J = _elementwise_loss(shard.loss, out.size, t, z, delta, weight, scale)
        apply_derivative(shard, out)
        return J
    if out.activation == LOGISTIC:
        return _logistic_cross_entropy(out.size, t, z, delta, weight, scale, net)
    J, n = 0.0, out.unit_step
    _take_log(n, shard.total)
    for k in range(out.units):
        at = k * n
        J += _softmax_cross_entropy(
            n, t + at, z + at, delta + at, weight, scale, net + at, shard.peak, shard.total
        )
    return J

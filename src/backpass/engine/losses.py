"""Criteria. Each returns a pattern's share of J and, beside it, sets the error −∂J/∂z."""

from enum import IntEnum

from backpass.engine.activations import Kind, through_slope
from backpass.engine.machine.functions import at_least, at_most, exp, log1p, sign
from backpass.engine.machine.jit import inlined
from backpass.engine.machine.kernels import Cell, elementwise
from backpass.engine.machine.vectors import Value, where
from backpass.engine.state import Shard


class Criterion(IntEnum):
    SQUARED = 0
    CROSS_ENTROPY = 1
    ABSOLUTE = 2
    HUBER = 3


def _weigh(J: Value, error: Value, delta: Cell, importance: Cell, gain: Value) -> Value:
    # Chosen, not just multiplied: padding may hold anything, and 0 × ∞ is not 0.
    delta.set(where(importance > 0, gain * importance * error, 0))
    return where(importance > 0, importance * J, 0)


@elementwise
def squared(t: Cell, z: Cell, delta: Cell, importance: Cell, gain: Value) -> Value:
    return _weigh(0.5 * (t - z) * (t - z), t - z, delta, importance, gain)


@elementwise
def absolute(t: Cell, z: Cell, delta: Cell, importance: Cell, gain: Value) -> Value:
    return _weigh(abs(t - z), sign(t - z), delta, importance, gain)


@elementwise
def huber(t: Cell, z: Cell, delta: Cell, importance: Cell, gain: Value) -> Value:
    """Squared for errors up to 1, and linear beyond."""
    clipped = at_most(at_least(t - z, -1), 1)
    return _weigh(clipped * (t - z - 0.5 * clipped), clipped, delta, importance, gain)


# With cross-entropy f′ cancels, leaving δ = t − z. J is worked out from net, because z may
# have been rounded to 0 or 1.


@elementwise
def logistic_cross_entropy(
    t: Cell, z: Cell, delta: Cell, importance: Cell, gain: Value, net: Cell
) -> Value:
    J = at_least(net, 0) - t * net + log1p(exp(-abs(net)))
    return _weigh(J, t - z, delta, importance, gain)


@elementwise
def softmax_cross_entropy(
    t: Cell, z: Cell, delta: Cell, importance: Cell, gain: Value, net: Cell, peak: Cell, log: Cell
) -> Value:
    return _weigh(t * (peak - net + log), t - z, delta, importance, gain)


@elementwise
def _take_log(total: Cell) -> None:
    total.set(log1p(total - 1))


@inlined
def judge(shard: Shard) -> float:
    """Return the tile's J, and set the output layer's δ_k = (t_k − z_k) f′(net_k)."""
    out = shard.layers[shard.depth]
    t, z, delta, importance, gain = shard.targets, out.y, out.delta, shard.importance, shard.gain
    if shard.criterion == Criterion.SQUARED:
        J = squared(out.size, t, z, delta, importance, gain)
    elif shard.criterion == Criterion.ABSOLUTE:
        J = absolute(out.size, t, z, delta, importance, gain)
    elif shard.criterion == Criterion.HUBER:
        J = huber(out.size, t, z, delta, importance, gain)
    elif out.activation == Kind.LOGISTIC:
        return logistic_cross_entropy(out.size, t, z, delta, importance, gain, out.net)
    else:
        J, n = 0.0, out.unit_step
        _take_log(n, shard.total)
        for k in range(out.units):
            at = k * n
            J += softmax_cross_entropy(
                n,
                t + at,
                z + at,
                delta + at,
                importance,
                gain,
                out.net + at,
                shard.peak,
                shard.total,
            )
        return J
    through_slope(shard, out)
    return J

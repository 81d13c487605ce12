"""JᵀJ, where J holds ∂z_k/∂w for each pattern: the backward pass, started from one output."""

from backpass.engine import tiles
from backpass.engine.activations import Kind, through_slope
from backpass.engine.losses import Criterion
from backpass.engine.machine.functions import at_least, sqrt
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import Cell, copy, elementwise
from backpass.engine.machine.matrices import Matrix, product, transposed
from backpass.engine.machine.memory import Reals, Struct, struct
from backpass.engine.machine.vectors import Value
from backpass.engine.passes import backward, forward
from backpass.engine.state import Shard

BAND = 4  # rows of JᵀJ at a time, so that little below the diagonal is worked out


@struct
class Jacobian(Struct):
    shard: Shard
    size: int  # the number of weights
    first_bias: int
    values: Reals  # Jᵀ for one tile and one output: a row per weight
    sums: Reals  # the upper triangle of JᵀJ


@elementwise
def _seed(delta: Cell, importance: Cell, z: Cell, by_z: Value, by_rest: Value) -> None:
    """The root of the loss's expected curvature by z, so that JᵀJ is the Gauss–Newton matrix."""
    variance = (by_z * z + (1 - by_z)) * (1 - by_rest * z)  # 1, z or z (1 − z)
    delta.set(sqrt(importance / at_least(variance, 1e-20)))


@elementwise
def _times(target: Cell, delta: Cell, x: Cell) -> None:
    target.set(delta * x)


@Entry
def add_curvature(job: Jacobian) -> None:
    shard, size = job.shard, job.size
    for start in range(shard.start, shard.stop, shard.capacity):
        tiles.load(shard, start, min(shard.capacity, shard.stop - start))
        forward(shard)
        n = shard.columns
        for output in range(shard.layers[shard.depth].units):
            _differentiate(job, output)
            for first in range(0, size, BAND):
                height, rest = min(BAND, size - first), job.values + first * n
                sums = Matrix(job.sums + first * (size + 1), height, size - first, size, 1)
                band, J = Matrix(rest, height, n, n, 1), Matrix(rest, size - first, n, n, 1)
                product(sums, band, transposed(J), sums)


@inlined
def _differentiate(job: Jacobian, output: int) -> None:
    shard = job.shard
    out, n = shard.layers[shard.depth], shard.columns
    entropy, at = shard.criterion == Criterion.CROSS_ENTROPY, output * n
    by_z = 1.0 if entropy else 0.0
    by_rest = by_z if out.activation == Kind.LOGISTIC else 0.0
    copy(out.size, out.delta, 0.0)
    _seed(n, out.delta + at, shard.importance + at, out.y + at, by_z, by_rest)
    through_slope(shard, out)
    backward(shard)

    row, bias_row = job.values, job.values + job.first_bias * n
    for depth in range(1, shard.depth + 1):
        below, layer = shard.layers[depth - 1], shard.layers[depth]
        for j in range(layer.units):
            for i in range(layer.fan_in):
                _times(n, row, layer.delta + j * n, below.y + i * n)
                row = row + n
            copy(n, bias_row, layer.delta + j * n)
            bias_row = bias_row + n

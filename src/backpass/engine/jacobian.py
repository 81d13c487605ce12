"""GᵀG, where the Jacobian G holds ∂z_k/∂w for each pattern. Each output takes a backward pass."""

from backpass.engine import tiles
from backpass.engine.activations import LOGISTIC, apply_derivative
from backpass.engine.losses import CROSS_ENTROPY
from backpass.engine.machine.functions import at_least, sqrt
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import Cell, copy, elementwise
from backpass.engine.machine.matrices import Matrix, product, transposed
from backpass.engine.machine.memory import Reals, Struct, struct
from backpass.engine.machine.vectors import Value, where
from backpass.engine.passes import backward, forward
from backpass.engine.state import Shard

BAND = 4  # rows of GᵀG at a time, so that little below the diagonal is computed


@struct
class Jacobian(Struct):
    shard: Shard
    size: int  # the number of weights
    first_bias: int
    values: Reals  # Gᵀ for one tile and one output: a row per weight
    sums: Reals  # the upper triangle of GᵀG


@elementwise
def _start_delta(delta: Cell, weight: Cell, z: Cell, is_entropy: Value, is_logistic: Value) -> None:
    """The root of the loss's expected ∂²/∂z², which makes GᵀG the Gauss–Newton matrix."""
    entropy_variance = where(is_logistic > 0, z * (1 - z), z)
    variance = where(is_entropy > 0, entropy_variance, 1)
    delta.set(sqrt(weight / at_least(variance, 1e-20)))


@elementwise
def _multiply(target: Cell, delta: Cell, x: Cell) -> None:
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
                band, G = Matrix(rest, height, n, n, 1), Matrix(rest, size - first, n, n, 1)
                product(sums, band, transposed(G), sums)


@inlined
def _differentiate(job: Jacobian, output: int) -> None:
    shard = job.shard
    out, n = shard.layers[shard.depth], shard.columns
    is_entropy = 1.0 if shard.loss == CROSS_ENTROPY else 0.0
    is_logistic = 1.0 if out.activation == LOGISTIC else 0.0
    at = output * n
    copy(out.size, out.delta, 0.0)
    _start_delta(n, out.delta + at, shard.sample_weight + at, out.y + at, is_entropy, is_logistic)
    apply_derivative(shard, out)
    backward(shard)

    row, bias_row = job.values, job.values + job.first_bias * n
    for depth in range(1, shard.depth + 1):
        below, layer = shard.layers[depth - 1], shard.layers[depth]
        for j in range(layer.units):
            for i in range(layer.fan_in):
                _multiply(n, row, layer.delta + j * n, below.y + i * n)
                row = row + n
            copy(n, bias_row, layer.delta + j * n)
            bias_row = bias_row + n

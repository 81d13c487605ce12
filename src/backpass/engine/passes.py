"""Backpropagation: the one forward pass and the one backward pass.

The notation is that of Duda, Hart and Stork. Each matrix has a column per pattern of the tile.
"""

from backpass.engine import tiles
from backpass.engine.activations import activate, apply_derivative
from backpass.engine.losses import evaluate_loss
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import copy
from backpass.engine.machine.matrices import Matrix, product, transposed
from backpass.engine.machine.threads import call
from backpass.engine.state import Goal, Layer, Shard
from backpass.engine.tiles import matrix


@inlined
def weights(layer: Layer) -> Matrix:
    return Matrix(layer.W, layer.units, layer.fan_in, layer.fan_in, 1)


@inlined
def forward(shard: Shard) -> None:
    """net_j = Σ_i w_ji x_i + w_j0 and y_j = f(net_j), from the inputs up."""
    for n in range(1, shard.depth + 1):
        below, layer = shard.layers[n - 1], shard.layers[n]
        x, net = matrix(shard, below, below.y), matrix(shard, layer, layer.net)
        bias = Matrix(layer.bias, layer.units, shard.columns, 1, 0)
        if n == 1 and shard.look_up:  # the same sum, over only the x_i that are not 0
            call(shard.look_up, shard)
        else:
            product(net, weights(layer), x, bias)
        activate(shard, layer)


@inlined
def backward(shard: Shard) -> None:
    """δ_j = f′(net_j) Σ_k w_kj δ_k, from the output layer's δ down."""
    for n in range(shard.depth - 1, 0, -1):
        layer, above = shard.layers[n], shard.layers[n + 1]
        delta_j, delta_k = matrix(shard, layer, layer.delta), matrix(shard, above, above.delta)
        product(delta_j, transposed(weights(above)), delta_k, Matrix(shard.zero, 1, 1, 0, 0))
        apply_derivative(shard, layer)


@inlined
def accumulate(shard: Shard) -> None:
    """Add Σ_patterns δ_j x_i to each weight's sum. A bias is a weight whose input is 1."""
    ones, zero = Matrix(shard.ones, 1, shard.columns, 0, 1), Matrix(shard.zero, 1, 1, 0, 0)
    for n in range(1, shard.depth + 1):
        below, layer = shard.layers[n - 1], shard.layers[n]
        x, delta = matrix(shard, below, below.y), matrix(shard, layer, layer.delta)
        sums = Matrix(layer.W_negative_gradient, layer.units, layer.fan_in, layer.fan_in, 1)
        if n == 1 and shard.look_up:
            call(shard.accumulate_rows, shard)
        else:
            product(sums, delta, transposed(x), zero if shard.overwrite else sums)
        sums = Matrix(layer.bias_negative_gradient, 1, layer.units, 0, 1)
        product(sums, ones, transposed(delta), zero if shard.overwrite else sums)
    shard.overwrite = False


@Entry
def propagate(shard: Shard) -> None:
    """Compute the shard's goal (outputs, loss or gradient), in tiles that stay in the cache."""
    J, start = 0.0, shard.start
    size = shard.gradient_tile if shard.goal == Goal.GRADIENT else shard.capacity
    while start < shard.stop:
        tiles.load(shard, start, min(size, shard.stop - start))
        forward(shard)
        if shard.goal == Goal.OUTPUTS:
            J += tiles.unload(shard, start)
        else:
            J += evaluate_loss(shard)
        if shard.goal == Goal.GRADIENT:
            backward(shard)
            accumulate(shard)
        start += size
    if shard.overwrite and shard.goal == Goal.GRADIENT:  # a short batch left this shard empty
        copy(shard.size, shard.negative_gradient, 0.0)
    shard.J = J

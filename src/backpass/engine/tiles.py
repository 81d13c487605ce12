"""Moving patterns into and out of a tile, laid out so that vectors are full."""

from backpass.engine.activations import SOFTMAX
from backpass.engine.machine.copying import (
    copy_rows,
    copy_rows_to_columns,
    copy_scattered,
    prefetch_rows,
)
from backpass.engine.machine.jit import compiled, inlined
from backpass.engine.machine.kernels import Cell, copy, elementwise
from backpass.engine.machine.matrices import Matrix
from backpass.engine.machine.memory import Array, Integers, Reals
from backpass.engine.machine.vectors import Value
from backpass.engine.state import Goal, Layer, Shard, StridedArray

NOT_LOADED = -1


@inlined
def matrix(shard: Shard, layer: Layer, values: Reals) -> Matrix:
    """One of a layer's arrays, with a row per unit and a column per pattern."""
    return Matrix(values, layer.units, shard.columns, layer.unit_step, layer.pattern_step)


@inlined
def load(shard: Shard, start: int, count: int) -> None:
    """Bring patterns into the tile, unless it still holds them from the last epoch."""
    if count != shard.count:
        arrange(shard, count)
        if shard.goal != Goal.OUTPUTS:
            mark_padding(shard)
    if shard.loaded_start != start:
        fetch(shard, start)


@compiled
def arrange(shard: Shard, count: int) -> None:
    """Choose each layer's memory layout for a tile of `count` patterns.

    Vectors run along the units in the layers below `split`, and along the patterns in the rest.
    The former suits wide layers and small batches, and the latter suits narrow layers. Any split
    works, so this takes the one with the fewest estimated vector operations.
    """
    lanes, depth = shard.lanes, shard.depth
    vectors = -(-count // lanes)
    split, saving, best = 0, 0, 0
    for n in range(1, depth + 1):
        layer = shard.layers[n]
        passes = 2 if n == 1 or shard.goal != Goal.GRADIENT else 3
        saving += layer.units * layer.fan_in * (passes * vectors + 2)
        saving -= layer.units * count * (passes * -(-layer.fan_in // lanes) + 3)
        if saving > best and shard.goal != Goal.JACOBIAN:
            split, best = n, saving
    if shard.look_up:  # a row of the table runs along the first layer's units
        split = max(split, min(2, depth))
    if split == depth and count < lanes and shard.layers[depth].activation != SOFTMAX:
        split += 1
    for n in range(depth + 1):
        layer = shard.layers[n]
        if n < split:
            layer.unit_step, layer.pattern_step, layer.size = 1, layer.units, layer.units * count
        else:
            layer.unit_step, layer.pattern_step = vectors * lanes, 1
            layer.size = layer.units * vectors * lanes
    shard.count = count
    shard.columns = count if split else vectors * lanes
    shard.loaded_start = NOT_LOADED


@inlined
def mark_padding(shard: Shard) -> None:
    """Give the patterns a sample weight of 1, and the padding 0."""
    out = shard.layers[shard.depth]
    copy(out.size, shard.sample_weight, 0.0)
    for k in range(out.units):
        for p in range(shard.count):
            shard.sample_weight[k * out.unit_step + p * out.pattern_step] = 1.0


@compiled
def fetch(shard: Shard, start: int) -> None:
    """Copy patterns into the arranged tile."""
    patterns, count, out = shard.patterns, shard.count, shard.layers[shard.depth]
    # Read the fields before the loop. Inside it, LLVM would reload them after every store.
    rows, order, shuffled = shard.rows, patterns.order, patterns.shuffled
    for p in range(count):
        rows[p] = order[start + p] if shuffled else start + p
    inputs = shard.layers[0]
    _gather(shard, patterns.X, matrix(shard, inputs, inputs.y))
    if shard.goal != Goal.OUTPUTS:
        _gather(shard, patterns.T, matrix(shard, out, shard.targets))
        if patterns.weighted:
            weights = Matrix(shard.sample_weight, out.units, count, out.unit_step, out.pattern_step)
            _gather(shard, patterns.sample_weight, weights)
    shard.loaded_start = NOT_LOADED if patterns.shuffled else start


@compiled
def _gather(shard: Shard, array: StridedArray, M: Matrix) -> None:
    """Column p of M becomes the array's row `shard.rows[p]`. Padding repeats the last row."""
    offsets, count = shard.offsets, M.columns
    rows, filled, step = shard.rows, shard.count, array.row_step
    for p in range(filled):
        offsets[p] = rows[p] * step
    for p in range(filled, count if M.row_step == 1 else M.row_step):
        offsets[p] = offsets[p - 1]
    if array.column_step == 1 and not array.is_other:
        if M.row_step == 1:
            copy_rows(M.data, M.column_step, array.values, offsets, count, M.rows)
            return
        if shard.patterns.shuffled:
            prefetch_rows(array.values, offsets, count, M.rows)
        copy_rows_to_columns(M.data, M.row_step, array.values, offsets, count, M.rows)
    elif array.is_other:
        _copy_one_by_one(M, array.other_values, array.column_step, offsets)
    else:
        _copy_one_by_one(M, array.values, array.column_step, offsets)


@inlined
def _copy_one_by_one(M: Matrix, source: Array[float], step: int, offsets: Integers) -> None:
    copy_scattered(M.data, M.row_step, M.column_step, source, step, offsets, M.columns, M.rows)


@elementwise
def _nan_unless_finite(x: Cell) -> Value:
    return x - x


@compiled
def unload(shard: Shard, start: int) -> float:
    """Write the tile's outputs. Return 0, or NaN if any input or output is not finite."""
    inputs, out = shard.layers[0], shard.layers[shard.depth]
    units, step = out.units, out.pattern_step
    for k in range(units):
        target, z = shard.patterns.outputs + (start * units + k), out.y + k * out.unit_step
        for p in range(shard.count):
            target[p * units] = z[p * step]
    zero_or_nan = _nan_unless_finite(inputs.size, inputs.y) + _nan_unless_finite(out.size, out.y)
    shard.loaded_start = NOT_LOADED
    return zero_or_nan

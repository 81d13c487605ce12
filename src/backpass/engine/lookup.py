"""A first layer that looks its inputs up, for patterns whose inputs are nearly all 0.

A pattern is a few entries: an input's position i, and its value x_i. The first W is stored
transposed, as a table with a row for each input, so that an entry reads one contiguous row.
"""

from backpass.common.checks import Floats
from backpass.engine.machine.copying import prefetch_rows
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import copy, kernel
from backpass.engine.machine.loops import spans, variable
from backpass.engine.machine.matrices import Matrix
from backpass.engine.machine.memory import CACHE_LINE, aligned_zeros
from backpass.engine.machine.vectors import Address, Value
from backpass.engine.state import Shard
from backpass.engine.tiles import matrix


def transpose_first(flat: Floats, rows: int, columns: int) -> Floats:
    """A copy of a flat vector, with the matrix at its start transposed."""
    result, size = aligned_zeros(len(flat), flat.dtype), rows * columns
    result[:size].reshape(columns, rows)[:] = flat[:size].reshape(rows, columns).T
    result[size:] = flat[size:]
    return result


@Entry
def look_up(shard: Shard) -> None:
    """net_j = Σ_i w_ji x_i + w_j0 in the first layer, over each pattern's entries."""
    layer, patterns, count = shard.layers[1], shard.patterns, shard.count
    positions, x, entries = patterns.positions, patterns.X.values, patterns.entries
    units, offsets = layer.units, shard.offsets
    for p in range(count):
        offsets[p] = shard.rows[p] * entries
    if patterns.shuffled:
        prefetch_rows(positions, offsets, count, entries)
        prefetch_rows(x, offsets, count, entries)
    # Where the layer's units are not contiguous, `slope` is free to hold them so.
    net = layer.net if layer.unit_step == 1 else layer.slope
    for p in range(count):
        at = offsets[p]
        _sum_rows(units, net + p * units, layer.bias, layer.W, positions + at, x + at, entries)
    if layer.unit_step != 1:
        _copy_matrix(matrix(shard, layer, layer.net), Matrix(net, units, count, 1, units))


@Entry
def accumulate_rows(shard: Shard) -> None:
    """Add Σ_patterns δ_j x_i to the sums of the rows that the tile's entries name."""
    layer, patterns, count = shard.layers[1], shard.patterns, shard.count
    positions, x, entries = patterns.positions, patterns.X.values, patterns.entries
    units, delta, sums = layer.units, layer.delta, layer.W_negative_gradient
    if layer.unit_step != 1:
        delta = layer.slope
        _copy_matrix(Matrix(delta, units, count, 1, units), matrix(shard, layer, layer.delta))
    lazy, touched = shard.lazy, shard.touched
    if lazy:
        sums = touched.sums
    elif shard.overwrite:  # this may clear a few later sums, which are yet to be overwritten
        copy(shard.table_size, sums, 0.0)
    for p in range(count):
        first = shard.rows[p] * entries
        for at in range(first, first + entries):
            if x[at] != 0:
                row = touch(shard, positions[at]) if lazy else positions[at]
                add_row(units, sums + row * units, x[at], delta + p * units)
    if lazy:
        touched.met = touched.count


@inlined
def owns(shard: Shard, row: int) -> bool:
    """Whether this shard updates a row. It is always the same one, so its cache has the state."""
    return row & (shard.shard_count - 1) == shard.lazy_update.shard_index  # a power of two


@inlined
def touch(shard: Shard, row: int) -> int:
    """A row's slot. Its first use in a batch gives it the next one, with sums of 0."""
    touched = shard.touched
    slot = touched.slots[row]
    # `and` would add a branch, which stale slots make unpredictable.
    if (slot < touched.count) & (touched.rows[slot] == row):
        return slot
    slot, lazy, units = touched.count, shard.lazy_update, shard.layers[1].units
    touched.slots[row], touched.rows[slot], touched.count = slot, row, slot + 1
    copy(units, touched.sums + slot * units, 0.0)
    if owns(shard, row):  # there is other work to do while the row's state loads
        _prefetch_row(units, lazy.epoch_negative_gradient + row * units)
        for n in range(lazy.vector_count):
            _prefetch_row(units, lazy.vectors[n] + row * units)
    return slot


@inlined
def _copy_matrix(target: Matrix, source: Matrix) -> None:
    for i in range(target.rows):
        for j in range(target.columns):
            value = source.data[i * source.row_step + j * source.column_step]
            target.data[i * target.row_step + j * target.column_step] = value


@kernel
def _sum_rows(
    length: Value, net: Address, bias: Address, table: Address, positions: Address, x: Address,
    entries: Value,
) -> None:  # fmt: skip
    """net = bias + Σ x[e] table[positions[e]]. A block of net stays in registers while e runs."""
    lanes = net.lanes
    for j, width, active in spans(length, [4 * lanes, 2 * lanes, lanes], rest=True):
        block = {c: variable((bias + j + c).load(lanes, active)) for c in range(0, width, lanes)}
        for e, _, _ in spans(entries, [1]):
            row, factor = table + (positions + e).read() * length, (x + e).read().broadcast(lanes)
            for c, total in block.items():
                total.write(total.read() + factor * (row + j + c).load(lanes, active))
        for c, total in block.items():
            (net + j + c).store(total.read(), active)


@kernel
def _prefetch_row(length: Value, row: Address) -> None:
    for j, _, _ in spans(length, [CACHE_LINE // row.size], rest=True):
        (row + j).prefetch()


@kernel
def add_row(length: Value, target: Address, scale: Value, source: Address) -> None:
    """Like `add_scaled`, but it stops at `length`, so it leaves the next row alone."""
    factor = scale.to(target.scalar).broadcast(target.lanes)
    for j, lanes, active in spans(length, [target.lanes], rest=True):
        total = (target + j).load(lanes, active) + factor * (source + j).load(lanes, active)
        (target + j).store(total, active)

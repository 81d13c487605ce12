"""Updating only the rows of a lookup table that a batch touched.

Those rows of the weights and of the rule's state are packed together, updated by the ordinary
rule, and put back. So every rule in `updates` has a lazy form, and none knows of it.
"""

from backpass.engine.descent import penalise
from backpass.engine.lookup import UNTOUCHED, add_row, find_slot
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import kernel
from backpass.engine.machine.matrices import copy_rows
from backpass.engine.machine.threads import call
from backpass.engine.machine.vectors import Address, Value, spans
from backpass.engine.state import Shard


BLOCK = 1024  # weights packed at a time: few enough to stay in the first-level cache


@Entry
def update_lazily(shard: Shard) -> None:
    """Finish a batch: update this shard's range of the later weights, and its rows of the table."""
    lazy, batch, units = shard.lazy_update, shard.update, shard.layers[1].units
    call(lazy.update_weights, shard)
    u, offsets, touched = lazy.update, lazy.offsets, shard.touched.count
    u.J, u.step, u.elapsed = batch.J, batch.step, batch.elapsed
    for first in range(0, touched, lazy.block_rows):
        count = _pack_gradients(shard, first, min(first + lazy.block_rows, touched))
        u.size = count * units
        for n in range(count):
            offsets[n] = lazy.rows[n] * units
        for n in range(lazy.vector_count):
            copy_rows(lazy.packed[n], units, lazy.vectors[n], offsets, count, units)
        if batch.penalty_strength:
            penalise(u.size, u.negative_gradient, u.weights, u.decays, batch.penalty_strength)
        for n in range(count):
            total = lazy.epoch_negative_gradient + offsets[n]
            add_row(units, total, batch.batch_weight, u.negative_gradient + n * units)
        call(u.rule, u)
        for n in range(lazy.vector_count):
            _put_rows(lazy.vectors[n], offsets, lazy.packed[n], count, units)


@inlined
def _pack_gradients(shard: Shard, start: int, stop: int) -> int:
    """Of the rows in these slots, list this shard's, add up their sums, and return their count."""
    lazy, own, units = shard.lazy_update, shard.touched, shard.layers[1].units
    rows, offsets, g, count = lazy.rows, lazy.offsets, lazy.update.negative_gradient, 0
    for slot in range(start, stop):
        rows[count], offsets[count] = own.rows[slot], slot * units
        count += _updater(shard, own.rows[slot]) == lazy.shard_index  # or else it is overwritten
    copy_rows(g, units, own.sums, offsets, count, units)
    for s in range(shard.shard_count):
        if s != lazy.shard_index:
            other = lazy.all_touched[s]
            for n in range(count):
                slot = find_slot(other, rows[n])
                if slot != UNTOUCHED:
                    add_row(units, g + n * units, 1.0, other.sums + slot * units)
    return count


@inlined
def _updater(shard: Shard, row: int) -> int:
    """The last shard that touched a row. Each row starts elsewhere, to spread the work."""
    updater = 0
    for n in range(shard.shard_count):
        s = (row + n) & (shard.shard_count - 1)  # the count is a power of two
        if find_slot(shard.lazy_update.all_touched[s], row) != UNTOUCHED:
            updater = s
    return updater


@kernel
def _put_rows(
    target: Address, offsets: Address, source: Address, count: Value, length: Value
) -> None:
    """The reverse of `copy_rows`: row p of the source goes to `target + offsets[p]`."""
    for p, _, _ in spans(count, [1]):
        row = target + (offsets + p).read()
        for j, lanes, active in spans(length, [target.lanes], rest=True):
            (row + j).store((source + p * length + j).load(lanes, active), active)

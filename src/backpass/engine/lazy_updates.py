"""Updating only the rows of a lookup table that a batch touched.

Those rows of the weights and of the rule's state are packed together, updated by the ordinary
rule, and put back. So the rules in `updates` need no lazy forms of their own.
"""

from backpass.engine.descent import penalise
from backpass.engine.lookup import add_row, owns, touch
from backpass.engine.machine.copying import copy_rows
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import kernel
from backpass.engine.machine.loops import spans
from backpass.engine.machine.threads import call
from backpass.engine.machine.vectors import Address, Value
from backpass.engine.state import Shard

BLOCK = 1024  # weights packed at a time: few enough to stay in the first-level cache


@Entry
def update_lazily(shard: Shard) -> None:
    """Finish a batch: update this shard's range of the later weights, and its rows of the table."""
    lazy, batch, units = shard.lazy_update, shard.update, shard.layers[1].units
    call(lazy.update_weights, shard)
    _add_other_shards_sums(shard)
    u, offsets, touched = lazy.update, lazy.offsets, shard.touched.count
    u.J, u.step, u.elapsed, u.rate = batch.J, batch.step, batch.elapsed, batch.rate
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
def _add_other_shards_sums(shard: Shard) -> None:
    """For the rows that this shard owns, add the other shards' sums to its own, in order."""
    lazy, own, units = shard.lazy_update, shard.touched, shard.layers[1].units
    for s in range(shard.shard_count):
        other = lazy.all_touched[s]
        if s != lazy.shard_index:
            for slot in range(other.met):
                if owns(shard, other.rows[slot]):
                    total = own.sums + touch(shard, other.rows[slot]) * units
                    add_row(units, total, 1.0, other.sums + slot * units)


@inlined
def _pack_gradients(shard: Shard, start: int, stop: int) -> int:
    """Pack the sums in these slots whose rows this shard owns. List those rows, and count them."""
    lazy, own, units = shard.lazy_update, shard.touched, shard.layers[1].units
    rows, offsets, count = lazy.rows, lazy.offsets, 0
    for slot in range(start, stop):
        rows[count], offsets[count] = own.rows[slot], slot * units
        count += owns(shard, own.rows[slot])  # a branch here would be unpredictable
    copy_rows(lazy.update.negative_gradient, units, own.sums, offsets, count, units)
    return count


@kernel
def _put_rows(
    target: Address, offsets: Address, source: Address, count: Value, length: Value
) -> None:
    """The reverse of `copy_rows`: row p of the source goes to `target + offsets[p]`."""
    for p, _, _ in spans(count, [1]):
        row = target + (offsets + p).read()
        for j, lanes, active in spans(length, [target.lanes], rest=True):
            (row + j).store((source + p * length + j).load(lanes, active), active)

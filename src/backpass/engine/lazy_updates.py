"""Updating only the rows of a lookup table that a batch touched.

Those rows of the weights and of the rule's state are packed together, updated by the ordinary
rule, and put back. So every rule in `updates` has a lazy form, and none knows of it.
"""

from backpass.engine.descent import penalise
from backpass.engine.lookup import UNTOUCHED, add_row, find_slot
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import copy, kernel
from backpass.engine.machine.matrices import copy_rows
from backpass.engine.machine.threads import call
from backpass.engine.machine.vectors import Address, Value, spans
from backpass.engine.state import Shard


@Entry
def update_lazily(shard: Shard) -> None:
    """Finish a batch: update this shard's range of the later weights, and its rows of the table."""
    lazy, batch, units = shard.lazy_update, shard.update, shard.layers[1].units
    call(lazy.update_weights, shard)
    u, offsets, count = lazy.update, lazy.offsets, _collect_rows(shard, units)
    u.size, u.J, u.step, u.elapsed = count * units, batch.J, batch.step, batch.elapsed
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
def _collect_rows(shard: Shard, units: int) -> int:
    """List the rows that this shard updates, pack their gradients, and return how many they are."""
    lazy, own, count = shard.lazy_update, shard.touched, 0
    for n in range(own.count):
        row = own.rows[n]
        if _updater(shard, row) != lazy.shard_index:
            continue
        total = lazy.update.negative_gradient + count * units
        copy(units, total, 0.0)
        for s in range(shard.shard_count):
            slot = find_slot(lazy.all_touched[s], row)
            if slot != UNTOUCHED:
                add_row(units, total, 1.0, lazy.all_touched[s].sums + slot * units)
        lazy.offsets[count] = row * units
        count += 1
    return count


@inlined
def _updater(shard: Shard, row: int) -> int:
    """The first shard that touched a row. Each row starts elsewhere, to spread the work."""
    last = shard.shard_count - 1  # the count is a power of two
    s = row & last
    while find_slot(shard.lazy_update.all_touched[s], row) == UNTOUCHED:
        s = (s + 1) & last
    return s


@kernel
def _put_rows(
    target: Address, offsets: Address, source: Address, count: Value, length: Value
) -> None:
    """The reverse of `copy_rows`: row p of the source goes to `target + offsets[p]`."""
    for p, _, _ in spans(count, [1]):
        row = target + (offsets + p).read()
        for j, lanes, active in spans(length, [target.lanes], rest=True):
            (row + j).store((source + p * length + j).load(lanes, active), active)

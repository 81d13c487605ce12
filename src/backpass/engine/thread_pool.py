"""Sharing a batch between threads, with a result that does not depend on how many there are.

A batch is always cut into the same shards. Each has its own gradient sums, and they are added in
order. The calling thread takes shards from the front, and any workers take them from the back.
It waits only for shards that a worker has already taken, so a late worker delays nothing.
"""

from enum import IntEnum

from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import add_scaled
from backpass.engine.machine.memory import Array, Struct, struct
from backpass.engine.machine.threads import atomic_load, atomic_store, call, compare_and_swap
from backpass.engine.state import Goal, Patterns, Shard
from backpass.engine.tiles import NOT_LOADED

POLLS_PER_YIELD = 2_000  # a waiting thread yields its core this often
IDLE_POLLS = 500 * POLLS_PER_YIELD  # a worker exits after this many polls without work


class ShardStatus(IntEnum):
    DONE = 0
    OPEN = 1
    TAKEN = 2


@struct
class ThreadPool(Struct):
    shards: Array[Shard]
    count: int
    propagate: int  # the address of `passes.propagate`
    routine: int  # the address of the entry that open shards are waiting for
    yield_core: int  # the address of the system's call
    stopping: bool

    # The arguments of `sweep`, and its result.
    patterns: Patterns
    start: int
    stop: int
    goal: int
    delta_scale: float
    J: float


@inlined
def begin_batch(pool: ThreadPool) -> None:
    for s in range(pool.count):
        shard = pool.shards[s]
        shard.overwrite = True
        if shard.lazy:
            shard.touched.count = shard.touched.met = 0


@inlined
def propagate_range(
    pool: ThreadPool, patterns: Patterns, start: int, stop: int, goal: int, delta_scale: float
) -> float:
    """Split patterns `start` to `stop` among the shards, propagate them, and return their J."""
    per_shard = stop - start
    if pool.count > 1:
        lanes = pool.shards[0].lanes
        per_shard = -(-per_shard // (pool.count * lanes)) * lanes
    for s in range(pool.count):
        shard = pool.shards[s]
        if shard.goal != goal:  # training and validation patterns take turns in the same tile
            shard.count, shard.loaded_start = 0, NOT_LOADED
        shard.patterns, shard.goal, shard.delta_scale = patterns, goal, delta_scale
        shard.start, shard.stop = start + s * per_shard, min(start + (s + 1) * per_shard, stop)
    run_on_shards(pool, pool.propagate)
    J = 0.0
    for s in range(pool.count):
        J += pool.shards[s].J
    return J


@inlined
def run_on_shards(pool: ThreadPool, routine: int) -> None:
    """Call an entry on every shard, using any running workers, and wait until all are done."""
    pool.routine = routine
    for s in range(1, pool.count):
        atomic_store(pool.shards[s].status, ShardStatus.OPEN.value)
    call(routine, pool.shards[0])
    for s in range(1, pool.count):
        _try_to_run(pool, pool.shards[s])
    for s in range(1, pool.count):
        polls = 0
        while atomic_load(pool.shards[s].status) != ShardStatus.DONE:
            polls += 1
            if polls % POLLS_PER_YIELD == 0:
                call(pool.yield_core)


@inlined
def _try_to_run(pool: ThreadPool, shard: Shard) -> bool:
    if atomic_load(shard.status) != ShardStatus.OPEN:
        return False
    if not compare_and_swap(shard.status, ShardStatus.OPEN.value, ShardStatus.TAKEN.value):
        return False
    call(pool.routine, shard)
    atomic_store(shard.status, ShardStatus.DONE.value)
    return True


@inlined
def add_shard_sums(shard: Shard) -> None:
    """For this shard's range of the weights, add every other shard's sums to the first shard's."""
    total = shard.all_sums[0] + shard.first_weight
    for s in range(1, shard.shard_count):
        add_scaled(shard.weight_count, total, 1.0, shard.all_sums[s] + shard.first_weight)


@Entry
def sweep(pool: ThreadPool) -> None:
    """One pass over a range of patterns. Consecutive ranges add up to one gradient."""
    patterns, start, stop = pool.patterns, pool.start, pool.stop
    if start == 0:
        begin_batch(pool)
        pool.J = 0.0
    pool.J += propagate_range(pool, patterns, start, stop, pool.goal, pool.delta_scale)
    if stop == patterns.count and pool.goal == Goal.GRADIENT:
        for s in range(pool.count):
            add_shard_sums(pool.shards[s])


@Entry
def run_worker(pool: ThreadPool) -> None:
    """Run open shards until the pool is stopped, or until none has come for a while."""
    polls = 0
    while polls < IDLE_POLLS and not pool.stopping:
        polls += 1
        for s in range(pool.count - 1, 0, -1):
            if _try_to_run(pool, pool.shards[s]):
                polls = 1
        if polls % POLLS_PER_YIELD == 0:
            call(pool.yield_core)

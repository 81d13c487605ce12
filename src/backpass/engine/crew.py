"""Sharing a batch between threads, with a result that does not depend on how many there are.

A batch is always cut into the same shards, each with sums of its own, which are added in order.
The leading thread works through them from the front while any helpers start from the back. It
waits only for shards that a helper has really taken, so an absent helper costs nothing.
"""

from enum import IntEnum

from backpass.engine.machine.jit import Entry, compiled, inlined
from backpass.engine.machine.kernels import add_scaled
from backpass.engine.machine.memory import Array, Struct, struct
from backpass.engine.machine.threads import call, exchange, observe, publish
from backpass.engine.state import Patterns, Shard
from backpass.engine.tiles import NOTHING

SPINS = 2_000  # looks at a flag between offers of the core to another thread
PATIENCE = 500 * SPINS  # after so many looks without work, a helper leaves


class Progress(IntEnum):
    DONE = 0
    OPEN = 1
    TAKEN = 2


@struct
class Crew(Struct):
    shards: Array[Shard]
    count: int
    propagate: int  # the address of `passes.propagate`
    routine: int  # and of the entry that open shards are waiting for
    give_way: int
    dismissed: bool

    # The task of `sweep`, and its result.
    patterns: Patterns
    start: int
    stop: int
    goal: int
    gain: float
    J: float


@inlined
def begin_batch(crew: Crew) -> None:
    for s in range(crew.count):
        crew.shards[s].fresh = True


@compiled
def share(crew: Crew, patterns: Patterns, start: int, stop: int, goal: int, gain: float) -> float:
    """Take patterns `start` to `stop` as far as the goal, and return their J."""
    each = stop - start
    if crew.count > 1:
        lanes = crew.shards[0].lanes
        each = -(-each // (crew.count * lanes)) * lanes
    for s in range(crew.count):
        shard = crew.shards[s]
        if shard.goal != goal:  # training and validation patterns take turns in the same tile
            shard.count, shard.held = 0, NOTHING
        shard.patterns, shard.goal, shard.gain = patterns, goal, gain
        shard.start, shard.stop = start + s * each, min(start + (s + 1) * each, stop)
    each_shard(crew, crew.propagate)
    J = 0.0
    for s in range(crew.count):
        J += crew.shards[s].J
    return J


@inlined
def each_shard(crew: Crew, routine: int) -> None:
    """Call an entry on every shard, with whatever help there is, and wait until all are done."""
    crew.routine = routine
    for s in range(1, crew.count):
        publish(crew.shards[s].progress, Progress.OPEN.value)
    call(routine, crew.shards[0])
    for s in range(1, crew.count):
        _take(crew, crew.shards[s])
    for s in range(1, crew.count):
        looks = 0
        while observe(crew.shards[s].progress) != Progress.DONE:
            looks += 1
            if looks % SPINS == 0:
                call(crew.give_way)


@inlined
def _take(crew: Crew, shard: Shard) -> bool:
    if observe(shard.progress) != Progress.OPEN:
        return False
    if not exchange(shard.progress, Progress.OPEN.value, Progress.TAKEN.value):
        return False
    call(crew.routine, shard)
    publish(shard.progress, Progress.DONE.value)
    return True


@inlined
def gather_sums(shard: Shard) -> None:
    """For the weights in this shard's care, add the other shards' sums to the first's."""
    total = shard.all_sums[0] + shard.first_weight
    for s in range(1, shard.siblings):
        add_scaled(shard.weight_count, total, 1.0, shard.all_sums[s] + shard.first_weight)


@Entry
def sweep(crew: Crew) -> None:
    """One pass over a range of patterns. Ranges that follow each other add up to one gradient."""
    if crew.start == 0:
        begin_batch(crew)
        crew.J = 0.0
    crew.J += share(crew, crew.patterns, crew.start, crew.stop, crew.goal, crew.gain)
    if crew.stop == crew.patterns.count:
        for s in range(crew.count):
            gather_sums(crew.shards[s])


@Entry
def assist(crew: Crew) -> None:
    """A helper's life: take open shards until dismissed, or until none has come for a while."""
    looks = 0
    while looks < PATIENCE and not crew.dismissed:
        looks += 1
        for s in range(crew.count - 1, 0, -1):
            if _take(crew, crew.shards[s]):
                looks = 1
        if looks % SPINS == 0:
            call(crew.give_way)

"""The loop of the first-order solvers: epochs, batches, updates. It can pause anywhere."""

import math

from backpass.engine.crew import Crew, begin_batch, each_shard, gather_sums, share
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import Cell, add_scaled, copy, dot, elementwise
from backpass.engine.machine.memory import Reals, Struct, struct
from backpass.engine.machine.threads import call
from backpass.engine.machine.vectors import Value
from backpass.engine.monitor import Monitor, Verdict
from backpass.engine.state import Goal, Patterns, Shard


@struct
class Descent(Struct):
    crew: Crew
    training: Patterns
    validation: Patterns
    monitor: Monitor
    close_epoch: int  # the address of `monitor.close_epoch`
    update: int  # and of `update`, below

    batch_size: int
    stride: int  # the most patterns between two chances to pause
    average: bool
    scale: float  # turns the sum over all patterns into J
    validation_scale: float
    penalised: bool  # whether J includes weight decay
    in_place: bool  # whether the backward pass adds η δ x straight to the weights
    rate: float
    decays: Reals
    random: int
    steps: int

    budget: int  # patterns left before returning to Python
    pause_epoch: int

    cursor: int  # runs through the training patterns, then on through the validation patterns
    batch_start: int
    J: float
    validation_J: float
    epoch_downhill: Reals


@Entry
def descend(d: Descent) -> None:
    m, rows = d.monitor, d.training.count
    while d.budget > 0 and m.verdict == Verdict.GO_ON and m.epoch < d.pause_epoch:
        before = d.cursor
        if d.cursor < rows:
            _train(d)
        else:
            _validate(d)
        d.budget -= d.cursor - before
        if d.cursor == rows + d.validation.count:
            m.J, m.norm, m.validation_J = d.J, _gradient_norm(d), d.validation_J
            call(d.close_epoch, m)
            d.cursor, d.batch_start, d.J, d.validation_J = 0, 0, 0.0, 0.0


@inlined
def _train(d: Descent) -> None:
    """Go one stride further through the current batch, and update if that finishes it."""
    crew, m, rows = d.crew, d.monitor, d.training.count
    batch_stop = min(d.batch_start + d.batch_size, rows)
    start, stop = d.cursor, min(d.cursor + d.stride, batch_stop)
    portion = (batch_stop - d.batch_start) / rows
    gain = d.scale / portion if d.average else 1.0
    if d.training.shuffled:
        _shuffle(d, start, stop)
    if d.in_place:
        gain *= d.rate
    elif start == d.batch_start:
        begin_batch(d.crew)
    d.J += d.scale * share(d.crew, d.training, start, stop, Goal.GRADIENT.value, gain)
    d.cursor = stop
    if stop < batch_stop:
        return
    d.batch_start, d.steps = stop, d.steps + 1
    if d.in_place:
        return
    if d.penalised:
        downhill, strength = crew.shards[0].downhill, 1.0 if d.average else portion
        d.J += portion * penalise(m.size, downhill, m.weights, d.decays, strength)
    for s in range(crew.count):
        step = crew.shards[s].step
        step.J, step.number = d.J, d.steps
        step.progress = (m.epoch + stop / rows - portion / 2) / m.epoch_limit
        step.portion = 0.0 if d.batch_size == rows else portion if d.average else 1.0
    each_shard(crew, d.update)


@Entry
def update(shard: Shard) -> None:
    """Finish a batch, for the weights in this shard's care."""
    step = shard.step
    gather_sums(shard)
    if step.portion:
        add_scaled(step.size, step.epoch_downhill, step.portion, step.downhill)
    call(step.rule, step)


@inlined
def _validate(d: Descent) -> None:
    start = d.cursor - d.training.count
    stop = min(start + d.stride, d.validation.count)
    J = share(d.crew, d.validation, start, stop, Goal.LOSS.value, 1.0)
    d.validation_J += d.validation_scale * J
    d.cursor += stop - start


@elementwise
def penalise(downhill: Cell, w: Cell, decay: Cell, strength: Value) -> Value:
    """Return ½ λ w², and add its gradient."""
    downhill.set(downhill - strength * decay * w)
    return 0.5 * decay * w * w


@elementwise
def _squared_distance(a: Cell, b: Cell) -> Value:
    return (a - b) * (a - b)


@inlined
def _gradient_norm(d: Descent) -> float:
    """‖∇J‖. With mini-batches, that of the epoch's gradients added up."""
    m, downhill = d.monitor, d.crew.shards[0].downhill
    if d.in_place:
        moved = math.sqrt(_squared_distance(m.size, m.weights, m.weights_before)) / d.rate
        return moved * d.batch_size / d.training.count if d.average else moved
    if d.batch_size >= d.training.count:
        return math.sqrt(dot(m.size, downhill, downhill))
    norm = math.sqrt(dot(m.size, d.epoch_downhill, d.epoch_downhill))
    copy(m.size, d.epoch_downhill, 0.0)
    return norm


@inlined
def _shuffle(d: Descent, start: int, stop: int) -> None:
    """The next places of a Fisher–Yates shuffle, from the top bits of Knuth's 64-bit generator."""
    order, rows, random = d.training.order, d.training.count, d.random
    if start == 0:  # so that an epoch's order depends on `random` alone, and a run can be resumed
        for place in range(rows):
            order[place] = place
    for place in range(start, stop):
        random = random * 6364136223846793005 + 1442695040888963407
        other = place + (((random >> 32) & 0xFFFFFFFF) * (rows - place) >> 32)
        order[place], order[other] = order[other], order[place]
    d.random = random

"""The loop of the first-order solvers: epochs, batches, updates. It can pause anywhere."""

import math

from backpass.engine import thread_pool
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import Cell, add_scaled, copy, dot, elementwise
from backpass.engine.machine.memory import Reals, Struct, struct
from backpass.engine.machine.threads import call
from backpass.engine.machine.vectors import Value
from backpass.engine.monitor import Monitor, StopCode
from backpass.engine.state import Goal, Patterns, Shard


@struct
class Descent(Struct):
    pool: thread_pool.ThreadPool
    training: Patterns
    validation: Patterns
    monitor: Monitor
    close_epoch: int  # the address of `monitor.close_epoch`
    update_weights: int  # the address of that entry, below, or of its lazy form

    batch_size: int
    chunk: int  # the most patterns processed without a chance to pause
    average: bool
    scale: float  # turns the sum over all patterns into J
    validation_scale: float
    penalised: bool  # whether J includes weight decay
    in_place: bool  # whether the backward pass adds η δ x straight to the weights
    most_batches: int  # that are then propagated in one call, each as a tile
    rate: float
    power: float  # η is `rate` / (`seen` + 1) to this power
    seen: int  # the patterns of all earlier epochs
    decays: Reals
    lazy_weights: int  # how many weights, from the first, are left to `lazy_updates`
    random_state: int
    steps: int

    budget: int  # patterns left before returning to Python
    pause_epoch: int

    cursor: int  # runs through the training patterns, then on through the validation patterns
    batch_start: int
    J: float
    validation_J: float
    epoch_negative_gradient: Reals


@Entry
def descend(d: Descent) -> None:
    m, rows = d.monitor, d.training.count
    while d.budget > 0 and m.stop_code == StopCode.RUNNING and m.epoch < d.pause_epoch:
        before = d.cursor
        if d.cursor < rows:
            _train(d)
        else:
            _validate(d)
        d.budget -= d.cursor - before
        if d.cursor == rows + d.validation.count:
            if d.penalised:  # no batch reads a whole lazy table, so add its penalty here
                for i in range(d.lazy_weights):
                    d.J += 0.5 * d.decays[i] * m.weights_before[i] * m.weights_before[i]
            m.J, m.norm, m.validation_J = d.J, _gradient_norm(d), d.validation_J
            call(d.close_epoch, m)
            d.seen += rows
            d.cursor, d.batch_start, d.J, d.validation_J = 0, 0, 0.0, 0.0


@inlined
def _train(d: Descent) -> None:
    """Process the next chunk of the current batch, and update the weights if that finishes it."""
    pool, m, rows = d.pool, d.monitor, d.training.count
    size, batches = min(d.batch_size, rows - d.batch_start), 1
    if d.in_place and d.cursor:  # an epoch's first batch goes alone, as it may arrange the tile
        batches = min(d.most_batches, (rows - d.cursor) // size)
    batch_stop = d.batch_start + batches * size
    start, stop = d.cursor, min(d.cursor + d.chunk, batch_stop)
    fraction, delta_scale = 1.0, d.scale if d.average else 1.0
    if d.batch_size < rows:  # a tiny network's epoch is so short that these divisions show
        fraction = size / rows
        delta_scale = d.scale / fraction if d.average else 1.0
    if d.training.shuffled:
        _shuffle(d, start, stop)
    if d.in_place:
        delta_scale *= d.rate
    elif start == d.batch_start:
        thread_pool.begin_batch(pool)
    J = thread_pool.propagate_range(pool, d.training, start, stop, Goal.GRADIENT.value, delta_scale)
    d.J += d.scale * J
    d.cursor = stop
    if stop < batch_stop:
        return
    d.batch_start, d.steps = stop, d.steps + batches
    if d.in_place:
        return
    strength = 0.0
    if d.penalised:
        first, strength = d.lazy_weights, 1.0 if d.average else fraction
        g, w = pool.shards[0].negative_gradient + first, m.weights + first
        d.J += fraction * penalise(m.size - first, g, w, d.decays + first, strength)
    batch_weight = fraction if d.average else 1.0
    if d.batch_size == rows:  # the batch's gradient is already the epoch's
        batch_weight = 0.0
    for s in range(pool.count):
        update = pool.shards[s].update
        update.J, update.step, update.batch_weight = d.J, d.steps, batch_weight
        update.penalty_strength = strength
        if d.power:
            update.rate = d.rate / (d.seen + 1.0) ** d.power
        if update.warmup or update.cosine:
            update.elapsed = (m.epoch + stop / rows - fraction / 2) / m.epoch_limit
    thread_pool.run_on_shards(pool, d.update_weights)


@Entry
def update_weights(shard: Shard) -> None:
    """Finish a batch: apply the solver's rule to this shard's range of the weights."""
    u = shard.update
    thread_pool.add_shard_sums(shard)
    if u.batch_weight:
        add_scaled(u.size, u.epoch_negative_gradient, u.batch_weight, u.negative_gradient)
    call(u.rule, u)


@inlined
def _validate(d: Descent) -> None:
    start = d.cursor - d.training.count
    stop = min(start + d.chunk, d.validation.count)
    J = thread_pool.propagate_range(d.pool, d.validation, start, stop, Goal.LOSS.value, 1.0)
    d.validation_J += d.validation_scale * J
    d.cursor += stop - start


@elementwise
def penalise(negative_gradient: Cell, w: Cell, decay: Cell, strength: Value) -> Value:
    """Return ½ λ w², and add its gradient."""
    negative_gradient.set(negative_gradient - strength * decay * w)
    return 0.5 * decay * w * w


@elementwise
def _squared_distance(a: Cell, b: Cell) -> Value:
    return (a - b) * (a - b)


@inlined
def _gradient_norm(d: Descent) -> float:
    """‖∇J‖. With mini-batches, that of the epoch's gradients added up."""
    m, negative_gradient = d.monitor, d.pool.shards[0].negative_gradient
    if d.in_place:  # no gradient was stored, so infer it from how far the weights moved
        moved = math.sqrt(_squared_distance(m.size, m.weights, m.weights_before)) / d.rate
        return moved * d.batch_size / d.training.count if d.average else moved
    if d.batch_size >= d.training.count:
        return math.sqrt(dot(m.size, negative_gradient, negative_gradient))
    norm = math.sqrt(dot(m.size, d.epoch_negative_gradient, d.epoch_negative_gradient))
    copy(m.size, d.epoch_negative_gradient, 0.0)
    return norm


@inlined
def _shuffle(d: Descent, start: int, stop: int) -> None:
    """Fisher–Yates shuffle places `start` to `stop`, by the top bits of Knuth's 64-bit LCG."""
    order, rows, random = d.training.order, d.training.count, d.random_state
    if start == 0:  # an epoch's order then depends on the state alone, so a run can be resumed
        for place in range(rows):
            order[place] = place
    for place in range(start, stop):
        random = random * 6364136223846793005 + 1442695040888963407
        other = place + (((random >> 32) & 0xFFFFFFFF) * (rows - place) >> 32)
        order[place], order[other] = order[other], order[place]
    d.random_state = random

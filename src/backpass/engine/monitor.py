"""The end of an epoch, whatever the solver: record it, keep the best weights, check for a stop."""

import math
from enum import IntEnum

from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import copy
from backpass.engine.machine.memory import Doubles, Reals, Struct, struct

CURVES = 3  # J, ‖∇J‖ and the validation loss
HISTORY = 2**19  # epochs on record; beyond this, every other one is dropped
DIVERGENCE_FACTOR = 1e12  # J has diverged once it is this many times its first value


class StopCode(IntEnum):
    RUNNING = 0
    GRADIENT = 1
    LOSS = 2
    VALIDATION = 3
    EPOCHS = 4
    STALLED = 5
    DIVERGED = 6


@struct
class Monitor(Struct):
    # The stop rules. A rule that is off has a limit that cannot be met.
    gradient_limit: float
    loss_limit: float
    change_limit: float
    epoch_limit: int
    patience: int
    watches_validation: bool

    # The epoch being closed: J and ‖∇J‖ from before its update, the validation loss from after.
    J: float
    norm: float
    validation_J: float

    size: int
    weights: Reals
    weights_before: Reals
    best_weights: Reals
    best_score: float
    best_epoch: int

    epoch: int
    stop_code: int
    first_J: float
    previous_J: float
    rises: int
    history: Doubles
    recorded: int
    spacing: int  # epochs between two records; a power of two


@inlined
def _record(m: Monitor) -> None:
    if m.epoch & (m.spacing - 1):  # not a multiple of the spacing
        return
    if m.recorded == HISTORY:
        m.recorded //= 2
        m.spacing *= 2
        for n in range(CURVES * m.recorded):
            m.history[n] = m.history[n + n // CURVES * CURVES]
    row = m.history + CURVES * m.recorded
    row[0], row[1], row[2] = m.J, m.norm, m.validation_J
    m.recorded += 1


@Entry
def close_epoch(m: Monitor) -> None:
    _record(m)
    m.epoch += 1
    if m.epoch == 1:
        m.first_J = m.J
    change, m.previous_J = m.J - m.previous_J, m.J
    if change > 1e-6 * abs(m.J):  # by more than rounding; a user's J may be negative
        m.rises += 1

    score = m.validation_J if m.watches_validation else m.J
    if score < m.best_score:
        m.best_score, m.best_epoch = score, m.epoch
        copy(m.size, m.best_weights, m.weights if m.watches_validation else m.weights_before)
    copy(m.size, m.weights_before, m.weights)

    limit = DIVERGENCE_FACTOR * max(abs(m.first_J), 1.0)
    if not (math.isfinite(m.J + m.norm) and abs(m.J) <= limit):
        m.stop_code = StopCode.DIVERGED
    elif m.norm < m.gradient_limit:
        m.stop_code = StopCode.GRADIENT
    elif m.J <= m.loss_limit:
        m.stop_code = StopCode.LOSS
    elif abs(change) < m.change_limit:
        m.stop_code = StopCode.STALLED
    elif m.epoch - m.best_epoch >= m.patience:
        m.stop_code = StopCode.VALIDATION if m.watches_validation else StopCode.STALLED
    elif m.epoch >= m.epoch_limit:
        m.stop_code = StopCode.EPOCHS

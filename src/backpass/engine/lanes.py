"""Full-batch descent for several tiny networks at once, one in each lane of a vector.

The loop has no batches, shards or validation to attend to, so it also serves a tiny network alone.
"""

import math
from functools import partial
from typing import Any

from llvmlite import ir

from backpass.engine.machine.jit import Entry
from backpass.engine.machine.kernels import dot
from backpass.engine.machine.memory import Array, Doubles, Reals, Struct, struct
from backpass.engine.machine.registers import NetworkLanes, Registers
from backpass.engine.machine.threads import call
from backpass.engine.machine.vectors import Value
from backpass.engine.monitor import Monitor, StopCode
from backpass.engine.specialised import Specialised, unrolled
from backpass.engine.stand_ins import Case, Fields
from backpass.engine.state import Patterns, Update
from backpass.engine.workspace import Workspace

MOST_PRODUCTS = 250  # beyond this, one network fills the vectors by itself
BURST_EPOCHS = 10_000  # at most about 30 ms


@struct
class Lanes(Struct):
    """Networks of one shape, on the same patterns. Its arrays have a column for each network."""

    propagate: int  # the address of `propagate` or `propagate_alone`, below
    patterns: Patterns
    delta_scale: float
    weights: Reals
    negative_gradient: Reals
    J: Doubles
    squared_norm: Doubles

    update: Update  # of all the weights together
    close_epoch: int  # the address of `monitor.close_epoch`
    scale: float  # turns the sum over all patterns into J
    count: int  # the lanes in use
    monitors: Array[Monitor]
    budget: int  # epochs before returning to Python


def _emit(layout: type[Registers], space: Workspace, case: Case, argument: Value) -> None:
    """Each network's J, gradient and ‖∇J‖²."""
    running, size = Fields(Lanes, argument), len(space.weights)
    registers = layout(argument.builder, space.dtype.itemsize)
    weights = running["weights"].as_address(registers.scalar)
    sums = running["negative_gradient"].as_address(registers.scalar)
    start = argument.like(0)
    J, negative_gradient = unrolled(space, case, running, start, registers, weights, sums)
    squared_norm: Any = dot(size, negative_gradient, negative_gradient)
    running["J"].as_address(ir.DoubleType()).store(J)
    running["squared_norm"].as_address(ir.DoubleType()).store(squared_norm)


propagate = Specialised(partial(_emit, NetworkLanes))
propagate_alone = Specialised(partial(_emit, Registers))


@Entry
def descend_together(lanes: Lanes) -> None:
    """Run epochs until the budget is spent, or until one of the networks meets a stop rule."""
    for _ in range(lanes.budget):
        call(lanes.propagate, lanes)
        call(lanes.update.rule, lanes.update)
        running = True
        for n in range(lanes.count):
            m = lanes.monitors[n]
            m.J, m.norm = lanes.scale * lanes.J[n], math.sqrt(lanes.squared_norm[n])
            call(lanes.close_epoch, m)
            running &= m.stop_code == StopCode.RUNNING
        if not running:
            return

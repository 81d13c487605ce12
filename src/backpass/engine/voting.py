"""The forward passes of several networks on the same inputs, which they read in place.

Patterns always lie along the vectors, so that a pattern's sums are added in the same order
however many others come with it.
"""

from collections.abc import Sequence

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.architecture import Architecture
from backpass.engine.machine.jit import Entry
from backpass.engine.machine.kernels import Cell, elementwise
from backpass.engine.machine.memory import (
    Array,
    Integers,
    Reals,
    Struct,
    address_of,
    aligned_zeros,
    struct,
)
from backpass.engine.machine.threads import call
from backpass.engine.machine.vectors import Value
from backpass.engine.passes import propagate
from backpass.engine.state import Goal, Patterns, Shard
from backpass.engine.workspace import Workspace

TILE = 64
HIDDEN_GAIN = 4.0


@struct
class Vote(Struct):
    propagate: int
    shards: Array[Shard]
    members: int
    first_inputs: Integers  # of each member
    X: Reals  # inputs × `step`
    inputs: int
    step: int
    count: int
    outputs: Reals  # members × `count` × outputs
    gains: Reals
    hidden_gain: float
    sizes: Reals  # for each pattern


@elementwise
def _add_size(total: Cell, gain: Value, x: Cell) -> None:
    term = gain * x
    total.set(total + term * term)


@Entry
def vote(job: Vote) -> None:
    for i in range(job.inputs):
        _add_size(job.count, job.sizes, job.gains[i], job.X + i * job.step)
    start = 0
    while start < job.count:
        count = min(TILE, job.count - start)
        for m in range(job.members):
            shard = job.shards[m]
            columns = (count + shard.lanes - 1) & -shard.lanes
            for n in range(1, shard.depth + 1):
                layer = shard.layers[n]
                layer.unit_step, layer.pattern_step, layer.size = columns, 1, layer.units * columns
            # The tile counts as loaded, and has no inputs of its own.
            inputs = shard.layers[0]
            inputs.y = job.X + (job.first_inputs[m] * job.step + start)
            inputs.unit_step, inputs.pattern_step, inputs.size = job.step, 1, 0
            shard.count, shard.columns = count, columns
            shard.start, shard.loaded_start, shard.stop = start, start, start + count
            shard.patterns.outputs = job.outputs + m * job.count * shard.layers[shard.depth].units
            call(job.propagate, shard)
            for n in range(1, shard.depth):
                y, gain = shard.layers[n].y, job.hidden_gain
                for j in range(shard.layers[n].units):
                    _add_size(count, job.sizes + start, gain, y + j * columns)
        start += TILE


class Voters:
    """Networks of one dtype, each given as (architecture, weights, first input). Thread-safe."""

    def __init__(self, networks: Sequence[tuple[Architecture, Floats, int]], gains: Floats) -> None:
        self._networks, self._gains = networks, gains
        self._free_jobs: list[Vote] = []

    def __call__(self, X: Floats, count: int) -> tuple[Floats, Floats]:
        """Members × patterns × outputs, and each pattern's squared size.

        That is Σ_i (gain_i x_i)², plus the mean square of `HIDDEN_GAIN` y_j over the hidden units.
        X comes from `formulas.padded`, and has a column for each pattern.
        """
        try:
            job = self._free_jobs.pop()
        except IndexError:
            job = self._new_job()
        outputs = np.empty((job.members, count, self._networks[0][0].sizes[-1]), X.dtype)
        sizes = aligned_zeros(count, X.dtype)
        job.set(X=address_of(X), outputs=address_of(outputs), sizes=address_of(sizes))
        job.set(step=X.shape[1], count=count)
        vote.bind(X.dtype)(job.address)
        self._free_jobs.append(job)
        return outputs, sizes

    def _new_job(self) -> Vote:
        shards = []
        for architecture, weights, _ in self._networks:
            space = Workspace(architecture, weights, TILE, one_tile=True, outputs_only=True)
            space.shards[0].set(patterns=Patterns(), goal=Goal.OUTPUTS)
            shards.append(space.shards[0])
        units = sum(sum(architecture.sizes[1:-1]) for architecture, _, _ in self._networks)
        return Vote(
            hidden_gain=HIDDEN_GAIN / max(units, 1) ** 0.5,
            propagate=propagate.address(self._gains.dtype),
            shards=shards,
            members=len(shards),
            first_inputs=np.array([first for _, _, first in self._networks], np.int64),
            gains=self._gains,
            inputs=len(self._gains),
        )

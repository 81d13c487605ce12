"""The forward pass on its own, for one row as well as for millions."""

import numpy as np

from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.passes import propagate
from backpass.engine.state import Goal, Patterns
from backpass.engine.workspace import Architecture, Floats, Workspace, patterns

TILE, FEW_CELLS = 256, 2**15  # for so few values, copying is quicker than pointing to them


class _Desk:
    """A workspace wired to arrays of its own, so that a few rows cost two copies and one call."""

    def __init__(self, architecture: Architecture, weights: Floats, room: int) -> None:
        sizes, _, dtype = architecture
        self.X = aligned_zeros(room * sizes[0], dtype).reshape(room, -1)
        self.outputs = np.zeros((room, sizes[-1]), dtype)
        rows = patterns(dtype, self.X)
        rows.set(outputs=self.outputs)
        self.shard = Workspace(architecture, weights, TILE, one_tile=True).shards[0]
        self.shard.set(patterns=rows, goal=Goal.OUTPUTS)
        self.propagate = propagate.bind(dtype)


class Predictor:
    """Outputs of one network, or None if an input or an output is not finite. Thread-safe."""

    def __init__(self, architecture: Architecture, weights: Floats) -> None:
        self._architecture, self._weights = architecture, weights
        self._few_rows = max(FEW_CELLS // max(architecture.sizes), TILE)
        # Setting up costs more than a thousand rows do, so what is set up is kept.
        self._free_desks: list[_Desk] = []
        self._free_workspaces: list[Workspace] = []

    def __call__(self, X: Floats, threads: int | None) -> Floats | None:
        count = len(X)
        if count > self._few_rows or X.itemsize > self._weights.itemsize:
            return self._many(X, threads)
        try:
            desk = self._free_desks.pop()
        except IndexError:
            desk = _Desk(self._architecture, self._weights, self._few_rows)
        shard = desk.shard
        desk.X[:count] = X
        shard.stop = count
        desk.propagate(shard.address)
        if shard.J != 0:
            return None  # the desk goes too, since NaN may linger in its padding
        outputs = desk.outputs[:count].copy()
        self._free_desks.append(desk)
        return outputs

    def _many(self, X: Floats, threads: int | None) -> Floats | None:
        sizes, _, dtype = self._architecture
        outputs = np.empty((len(X), sizes[-1]), dtype)
        rows = patterns(dtype, np.require(X, requirements="A"))
        rows.set(outputs=outputs)
        try:
            space = self._free_workspaces.pop()
        except IndexError:
            space = Workspace(self._architecture, self._weights, batch=2**20)
        space.threads = threads
        with space:
            finite = space.sweep(rows, Goal.OUTPUTS) == 0
        if not finite:
            return None
        space.crew.set(patterns=Patterns())  # lets go of the caller's arrays
        self._free_workspaces.append(space)
        return outputs

"""The forward pass on its own, for one row as well as for millions."""

import numpy as np

from backpass.common.checks import Floats, Positions
from backpass.engine.architecture import Architecture
from backpass.engine.machine.memory import address_of, aligned_zeros
from backpass.engine.passes import propagate
from backpass.engine.state import Goal, Patterns
from backpass.engine.workspace import WORKER_WORK, Workspace, patterns

TILE = 192  # not a power of two, whose rows would compete for the same sets of the cache
COPIED_VALUES = 2**13  # up to here, copying X is quicker than finding its address
FEW_VALUES = 2**17  # up to here, a `_BufferedPass` is quicker than a workspace
SHORT, LONG = 1023, 2**20  # rows that a workspace is made for; a short one has fewer shards


class _BufferedPass:
    """A forward pass with its own buffers, so that a few rows cost two copies and one call."""

    def __init__(self, architecture: Architecture, weights: Floats, max_rows: int) -> None:
        sizes, _, dtype = architecture
        self.X = np.empty((max_rows, sizes[0]), dtype)
        self.address = address_of(self.X)
        self.outputs = np.empty((max_rows, sizes[-1]), dtype)
        rows = patterns(dtype, self.X)
        rows.set(outputs=self.outputs)
        self.source = rows.target("X")
        space = Workspace(architecture, weights, TILE, one_tile=True, outputs_only=True)
        self.shard = space.shards[0]
        self.shard.set(patterns=rows, goal=Goal.OUTPUTS)
        self.propagate = propagate.bind(dtype)


def _are_finite(X: Floats, outputs: Floats) -> bool:
    """The passes' own test includes the padding, where a user's activation may not be finite."""
    limit = float(np.finfo(outputs.dtype).max)
    return all(-limit <= float(a.min()) and float(a.max()) <= limit for a in (X, outputs))


class Predictor:
    """Outputs of one network, or None if an input or an output is not finite. Thread-safe."""

    def __init__(self, architecture: Architecture, weights: Floats) -> None:
        self._architecture, self._weights = architecture, weights
        one_core = WORKER_WORK // weights.nbytes
        self._few_rows = max(min(FEW_VALUES // max(architecture.sizes), one_core), TILE)
        # Setting one of these up takes longer than predicting a thousand rows, so they are reused.
        self._free_passes: list[_BufferedPass] = []
        self._free_workspaces: dict[int, list[Workspace]] = {SHORT: [], LONG: []}

    def __call__(self, X: Floats, threads: int | None) -> Floats | None:
        count = len(X)
        if count > self._few_rows:
            return self._predict_in_place(X, threads)
        try:
            buffered = self._free_passes.pop()
        except IndexError:
            buffered = _BufferedPass(self._architecture, self._weights, self._few_rows)
        shard = buffered.shard
        if X.size > COPIED_VALUES and X.dtype == buffered.X.dtype and X.flags.carray:
            buffered.source.values = address_of(X)
        else:
            if X.itemsize > buffered.X.itemsize:
                with np.errstate(over="ignore"):  # the pass reports what has become infinite
                    buffered.X[:count] = X
            else:
                buffered.X[:count] = X
            buffered.source.values = buffered.address
        shard.stop = count
        buffered.propagate(shard.address)
        outputs = buffered.outputs[:count].copy()
        if shard.J != 0 and not _are_finite(X, outputs):
            return None  # do not reuse the buffers, since NaN may remain in their padding
        self._free_passes.append(buffered)
        return outputs

    def look_up(self, X: Floats, positions: Positions, threads: int | None) -> Floats | None:
        """The same for patterns that are given as the values and positions of their entries."""
        sizes, _, dtype = self._architecture
        table = self._architecture.split(self._weights)[0][0].T
        later = self._weights[table.size :]
        # The caller may change the weights, so the table is copied each time: all of it, or else
        # a row for each entry, whichever is less.
        if positions.size < len(table):
            table = table[positions.ravel()]
            positions = np.arange(positions.size, dtype=np.int64).reshape(positions.shape)
        weights = aligned_zeros(table.size + len(later), dtype)
        weights[: table.size].reshape(table.shape)[:], weights[table.size :] = table, later
        architecture = self._architecture._replace(sizes=(len(table), *sizes[1:]))
        outputs = np.empty((len(X), sizes[-1]), dtype)
        rows = patterns(dtype, X, positions=positions)
        rows.set(outputs=outputs)
        batch, entries = max(len(X), 1), X.shape[1]
        with Workspace(
            architecture, weights, batch, threads=threads, entries=entries, outputs_only=True
        ) as space:
            finite = space.sweep(rows, Goal.OUTPUTS) == 0
        return outputs if finite or _are_finite(X, outputs) else None

    def _predict_in_place(self, X: Floats, threads: int | None) -> Floats | None:
        sizes, _, dtype = self._architecture
        outputs = np.empty((len(X), sizes[-1]), dtype)
        rows = patterns(dtype, np.require(X, requirements="A"))
        rows.set(outputs=outputs)
        batch = SHORT if len(X) <= SHORT else LONG
        try:
            space = self._free_workspaces[batch].pop()
        except IndexError:
            space = Workspace(self._architecture, self._weights, batch, outputs_only=True)
        space.threads = threads
        with space:
            finite = space.sweep(rows, Goal.OUTPUTS) == 0
        if not (finite or _are_finite(X, outputs)):
            return None
        space.pool.set(patterns=Patterns())  # releases the caller's arrays
        self._free_workspaces[batch].append(space)
        return outputs

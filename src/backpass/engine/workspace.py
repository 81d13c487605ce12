"""The Python side of the engine: the memory and the threads for one network's passes."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats, Positions
from backpass.engine.activations import custom_values, custom_values_and_slopes
from backpass.engine.architecture import Architecture
from backpass.engine.lookup import accumulate_rows, look_up
from backpass.engine.losses import CUSTOM_LOSS, LOSSES, custom_loss
from backpass.engine.machine.expressions import Differentiable
from backpass.engine.machine.jit import CORES
from backpass.engine.machine.memory import CACHE_LINE, address_of, aligned_zeros
from backpass.engine.machine.vectors import VECTOR_BYTES
from backpass.engine.machine.workers import WORKERS, YIELD_CORE
from backpass.engine.passes import propagate
from backpass.engine.state import Goal, Layer, Patterns, Shard, StridedArray, TouchedRows
from backpass.engine.thread_pool import ThreadPool, run_worker, sweep
from backpass.engine.tiles import NOT_LOADED

# Work is measured as bytes of weights × patterns. A core does about 60,000 in a microsecond.
SHARD_WORK = 300_000  # the least that is worth handing to another thread
WORKER_WORK = 16_000_000  # the least that is worth waking a thread for
CHUNK_WORK = 1_000_000_000  # the most that is done without a chance to pause
MOST_SHARDS = 8
TILE_BYTES = 96 * 1024
ENTRY_COST = 3  # a weight that is looked up costs about as much as this many in a product


def patterns(
    dtype: np.dtype[Any],
    X: Floats,
    T: Floats | None = None,
    sample_weight: Floats | None = None,
    positions: Positions | None = None,
) -> Patterns:
    """Describe float32 or float64 arrays to the engine, without copying them.

    With `positions`, X holds the values of those inputs alone, contiguous and in `dtype`.
    """

    def strided(values: Floats) -> StridedArray:
        row_step, column_step = (step // values.itemsize for step in values.strides)
        return StridedArray(
            values=values,
            other_values=values,
            is_other=values.dtype != dtype,
            row_step=row_step,
            column_step=column_step,
        )

    described = Patterns(count=len(X), X=strided(X))
    if positions is not None:
        described.set(positions=positions, entries=positions.shape[1])
    if T is not None:
        described.set(T=strided(T))
    if sample_weight is not None:  # every output of a pattern has the same weight
        repeated = np.broadcast_to(sample_weight[:, None], (len(X), 2))
        described.set(weighted=True, sample_weight=strided(repeated))
    return described


def addresses(arrays: Iterable[Floats]) -> NDArray[np.uintp]:
    """An `Array[Reals]` for compiled code. It does not keep the arrays alive."""
    return np.array([address_of(array) for array in arrays], np.uintp)


def _pointers(array: Floats, starts: Iterable[int]) -> list[int]:
    first, itemsize = address_of(array), array.itemsize
    return [first + int(start) * itemsize for start in starts]


class Workspace:
    """Everything that the passes need for batches of about `batch` patterns.

    The passes read `weights` in place, so it must come from `aligned_zeros`. They leave −∇J in
    `negative_gradient`. One thread at a time may use a workspace; it calls in worker threads.
    With `entries`, the first layer looks up about that many inputs for each pattern, and both
    vectors hold its W transposed. With `outputs_only`, the goal must be `Goal.OUTPUTS`, and
    each y overwrites its net, which takes less of the cache.
    """

    def __init__(
        self,
        architecture: Architecture,
        weights: Floats,
        batch: int,
        loss: str | Differentiable = "squared",
        threads: int | None = None,
        one_tile: bool = False,
        entries: int = 0,
        outputs_only: bool = False,
    ) -> None:
        assert weights.base is not None, "the passes read a little past the weights' end"
        self.architecture, self.weights, self.dtype = architecture, weights, architecture.dtype
        self.lanes = VECTOR_BYTES // self.dtype.itemsize
        inputs, units = architecture.sizes[:2]
        self.entries, self.table_size = entries, inputs * units if entries else 0
        # A tile holds no inputs that are looked up.
        self._tile_sizes = (0 if entries else inputs, *architecture.sizes[1:])
        products = len(weights) - self.table_size + ENTRY_COST * entries * units
        # An activation costs about as much as twenty weights.
        self.work = (products + 20 * sum(architecture.sizes[1:])) * self.dtype.itemsize
        count = 1 if one_tile else self._shard_count(batch)
        shard_rows = self._round_up(-(-batch // count))
        # Equal tiles, since a short last one reads all the weights for a few patterns.
        tiles = 1 if one_tile else max(round(shard_rows / self._largest_tile()), 1)
        block = 4 * self.lanes
        self.capacity = min(-(-shard_rows // (tiles * block)) * block, shard_rows)
        if tiles > 1 and self.capacity * self.dtype.itemsize % 1024 == 0:
            self.capacity -= block  # rows that far apart would compete for a few sets of the cache
        rows_at_once = self.capacity * count
        self.chunk = max(CHUNK_WORK // self.work // rows_at_once, 1) * rows_at_once

        self._starts = [start for pair in architecture.starts() for start in pair]
        self._sums = [aligned_zeros(len(weights), self.dtype) for _ in range(count)]
        self.negative_gradient = self._sums[0]
        self.layers: list[list[Layer]] = []
        self.shards = [self._shard(sums, loss, outputs_only) for sums in self._sums]
        all_sums = addresses(self._sums)
        for shard in self.shards:
            shard.set(all_sums=all_sums, shard_count=count)
            if entries:
                shard.look_up, shard.table_size = look_up.address(self.dtype), self.table_size
                shard.accumulate_rows = accumulate_rows.address(self.dtype)
        self._share_weights(0)
        self.pool = ThreadPool(
            shards=self.shards,
            count=count,
            propagate=propagate.address(self.dtype),
            yield_core=YIELD_CORE,
        )
        self.threads = threads
        self._tickets: list[object] = []

    def _shard_count(self, batch: int) -> int:
        """A power of two. It ignores the number of threads, so that the result does too."""
        worthwhile = min(batch * self.work // SHARD_WORK, batch // 64, MOST_SHARDS)
        if batch < 1024:  # adding up more than two shards would cost more than it saves
            worthwhile = min(worthwhile, 2)
        return 1 << (max(worthwhile, 1).bit_length() - 1)

    def _share_weights(self, start: int) -> None:
        """Give each shard a range of the weights from `start` on, to add up and to update."""
        size = len(self.weights)
        per_shard = self._round_up(-(-(size - start) // len(self.shards)))
        for first, shard in zip(itertools.count(start, per_shard), self.shards):
            shard.first_weight, shard.weight_count = first, max(min(per_shard, size - first), 0)

    def _round_up(self, count: int) -> int:
        """Round up to whole vectors."""
        return -(-count // self.lanes) * self.lanes

    def _largest_tile(self) -> int:
        """The most patterns in a tile: few enough for it to stay in the processor's cache."""
        sizes, block = self._tile_sizes, 4 * self.lanes
        footprint = (sizes[0] + 3 * sum(sizes[1:])) * self.dtype.itemsize
        return min(max(TILE_BYTES // footprint // block * block, 192), 512)

    def _shard(
        self, negative_gradient: Floats, loss: str | Differentiable, outputs_only: bool
    ) -> Shard:
        sizes, capacity = self._tile_sizes, self.capacity
        heights = [sizes[0], sizes[-1], sizes[-1], 1, 1, 1, 1]
        heights += [units for units in sizes[1:] for _ in range(3)]
        # Pointers are worked out as numbers, since taking each array's address is slow.
        memory, starts = self._allocate(heights)
        memory[starts[3] :][:capacity] = 1
        inputs, targets, sample_weight, ones, zero, peak, total, *rest = _pointers(memory, starts)
        layers = [Layer(units=sizes[0], y=inputs)]
        for n, (code, a, b, custom) in enumerate(self.architecture.activations):
            net, y, slope = rest[3 * n : 3 * n + 3]
            layers.append(Layer(units=sizes[n + 1], fan_in=sizes[n], activation=code, a=a, b=b))
            layers[-1].set(net=net, delta=net, y=net if outputs_only else y, slope=slope)
            if custom:
                loop = custom_values if outputs_only else custom_values_and_slopes
                layers[-1].custom = loop.address(custom, self.dtype)
        self._point(layers, "W", "bias", self.weights)
        self._point(layers, "W_negative_gradient", "bias_negative_gradient", negative_gradient)
        self.layers.append(layers)
        return Shard(
            memory=memory,
            layers=layers,
            weights=self.weights,
            depth=len(sizes) - 1,
            lanes=self.lanes,
            capacity=capacity,
            gradient_tile=capacity,
            loss=LOSSES.index(loss) if isinstance(loss, str) else CUSTOM_LOSS,
            custom_loss=0 if isinstance(loss, str) else custom_loss.address(loss, self.dtype),
            status=aligned_zeros(1, np.int64),
            negative_gradient=negative_gradient,
            size=len(negative_gradient),
            loaded_start=NOT_LOADED,
            rows=np.zeros(capacity, np.int64),
            offsets=np.zeros(capacity, np.int64),
            targets=targets,
            sample_weight=sample_weight,
            ones=ones,
            zero=zero,
            peak=peak,
            total=total,
        )

    def _allocate(self, heights: Sequence[int]) -> tuple[Floats, list[int]]:
        """One block for arrays of so many rows, and where each of them starts."""
        # The gaps keep arrays of equal size from competing for the same sets of the cache.
        gap = 3 * CACHE_LINE // self.dtype.itemsize
        *starts, end = itertools.accumulate((n * self.capacity + gap for n in heights), initial=0)
        return aligned_zeros(end, self.dtype), starts

    def _point(self, layers: list[Layer], W: str, bias: str, flat: Floats) -> None:
        """Point two fields of each layer at its parts of a flat vector."""
        pointers = _pointers(flat, self._starts)
        for layer, first, second in zip(layers[1:], pointers[::2], pointers[1::2], strict=True):
            setattr(layer, W, first)
            setattr(layer, bias, second)

    def update_in_place(self, batch: int) -> None:
        """Have the backward pass add straight to the weights, after each tile of that size."""
        self.shards[0].gradient_tile = batch
        self._point(self.layers[0], "W_negative_gradient", "bias_negative_gradient", self.weights)

    def track_touched_rows(self, batch: int) -> None:
        """Sum the table's gradient in the touched rows alone, and leave them to `lazy_updates`."""
        inputs, units = self.architecture.sizes[:2]
        most = min(inputs, batch * self.entries)
        for shard in self.shards:
            touched = TouchedRows(
                rows=np.zeros(most, np.int64),
                slots=np.zeros(inputs, np.uint32),
                sums=aligned_zeros(most * units, self.dtype),
            )
            shard.set(lazy=True, touched=touched)
        self._share_weights(self.table_size)

    def start_workers(self, rows: int) -> None:
        """Call in any missing workers, if there are enough rows to be worth it."""
        wanted = min(self.threads or CORES, len(self.shards)) - 1
        if not wanted or rows * self.work < WORKER_WORK:
            return
        run_worker.bind(self.dtype)  # compile on this thread, which sees Ctrl-C and errors
        self.pool.stopping = False
        self._tickets = [ticket for ticket in self._tickets if ticket in WORKERS.unfinished]
        while len(self._tickets) < wanted:
            self._tickets.append(WORKERS.offer(self._work, wanted))

    def _work(self) -> None:
        run_worker.bind(self.dtype)(self.pool.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_workers()

    def stop_workers(self) -> None:
        self.pool.stopping, self._tickets = True, []

    def sweep(self, patterns: Patterns, goal: Goal, delta_scale: float = 1.0) -> float:
        """Compute the goal over all the patterns, and return the sum of their J."""
        pool, run = self.pool, sweep.bind(self.dtype)
        if pool.patterns != patterns.address:  # type: ignore[comparison-overlap]
            pool.set(patterns=patterns)
            for shard in self.shards:
                shard.count = 0
        pool.goal, pool.delta_scale = goal, delta_scale
        for start in range(0, patterns.count, self.chunk):
            pool.start, pool.stop = start, min(start + self.chunk, patterns.count)
            self.start_workers(patterns.count)
            run(pool.address)
        return pool.J

    def tile(self, layer: int, name: str) -> Floats:
        """A copy of one of a layer's arrays in the last tile, as patterns × units."""
        state, itemsize = self.layers[0][layer], self.dtype.itemsize
        strides = (state.pattern_step * itemsize, state.unit_step * itemsize)
        shape = (self.shards[0].count, state.units)
        memory = self.shards[0].target("memory")
        offset = getattr(state, name) - address_of(memory)
        return np.ndarray(shape, self.dtype, memory, offset, strides).copy()

    def outputs(self, X: Floats, positions: Positions | None = None) -> Floats:
        z = np.empty((len(X), self.architecture.sizes[-1]), self.dtype)
        rows = patterns(self.dtype, X, positions=positions)
        rows.set(outputs=z)
        self.sweep(rows, Goal.OUTPUTS)
        return z

    def layer_values(
        self, X: Floats, positions: Positions | None = None
    ) -> list[tuple[Floats, Floats]]:
        """Each layer's (net, y) for patterns that fit in one tile."""
        self.outputs(X, positions)
        return [(self.tile(n, "net"), self.tile(n, "y")) for n in range(1, len(self.layers[0]))]

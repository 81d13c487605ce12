"""The Python side of the engine: memory for one network's passes, and the threads that share it."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from backpass.engine.activations import Kind
from backpass.engine.crew import Crew, assist, sweep
from backpass.engine.losses import Criterion
from backpass.engine.machine.jit import CORES
from backpass.engine.machine.memory import CACHE_LINE, aligned_zeros
from backpass.engine.machine.threads import GIVE_WAY, start_beside
from backpass.engine.machine.vectors import VECTOR_BYTES
from backpass.engine.passes import propagate
from backpass.engine.state import Goal, Layer, Patterns, Shard, Table
from backpass.engine.tiles import NOTHING

Floats = NDArray[np.floating[Any]]

# Work is counted in bytes of weights times patterns; a core does about 60,000 in a microsecond.
SHARD_WORK = 300_000  # less is not worth handing to another thread
HELPER_WORK = 40_000_000  # less is not worth starting a thread for
STRIDE_WORK = 1_000_000_000  # the most between two chances to pause
MOST_SHARDS = 8
TILE_BYTES = 96 * 1024


class Architecture(NamedTuple):
    """The unit counts from inputs to outputs, each later layer's (kind, a, b), and the dtype."""

    sizes: tuple[int, ...]
    activations: tuple[tuple[Kind, float, float], ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return sum((fan_in + 1) * units for fan_in, units in itertools.pairwise(self.sizes))

    def split(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        """Views of a flat vector as (W, b) per layer. It holds every W, then every b."""
        layers, w, b = [], 0, len(flat) - sum(self.sizes[1:])
        for fan_in, units in itertools.pairwise(self.sizes):
            layers.append(
                (flat[w : w + units * fan_in].reshape(units, fan_in), flat[b : b + units])
            )
            w, b = w + units * fan_in, b + units
        return layers


def patterns(
    dtype: np.dtype[Any], X: Floats, T: Floats | None = None, sample_weight: Floats | None = None
) -> Patterns:
    """Describe float32 or float64 arrays to the engine, without copying them."""

    def table(values: Floats) -> Table:
        row_step, column_step = (step // values.itemsize for step in values.strides)
        return Table(
            values=values,
            other_values=values,
            is_other=values.dtype != dtype,
            row_step=row_step,
            column_step=column_step,
        )

    described = Patterns(count=len(X), X=table(X))
    if T is not None:
        described.set(T=table(T))
    if sample_weight is not None:  # every output of a pattern has the same weight
        repeated = np.broadcast_to(sample_weight[:, None], (len(X), 2))
        described.set(weighted=True, sample_weight=table(repeated))
    return described


class Workspace:
    """Everything that the passes need for batches of about `batch` patterns.

    The passes read `weights` where it lies, and leave −∇J in `downhill`.
    One thread at a time may use a workspace; it brings in helpers by itself.
    """

    def __init__(
        self,
        architecture: Architecture,
        weights: Floats,
        batch: int,
        criterion: Criterion = Criterion.SQUARED,
        threads: int | None = None,
        one_tile: bool = False,
    ) -> None:
        self.architecture, self.weights, self.dtype = architecture, weights, architecture.dtype
        self.lanes = VECTOR_BYTES // self.dtype.itemsize
        # An activation costs about as much as twenty weights.
        self.work = (len(weights) + 20 * sum(architecture.sizes[1:])) * self.dtype.itemsize
        worthwhile = min(batch * self.work // SHARD_WORK, batch // 64, MOST_SHARDS)
        if batch < 1024:  # here, adding up more shards would cost more than it gains
            worthwhile = min(worthwhile, 2)
        count = 1 if one_tile else 1 << max(worthwhile, 1).bit_length() - 1
        self.capacity = self._whole(batch) if one_tile else self._tile(-(-batch // count))
        self.stride = (
            max(STRIDE_WORK // self.work // self.capacity // count, 1) * self.capacity * count
        )

        self._sums = [aligned_zeros(len(weights), self.dtype) for _ in range(count)]
        self.downhill = self._sums[0]
        self.layers: list[list[Layer]] = []
        self.shards = [self._shard(sums, criterion) for sums in self._sums]
        each = self._whole(-(-len(weights) // count))
        addresses = np.array([sums.ctypes.data for sums in self._sums], np.uintp)
        for first, shard in zip(itertools.count(0, each), self.shards):
            care = max(min(each, len(weights) - first), 0)
            shard.set(first_weight=first, weight_count=care, all_sums=addresses, siblings=count)
        self.crew = Crew(
            shards=self.shards,
            count=count,
            propagate=propagate.address(self.dtype),
            give_way=GIVE_WAY,
        )
        self.threads = threads
        self._helpers: list[threading.Thread] = []

    def _whole(self, count: int) -> int:
        return -(-count // self.lanes) * self.lanes

    def _tile(self, share: int) -> int:
        """Patterns per tile: few enough for the cache, in tiles of about equal size."""
        sizes, block = self.architecture.sizes, 4 * self.lanes
        footprint = (sizes[0] + 3 * sum(sizes[1:])) * self.dtype.itemsize
        most = min(max(TILE_BYTES // footprint // block * block, 192), 512)
        return min(self._whole(share), most)

    def _shard(self, downhill: Floats, criterion: Criterion) -> Shard:
        sizes, capacity = self.architecture.sizes, self.capacity
        # Inputs and targets arrive in square blocks, so they need whole vectors of rows.
        heights = [self._whole(sizes[0]), self._whole(sizes[-1]), sizes[-1], 1, 1, 1, 1]
        heights += [units for units in sizes[1:] for _ in range(3)]
        inputs, targets, importance, ones, zero, peak, total, *rest = self._carve(heights)
        ones[:] = 1
        layers = [Layer(units=sizes[0], y=inputs)]
        for n, (kind, a, b) in enumerate(self.architecture.activations):
            net, y, slope = rest[3 * n : 3 * n + 3]
            layers.append(Layer(units=sizes[n + 1], fan_in=sizes[n], activation=kind, a=a, b=b))
            layers[-1].set(net=net, delta=net, y=y, slope=slope)
        for layer, (W, bias) in zip(layers[1:], self.architecture.split(self.weights), strict=True):
            layer.set(W=W, bias=bias)
        self._sum_into(layers, downhill)
        self.layers.append(layers)
        return Shard(
            layers=layers,
            depth=len(sizes) - 1,
            lanes=self.lanes,
            capacity=capacity,
            criterion=criterion,
            progress=aligned_zeros(1, np.int64),
            downhill=downhill,
            size=len(downhill),
            held=NOTHING,
            rows=np.zeros(capacity, np.int64),
            offsets=np.zeros(capacity, np.int64),
            targets=targets,
            importance=importance,
            ones=ones,
            zero=zero,
            peak=peak,
            total=total,
        )

    def _carve(self, heights: Sequence[int]) -> Iterator[Floats]:
        # The gaps keep arrays of equal size from competing for the same sets of the cache.
        gap = 3 * CACHE_LINE // self.dtype.itemsize
        lengths = [height * self.capacity + gap for height in heights]
        memory = aligned_zeros(sum(lengths), self.dtype)
        for end, length in zip(itertools.accumulate(lengths), lengths, strict=True):
            yield memory[end - length : end]

    def _sum_into(self, layers: list[Layer], flat: Floats) -> None:
        for layer, (W, bias) in zip(layers[1:], self.architecture.split(flat), strict=True):
            layer.set(W_downhill=W, bias_downhill=bias)

    def update_in_place(self) -> None:
        """Have the backward pass add straight to the weights. A batch must be a single tile."""
        self._sum_into(self.layers[0], self.weights)

    def summon(self, rows: int) -> None:
        """See that helpers are at hand, if so many patterns are worth it."""
        wanted = min(self.threads or CORES, len(self.shards)) - 1
        if not wanted or rows * self.work < HELPER_WORK:
            return
        assist.bind(self.dtype)  # compiled here, where Ctrl-C and errors are seen
        self.crew.dismissed = False
        self._helpers = [helper for helper in self._helpers if helper.is_alive()]
        while len(self._helpers) < wanted:
            self._helpers.append(start_beside(self._help))

    def _help(self) -> None:
        assist.bind(self.dtype)(self.crew.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def dismiss(self) -> None:
        self.crew.dismissed = True

    def sweep(self, patterns: Patterns, goal: Goal, gain: float = 1.0) -> float:
        """Take all the patterns as far as the goal, and return the sum of their J."""
        crew, run = self.crew, sweep.bind(self.dtype)
        if crew.patterns != patterns.address:  # type: ignore[comparison-overlap]
            crew.set(patterns=patterns)
            for shard in self.shards:
                shard.count = 0
        crew.goal, crew.gain = goal, gain
        for start in range(0, patterns.count, self.stride):
            crew.start, crew.stop = start, min(start + self.stride, patterns.count)
            self.summon(patterns.count)
            run(crew.address)
        return crew.J

    def tile(self, layer: int, name: str) -> Floats:
        """A copy of one of a layer's arrays in the last tile, as patterns × units."""
        state, itemsize = self.layers[0][layer], self.dtype.itemsize
        strides = (state.pattern_step * itemsize, state.unit_step * itemsize)
        shape = (self.shards[0].count, state.units)
        return np.ndarray(shape, self.dtype, state.target(name), strides=strides).copy()

    def activity(self, X: Floats) -> list[tuple[Floats, Floats]]:
        """Each layer's (net, y) for patterns that fit in one tile."""
        rows = patterns(self.dtype, X)
        rows.set(outputs=np.empty((len(X), self.architecture.sizes[-1]), self.dtype))
        self.sweep(rows, Goal.OUTPUTS)
        return [(self.tile(n, "net"), self.tile(n, "y")) for n in range(1, len(self.layers[0]))]

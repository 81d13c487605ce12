"""The encoding: a table's inputs and their feature blocks, in one layout for NumPy, ONNX and C."""

import itertools
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import DTypeLike, NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.engine.machine.jit import CORES
from backpass.model import blocks, inputs
from backpass.model.blocks import AnyBlock, Block
from backpass.model.inputs import Context, Input
from backpass.tables.columns import MOST_COLUMNS, Column, ColumnKind

CELLS = 60_000_000  # optional features are given up to keep rows × features near this
MOST_LEVELS, MOST_PIECES = 256, 1_000
CHUNK_CELLS = 2**18  # so that features are still in the cache when a network takes them


class FeatureGroup(NamedTuple):
    """All the features of one type of block, which one call of its formula computes."""

    block: type[Block]
    places: NDArray[np.intp]  # the features' indices
    columns: NDArray[np.intp]  # the source column of each feature
    constants: Floats  # constants × features


class Scaling(NamedTuple):
    """The constants of `blocks.known` and `blocks.standardised`. The last axis is the column."""

    missing: Floats  # padded with NaN, which equals nothing
    centre: Floats
    scale: Floats
    sentinels: Floats


class Encoding(Struct, frozen=True, dict=True):
    """The features are those of each block in turn."""

    inputs: Annotated[tuple[Input, ...], Meta(min_length=1, max_length=MOST_COLUMNS)]
    blocks: tuple[AnyBlock, ...]

    def __post_init__(self) -> None:
        if any(block.column >= len(self.inputs) for block in self.blocks):
            raise InputError("a feature block has no column")

    @classmethod
    def learn(cls, columns: Sequence[Column], context: Context) -> Self:
        if len(columns) > MOST_COLUMNS:
            raise InputError(f"{len(columns):,} columns are over the limit of {MOST_COLUMNS:,}")
        categories = sum(column.kind == ColumnKind.CATEGORY for column in columns)
        affordable = CELLS // len(columns[0])
        levels = min(max(affordable // max(categories, 1), 32), MOST_LEVELS)
        bins = min(context.bins, min(affordable, MOST_PIECES) // max(len(columns) - categories, 1))
        context = context._replace(bins=bins if bins >= 4 else 0, most_levels=levels)
        learned = [inputs.learn(n, column, context) for n, column in enumerate(columns)]
        return cls.of([each for each, _ in learned], [b for _, found in learned for b in found])

    @classmethod
    def of(cls, remembered: Sequence[Input], found: Sequence[AnyBlock]) -> Self:
        """The basic blocks come first, so that every member takes a contiguous slice."""
        ordered = sorted((block for block in found if block.constants()), key=lambda b: not b.basic)
        # A table with nothing to go on still makes a network, from one feature that is always 0.
        return cls(tuple(remembered), tuple(ordered) or (blocks.Category(0, (0.0,)),))

    @cached_property
    def slices(self) -> list[slice]:
        """Where each block lies among the features."""
        ends = itertools.accumulate((len(block.constants()) for block in self.blocks), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @cached_property
    def columns(self) -> NDArray[np.intp]:
        """The column that each feature comes from."""
        widths = [part.stop - part.start for part in self.slices]
        return np.repeat(np.array([block.column for block in self.blocks], np.intp), widths)

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def groups(self) -> list[FeatureGroup]:
        found = []
        for kind in dict.fromkeys(map(type, self.blocks)):
            own = [
                pair for pair in zip(self.blocks, self.slices, strict=True) if type(pair[0]) is kind
            ]
            places = np.array([n for _, part in own for n in range(part.start, part.stop)], np.intp)
            constants = np.array([row for block, _ in own for row in block.constants()], float)
            found.append(FeatureGroup(kind, places, self.columns[places], constants.T))
        return found

    @cached_property
    def scaling(self) -> Scaling:
        def padded(lists: list[tuple[float, ...]]) -> Floats:
            rows = list(itertools.zip_longest(*lists, fillvalue=np.nan))
            return np.array(rows, float).reshape(-1, len(lists))

        centre, scale = np.array([(each.centre, each.scale) for each in self.inputs]).T
        missing = padded([each.missing for each in self.inputs])
        return Scaling(missing, centre, scale, padded([each.sentinels for each in self.inputs]))

    def features_of(self, names: Collection[str]) -> NDArray[np.intp]:
        """The indices of the features that the named block types produce."""
        chosen = [group.places for group in self.groups if group.block.name() in names]
        return np.sort(np.concatenate([np.zeros(0, np.intp), *chosen]))

    def unfamiliar(self, columns: Sequence[Column]) -> dict[tuple[str, str], int]:
        """Count unseen categories, far-out values and unexpected missing values, per column."""
        return {
            (each.name, what): int(np.count_nonzero(cells))
            for each, column in zip(self.inputs, columns, strict=True)
            for what, cells in each.unfamiliar(column).items()
            if cells.any()
        }

    def encode(
        self, columns: Sequence[Column], dtype: DTypeLike = "float64", threads: int | None = None
    ) -> Floats:
        """Rows × features."""
        return self.apply(lambda features: features, columns, self.width, dtype, threads)

    def apply(
        self,
        work: Callable[[Floats], Floats],
        columns: Sequence[Column],
        width: int,
        dtype: DTypeLike = "float64",
        threads: int | None = None,
    ) -> Floats:
        """Encode the rows in chunks, on several threads, and stack what `work` returns for each."""
        values = [each.values(column) for each, column in zip(self.inputs, columns, strict=True)]
        results = np.empty((len(columns[0]), width), dtype)
        step = min(max(CHUNK_CELLS // self.width // 128, 4), 64) * 128

        def do(start: int) -> None:
            chunk = np.array([column[start : start + step] for column in values], float)
            results[start : start + step] = work(self._features(chunk).T)

        starts, workers = range(0, len(results), step), threads or CORES
        # The first chunks run on this thread, so that Ctrl-C can interrupt any JIT compilation.
        alone = len(starts) if workers == 1 else 3
        for start in starts[:alone]:
            do(start)
        if starts[alone:]:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(do, starts[alone:]))
        return results

    def _features(self, values: Floats) -> Floats:
        """From columns × rows, to features × rows."""
        missing, centre, scale, sentinels = (part[..., None] for part in self.scaling)
        sources = {"value": blocks.known(np, values, list(missing))}
        with np.errstate(over="ignore"):
            sources["z"] = blocks.standardised(np, sources["value"], centre, scale, list(sentinels))
        features = np.empty((self.width, values.shape[1]))
        for block, places, columns, constants in self.groups:
            x = sources[block.reads].take(columns, 0)
            features[places] = block.formula(np, x, *constants[..., None])
        return features


def as_slice(places: NDArray[np.intp]) -> Any:
    """The indices as a slice if they are contiguous, since slicing copies nothing."""
    is_run = len(places) > 0 and places[-1] - places[0] == len(places) - 1
    return slice(int(places[0]), int(places[-1]) + 1) if is_run else places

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
from backpass.engine.formulas import Formula, padded
from backpass.engine.machine.jit import CORES
from backpass.model import blocks, inputs
from backpass.model.blocks import AnyBlock, Axis, Block, Cross, Means
from backpass.model.inputs import CategoryInput, Context, Input
from backpass.tables.columns import MOST_COLUMNS, Column, ColumnKind

CELLS = 60_000_000  # optional features are given up to keep rows × features near this
MOST_PIECES = 1_000
CHUNK_BYTES = 2**21  # so that features are still in the cache when a network takes them
COMPILED_CUTS = 128  # an axis with fewer compares a value with them all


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
        axes = [axis for block, _ in self.grids for axis in block.axes]
        sources = [*axes, *(block for block in self.blocks if isinstance(block, Block))]
        if any(source.column >= len(self.inputs) for source in sources):
            raise InputError("a feature block has no column")
        if any(a.levels != len(getattr(self.inputs[a.column], "levels", ())) for a in axes):
            raise InputError("a grid does not fit its column's levels")

    @classmethod
    def learn(cls, columns: Sequence[Column], context: Context) -> Self:
        if len(columns) > MOST_COLUMNS:
            raise InputError(f"{len(columns):,} columns are over the limit of {MOST_COLUMNS:,}")
        categories = sum(column.kind == ColumnKind.CATEGORY for column in columns)
        affordable = CELLS // len(columns[0])
        levels = min(max(affordable // max(categories, 1), 32), context.most_levels)
        bins = min(context.bins, min(affordable, MOST_PIECES) // max(len(columns) - categories, 1))
        context = context._replace(bins=bins if bins >= 4 else 0, most_levels=levels)
        learned = [inputs.learn(n, column, context) for n, column in enumerate(columns)]
        return cls.of([each for each, _ in learned], [b for _, found in learned for b in found])

    @classmethod
    def of(cls, remembered: Sequence[Input], found: Sequence[AnyBlock]) -> Self:
        """With the blocks in the order that lets most members take a contiguous slice."""
        rank: dict[type, int] = {Means: 1, Cross: 2, blocks.Piecewise: 3, blocks.Line: 4}
        ordered = sorted((b for b in found if b.width), key=lambda b: rank.get(type(b), 0))
        # A table with nothing to go on still makes a network, from one feature that is always 0.
        return cls(tuple(remembered), tuple(ordered) or (blocks.Category(0, (0.0,)),))

    @cached_property
    def slices(self) -> list[slice]:
        """Where each block lies among the features."""
        ends = itertools.accumulate((block.width for block in self.blocks), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @cached_property
    def grids(self) -> list[tuple[Means, slice]]:
        """The blocks that look their features up, and where those lie."""
        pairs = zip(self.blocks, self.slices, strict=True)
        return [(block, part) for block, part in pairs if isinstance(block, Means)]

    @cached_property
    def sources(self) -> NDArray[np.intp]:
        """The column that each feature comes from. The grids are numbered after the columns."""
        grid = itertools.count(len(self.inputs))
        each = [next(grid) if isinstance(b, Means) else b.column for b in self.blocks]
        return np.repeat(np.array(each, np.intp), [block.width for block in self.blocks])

    @property
    def width(self) -> int:
        return len(self.sources)

    @cached_property
    def groups(self) -> list[FeatureGroup]:
        """All features but those of the grids."""
        found = []
        for kind in dict.fromkeys(type(b) for b in self.blocks if isinstance(b, Block)):
            own = [b for b in self.blocks if isinstance(b, kind)]
            constants = np.array([row for block in own for row in block.constants()], float)
            places = self.features_of([kind.name()])
            found.append(FeatureGroup(kind, places, self.sources[places], constants.T))
        return found

    @cached_property
    def scaling(self) -> Scaling:
        def table(lists: list[tuple[float, ...]]) -> Floats:
            rows = list(itertools.zip_longest(*lists, fillvalue=np.nan))
            return np.array(rows, float).reshape(-1, len(lists))

        centre, scale = np.array([(each.centre, each.scale) for each in self.inputs]).T
        missing = table([each.missing for each in self.inputs])
        return Scaling(missing, centre, scale, table([each.sentinels for each in self.inputs]))

    def features_of(self, names: Collection[str]) -> NDArray[np.intp]:
        """The indices of the features that the named block types produce."""
        chosen = [block.name() in names for block in self.blocks]
        return np.flatnonzero(np.repeat(chosen, [part.stop - part.start for part in self.slices]))

    def values(self, columns: Sequence[Column], n: int) -> Floats:
        """The nth column as the blocks read it."""
        each = self.inputs[n]
        return np.asarray(blocks.known(np, each.values(columns[n]), each.missing), float)

    def cells(self, grid: Means, columns: Sequence[Column]) -> NDArray[np.intp]:
        """The cell that each row falls in."""
        places = [axis.place(np, self.values(columns, axis.column)) for axis in grid.axes]
        return np.asarray(blocks.cell(grid.axes, places), np.intp)

    def without_unused_levels(self) -> Self:
        """Levels that have neither a one-hot feature nor a place in a grid are forgotten."""
        used = {b.column: len(b.shares) for b in self.blocks if isinstance(b, blocks.Category)}
        used |= {axis.column: axis.levels for grid, _ in self.grids for axis in grid.axes}
        kept = [
            each.first(used.get(n, 0)) if isinstance(each, CategoryInput) else each
            for n, each in enumerate(self.inputs)
        ]
        return type(self)(tuple(kept), self.blocks)

    @cached_property
    def open_ended(self) -> set[int]:
        """The categorical inputs whose rare levels were dropped, so an unknown one may be old."""
        levels = {n: e.levels for n, e in enumerate(self.inputs) if isinstance(e, CategoryInput)}
        found = {n for n, names in levels.items() if not any(names)}
        for block in self.blocks:
            if isinstance(block, blocks.Category) and block.column in levels:
                is_cut = len(levels[block.column]) == block.width and sum(block.shares) < 1 - 1e-9
                if is_cut or not any(block.shares):
                    found.add(block.column)
        return found

    @cached_property
    def used(self) -> list[int]:
        """The inputs that some block reads."""
        axes = {axis.column for grid, _ in self.grids for axis in grid.axes}
        return sorted(axes | {b.column for b in self.blocks if isinstance(b, blocks.Block)})

    def unfamiliar(self, columns: Sequence[Column]) -> dict[tuple[str, str], NDArray[np.bool_]]:
        """The rows with a value unlike any in training, by the column's name and by what is new."""
        return {
            (self.inputs[n].name, what): cells
            for n in self.used
            for what, cells in self.inputs[n].unfamiliar(columns[n]).items()
            if cells.any() and not (what == inputs.UNSEEN and n in self.open_ended)
        }

    def encode(
        self, columns: Sequence[Column], dtype: DTypeLike = "float64", threads: int | None = None
    ) -> Floats:
        """Rows × features."""
        return self.sweep(_rows, columns, self.width, dtype, dtype, threads)

    def apply(
        self,
        work: Callable[[Floats], Floats],
        columns: Sequence[Column],
        width: int,
        dtype: DTypeLike = "float64",
        threads: int | None = None,
    ) -> Floats:
        """Stack what `work` returns for each chunk of rows × features."""
        return self.sweep(lambda *chunk: work(_rows(*chunk)), columns, width, dtype, float, threads)

    def sweep(
        self,
        work: Callable[[Floats, int], Floats],
        columns: Sequence[Column],
        width: int,
        dtype: DTypeLike,
        precision: DTypeLike,
        threads: int | None,
    ) -> Floats:
        """Encode the rows in chunks, on several threads, and stack what `work` returns for each.

        It is given `padded` features × rows in that precision, and the number of rows.
        """
        values = [each.values(column) for each, column in zip(self.inputs, columns, strict=True)]
        results = np.empty((len(columns[0]), width), dtype)
        row_bytes = self.width * np.dtype(precision).itemsize
        step = min(max(CHUNK_BYTES // row_bytes // 128, 4), 64) * 128

        def do(start: int) -> None:
            count = min(step, len(results) - start)
            chunk = padded(len(values), count, float)
            chunk[:, count:] = 0
            for row, column in zip(chunk, values, strict=True):
                row[:count] = column[start : start + step]
            results[start : start + step] = work(self._features(chunk, precision), count)

        starts, workers = range(0, len(results), step), threads or CORES
        # The first chunks run on this thread, so that Ctrl-C can interrupt any JIT compilation.
        alone = len(starts) if workers == 1 else 3
        for start in starts[:alone]:
            do(start)
        if starts[alone:]:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(do, starts[alone:]))
        return results

    @cached_property
    def _standardise(self) -> Formula:
        every, (_, centre, scale, sentinels) = range(len(self.inputs)), self.scaling
        return Formula(_standardised, every, every, np.vstack([centre, scale, sentinels]))

    @cached_property
    def _formulas(self) -> list[Formula]:
        return [Formula(g.block.formula, g.places, g.columns, g.constants) for g in self.groups]

    @cached_property
    def _bins(self) -> tuple[dict[Axis, int], Formula]:
        """The distinct axes that have few cuts, each with its row of the formula's target."""
        axes = dict.fromkeys(axis for grid, _ in self.grids for axis in grid.axes)
        rows = [axis for axis in axes if not axis.levels and len(axis.cuts) < COMPILED_CUTS]
        longest = max((len(axis.cuts) for axis in rows), default=0)
        room = 1 << (longest | 15).bit_length()  # a power of two, since each is compiled apart
        cuts = np.full((room, len(rows)), np.inf)
        for n, axis in enumerate(rows):
            cuts[: len(axis.cuts), n] = axis.cuts
        formula = Formula(blocks.binned, range(len(rows)), [axis.column for axis in rows], cuts)
        return {axis: n for n, axis in enumerate(rows)}, formula

    def _features(self, values: Floats, dtype: DTypeLike) -> Floats:
        """From columns × rows, to features × rows. Both are `padded`."""
        values = blocks.known(np, values, list(self.scaling.missing[..., None]))
        rows = values.shape[1]
        sources = {"value": values, "z": padded(len(values), rows, float)}
        self._standardise(sources["z"], values)
        features = padded(self.width, rows, dtype)
        for n, (block, places, columns, constants) in enumerate(self.groups):
            if block.compiles:
                self._formulas[n](features, sources[block.reads])
            else:
                x = sources[block.reads][columns]
                features[places] = block.formula(np, x, *constants[..., None])
        binned, find_bins = self._bins
        bins = padded(len(binned), rows, float)
        if binned:
            find_bins(bins, values)
        for grid, part in self.grids:
            along = [
                bins[binned[axis]] if axis in binned else axis.place(np, values[axis.column])
                for axis in grid.axes
            ]
            found = grid.rows.take(blocks.cell(grid.axes, along).astype(np.intp))
            features[part] = grid.padded.take(found, 0).T
        return features


def _standardised(xp: Any, value: Any, centre: Any, scale: Any, *sentinels: Any) -> Any:
    return blocks.standardised(xp, value, centre, scale, sentinels)


def _rows(features: Floats, count: int) -> Floats:
    return features[:, :count].T


def as_slice(places: NDArray[np.intp]) -> Any:
    """The indices as a slice if they are contiguous, since slicing copies nothing."""
    is_run = len(places) > 0 and places[-1] - places[0] == len(places) - 1
    return slice(int(places[0]), int(places[-1]) + 1) if is_run else places

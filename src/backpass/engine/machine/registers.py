"""Arrays kept in registers, for code that is unrolled for sizes known in advance.

An engine function that is called from Python with `Place`s for pointers computes nothing. Its loops
and branches run, and its arithmetic is emitted as straight-line code. Every sum is taken in the
same order as in the general kernels, so both give the same bits.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir

from backpass.engine.machine.shuffles import distances
from backpass.engine.machine.vectors import VECTOR_BYTES, Address, Value


class Lane(NamedTuple):
    """One number: a lane of a vector."""

    vector: Value
    number: int


#: None stands for padding, for which nothing is computed.
Element = Lane | None


class Registers:
    """What the code emitted so far has put in each address.

    It uses vectors of up to `most_bytes`, but orders its sums as those of the full width do.
    """

    def __init__(self, builder: ir.IRBuilder, itemsize: int, most_bytes: int = 64) -> None:
        self.builder, self.itemsize = builder, itemsize
        self.scalar = ir.FloatType() if itemsize == 4 else ir.DoubleType()
        self.lanes = VECTOR_BYTES // itemsize
        self.width = self.at_once = min(most_bytes, VECTOR_BYTES) // itemsize
        self.contents: dict[int, Element] = {}
        self.zero = self.lane(-0.0)  # adding −0 changes no number, so LLVM leaves it out

    def lane(self, number: Value | float) -> Lane:
        if not isinstance(number, Value):
            number = Value(self.builder, self.scalar(number))
        return Lane(number.to(self.scalar).broadcast(1), 0)

    def pack(self, elements: Sequence[Lane]) -> Value:
        """A vector of the elements. Its width is a power of two, filled up with the last one."""
        width = 1 << (len(elements) - 1).bit_length()
        elements = [*elements, *[elements[-1]] * (width - len(elements))]
        packed = None
        for source in dict.fromkeys(element.vector for element in elements):
            own = [element.vector is source for element in elements]
            spread = source.shuffle([e.number if e.vector is source else 0 for e in elements])
            blend = [n + width if own[n] else n for n in range(width)]
            packed = spread if packed is None else packed.shuffle(blend, spread)
        assert packed is not None
        return packed

    def apply(self, function: Callable[..., Value], rows: Sequence[Sequence[Lane]]) -> list[Lane]:
        """`function(*row)` for each row, a vector of rows at a time."""
        results = []
        for first in range(0, len(rows), self.at_once):
            part = rows[first : first + self.at_once]
            vector = function(*(self.pack(column) for column in zip(*part, strict=True)))
            results += [Lane(vector, n) for n in range(len(part))]
        return results

    def add_products(self, sums: dict[Any, Lane], factors: Mapping[Any, Sequence[Element]]) -> None:
        """sums[key] += a × b, for each key's factors (a, b)."""
        rows: dict[Any, Any] = {key: pair for key, pair in factors.items() if all(pair)}
        terms = [(sums.get(key, self.zero), *pair) for key, pair in rows.items()]
        sums.update(zip(rows, self.apply(lambda total, a, b: total + a * b, terms), strict=True))

    def add_lanes(self, sums: dict[tuple[Any, int], Lane]) -> None:
        """Like `sum_each`: leave in sums[key, 0] the sum of sums[key, lane] over the lanes."""
        for run in distances(self.lanes, 8 * self.itemsize):
            upper = {(key, n - run): sums.pop((key, n)) for key, n in list(sums) if n & run}
            both = [at for at in upper if at in sums]
            added = self.apply(operator.add, [(sums[at], upper[at]) for at in both])
            sums.update(upper | dict(zip(both, added, strict=True)))


class NetworkLanes(Registers):
    """Each address holds a whole vector, with a lane for each of several networks."""

    def __init__(self, builder: ir.IRBuilder, itemsize: int) -> None:
        super().__init__(builder, itemsize)
        self.at_once = 1

    def lane(self, number: Value | float) -> Lane:
        return Lane(super().lane(number).vector.shuffle([0] * self.lanes), 0)

    def pack(self, elements: Sequence[Lane]) -> Value:
        # The shuffle moves nothing. It keeps a stored product from fusing with a later sum.
        return elements[0].vector.shuffle(range(self.lanes))


@dataclass(frozen=True)
class Place:
    """A pointer into `Registers`."""

    registers: Registers
    address: int

    def __add__(self, offset: int) -> Place:
        return Place(self.registers, self.address + offset * self.registers.itemsize)

    def __getitem__(self, index: int) -> Element:
        return self.registers.contents.get((self + index).address, self.registers.zero)

    def __setitem__(self, index: int, value: Element | Value | float) -> None:
        element = self.registers.lane(value) if isinstance(value, Value | float) else value
        self.registers.contents[(self + index).address] = element

    # Memory is read and written in whole vectors, which the processor hands on without a stall.

    def load(self, source: Address, count: int) -> None:
        lanes, at_once = self.registers.width, self.registers.at_once
        for first in range(0, count, at_once):
            vector = (source + first // at_once * lanes).load(lanes)
            for n in range(at_once):
                self[first + n] = Lane(vector, n)

    def store(self, target: Address, count: int) -> None:
        lanes, at_once = self.registers.width, self.registers.at_once
        for first in range(0, count, at_once):
            elements: list[Any] = [self[first + n] for n in range(at_once)]
            (target + first // at_once * lanes).store(self.registers.pack(elements))


class _Cell(Value):
    def __init__(self, array: Place, indices: list[int]) -> None:
        elements: list[Any] = [array[n] for n in indices]
        super().__init__(array.registers.builder, array.registers.pack(elements).ir)
        self._array, self._indices = array, indices

    def set(self, value: Value | float) -> None:
        vector = self.like(value)
        for lane, n in enumerate(self._indices):
            self._array[n] = Lane(vector, lane)


def elementwise(body: Callable[..., Value | None], count: int, *arguments: Any) -> Value | None:
    """`kernels.elementwise`, unrolled. The sum is a vector with a lane for each network."""
    arrays = [argument for argument in arguments if isinstance(argument, Place)]
    registers, sums = arrays[0].registers, dict[Any, Lane]()
    live = [n for n in range(count) if all(array[n] for array in arrays)]
    terms: dict[int, tuple[Lane, ...]] = {}
    for first in range(0, len(live), registers.at_once):
        part = live[first : first + registers.at_once]
        term = body(
            *(
                _Cell(x, part) if x in arrays else registers.pack([registers.lane(x)] * len(part))
                for x in arguments
            )
        )
        if term:
            factors = term.factors()
            terms |= {n: tuple(Lane(x, lane) for x in factors) for lane, n in enumerate(part)}
    for first in range(0, count, registers.lanes):
        own = {(0, n): terms[first + n] for n in range(registers.lanes) if first + n in terms}
        registers.add_products(sums, own)
    registers.add_lanes(sums)
    return registers.pack([sums[0, 0]]).to(ir.DoubleType()) if sums else None


def outer_products(
    C: Place, A: Place, B: Place, rows: int, columns: int, depth: int, c_row: int,
    a_row: int, a_column: int, b_row: int, S: Place, s_row: int, s_column: int,
) -> None:  # fmt: skip
    """`matrices._outer_products`, unrolled."""
    cells = [(i, j) for i, j in product(range(rows), range(columns)) if C[i * c_row + j]]
    sums: dict[Any, Any] = {(i, j): S[i * s_row + j * s_column] for i, j in cells}
    for k in range(depth):
        factors = {(i, j): (A[i * a_row + k * a_column], B[k * b_row + j]) for i, j in cells}
        C.registers.add_products(sums, factors)
    for i, j in cells:
        C[i * c_row + j] = sums[i, j]


def dot_products(
    C: Place, A: Place, B: Place, rows: int, columns: int, depth: int, c_row: int,
    a_row: int, b_column: int, S: Place, s_row: int, s_column: int,
) -> None:  # fmt: skip
    """`matrices._dot_products`, unrolled."""
    cells = [(i, j) for i, j in product(range(rows), range(columns)) if C[i * c_row + j]]
    registers, lanes = C.registers, C.registers.lanes
    sums: dict[Any, Lane] = {}
    for first in range(0, depth, lanes):
        factors = {
            ((i, j), k - first): (A[i * a_row + k], B[j * b_column + k])
            for (i, j), k in product(cells, range(first, min(first + lanes, depth)))
        }
        registers.add_products(sums, factors)
    registers.add_lanes(sums)
    pairs: list[Any] = [(S[i * s_row + j * s_column], sums[(i, j), 0]) for i, j in cells]
    for (i, j), total in zip(cells, registers.apply(operator.add, pairs), strict=True):
        C[i * c_row + j] = total

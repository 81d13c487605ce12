"""One strided matrix product, for the forward pass, the backward pass and the gradient."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from backpass.engine.machine import vectors
from backpass.engine.machine.copying import pack
from backpass.engine.machine.jit import compiled, inlined
from backpass.engine.machine.kernels import kernel, scratch
from backpass.engine.machine.loops import spans, variable
from backpass.engine.machine.memory import Reals
from backpass.engine.machine.shuffles import sum_each
from backpass.engine.machine.vectors import Address, Value, when, where

# A panel is a copy of some of B's columns, with contiguous rows. In float32 it fits the L1 cache.
PANEL_ROWS, PANEL_COLUMNS = 128, 64
_panel = scratch(PANEL_ROWS * PANEL_COLUMNS)
# At 64 bytes, long dot products wait for the L2 cache. Narrower vectors leave it time enough.
PACKS_LONG_PRODUCTS = vectors.VECTOR_BYTES == 64


class Matrix(NamedTuple):
    """Element (i, j) is `data[i * row_step + j * column_step]`. A step of 0 repeats."""

    data: Reals
    rows: int
    columns: int
    row_step: int
    column_step: int


@inlined
def transposed(M: Matrix) -> Matrix:
    return Matrix(M.data, M.columns, M.rows, M.column_step, M.row_step)


@inlined
def _columns(M: Matrix, first: int, count: int) -> Matrix:
    return Matrix(M.data + first * M.column_step, M.rows, count, M.row_step, M.column_step)


@inlined
def product(C: Matrix, A: Matrix, B: Matrix, S: Matrix) -> None:
    """C = A B + S. Vectors run along whichever index is contiguous in two of the matrices.

    Rows are read in whole vectors, so each matrix needs room after it (see `aligned_zeros`).
    """
    if C.column_step != 1:
        C, A, B, S = transposed(C), transposed(B), transposed(A), transposed(S)
    if B.column_step == 1:
        _by_rows(C, A, B, S)
    elif worth_packing(C.rows, C.columns, A.columns):
        _by_panels(C, A, B, S)
    else:
        _by_columns(C, A, B, S)


@inlined
def worth_packing(rows: int, columns: int, depth: int) -> bool:
    """A short dot product spends up to half of its time adding up its lanes. Copying B costs less.

    `registers` has no panels, so this must be false for every product that is unrolled.
    """
    is_worth = rows >= 16 if depth <= PANEL_ROWS else rows >= 32 and PACKS_LONG_PRODUCTS
    return is_worth and columns >= PANEL_COLUMNS // 2 and depth > 16


@compiled
def _by_panels(C: Matrix, A: Matrix, B: Matrix, S: Matrix) -> None:
    """Transpose B a panel at a time. Less than half a panel would leave registers idle."""
    room, panels = _panel(B.data), -(-B.rows // PANEL_ROWS)
    most = -(-B.rows // panels)  # equal depths, so that the last one is not tiny
    for j in range(0, C.columns, PANEL_COLUMNS):
        width = min(PANEL_COLUMNS, C.columns - j)
        sums, start = _columns(C, j, width), _columns(S, j, width)
        if width < PANEL_COLUMNS // 2:
            _by_columns(sums, A, _columns(B, j, width), start)
            break
        for k in range(0, B.rows, most):
            depth = min(most, B.rows - k)
            pack(room, PANEL_COLUMNS, B.data + j * B.column_step + k, B.column_step, width, depth)
            panel = Matrix(room, depth, width, PANEL_COLUMNS, 1)
            _by_rows(sums, _columns(A, k, depth), panel, start if k == 0 else sums)


@inlined
def _by_rows(C: Matrix, A: Matrix, B: Matrix, S: Matrix) -> None:
    _outer_products(C.data, A.data, B.data, C.rows, C.columns, A.columns, C.row_step, A.row_step,
                    A.column_step, B.row_step, S.data, S.row_step, S.column_step)  # fmt: skip


@inlined
def _by_columns(C: Matrix, A: Matrix, B: Matrix, S: Matrix) -> None:
    _dot_products(C.data, A.data, B.data, C.rows, C.columns, A.columns, C.row_step, A.row_step,
                  B.column_step, S.data, S.row_step, S.column_step)  # fmt: skip


def _starting_values(S: Address, column_step: Value, lanes: int) -> Value:
    values = variable(S.read().broadcast(lanes))
    for _ in when(column_step > 0):
        values.write(S.load(lanes))
    return values.read()


@kernel
def _outer_products(
    C: Address, A: Address, B: Address, rows: Value, columns: Value, depth: Value, c_row: Value,
    a_row: Value, a_column: Value, b_row: Value, S: Address, s_row: Value, s_column: Value,
) -> None:  # fmt: skip
    """Rows of B and C are contiguous. A block of C stays in registers while k runs."""

    def multiply_block(i: Value, height: int, j: Value, width: int, active: Value | None) -> None:
        # A row of the block is a long vector, which LLVM splits well only if it is a power of two.
        first = 1 << (width.bit_length() - 1)
        parts = {0: first, first: width - first} if width > first else {0: width}
        block = {}
        for r, (c, n) in itertools.product(range(height), parts.items()):
            start = S + (i + r) * s_row + (j + c) * s_column
            block[r, c] = variable(_starting_values(start, s_column, n))
        rows_of_A = [(A + (i + r) * a_row).in_register() for r in range(height)]
        for k, _, _ in spans(depth, [1]):
            b = {c: (B + k * b_row + j + c).load(n) for c, n in parts.items()}
            for r in range(height):
                a = (rows_of_A[r] + k * a_column).read()
                for c, n in parts.items():
                    block[r, c].write(block[r, c].read() + a.broadcast(n) * b[c])
        for (r, c), total in block.items():
            count = active - c if active is not None and c == max(parts) else None
            (C + (i + r) * c_row + j + c).store(total.read(), count)

    # With one row, or hardly any depth, the time goes on memory, which is quickest along rows.
    lanes, run = C.lanes, 8 * C.lanes
    streamed = where(where(rows < 2, rows, depth) < 3, columns & -run, 0)
    for i, height, _ in spans(where(streamed > 0, rows, 0), [3, 1]):
        for j, width, _ in spans(streamed, [run if height == 1 else run // 2]):
            multiply_block(i, height, j, width, None)

    for j, width, active in _column_blocks(columns - streamed, lanes):
        # Writing six rows in pieces would slow the smallest networks, which have only remainders.
        is_in_pieces = active is not None and not vectors.HAS_MASKS
        for i, height, _ in spans(rows, (4, 2, 1) if is_in_pieces else (6, 4, 2, 1)):
            multiply_block(i, height, streamed + j, width, active)


def _column_blocks(columns: Value, lanes: int) -> Iterator[tuple[Value, int, Value | None]]:
    """Like `spans`. A remainder is a single block if it can be, since wide ones load less."""
    # Six rows of sums fill three quarters of the registers, and leave the rest for the operands.
    widest = lanes * vectors.REGISTERS // 8
    if columns.known is not None:
        for j, width, active in spans(columns, [widest], rest=True):
            yield j, -(-active.known // lanes) * lanes if active else width, active
    elif vectors.HAS_MASKS:
        for j, width, _ in spans(columns + (lanes - 1), range(widest, 0, -lanes)):
            yield j, width, columns - j
    else:
        yield from spans(columns, sorted({widest, 2 * lanes, lanes}, reverse=True), rest=True)


@kernel
def _dot_products(
    C: Address, A: Address, B: Address, rows: Value, columns: Value, depth: Value, c_row: Value,
    a_row: Value, b_column: Value, S: Address, s_row: Value, s_column: Value,
) -> None:  # fmt: skip
    """Rows of A and columns of B are contiguous. Each dot product is summed lane by lane."""
    lanes = C.lanes
    zero = Value(C.builder, C.scalar(0.0)).broadcast(lanes)
    for i, height, _ in spans(rows, (4 if vectors.REGISTERS == 32 else 3, 2, 1)):
        widest = min(8 if height == 1 else 4, lanes)  # eight sums hide the latency of an addition
        for j, width, _ in spans(columns, sorted({widest, 2, 1}, reverse=True)):
            block = {(r, c): variable(zero) for r in range(height) for c in range(width)}
            for k, _, active in spans(depth, [lanes], rest=True):
                a = [(A + (i + r) * a_row + k).load(lanes).first(active) for r in range(height)]
                for c in range(width):  # one at a time, since 3 × 4 sums leave one register free
                    b = (B + (j + c) * b_column + k).load(lanes).first(active)
                    for r in range(height):
                        block[r, c].write(block[r, c].read() + a[r] * b)
            totals = [total.read() for total in block.values()]
            totals += [zero] * (width if height == 3 else 0)  # `sum_each` takes a power of two
            sums = [sum_each(totals[n : n + lanes]) for n in range(0, len(totals), lanes)]
            for r in range(height):
                part, first = divmod(r * width, lanes)
                start = _starting_values(S + (i + r) * s_row + j * s_column, s_column, width)
                row = start + sums[part].shuffle(range(first, first + width))
                (C + (i + r) * c_row + j).store(row)

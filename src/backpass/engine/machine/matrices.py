"""One strided matrix product, for the forward pass, the backward pass and the gradient."""

from typing import NamedTuple

from backpass.engine.machine import vectors
from backpass.engine.machine.jit import inlined
from backpass.engine.machine.kernels import kernel
from backpass.engine.machine.memory import Reals
from backpass.engine.machine.vectors import Address, Value, spans, sum_each, variable, where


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
def product(C: Matrix, A: Matrix, B: Matrix, S: Matrix) -> None:
    """C = A B + S. Vectors run along whichever index is contiguous in two of the matrices."""
    if C.column_step != 1:
        C, A, B, S = transposed(C), transposed(B), transposed(A), transposed(S)
    # fmt: off
    if B.column_step == 1:
        _outer_products(C.data, A.data, B.data, C.rows, C.columns, A.columns, C.row_step,
                        A.row_step, A.column_step, B.row_step, S.data, S.row_step, S.column_step)
    else:
        _dot_products(C.data, A.data, B.data, C.rows, C.columns, A.columns, C.row_step,
                      A.row_step, B.column_step, S.data, S.row_step, S.column_step)
    # fmt: on


def _starting_values(S: Address, column_step: Value, lanes: int, active: Value | None) -> Value:
    values = variable(S.read().broadcast(lanes))
    with S.builder.if_then((column_step > 0).ir):
        values.write(S.load(lanes, active))
    return values.read()


@kernel
def _outer_products(
    C: Address, A: Address, B: Address, rows: Value, columns: Value, depth: Value, c_row: Value,
    a_row: Value, a_column: Value, b_row: Value, S: Address, s_row: Value, s_column: Value,
) -> None:  # fmt: skip
    """Rows of B and C are contiguous. A block of C stays in registers while k runs."""
    lanes = C.lanes
    widths = [n * lanes for n in ((4, 2, 1) if vectors.REGISTERS == 32 else (2, 1))]
    for j, width, active in spans(columns, widths, rest=True):
        for i, height, _ in spans(rows, (4, 2, 1)):
            block = {}
            for r in range(height):
                for c in range(0, width, lanes):
                    start = S + (i + r) * s_row + (j + c) * s_column
                    block[r, c] = variable(_starting_values(start, s_column, lanes, active))
            for k, _, _ in spans(depth, [1]):
                b = {c: (B + k * b_row + j + c).load(lanes, active) for c in range(0, width, lanes)}
                for (r, c), total in block.items():
                    a = (A + (i + r) * a_row + k * a_column).read().broadcast(lanes)
                    total.write(total.read() + a * b[c])
            for (r, c), total in block.items():
                (C + (i + r) * c_row + j + c).store(total.read(), active)


@kernel
def _dot_products(
    C: Address, A: Address, B: Address, rows: Value, columns: Value, depth: Value, c_row: Value,
    a_row: Value, b_column: Value, S: Address, s_row: Value, s_column: Value,
) -> None:  # fmt: skip
    """Rows of A and columns of B are contiguous. Each dot product is summed lane by lane."""
    lanes = C.lanes
    zero = Value(C.builder, C.scalar(0.0)).broadcast(lanes)
    for i, height, _ in spans(rows, (4, 2, 1) if vectors.REGISTERS == 32 else (2, 1)):
        for j, width, _ in spans(columns, [n for n in (4, 2, 1) if n <= lanes]):
            block = {(r, c): variable(zero) for r in range(height) for c in range(width)}
            for k, _, active in spans(depth, [lanes], rest=True):
                a = [(A + (i + r) * a_row + k).load(lanes, active) for r in range(height)]
                b = [(B + (j + c) * b_column + k).load(lanes, active) for c in range(width)]
                for (r, c), total in block.items():
                    total.write(total.read() + a[r] * b[c])
            totals = [total.read() for total in block.values()]
            sums = [sum_each(totals[n : n + lanes]) for n in range(0, len(totals), lanes)]
            for r in range(height):
                part, first = divmod(r * width, lanes)
                start = _starting_values(S + (i + r) * s_row + j * s_column, s_column, width, None)
                row = start + sums[part].shuffle(range(first, first + width))
                (C + (i + r) * c_row + j).store(row)


@kernel
def copy_rows(
    target: Address, step: Value, source: Address, offsets: Address, count: Value, length: Value
) -> None:
    """Row p of the target is the `length` numbers at `source + offsets[p]`."""
    for p, _, _ in spans(count, [1]):
        row = source + (offsets + p).read()
        for i, lanes, active in spans(length, [target.lanes], rest=True):
            (target + p * step + i).store((row + i).load(lanes, active).to(target.scalar), active)


@kernel
def copy_rows_to_columns(
    target: Address, step: Value, source: Address, offsets: Address, count: Value, length: Value
) -> None:
    """Like `copy_rows`, but into columns. Both sizes are rounded up to whole square blocks."""
    lanes = target.lanes
    low = [n // 2 + n % 2 * lanes for n in range(lanes)]
    high = [n + lanes // 2 for n in low]
    for p, _, _ in spans(count + (lanes - 1), [lanes]):
        for i, _, _ in spans(length + (lanes - 1), [lanes]):
            active = where(length - i < lanes, length - i, lanes)
            rows = [source + (offsets + p + n).read() + i for n in range(lanes)]
            block = [row.load(lanes, active).to(target.scalar) for row in rows]
            for _ in range(lanes.bit_length() - 1):  # log₂ perfect shuffles transpose it
                pairs = zip(block[: lanes // 2], block[lanes // 2 :], strict=True)
                block = [a.shuffle(half, b) for a, b in pairs for half in (low, high)]
            for n, column in enumerate(block):
                (target + (i + n) * step + p).store(column)


@kernel
def prefetch_rows(source: Address, offsets: Address, count: Value, length: Value) -> None:
    """Prefetch scattered rows all at once, so that their cache misses overlap."""
    for p, _, _ in spans(count, [1]):
        row = source + (offsets + p).read()
        for offset in (0, length >> 1, length - 1):
            (row + offset).prefetch()

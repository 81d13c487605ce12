"""Copying rows of numbers, as rows or as columns. Nothing is read beyond a row's end."""

from collections.abc import Iterator, Sequence

from backpass.engine.machine.kernels import kernel
from backpass.engine.machine.loops import spans
from backpass.engine.machine.memory import CACHE_LINE
from backpass.engine.machine.shuffles import BLOCK_BYTES, interleaving, joined
from backpass.engine.machine.vectors import Address, Value, when, where


def _ahead(p: Value, distance: int, count: Value) -> Value:
    """The row to prefetch while row p is copied. The processor cannot foresee the jump to it."""
    return where(p + distance < count, p + distance, p)


def _overlapping(length: Value, size: int) -> Iterator[Value]:
    """The starts of spans that cover a length of at least `size`. The last one steps back."""
    for start, _, _ in spans(length + (size - 1), [size]):
        yield where(start + size <= length, start, length - size)


def _copy_to_columns(target: Address, step: Value, rows: Sequence[Address], length: Value) -> None:
    """Make a vector's worth of rows into columns."""
    block = BLOCK_BYTES // target.size
    for _ in when(length < block):
        for i, _, _ in spans(length, [1]):
            (target + i * step).store(joined([(row + i).load(1) for row in rows]))
    # Loading puts each block of a row in its place, so all the shuffles stay within blocks.
    low = interleaving(target.lanes, 8 * target.size)
    high = [n + block // 2 for n in low]
    for _ in when(length > block - 1):
        for i in _overlapping(length, block):
            parts = [
                joined([(row + i).load(block) for row in rows[n::block]]) for n in range(block)
            ]
            for _ in range(block.bit_length() - 1):
                pairs = zip(parts, parts[block // 2 :], strict=False)
                parts = [a.shuffle(order, b) for a, b in pairs for order in (low, high)]
            for n, column in enumerate(parts):
                (target + (i + n) * step).store(column)


@kernel
def pack(
    target: Address, row_step: Value, source: Address, step: Value, count: Value, length: Value
) -> None:
    """Column j of the target is the `length` numbers at `source + j * step`.

    The last column is repeated up to a whole vector. Stale bits could be slow subnormal numbers.
    """
    for j, lanes, _ in spans(count + (target.lanes - 1), [target.lanes]):
        rows = [source + where(j + n < count, j + n, count - 1) * step for n in range(lanes)]
        _copy_to_columns(target + j, row_step, rows, length)


@kernel
def copy_rows(
    target: Address, step: Value, source: Address, offsets: Address, count: Value, length: Value
) -> None:
    """Row p of the target is the `length` numbers at `source + offsets[p]`."""
    for p, _, _ in spans(count, [1]):
        row = source + offsets[p]
        ahead = source + offsets[_ahead(p, 2, count)]
        for _ in when(length < target.lanes):
            (target + p * step).store(row.load(target.lanes, length), length)
        for _ in when(length > target.lanes - 1):
            for i in _overlapping(length, target.lanes):
                (ahead + i).prefetch()
                (target + p * step + i).store((row + i).load(target.lanes))


@kernel
def copy_rows_to_columns(
    target: Address, step: Value, source: Address, offsets: Address, count: Value, length: Value
) -> None:
    """Like `copy_rows`, but into columns. The count is rounded up to whole vectors."""
    for p, lanes, _ in spans(count + (target.lanes - 1), [target.lanes]):
        ahead = offsets + _ahead(p, lanes, count)
        for i, _, _ in spans(length, [CACHE_LINE // source.size], rest=True):
            for n in range(lanes):
                (source + ahead[n] + i).prefetch()
        rows = [source + offsets[p + n] for n in range(lanes)]
        _copy_to_columns(target + p, step, rows, length)


@kernel
def copy_scattered(
    target: Address, row_step: Value, column_step: Value, source: Address, step: Value,
    offsets: Address, count: Value, length: Value,
) -> None:  # fmt: skip
    """Like `copy_rows_to_columns`, for any steps and either dtype, a number at a time."""
    for i, _, _ in spans(length, [1]):
        for p, _, _ in spans(count, [1]):
            target[i * row_step + p * column_step] = source[offsets[p] + i * step]


@kernel
def prefetch_rows(source: Address, offsets: Address, count: Value, length: Value) -> None:
    """Prefetch scattered rows all at once, so that their cache misses overlap."""
    for p, _, _ in spans(count, [1]):
        row = source + offsets[p]
        for offset in (0, length >> 1, length - 1):
            (row + offset).prefetch()

"""A file's cells before they have types."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

LINE, FIELDS = "line", "fields"
HEAD = 200  # rows that a file's layout is judged by

Row = tuple[int, list[str]]  # a line number, and the cells there


@dataclass
class Grid:
    """Batches have the columns "0", "1", ..., and each row's LINE and number of FIELDS."""

    names: list[str]
    has_header: bool
    batches: Iterator[pl.DataFrame]
    habits: list[str]  # how the file spells numbers and dates, where it shows
    fallback: list[str]  # how it is likely to, where it does not and training does not either
    notes: list[str] = field(default_factory=list)
    unit: str = "line"
    spellings: dict[tuple[int, str | None], str] = field(default_factory=dict)  # of earlier parts


def batch_of(rows: Sequence[Row], width: int) -> pl.DataFrame:
    """Blank cells past the last column do not count as fields."""
    padded = [cells if len(cells) >= width else cells + [""] * width for _, cells in rows]
    columns = zip(range(width), zip(*padded, strict=False) if rows else [()] * width, strict=False)
    fields = [max(len(c), 1) if len(c) <= width else max(width, reach(c)) for _, c in rows]
    return pl.DataFrame(
        [
            *(pl.Series(str(n), cells, pl.String) for n, cells in columns),
            pl.Series(LINE, [line for line, _ in rows], pl.Int64),
            pl.Series(FIELDS, fields, pl.Int64),
        ]
    )


def numbered(frame: pl.DataFrame, first_line: int) -> pl.DataFrame:
    frame.columns = [str(n) for n in range(frame.width)]
    lines = pl.int_range(first_line, first_line + frame.height, eager=True).alias(LINE)
    fields = pl.repeat(frame.width, frame.height, dtype=pl.Int64, eager=True).alias(FIELDS)
    return frame.hstack([lines, fields])


def rows_of(batch: pl.DataFrame) -> list[Row]:
    return [(row[-2], [(cell or "").strip() for cell in row[:-2]]) for row in batch.iter_rows()]


def reach(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def marking_last(items: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, bool]]:
    earlier = None
    for item in items:
        if earlier is not None:
            yield earlier, False
        earlier = item
    if earlier is not None:
        yield earlier, True

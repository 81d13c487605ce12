"""Opening a file, whose format is told by its first bytes and not by its name."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from backpass.common.errors import InputError
from backpass.tables import layout, numerals
from backpass.tables.delimited import read_delimited
from backpass.tables.grid import HEAD, LINE, Grid, numbered, rows_of

BATCH_CELLS = 2**23


@contextmanager
def opened(source: Path | bytes, expected: Sequence[str], sheet: str) -> Iterator[Grid]:
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, bytes):
            file = io.BytesIO(source)
        elif str(source) == "-":
            file = sys.stdin.buffer
        elif source.is_dir() or not source.exists():
            raise InputError("it is a folder" if source.exists() else "there is no such file")
        else:
            file = stack.enter_context(source.open("rb"))
        buffered = file if hasattr(file, "peek") else io.BufferedReader(cast(Any, file))
        start = buffered.peek(4)[:4]
        whole = source if isinstance(source, Path) and source.is_file() else None
        try:
            if start == b"PAR1":
                yield _parquet(whole or buffered.read())
            elif start in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
                yield _workbook(buffered.read(), expected, sheet)
            elif start[:2] == b"\x1f\x8b":
                yield read_delimited(cast(IO[bytes], gzip.GzipFile(fileobj=buffered)), expected)
            else:
                yield read_delimited(buffered, expected)
        except (
            EOFError,
            gzip.BadGzipFile,
            zlib.error,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            raise InputError(f"it is damaged or cut short ({_first_line(error)})") from None


def _parquet(source: Path | bytes) -> Grid:
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    names, rows = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    step = 1 + BATCH_CELLS // max(len(names), 1)
    batches = (numbered(scan.slice(n, step).collect(), n + 1) for n in range(0, rows, step))
    return Grid(layout.unique_names(names), True, batches, [], [numerals.PLAIN], unit="row")


def _workbook(content: bytes, expected: Sequence[str], wanted: str) -> Grid:
    """The sheet that is asked for, or else the largest of those with the expected names."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        names = [n for n in book.sheet_names if not wanted or layout.key(n) == layout.key(wanted)]
        if not names:
            raise InputError(f"it has no sheet {wanted!r}, only {book.sheet_names}")
        sheets = {name: _cells(book, name) for name in names}
    except fastexcel.FastExcelError as error:
        raise InputError(f"it is not a workbook that can be read ({_first_line(error)})") from None

    def merit(name: str) -> tuple[int, int]:
        top = {layout.key(cell) for _, cells in rows_of(sheets[name].head(20)) for cell in cells}
        return len(top.intersection(map(layout.key, expected))), len(sheets[name])

    chosen = max(sheets, key=merit)
    cells = sheets[chosen]
    found = layout.find_layout(rows_of(cells.head(HEAD)), expected, "row")
    if len(sheets) > 1:
        found.notes.insert(
            0, f"Read the sheet {chosen!r}, of {len(sheets)}; --sheet picks another."
        )
    width = len(found.names)
    body = numbered(cells.filter(pl.col(LINE) >= found.start)[:, :width], found.start)
    rows = layout.data_rows([body], found.notes, "row")
    return Grid(
        found.names, found.has_header, rows, found.habits, found.fallback, found.notes, "row"
    )


def _cells(book: Any, name: str) -> pl.DataFrame:
    """As text, since a title and a header share their columns with the numbers below."""
    text, numbers, truths = (
        pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))
        for dtype in ("string", "float", "boolean")  # only a real number has a truth value
    )
    exact = []
    for cells, values, truth in zip(text, numbers, truths, strict=True):
        real = truth.is_not_null() & cells.cast(pl.Float64, strict=False).is_not_null()
        digits = values.cast(pl.String).str.strip_suffix(".0")  # the text has nine decimals
        unmistakable = digits.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0")
        timed = cells.str.strip_prefix("1899-12-31 ")  # a time of day comes with Excel's day 0
        if (timed != cells).any():  # and so a duration of 26 hours comes with its day 1
            timed = timed.str.replace(r"^1900-01-(\d\d) ", "$1 days ")
        exact.append(unmistakable.zip_with(real, timed))
    return numbered(pl.DataFrame(exact), 1)


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]

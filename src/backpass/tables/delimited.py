"""CSV and its relatives, a block of lines at a time."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl

from backpass.common.errors import InputError
from backpass.tables.layout import (
    FIELDS,
    HEAD,
    LINE,
    Hints,
    Layout,
    Row,
    data_rows,
    find_layout,
    is_value,
    numbered,
    reach,
)

BLOCK = 2**23  # characters
LONGEST_LINE = 2**25
HEAD_CHARACTERS = 2**19
SEPARATORS = "\t;|, "  # ties go to the earlier one, since a comma may be a decimal mark


def blocks_of(file: IO[str]) -> Iterator[str]:
    """The text in pieces that end with a line."""
    while block := file.read(BLOCK):
        if len(rest := file.readline(LONGEST_LINE)) == LONGEST_LINE:
            raise InputError(f"it has a line of over {LONGEST_LINE:,} characters")
        if "\0" in block:
            raise InputError("it is not text, Excel or Parquet: it has NUL characters")
        if rest.endswith("\n"):
            yield block + rest
        else:  # the end of the file, which DOS marked with a character of its own
            yield (block + rest).removesuffix("\x1a").rstrip("\n") + "\n"


def read(first: str, later: Iterable[str], hints: Hints) -> tuple[Layout, Iterator[pl.DataFrame]]:
    size = max(HEAD_CHARACTERS, 8 * first.find("\n"))
    lines = io.StringIO(first[: first.find("\n", size) + 1 or None]).readlines()
    if declared := lines and re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):
        lines[0] = "\n"
    separator = declared[1] if declared else _separator(lines[:HEAD])
    head = list(itertools.islice(_rows(lines, separator, 1, strict=False), HEAD))
    layout = find_layout(head, hints, "line")
    layout.decimal_point &= separator != ";"
    blocks = itertools.chain(first.split("\n", layout.start - 1)[layout.start - 1 :], later)
    return layout, data_rows(_batches(blocks, separator, len(layout.names), layout.start), layout)


def _separator(lines: list[str]) -> str:
    """The separator that gives the most lines the same cell count, without splitting a value."""

    def fit(separator: str) -> float:
        rows = [cells for _, cells in _rows(lines, separator, 1, strict=False) if reach(cells)]
        rows = [cells for cells in rows if not cells[0].startswith("#")] or rows
        (width, count), *_ = Counter(map(len, rows[::-1])).most_common(1) or [(0, 0)]
        full = [cells for cells in rows if len(cells) == width]
        if width < 2 or (len(rows[0]) == 1 and all(is_value(separator.join(c)) for c in full)):
            return 0
        last = full[-1][:50] + full[-1][-1:]
        if separator == " ":  # spaces also stand between words, so another separator wins a tie
            return 0.6 * count / len(rows) if any(map(is_value, last)) else 0
        aligned = separator == "\t" and any(map(_holds_several_numbers, last))
        return count / len(rows) / (2 if aligned else 1)

    fits = {separator: fit(separator) for separator in SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] else "\t"


def _holds_several_numbers(cell: str) -> bool:
    return not is_value(cell.strip()) and sum(map(is_value, cell.split())) > max(
        len(cell.split()) / 2, 1
    )


def _rows(lines: list[str], separator: str, first_line: int, strict: bool = True) -> Iterator[Row]:
    """Python's reader is slow, but knows each row's line and forgives stray spaces and quotes."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    else:
        mark = re.escape(separator)
        spaced = re.compile(rf'((?:^|{mark}) *"(?:[^"]|"")*+") +(?={mark}|$)')
        lines = [spaced.sub(r"\1", line) if '" ' in line else line for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        if strict:
            raise _QuoteError(line, open_ended="end of data" in str(error)) from None


class _QuoteError(InputError):
    def __init__(self, line: int, open_ended: bool) -> None:
        super().__init__(
            f"line {line} has a quotation mark that is not closed where its cell ends, "
            f"or a cell of over {csv.field_size_limit():,} characters"
        )
        self.line, self.open_ended = line, open_ended


def _batches(
    blocks: Iterable[str], separator: str, width: int, line: int
) -> Iterator[pl.DataFrame]:
    rest, unclosed = "", None
    for block in blocks:
        block, rest, unclosed = rest + block, "", None
        if (frame := _regular(block, separator, width)) is not None:
            yield numbered(frame, line)
            line += len(frame)
            continue
        lines, rows = io.StringIO(block).readlines(), list[Row]()
        done = len(lines)
        try:
            rows.extend(_rows(lines, separator, line))
        except _QuoteError as error:
            if not error.open_ended:
                raise
            unclosed, done = error, error.line - line  # the cell may go on in the next block
        yield _batch(rows, width)
        rest, line = "".join(lines[done:]), line + done
    if unclosed:
        raise unclosed


def _batch(rows: list[Row], width: int) -> pl.DataFrame:
    """Blank cells past the last column do not count as fields."""
    padded = [(cells + [""] * width)[:width] for _, cells in rows]
    frame = pl.DataFrame(padded, {str(n): pl.String for n in range(width)}, orient="row")
    fields = [max(min(len(cells), width), reach(cells), 1) for _, cells in rows]
    lines = pl.Series(LINE, [line for line, _ in rows], pl.Int64)
    return frame.hstack([lines, pl.Series(FIELDS, fields, pl.Int64)])


def _regular(block: str, separator: str, width: int) -> pl.DataFrame | None:
    """Fast path: parse with Polars. None unless every line is exactly one complete row."""
    quoted = '"' in block
    if separator == " " or not separator.isascii() or (quoted and f'{separator} "' in block):
        return None
    try:
        frame = pl.read_csv(
            block.encode(), has_header=False, separator=separator, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return None
    if frame.width < width or (quoted and frame.height != block.count("\n")):
        return None
    if any(extra.null_count() < frame.height for extra in frame[:, width:]):
        return None
    if frame.to_series(-1).has_nulls():  # Polars silently pads short rows
        inside = (c.str.count_matches(separator, literal=True).sum() for c in frame if quoted)
        if block.count(separator) != frame.height * (frame.width - 1) + sum(inside):
            return None
    return frame[:, :width]

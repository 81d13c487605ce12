"""CSV and its relatives, a block of lines at a time."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import chardet
import polars as pl

from backpass.common.errors import InputError
from backpass.tables import layout, texts
from backpass.tables.grid import HEAD, Grid, Row, batch_of, numbered, reach

BLOCK = 2**23
LONGEST_LINE = 2**25
HEAD_BYTES = 2**19
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
SEPARATORS = "\t;|, "  # of two that fit as well, the earlier wins: a comma may be a decimal one


def read_delimited(file: IO[bytes], expected: Sequence[str]) -> Grid:
    blocks = _whole_lines(_as_utf8(file))
    first = next(blocks, b"")
    size = max(HEAD_BYTES, 8 * first.find(b"\n"))
    lines = io.StringIO(first[: first.find(b"\n", size) + 1 or None].decode()).readlines()
    if told := lines and re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):
        lines[0] = "\n"
    separator = told[1] if told else _separator(lines[:HEAD])
    head = list(itertools.islice(_rows(lines, separator, 1, strict=False), HEAD))
    found = layout.find_layout(head, expected, "line")
    rest = first.split(b"\n", found.start - 1)[found.start - 1 :]
    batches = _batches(itertools.chain(rest, blocks), separator, len(found.names), found.start)
    likely = [] if separator == ";" else found.fallback
    rows = layout.data_rows(batches, found.notes, "line")
    return Grid(found.names, found.has_header, rows, found.habits, likely, found.notes)


def _as_utf8(file: IO[bytes]) -> Iterator[bytes]:
    """ASCII needs no decoding, so the first block that holds anything else names the encoding."""
    decoder = None
    while block := file.read(BLOCK):
        while block[-1] > 127 and (more := file.read(2)):  # so as not to cut a character in two
            block += more
        if decoder or b"\0" in block or not block.isascii():
            if not decoder:
                found = chardet.detect(block, include_encodings=ENCODINGS, max_bytes=len(block))
                if not (encoding := found["encoding"]):
                    raise InputError("it is not text, Excel or Parquet")
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                block = decoder.decode(block).encode()
            except UnicodeError:
                raise InputError("its text has no known encoding; save it as UTF-8") from None
        if b"\0" in block:
            raise InputError("it is not text, Excel or Parquet: it has NUL characters")
        yield block


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks that end with a line, and whose lines all end in a line feed."""
    rest = b""
    for block in blocks:
        end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        if end and len(rest) + len(block) >= BLOCK:
            block, rest = b"".join([rest, memoryview(block)[:end]]), block[end:]  # in one copy
        else:
            block, rest = b"", rest + block
        if len(rest) > LONGEST_LINE:
            raise InputError(f"it has a line of over {LONGEST_LINE:,} characters")
        if block:
            yield _line_feeds(block)
    if rest:
        yield _line_feeds(rest.removesuffix(b"\x1a").rstrip(b"\r\n") + b"\n")


def _line_feeds(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def fit(separator: str) -> float:
        rows = [cells for _, cells in _rows(lines, separator, 1, strict=False) if reach(cells)]
        rows = [cells for cells in rows if not cells[0].startswith("#")] or rows
        (width, count), *_ = Counter(map(len, rows[::-1])).most_common(1) or [(0, 0)]
        if width < 2:
            return 0
        full = [cells for cells in rows if len(cells) == width]
        if separator == " " and not any(map(texts.is_value, full[-1][:50] + full[-1][-1:])):
            return 0  # words
        if (
            separator in ", "
            and len(rows[0]) == 1
            and all(_is_one_value(c, separator) for c in full)
        ):
            return 0
        return count / len(rows) * (0.6 if separator == " " else 1)

    fits = {separator: fit(separator) for separator in SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] else "\t"


def _is_one_value(cells: list[str], separator: str) -> bool:
    return texts.is_value(separator.join(cells))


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


class _QuoteError(ValueError):
    def __init__(self, line: int, open_ended: bool) -> None:
        super().__init__(
            f"line {line} has a quotation mark that is not closed where its cell ends, "
            f"or a cell of over {csv.field_size_limit():,} characters"
        )
        self.line, self.open_ended = line, open_ended


def _batches(
    blocks: Iterable[bytes], separator: str, width: int, line: int
) -> Iterator[pl.DataFrame]:
    rest, unclosed = b"", None
    for block in blocks:
        block, rest, unclosed = rest + block, b"", None
        if (frame := _regular(block, separator, width)) is not None:
            yield numbered(frame, line)
            line += len(frame)
            continue
        lines, rows = io.StringIO(block.decode()).readlines(), list[Row]()
        done = len(lines)
        try:
            rows.extend(_rows(lines, separator, line))
        except _QuoteError as error:
            if not error.open_ended:
                raise
            unclosed, done = error, error.line - line  # the cell may go on in the next block
        yield batch_of(rows, width)
        rest, line = "".join(lines[done:]).encode(), line + done
    if unclosed:
        raise unclosed


def _regular(block: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """Polars' reading, if every line is one row with all of its cells."""
    quoted, mark = b'"' in block, separator.encode()
    if separator == " " or len(mark) > 1 or (quoted and mark + b' "' in block):
        return None
    try:
        frame = pl.read_csv(block, has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if frame.width < width or (quoted and frame.height != block.count(b"\n")):
        return None
    if any(extra.null_count() < frame.height for extra in frame[:, width:]):
        return None
    if frame.to_series(-1).has_nulls():  # Polars fills up short rows without a word
        inside = (
            sum(c.str.count_matches(separator, literal=True).sum() for c in frame) if quoted else 0
        )
        if block.count(mark) != frame.height * (frame.width - 1) + inside:
            return None
    return frame[:, :width]

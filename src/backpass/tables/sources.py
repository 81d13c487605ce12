"""Opening a file, whose format is told by its first bytes and not by its name."""

import gzip
import io
import itertools
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from backpass.common import files
from backpass.common.errors import InputError
from backpass.tables import delimited
from backpass.tables.layout import Hints, Layout, numbered, unique_names

BATCH_CELLS = 2**23
WORKBOOK_MARKS = b"PK\3\4", b"\xd0\xcf\x11\xe0"

Source = tuple[Layout, Iterator[pl.DataFrame]]  # and its batches of rows
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError)


@contextmanager
def opened(source: Path | bytes, hints: Hints) -> Iterator[Source]:
    with ExitStack() as stack:
        file: Any
        if isinstance(source, bytes):
            file = io.BytesIO(source)
        elif str(source) == "-":
            file = sys.stdin.buffer
        elif source.is_dir() or not source.exists():
            raise InputError("it is a folder" if source.exists() else "there is no such file")
        else:
            file = stack.enter_context(source.open("rb"))
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        start = file.peek(5)[:5]
        is_parquet = bool(re.match(rb"PAR1[\0-\x08\x0e-\x1f]", start))
        is_workbook = start[:4] in WORKBOOK_MARKS
        if hints.sheet and not is_workbook:
            raise InputError("--sheet is for a workbook, and this is none")
        if hints.encoding and (is_parquet or is_workbook):
            raise InputError("--encoding is for a text file, and this is none")
        try:
            if is_parquet:
                yield _parquet(
                    source if isinstance(source, Path) and source.is_file() else file.read()
                )
            elif is_workbook:
                from backpass.tables import workbooks

                yield workbooks.read(file.read(), hints)
            else:
                unpacked: Any = gzip.GzipFile(fileobj=file) if start[:2] == b"\x1f\x8b" else file
                yield _text(stack.enter_context(files.as_text(unpacked, hints.encoding)), hints)
        except (*_DAMAGE, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"it is damaged or cut short ({cause:.200})") from None


def _parquet(source: Path | bytes) -> Source:
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    names, rows = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    step = 1 + BATCH_CELLS // max(len(names), 1)
    batches = (numbered(scan.slice(n, step).collect(), n + 1) for n in range(0, rows, step))
    return Layout(unique_names(names)), batches


def _text(file: io.TextIOWrapper, hints: Hints) -> Source:
    blocks = delimited.blocks_of(file)
    first = next(blocks, "")
    if re.match(r"(?i)(\s*%.*\n)*\s*@relation\s", first[:100_000]):
        layout, batches = _arff("".join(itertools.chain([first], blocks)))
    elif other := _other_format(first[:100_000]):
        raise InputError(f"it is in {other} format; save it as CSV, with one row for each pattern")
    else:
        layout, batches = delimited.read(first, blocks, hints)
    layout.encoding = file.encoding
    if not file.encoding.lower().startswith("utf-8"):
        note = f"Read the text in the encoding {file.encoding}."
        if not hints.encoding and (
            odd := re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", first[:100_000])
        ):
            note += f" If {odd[0]!r} looks wrong, add --encoding, such as utf-8 or windows-1250."
        layout.advice = note
    return layout, batches


def _other_format(start: str) -> str | None:
    """The name of a format whose lines could be taken for rows, though they are not."""
    if sizes := re.match(r"\s*(\d+) +(\d+) +(\d+) *\n", start):
        patterns, inputs, outputs = map(int, sizes.groups())
        widths = [len(line.split()) for line in start.strip().split("\n")[1:]]
        complete = len(widths) == 2 * patterns or len(start) >= 100_000 or inputs != outputs
        if complete and widths[:2] == [inputs, outputs]:
            return "FANN's"
    forms = {"LIBSVM's": r"\S+( +\d+:[-\d.e]+){2,} *\n\S+ +\d+:", "JSON": r'\s*\[?\s*\{\s*"'}
    return next((name for name, form in forms.items() if re.match(form, start)), None)


def _arff(text: str) -> Source:
    from scipy.io import arff

    try:
        records, meta = arff.loadarff(io.StringIO(text))
    except (arff.ArffError, ValueError, IndexError, NotImplementedError, StopIteration) as error:
        raise InputError(
            f"SciPy cannot read this ARFF file ({error!s:.200}); save it as CSV"
        ) from None
    columns = [pl.Series(str(n), records[name]) for n, name in enumerate(meta.names())]
    labels = pl.col(pl.Binary).cast(pl.String).replace("?", None).cast(pl.Categorical)
    frame = pl.DataFrame(columns).with_columns(labels)
    return Layout(unique_names(meta.names())), iter([numbered(frame, 1)])

"""Excel and OpenDocument workbooks. Each sheet is loaded once, and its numbers stay numbers."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from backpass.common.errors import InputError
from backpass.tables.labels import folded
from backpass.tables.layout import HEAD, Hints, Layout, data_rows, find_layout, numbered
from backpass.tables.sources import WORKBOOK_MARKS

_UNSAVED_FORMULA = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read(content: bytes, hints: Hints) -> tuple[Layout, Iterator[pl.DataFrame]]:
    """The sheet that is asked for, or else the longest visible one that has the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = _sheets(book, hints.sheet)
        if not names:
            raise InputError(f"it has no sheet {hints.sheet!r}, only {book.sheet_names}")
        merges = b"opendocument" not in content[:100]  # calamine cannot list those of ODS
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error!s:.200})") from None

    def merit(sheet: Any) -> tuple[int, int]:
        top = {folded(_text(cell)) for row in sheet.to_python(nrows=20) for cell in row}
        return len(top.intersection(map(folded, hints.names))), sheet.height

    sheet = max(sheets, key=merit)
    _check_formulas(content, book.sheet_names.index(sheet.name))
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # a cell merged downwards belongs to all its rows
            row[left : left + 1] = rows[top][left : left + 1]
    rows = [row[sheet.start[1] :] for row in rows] if sheet.start else []

    head = [(n + 1, list(map(_text, row))) for n, row in enumerate(rows[:HEAD])]
    layout = find_layout(head, hints, "row")
    layout.sheet = sheet.name
    if len(sheets) > 1:
        layout.advice = f"Read the sheet {sheet.name!r}, of {len(sheets)}; --sheet picks another."
    columns = list(zip(*rows[layout.start - 1 :], strict=True))[: len(layout.names)]
    frame = pl.DataFrame({str(n): _series(cells) for n, cells in enumerate(columns)})
    return layout, data_rows([numbered(frame, layout.start)], layout)


def sheet_names(source: Path | bytes) -> list[str]:
    """The visible sheets, without loading them. What is not a workbook has none."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            if file.read(4) not in WORKBOOK_MARKS:
                return []
            file.seek(0)
            return _sheets(CalamineWorkbook.from_filelike(file))
    except CalamineError, OSError:
        return []


def _sheets(book: CalamineWorkbook, named: str = "") -> list[str]:
    """The sheets of that name, or else the visible ones."""
    tabs = [tab for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
    if named:
        return [tab.name for tab in tabs if folded(tab.name) == folded(named)]
    return [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]


def _series(cells: Sequence[Any]) -> pl.Series:
    values = [None if cell == "" else cell for cell in cells]
    if not set(map(type, values)) <= {int, float, type(None)}:
        return pl.Series(list(map(_text, cells)), dtype=pl.String)
    numbers = pl.Series(values, dtype=pl.Float64, strict=False)
    return (
        numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
    )


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):  # 1.234 gets a fourth decimal, or it could be read as thousands
        return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _check_formulas(content: bytes, position: int) -> None:
    """Refuse formulas that have no cached value, since they would be read as empty or 0."""
    if not content.startswith(b"PK"):
        return
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" not in archive.namelist():
        return
    book = archive.read("xl/workbook.xml")
    tab = ElementTree.fromstring(book).findall(".//{*}sheet")[position]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    path = next(link.attrib["Target"] for link in links if link.get("Id") in tab.attrib.values())
    xml = archive.read(path[1:] if path.startswith("/") else f"xl/{path}")
    saved = set(re.findall(rb"</f><v>([^<]*)", xml))
    unsaved = b"<f" in xml and _UNSAVED_FORMULA.search(xml)
    if unsaved or (saved == {b"0"} and b'fullCalcOnLoad="1"' in book):
        where = f", such as in {unsaved[1].decode()}" if unsaved else ""
        raise InputError(
            f"its formulas have no saved values{where}; open it in a spreadsheet, and save it again"
        )

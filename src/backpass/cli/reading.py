"""The arguments of every command that reads a table."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from backpass.model.ensemble import Model
    from backpass.tables.layout import Hints


class Assumption(StrEnum):
    DECIMAL_POINT = "decimal-point"
    DECIMAL_COMMA = "decimal-comma"
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


TableFile = Annotated[
    Path, Argument(metavar="TABLE", help="CSV, TSV, Excel, Parquet or ARFF; - for standard input.")
]
Sheet = Annotated[str, Option(metavar="NAME", help="Which sheet of a workbook to read.")]
Assume = Annotated[
    list[Assumption] | None,
    Option(case_sensitive=False, help="How to read 1,234 or 01/02/2024, if nothing else tells."),
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="Of a text file, such as windows-1250.  [default: detected]")
]
Missing = Annotated[
    list[str] | None, Option(metavar="VALUE", help="A value that means missing, such as -999.")
]
Weight = Annotated[
    str | None, Option(metavar="COLUMN", help="How much each row counts. It is not an input.")
]


def hints(
    names: list[str],
    sheet: str,
    assume: Assume,
    encoding: str,
    missing: Missing,
    model: Model | None = None,
) -> Hints:
    """For the reader. A model knows its columns, its labels and whether to expect a header."""
    from backpass.tables.labels import folded
    from backpass.tables.layout import Hints

    # Only the header can tell whether A,B is one name or two, so it is sought by both.
    lists = [name for name in names if "," in name and ", " not in name]
    names = [*names, *(part for each in lists for part in each.split(","))]
    options = {"sheet": sheet, "assume": assume or (), "encoding": encoding}
    if model is None:
        return Hints(names, missing=missing or (), **options)  # type: ignore[arg-type]
    inputs = model.encoding.inputs
    labels = frozenset(
        folded(level) for each in inputs for level in getattr(each, "levels", ()) if level
    )
    numbered = all(each.name.isdecimal() and each.name != "0" for each in inputs)
    header = (
        True if model.named else False if numbered else None
    )  # None if it was fitted to an array
    names = [*names, *(each.name for each in inputs)]
    return Hints(names, labels, header, missing=[*model.missing, *(missing or ())], **options)  # type: ignore[arg-type]

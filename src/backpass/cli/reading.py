"""The arguments of every command that reads a table."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Assumption(StrEnum):
    DECIMAL_POINT = "decimal-point"
    DECIMAL_COMMA = "decimal-comma"
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


TableFile = Annotated[
    Path, Argument(metavar="TABLE", help="CSV, TSV, Excel or Parquet; - for standard input.")
]
Sheet = Annotated[str, Option(metavar="NAME", help="Which sheet of a workbook to read.")]
Assume = Annotated[
    list[Assumption] | None,
    Option(case_sensitive=False, help="How to read 1,234 or 01/02/2024, if nothing else tells."),
]

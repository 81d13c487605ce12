"""CSV in which text stays text when a spreadsheet opens it."""

from collections.abc import Sequence
from typing import IO, Any

import polars as pl

_FORMULA = r"^(\s*[-+=@].|[\t\r])"
_NUMBER = r"^\s*[-+]?[$€£]?[\d.,]+([eE][-+]?\d+)?\s?[%€]?\s*$"
_CONTROLS = r"[\x00-\x09\x0b-\x1f\x7f-\x9f]"


def write_rows(file: IO[bytes], columns: Sequence[Any], names: Sequence[str] = ()) -> None:
    """Append arrays or series as columns, below a header if there are `names`."""
    if names:
        write_rows(file, [[name] for name in names])
    series = [pl.Series(str(n), values) for n, values in enumerate(columns)]
    frame = pl.DataFrame(series).with_columns(
        pl.col(pl.Duration).dt.to_string("iso"),
        _as_text(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String), file.isatty()),
    )
    file.write(frame.write_csv(include_header=False).encode())


def _as_text(cells: pl.Expr, for_terminal: bool) -> pl.Expr:
    risky = cells.str.contains(f"(?s){_FORMULA}") & ~cells.str.contains(_NUMBER)
    cells = pl.when(risky).then(cells.str.replace("^", "'")).otherwise(cells)
    return cells.str.replace_all(_CONTROLS, "?") if for_terminal else cells

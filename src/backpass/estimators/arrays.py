"""What callers pass to an estimator, as plain arrays. Masked cells count as missing."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from backpass.common.errors import InputError
from backpass.tables import frames
from backpass.tables.columns import ColumnKind

MOST_SPARSE_CELLS = 250_000_000


def plain(values: Any, estimator: Any, ensure_2d: bool = True) -> NDArray[Any]:
    if isinstance(values, list) and values and np.ma.isMaskedArray(values[0]):
        values = np.ma.array(values)
    if np.ma.is_masked(values):
        numeric = values.dtype.kind in "iuf"
        values = np.where(values.mask, np.nan if numeric else None, values.data)
    elif isinstance(values, list | tuple) and np.asarray(values).dtype.kind == "U":
        mixed = np.array(values, object)  # or its numbers would turn into text
        values = values if all(isinstance(cell, str) for cell in mixed.flat) else mixed
    elif hasattr(values, "iloc") and not hasattr(values, "sparse"):
        # scikit-learn would turn pandas' nullable integers and booleans into floats.
        values = (
            np.column_stack([s for _, s in values.items()])
            if values.ndim == 2
            else np.asarray(values)
        )
    options = {"dtype": None, "ensure_2d": ensure_2d, "ensure_all_finite": False}
    matrix = check_array(values, "csr", estimator=estimator, **options)
    if not hasattr(matrix, "toarray"):
        return np.asarray(matrix)
    if math.prod(matrix.shape) > MOST_SPARSE_CELLS:
        raise InputError(
            f"a sparse matrix is made dense, and one of shape {matrix.shape} is over the limit of "
            f"{MOST_SPARSE_CELLS:,} cells; pass the raw columns, or reduce it with TruncatedSVD"
        )
    return np.asarray(matrix.toarray())


def target_names(given: Any, y: NDArray[Any]) -> list[str]:
    if frames.is_frame(given):
        return [str(name) for name in given.columns]
    name, outputs = str(getattr(given, "name", None) or "y"), math.prod(y.shape[1:])
    return [name] if outputs == 1 else [f"{name}_{k + 1}" for k in range(outputs)]


def per_row(name: str, values: Any, rows: int) -> NDArray[Any] | None:
    """`groups` as a number for each group, or `order` as numbers that rise with time."""
    if values is None:
        return None
    series = values if hasattr(values, "to_list") else plain(values, None, ensure_2d=False)
    if series.shape != (rows,):
        raise InputError(f"{name} has shape {series.shape}, but there are {rows} rows")
    column = frames.typed(name, series, ColumnKind.CATEGORY if name == "groups" else None)
    if column.missing.any():
        raise InputError(f"{name} has no value in row {column.missing.argmax()}")
    if name == "order" and column.kind == "category":
        raise InputError(
            f"order must hold numbers or dates, not labels such as {column.levels[0]!r}"
        )
    return column.values

"""A user's class labels: finding the distinct ones, and turning them into plain values."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError


def distinct_labels(y: NDArray[Any]) -> NDArray[Any]:
    """The classes among a user's labels, in order."""
    found = np.fromiter(set(y.tolist()), object) if y.dtype == object else np.unique(y)
    texts = [label for label in found if isinstance(label, str)]
    others = [label for label in found if not isinstance(label, str)]
    if any(label is None or str(label) in ("nan", "NaT", "<NA>") for label in others):
        raise InputError("y has a missing label (None or NaN); drop those rows")
    if not texts or not others:
        return np.sort(found)
    if spelt := [text for text in texts if re.fullmatch(r"(?i)[-+ \d.]+|true|false", text)]:
        raise InputError(
            f"y mixes labels such as {others[0]!r} with text such as {spelt[0]!r}; "
            "make them all numbers or all text"
        )
    return found[np.argsort([repr(label) for label in found])]


def plain_labels(classes: NDArray[Any]) -> tuple[tuple[Any, ...], str]:
    """The classes as Python's own values, and the name of their NumPy type."""
    values = (classes.astype(str) if classes.dtype.kind == "M" else classes).tolist()
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in values)
    if classes.dtype.kind in "UT":  # an array of str gives every label the room of the longest
        return labels, "str" if max(map(len, labels)) <= 1_000 else "object"
    return labels, "bytes" if classes.dtype.kind == "S" else classes.dtype.name

"""Counting the rows that are not `in_range`, for `predict` and `evaluate`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from backpass.common.text import count, listed
from backpass.model.encoding import Encoding
from backpass.tables.columns import Column

MOST_NOTES = 10


class OutOfRange:
    """A tally over a table, which may come in parts."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._cells = encoding, Counter[tuple[str, str]]()
        self.rows = self.seen = 0

    def add(self, columns: Sequence[Column]) -> None:
        masks = self._encoding.unfamiliar(columns)
        self._cells.update({key: int(mask.sum()) for key, mask in masks.items()})
        self.rows += int(np.any(list(masks.values()), 0).sum())
        self.seen += len(columns[0])

    def notes(self) -> list[str]:
        if not self.rows:
            return []
        ranked = self._cells.most_common()
        found = [
            f"Out of the training range, and so less sure: {self.rows:,} of "
            f"{count(self.seen, 'row')}."
        ]
        for (name, what), cells in ranked[:MOST_NOTES]:
            found.append(f"In {name!r}, {cells:,} of {count(self.seen, 'cell')} held {what}.")
        if rest := dict.fromkeys(repr(name) for (name, _), _ in ranked[MOST_NOTES:]):
            found.append(f"There are more such cells in {listed(list(rest))}.")
        return found

"""Data augmentation, as in mixup: rows that resemble a table's own, for a teacher to label."""

from dataclasses import replace

import numpy as np

from backpass.model.encoding import Encoding
from backpass.model.examples import Examples
from backpass.tables.columns import Column, ColumnKind

BEYOND, TOWARDS = 0.3, 0.5  # how far a row may move away from its partner, and towards it
REAL = 0.1  # the share of rows that stay as they are
REPEATS = 20  # a numeric column is discrete if its values each occur so often on average
ON_LEVELS = 0.8  # the share of rows in which a discrete column keeps to its own values


def rows_like(
    examples: Examples, encoding: Encoding, count: int, random: np.random.Generator
) -> list[Column]:
    """Each is a real row, moved along the line to another. Heavier rows are drawn more often.

    All its numbers move by the same share, so that columns which go together still do. A value
    that cannot be mixed is instead the partner's, with that share as its chance.
    """
    weights = examples.weights
    chances = None if weights is None else weights / weights.sum()
    own, partners = random.choice(len(examples), (2, count), p=chances)
    share, found = random.uniform(-BEYOND, TOWARDS, count), []
    share[random.random(count) < REAL] = 0
    on_levels = random.random(count) < ON_LEVELS
    for column, each in zip(examples.columns, encoding.inputs, strict=True):
        values = column.values[np.where(random.random(count) < np.abs(share), partners, own)]
        if column.kind == ColumnKind.NUMBER:
            codes = [*each.missing, *each.sentinels]
            numbers = np.where(np.isin(column.values, codes), np.nan, column.values)
            if len(seen := np.unique(numbers[~np.isnan(numbers)])) > 2:
                mixed = numbers[own] + share * (numbers[partners] - numbers[own])
                # Values that recur, such as sizes, are mostly kept, since new rows will have them.
                is_kept = np.isnan(mixed) | (on_levels & (len(seen) * REPEATS < len(numbers)))
                values = np.where(is_kept, values, mixed.clip(seen[0], seen[-1]))
        found.append(replace(column, values=values))
    return found

"""Made-up rows on which an export is compared with `predict`."""

import numpy as np

from backpass.model.encoding import Encoding
from backpass.model.inputs import CategoryInput, NumberInput
from backpass.tables.columns import Column


def extent(each: NumberInput) -> tuple[float, float]:
    """The training range, or a guess at it for a model that has none saved."""
    return each.extent or (each.centre - 3 * each.scale, each.centre + 3 * each.scale)


def trial_rows(encoding: Encoding, rows: int) -> list[Column]:
    """Within the training range: typical rows, evenly spread ones, and corners."""
    random, columns = np.random.default_rng(0), []
    style = random.choice(3, rows, p=[0.6, 0.35, 0.05])
    for each in encoding.inputs:
        if isinstance(each, CategoryInput):
            places = random.integers(-1, len(each.levels), rows)
            columns.append(Column(each.name, each.kind, places, each.levels))
            continue
        (low, high), part = extent(each), random.random(rows)
        with np.errstate(over="ignore"):
            typical = each.centre + each.scale * random.standard_t(3, rows)
        spread, ends = low * (1 - part) + high * part, random.choice([low, high], rows)
        values = np.choose(style, [typical, spread, ends]).clip(low, high)
        for special in [*each.sentinels, *[np.nan] * each.has_gaps]:
            values[random.random(rows) < 0.05] = special
        columns.append(Column(each.name, each.kind, values))
    return columns

"""What a size budget costs: the small model beside the full one, and error against size."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from backpass.common.text import listed
from backpass.evaluation.cross_validation import Outcome
from backpass.model.budget.shapes import TooSmall
from backpass.model.ensemble import Model
from backpass.model.fitting import fit
from backpass.model.size import constant_bytes

FACTORS = 1 / 8, 1 / 4, 1 / 2, 2, 4  # of the budget, for the plot


def record(outcome: Outcome) -> dict[str, Any] | None:
    """None without a budget."""
    if not (outcome.teacher and outcome.model.training):
        return None
    encoding = outcome.model.encoding
    used = encoding.used
    return {
        "max_bytes": outcome.model.training.recipe.max_bytes,
        "bytes": constant_bytes(outcome.model),
        "full_bytes": constant_bytes(outcome.teacher),
        "unused_inputs": [each.name for n, each in enumerate(encoding.inputs) if n not in used],
    }


def sentences(outcome: Outcome) -> list[str]:
    if not (size := record(outcome)):
        return []
    said = f"Its constants take {size['bytes']:,} of the {size['max_bytes']:,} bytes allowed"
    if size["bytes"] == size["full_bytes"]:
        return [f"{said}, so the full model was kept."]
    said += f"; the full model that taught it takes {size['full_bytes']:,}."
    if unused := size["unused_inputs"]:
        said += f" It takes the same columns, but makes no use of {listed(unused)}."
    return [said]


def errors_by_size(outcome: Outcome) -> tuple[dict[int, float], float]:
    """On the last fold: the loss of small models by their bytes, and the full model's."""
    held = outcome.headline
    fold, small = held.folds[-1], held.fits[-1].model
    known, unseen = held.examples[fold.train], held.examples[fold.test]
    weights = None if held.weights is None else held.weights[-len(unseen) :]

    def point(model: Model) -> tuple[int, float]:
        outputs = model.outputs(unseen.columns, 1)
        loss = float(np.average(held.task.errors(unseen.y, outputs), weights=weights))
        if not held.task.decision:  # several targets have no common unit but their deviations
            unit = held.task.scaling[1][0] if held.task.outputs == 1 else 1
            loss = unit * (loss / held.task.outputs) ** 0.5
        return constant_bytes(model), loss

    assert small.training
    recipe, models = small.training.recipe, []
    for factor in FACTORS:
        other = replace(recipe, max_bytes=max(int(factor * (recipe.max_bytes or 0)), 1))
        with contextlib.suppress(TooSmall):
            models.append(fit(known, small.task, other, outcome.seed, missing=small.missing).model)
    return dict(sorted(map(point, [*models, small]))), point(held.teachers[-1])[1]

"""Held-out scores for a model that was fitted in Python, on the examples that it was given."""

import re
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.evaluation import cross_validation
from backpass.evaluation.cross_validation import Outcome
from backpass.evaluation.preparation import FEWEST_ROWS, Prepared, Scheme
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.rounds import Resources
from backpass.model.tasks import Classification, MultiLabel
from backpass.reports.blocks import Block, Caution
from backpass.tables.columns import Column, ColumnKind

# A closing clause or sentence that names an option of `backpass train`.
_ADVICE = re.compile(
    r"[.:;] (?:[^.:;'\"]* )?--(?:drop|json|split|rate|seed|threshold)\b[^:;]*?(\.?)$"
)


def outcome(model: Model, examples: Examples, threads: int | None) -> Outcome:
    """Score the model's recipe as `backpass train` would, with these very columns and splits."""
    task, training = model.task, model.training
    if isinstance(task, MultiLabel):
        raise InputError("a report is for values or one class a row; fit a model for each label")
    if training is None:
        raise InputError("a report needs to know how the model was trained; fit it again")
    weights = examples.weights
    rows = np.arange(len(examples)) if weights is None else np.flatnonzero(weights)
    examples = examples.weighed()
    if len(examples) < FEWEST_ROWS:
        raise InputError(f"a report takes at least {FEWEST_ROWS} rows, and there are {len(rows)}")
    if not np.ptp(examples.y, axis=0).any():
        raise InputError(f"{task.name} is the same in every row: there is nothing to report")
    if isinstance(task, Classification):  # labels may be numbers, and the page needs text
        labels = tuple(str(label) for label in task.classes)
        task = msgspec.structs.replace(task, labels=labels, label_type="object")
    elif task.outputs == 1:
        task = msgspec.structs.replace(task, flat=True)
        examples = replace(examples, y=examples.y.ravel())
    prepared = Prepared(
        examples,
        task,
        task_reason=f"the model is a {'classifier' if task.decision else 'regressor'}",
        schemes=[_scheme(examples)],
        named=True,
        missing=model.missing,
        lines=rows,
        left_out={},
        unlabelled=0,
        notes=[],
    )
    try:
        found = cross_validation.run(prepared, training.recipe, training.seed, Resources(threads))
    except InputError as error:
        raise InputError(_ADVICE.sub("", str(error))) from None
    return replace(found, model=model, trained_on=len(examples))


def _scheme(examples: Examples) -> Scheme:
    group, time = (
        None if values is None else Column(name, ColumnKind.NUMBER, _ranks(values))
        for name, values in (("group", examples.groups), ("order", examples.order))
    )
    return Scheme(group, time)


def _ranks(values: NDArray[Any]) -> NDArray[Any]:
    return np.unique(values, return_inverse=True)[1].astype(float)


def without_options(block: Block) -> Block:
    """The block without any advice that only the command line can follow."""
    if isinstance(block, Caution):
        return Caution(_ADVICE.sub(r"\1", block.text))
    return _ADVICE.sub(r"\1", block) if isinstance(block, str) else block

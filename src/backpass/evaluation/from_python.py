"""Held-out scores for a model that was fitted in Python, and the words that suit its report."""

import re
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count, listed
from backpass.evaluation import cross_validation, targets
from backpass.evaluation.cross_validation import Outcome
from backpass.evaluation.preparation import Choices, Prepared, Scheme
from backpass.model.ensemble import Model, Training
from backpass.model.examples import Examples
from backpass.model.rounds import Resources
from backpass.model.tasks import AnyTask, Classification, MultiLabel
from backpass.reports.blocks import Block, Caution
from backpass.tables.columns import Column, ColumnKind

# What `backpass train` says of its options, and what is said in Python instead.
_IN_PYTHON = {
    " --json lists them all.": "",
    " with --drop.": ".",
    "--class-weight, probabilities are as if the classes were equally common, so they overstate a "
    "rare one": "class_weight, probabilities overstate the classes that weigh more",
    "give a lower --threshold, or --threshold balanced": "use another threshold",
    "give it as --threshold to train, evaluate or predict": "set the classifier's threshold to it",
}


def outcome(model: Model, examples: Examples, threads: int | None) -> Outcome:
    """Score the model's recipe as `backpass train` would, with these very columns and splits."""
    if isinstance(model.task, MultiLabel):
        raise InputError("a report is for values or one class a row; fit a model for each label")
    if (training := model.training) is None:
        raise InputError("a report needs to know how the model was trained; fit it again")
    rows = np.flatnonzero(np.ones(len(examples)) if examples.weights is None else examples.weights)
    examples = examples.without_zero_weights()
    if len(model.task.names) == 1:
        examples = replace(examples, y=examples.y.ravel())
    task = _task(model.task, examples.y)
    weight, weights = _scoring_weights(examples, training)
    prepared = Prepared(
        examples,
        task,
        task_reason=f"the model is a {'classifier' if task.decision else 'regressor'}",
        schemes=[Scheme(_ranks("group", examples.groups), _ranks("order", examples.order))],
        named=True,
        missing=model.missing,
        lines=rows,
        left_out={},
        unlabelled=0,
        notes=[],
        choices=Choices(
            task.names,
            class_weight="balanced" if training.class_weight else None,
            threshold=task.threshold if isinstance(task, Classification) else None,
        ),
        weight=weight,
        weights=weights,
    )
    try:
        found = cross_validation.run(prepared, training.recipe, training.seed, Resources(threads))
    except InputError as error:
        raise InputError(re.sub(r"; try [a-z ]*--.*", "", str(error))) from None
    return replace(found, model=model, trained_on=len(examples))


def _task(task: AnyTask, y: NDArray[Any]) -> AnyTask:
    """As `backpass train` would have it: with text for labels, and a class to seek."""
    if len(y) < targets.FEWEST_ROWS:
        raise InputError(f"a report takes at least {targets.FEWEST_ROWS} rows, not {len(y)}")
    if not np.ptp(y, axis=0).any():
        raise InputError(f"{task.name} is the same in every row: there is nothing to report")
    if not isinstance(task, Classification):
        return msgspec.structs.replace(task, flat=y.ndim == 1)
    labels = tuple(str(label) for label in task.classes)
    if absent := [labels[k] for k in np.setdiff1d(range(task.outputs), y)]:
        raise InputError(f"a report needs rows of each class, and has none of {listed(absent)}")
    task = msgspec.structs.replace(task, labels=labels, label_type="object")
    if task.outputs == 2 and task.positive is None:
        return targets.with_positive(task, y, None)
    return task


def _scoring_weights(examples: Examples, training: Training) -> tuple[str | None, Floats | None]:
    """The name and values of the rows' own weights. Class weights are only for training."""
    weights, by_class, y = examples.weights, training.class_weight, examples.y
    if weights is None:
        return None, None
    if isinstance(by_class, tuple):
        weights = weights / np.array(by_class)[y]
    elif by_class:  # balancing forgets each class's total, so only equal weights can be recovered
        if not np.allclose(weights / (np.bincount(y, weights) / np.bincount(y))[y], 1):
            return "sample_weight and class_weight", weights
        return None, None
    return (None, None) if np.allclose(weights / weights[0], 1) else ("sample_weight", weights)


def _ranks(name: str, values: NDArray[Any] | None) -> Column | None:
    if values is None:
        return None
    return Column(name, ColumnKind.NUMBER, np.unique(values, return_inverse=True)[1].astype(float))


def reworded(block: Block, outcome: Outcome) -> Block:
    """A block of the summary, without what holds only for `backpass train`."""
    if isinstance(block, Caution):
        return Caution(_reworded_text(block.text, outcome))
    return _reworded_text(block, outcome) if isinstance(block, str) else block


def _reworded_text(text: str, outcome: Outcome) -> str:
    rows = len(outcome.prepared.examples)
    changes = _IN_PYTHON | {
        # These need not be the rows that the model was fitted to.
        f", made from all {rows:,} rows.": (
            f". The scores are of new fits with its settings, on parts of {count(rows, 'row')}."
        ),
        "On the rows that it was trained on": "On all of them",
    }
    if getattr(outcome.headline.task, "positive", None) == 0:
        changes["threshold to it"] = "threshold to it, and its pos_label to the first class"
    for old, new in changes.items():
        text = text.replace(old, new)
    return text

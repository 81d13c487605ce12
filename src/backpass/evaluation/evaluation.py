"""A saved model, scored on a table that holds the right answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.evaluation import baselines, wording
from backpass.evaluation.question import rows_with
from backpass.evaluation.scores import Scores, scores
from backpass.model.ensemble import Model
from backpass.model.targets import Task
from backpass.reports import blocks
from backpass.tables.columns import Kind
from backpass.tables.reading import Table


@dataclass(frozen=True)
class Evaluation:
    target: str
    task: Task
    rows: int
    rows_without_target: int
    metric: str
    score: float | None
    scores: dict[str, Scores]
    classes: dict[str, Scores] | None  # each one's rows, precision and recall
    notes: list[str]

    def blocks(self) -> list[blocks.Block]:
        caption = f"Scores for {self.target}, on {wording.count(self.rows, 'row')}"
        found: list[blocks.Block] = [wording.score_table(caption, self.scores, self.task)]
        if self.classes:
            found.append(wording.score_table("Each class", self.classes))
        return [*found, *map(blocks.Caution, self.notes)]


def evaluate(model: Model, table: Table, name: str) -> Evaluation:
    target = model.target
    if target.task == Task.MULTILABEL or len(target.scale) > 1:
        raise InputError("this model has several targets, and evaluate scores one; use predict")
    regress = target.task == Task.REGRESSION
    known = [str(label) for label in target.classes]
    answers = table.find(name, Kind.NUMBER) if regress else table.classes(name, known)
    if answers.missing.all():
        raise InputError(f"{table.source} has no row with a value of {answers.name!r}")
    labelled, notes = rows_with(answers)
    inputs = table.inputs(model.encoding.codes, model.named, name)
    outputs = model.outputs([column[labelled] for column in inputs])

    y, classes = answers.values[labelled], None
    if not regress:
        if (strange := y >= len(known)).any():
            strangers = wording.some([answers.levels[n] for n in np.unique(y[strange])])
            if strange.all():
                raise InputError(
                    f"{answers.name!r} holds {strangers}, but the model's classes are "
                    f"{wording.some(known)}"
                )
            rows = wording.count(int(strange.sum()), "row")
            notes.append(f"The model never saw {strangers}, so it is wrong in {rows}.")
            # One more class stands for them all.
            y, outputs = y.clip(max=len(known)), np.pad(outputs, [(0, 0), (0, 1)])
            known.append("(never seen)")
        classes = _each_class(y, outputs, known)
    trivial = baselines.trivial(y, target.task, outputs.shape)
    found = {
        "network": scores(y, outputs, target.task),
        "baseline": scores(y, trivial, target.task),
    }
    metric, score = next(iter(found["network"].items()))
    counts, notes = (len(y), len(table) - len(y)), [*table.notes, *notes]
    return Evaluation(answers.name, target.task, *counts, metric, score, found, classes, notes)


def _each_class(y: NDArray[Any], outputs: Floats, labels: list[str]) -> dict[str, Scores]:
    precision, recall, _, rows = metrics.precision_recall_fscore_support(
        y, outputs.argmax(1), labels=range(len(labels)), average=None, zero_division=np.nan
    )
    return {
        label: {"rows": int(rows[k])}
        | {
            name: None if np.isnan(share[k]) else float(share[k])
            for name, share in (("precision", precision), ("recall", recall))
        }
        for k, label in enumerate(labels)
    }

"""A saved model, scored on a table that holds the right answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count, listed
from backpass.evaluation import noise, wording
from backpass.evaluation.preparation import rows_with
from backpass.model.ensemble import Model
from backpass.model.sentinels import sentinels
from backpass.model.tasks import Classification, Scores, Task
from backpass.reports import blocks
from backpass.tables.columns import ColumnKind
from backpass.tables.reading import Table


@dataclass(frozen=True)
class Evaluation:
    target: str
    task: Task
    rows: int
    rows_without_target: int
    standard_error: float
    scores: dict[str, Scores]
    classes: dict[str, Scores] | None  # each one's rows, precision and recall
    notes: list[str]

    def blocks(self) -> list[blocks.Block]:
        caption = f"Scores for {self.target}, on {count(self.rows, 'row')}"
        found: list[blocks.Block] = [wording.score_table(caption, self.scores, self.task)]
        found.append(f"It has {wording.headline(self.scores['network'], self.standard_error)}.")
        if self.classes:
            found.append(wording.score_table("Each class", self.classes))
        return [*found, *map(blocks.Caution, self.notes)]

    def record(self) -> dict[str, Any]:
        metric, score = next(iter(self.scores["network"].items()))
        return vars(self) | {"task": str(self.task), "metric": metric, "score": score}


def evaluate(model: Model, table: Table, name: str) -> Evaluation:
    task = model.task
    if len(task.names) > 1:
        raise InputError("this model has several targets, and evaluate scores one; use predict")
    known = [str(label) for label in task.classes]
    target = table.classes(name, known) if known else table.column(name, ColumnKind.NUMBER)
    if target.missing.all():
        raise InputError(f"{table.source} has no row with a value of {target.name!r}")
    labelled, notes = rows_with(target)
    inputs = table.inputs(model.encoding.inputs, model.named, name)
    y, outputs = target.values[labelled], model.outputs([column[labelled] for column in inputs])

    if not known and (far := sentinels(y)):
        notes.append(
            f"The score counts {far[0]:g} as real. If it is not, add --missing {far[0]:g}."
        )
    if known and (strange := y >= len(known)).any():
        rows = count(int(strange.sum()), "row")
        strangers = listed([target.levels[n] for n in np.unique(y[strange])])
        if strange.all():
            raise InputError(
                f"{target.name!r} holds {strangers}, but the model's classes are {listed(known)}"
            )
        notes.append(f"The model never saw {strangers}, so it is wrong in {rows}.")
        # One more class stands for them all.
        y, outputs = y.clip(max=len(known)), np.pad(outputs, [(0, 0), (0, 1)])
        known.append("(never seen)")
        task = Classification(task.names, tuple(known), "object")
    constant = np.tile(task.constant(y), (len(y), 1))
    return Evaluation(
        target.name,
        task,
        len(y),
        len(table) - len(y),
        noise.headline_error(task, task.mistakes(y, outputs)),
        {"network": task.scores(y, outputs), "baseline": task.scores(y, constant)},
        _each_class(y, outputs, known) if known else None,
        [*table.notes, *notes],
    )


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

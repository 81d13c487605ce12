"""A saved model, scored on a table that holds the right answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from backpass.common.errors import InputError
from backpass.common.text import count, listed
from backpass.evaluation import baselines, coverage, targets, wording
from backpass.evaluation.ranges import OutOfRange
from backpass.evaluation.results import Results
from backpass.evaluation.scoring import Scored
from backpass.model.ensemble import Model
from backpass.model.sentinels import sentinels
from backpass.model.tasks import Classification, MultiLabel
from backpass.reports.blocks import Block, Caution
from backpass.tables.columns import Column, ColumnKind
from backpass.tables.reading import Table


@dataclass(frozen=True)
class Evaluation:
    target: str
    results: Results
    rows_without_target: int
    rows_out_of_range: int
    weight: str | None
    notes: list[str]

    def blocks(self) -> list[Block]:
        network = self.results.network
        about = "" if network.targets else f" for {self.target},"
        caption = f"Scores{about} on {count(len(network.y), 'row')}{wording.weighted(self.weight)}"
        found = self.results.blocks(caption, "It")
        if network.task.decision:
            found.append(wording.score_table("Each class", network.classes))
        return [*found, *map(Caution, self.notes)]

    def record(self) -> dict[str, Any]:
        network = self.results.network
        return {
            "target": self.target,
            "task": str(network.task),
            "rows": len(network.y),
            "rows_without_target": self.rows_without_target,
            "rows_out_of_range": self.rows_out_of_range,
            "weight": self.weight,
            **self.results.record(),
            "classes": network.classes if network.task.decision else None,
            "notes": self.notes,
        }


def evaluate(
    model: Model, table: Table, names: Sequence[str], weight: str | None = None
) -> Evaluation:
    """`names` are the columns of answers, in the order of the model's targets."""
    task, answers = model.task, _answers(model, table, names)
    rows = targets.usable_rows(table, answers, weight)
    answers, notes, bounds = [each[rows.kept] for each in answers], rows.notes, None
    inputs = table.inputs(model.encoding.inputs, model.named, names)
    inputs = [column[rows.kept] for column in inputs]
    network = Scored(task, targets.stacked(answers), model.outputs(inputs), rows.weights)

    if isinstance(task, Classification):
        network = _classified(network, task, answers[0], notes)
    else:
        notes += [
            f"The score counts {far:g} as real. If it is not, add --missing {far:g}."
            for each in answers
            for far in sentinels(each.values)[:1]
        ]
        try:
            bounds = model.interval(inputs, coverage.NOMINAL)
        except InputError as error:
            notes.append(f"Intervals were not scored: {error}.")
    constant = baselines.constant(network.task, network.y, rows.weights, len(network.y))
    models = {"network": network, "baseline": replace(network, outputs=constant, decisions=None)}
    outside = OutOfRange(model.encoding)
    outside.add(inputs)
    return Evaluation(
        ", ".join(each.name for each in answers),
        Results(models, bounds, getattr(task, "threshold", None)),
        rows.unlabelled,
        outside.rows,
        rows.weight,
        [*table.notes, *notes, *outside.notes()],
    )


def _answers(model: Model, table: Table, names: Sequence[str]) -> list[Column]:
    task = model.task
    if isinstance(task, MultiLabel):
        raise InputError(
            "this model gives several labels a row, and evaluate scores one; use predict"
        )
    if len(names) != len(task.names):
        raise InputError(
            f"the model predicts {listed(task.names)}, so --target takes "
            f"{count(len(task.names), 'column')}, not {len(names)}"
        )
    if set(names) == set(task.names):
        names = task.names  # whatever order they were given in
    if known := [str(label) for label in task.classes]:
        return [table.classes(names[0], known)]
    return [table.column(name, ColumnKind.NUMBER) for name in names]


def _classified(scored: Scored, task: Classification, target: Column, notes: list[str]) -> Scored:
    """With the model's decisions, and one more class for any labels that it never saw."""
    y, known, positive = scored.y, [str(label) for label in task.classes], task.positive
    if positive is None and len(known) == 2:
        positive = targets.rarer(y)
    scored = replace(scored, decisions=task.chosen(scored.outputs), positive=positive)
    if not (unseen := y >= len(known)).any():
        return scored
    unseen_labels = listed([target.levels[n] for n in np.unique(y[unseen])])
    if unseen.all():
        raise InputError(
            f"{target.name!r} holds {unseen_labels}, but the model's classes are {listed(known)}"
        )
    rows = count(int(unseen.sum()), "row")
    notes.append(f"The model never saw {unseen_labels}, so it is wrong in {rows}.")
    return replace(
        scored,
        task=Classification(task.names, (*known, "(never seen)"), "object"),
        y=y.clip(max=len(known)),
        outputs=np.pad(scored.outputs, [(0, 0), (0, 1)]),
    )

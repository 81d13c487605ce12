"""What `train` has to say, as blocks for a terminal or a page, and as JSON."""

from collections import Counter
from typing import Any

import numpy as np

from backpass.evaluation import wording
from backpass.evaluation.question import Question
from backpass.evaluation.scores import scores
from backpass.evaluation.trial import Trial
from backpass.evaluation.wording import count, some
from backpass.model.targets import Task
from backpass.reports.blocks import Block, Caution, TextTable
from backpass.tables.columns import Column, Kind

FEW_ROWS, FEW_IN_A_CLASS = 50, 5


def reading(question: Question, most_columns: int = 30) -> list[Block]:
    """The task, and how each column was read."""
    return [task(question), *question.notes, *columns(question, most_columns)]


def task(question: Question) -> str:
    target, rows = question.target, count(len(question.y), "row")
    name = target.name if question.named else f"column {target.name}"
    said = f"{target.task.capitalize()} of {name} on {rows}, because {question.why}."
    if target.task == Task.REGRESSION:
        return said
    sizes = zip(target.classes, np.bincount(question.y), strict=True)
    return f"{said} The classes are {some([f'{label} ({size:,})' for label, size in sizes], 10)}."


def columns(question: Question, most: int) -> list[Block]:
    """Past the limit, a column is still listed if it is one of a few of its kind."""
    kinds = Counter(column.kind for column in question.columns)
    rarest_first = sorted(question.columns, key=lambda column: kinds[column.kind])
    listed = set(rarest_first[:most])
    rows = [
        [column.name, column.kind, _values(column), f"{column.missing.sum():,}"]
        for column in question.columns
        if column in listed
    ]
    blocks: list[Block] = [
        TextTable("Inputs", ["column", "read as", "values", "missing"], rows, True)
    ]
    if rest := Counter(column.kind for column in rarest_first[most:]):
        more = " and ".join(count(n, f"more {kind} column") for kind, n in rest.items())
        blocks.append(f"Not listed: {more}. --json lists them all.")
    for reason in dict.fromkeys(question.left_out.values()):
        names = [name for name, why in question.left_out.items() if why == reason]
        blocks.append(f"Left out {some(names)} ({reason}).")
    return blocks


def _values(column: Column) -> str:
    known = column.values[~column.missing]
    if column.kind == Kind.CATEGORY:
        sizes = np.bincount(known)
        commonest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        return some([column.levels[n][:24] for n in commonest], 3)
    ends = [known.min(), known.max()] if len(known) else []
    return " to ".join(wording.cell(column, end) for end in ends)


def outcome(trial: Trial) -> list[Block]:
    """The held-out scores, and whatever should temper trust in them."""
    folds, task = len(trial.split.folds), trial.question.target.task
    how = f"{folds}-fold cross-validation" if folds > 1 else count(len(trial.rows), "row")
    table = wording.score_table(f"Held-out scores, from {how}", trial.scores, task)
    return [table, *map(Caution, cautions(trial))]


def cautions(trial: Trial) -> list[str]:
    question, split, found = trial.question, trial.split, []
    target = question.target
    loss = "rmse" if target.task == Task.REGRESSION else "log_loss"
    network, linear, baseline = (each[loss] or 0 for each in trial.scores.values())
    if len(question.y) < FEW_ROWS:
        own = scores(question.y, trial.fit.model.outputs(question.columns), target.task)
        name = next(iter(own))
        found.append(
            f"With only {len(question.y)} rows, held-out scores are rough. On the rows that it was "
            f"trained on, the model's {wording.SCORE_NAMES[name]} is "
            f"{wording.score(name, own[name])}."
        )
    if network >= 0.99 * baseline:
        found.append("On held-out rows the network does no better than ignoring its inputs.")
    elif network - linear > 0.05 * linear + 0.02 * baseline:
        found.append("The linear model does better here, and is simpler.")
    if target.task == Task.REGRESSION and len(question.columns) <= 3:
        found += _extrapolation(trial)
    if split.copies:
        found.append(
            f"{count(split.copies, 'row repeats', 'rows repeat')} an earlier one. "
            + (
                "Copies were held out together, so that none is scored from memory."
                if split.together
                else "With so few possible rows that is bound to happen, so each counts as a case."
            )
        )
    if target.task == Task.CLASSIFICATION and (
        rare := target.classes[np.bincount(question.y) < FEW_IN_A_CLASS].tolist()
    ):
        found.append(f"Under {FEW_IN_A_CLASS} rows are too few to learn a class: {some(rare)}.")
    if any(column.kind == Kind.DATE for column in question.columns):
        found.append("Rows were held out at random, so the scores do not measure forecasting.")
    return found


def _extrapolation(trial: Trial) -> list[str]:
    """A fit that does without the end of a curve has to extrapolate, as the saved one does not."""
    ends = np.zeros(len(trial.rows), bool)
    for column in trial.question.columns:
        if column.kind != Kind.CATEGORY and len(known := column.values[~column.missing]):
            ends |= np.isin(column.values[trial.rows], [known.min(), known.max()])
    if not 0 < 3 * ends.sum() < len(ends):
        return []
    inner = scores(trial.truth[~ends], trial.outputs["network"][~ends], Task.REGRESSION)["rmse"]
    if (inner or 0) > 0.7 * (trial.scores["network"]["rmse"] or 0):
        return []
    return [
        f"Most of that error is in the {count(int(ends.sum()), 'row')} at the ends of the inputs' "
        f"range, where a fit without them extrapolates. Elsewhere the RMSE is "
        f"{wording.score('rmse', inner)}."
    ]


def networks(trial: Trial) -> str:
    model = trial.fit.model
    members = [member for member, share in zip(model.members, model.shares, strict=True) if share]
    shapes = dict.fromkeys(
        f"{'-'.join(map(str, m.sizes))} {m.hidden if len(m.sizes) > 2 else 'linear'}"
        for m in members
    )
    what = "one network" if len(members) == 1 else f"the average of {len(members)} networks"
    rows = f"{len(trial.question.y):,}"
    return f"The model is {what} ({', '.join(shapes)}), made from all {rows} rows."


def record(trial: Trial) -> dict[str, Any]:
    question, split = trial.question, trial.split
    metric, score = next(iter(trial.scores["network"].items()))
    return {
        "target": question.target.name,
        "task": question.target.task,
        "task_reason": question.why,
        "classes": question.target.classes.tolist() or None,
        "rows": len(question.y),
        "rows_without_target": question.unlabelled,
        "duplicate_rows": split.copies,
        "columns": [
            {"name": column.name, "kind": column.kind, "missing": int(column.missing.sum())}
            for column in question.columns
        ],
        "left_out": question.left_out,
        "held_out": {"folds": len(split.folds), "rows": len(trial.rows)},
        "metric": metric,
        "score": score,
        "scores": trial.scores,
        "members": [list(member.sizes) for member in trial.fit.model.members],
        "seed": trial.seed,
        "notes": [*question.notes, *cautions(trial)],
    }

"""What `train` has to say, as blocks for a terminal or a page, and as JSON."""

import itertools
from collections import Counter
from typing import Any

import numpy as np

from backpass.common.names import shortened_together
from backpass.common.text import count, listed
from backpass.evaluation import inspection, sizes, wording
from backpass.evaluation.cautions import cautions, repeats
from backpass.evaluation.cross_validation import Outcome
from backpass.evaluation.preparation import Prepared
from backpass.reports.blocks import Block, Caution, TextTable
from backpass.tables.columns import Column, ColumnKind


def brief(outcome: Outcome) -> list[Block]:
    """What the terminal shows."""
    prepared = outcome.prepared
    return [
        task(prepared),
        *notes(outcome),
        *columns(prepared, 30),
        networks(outcome),
        *sizes.sentences(outcome),
        *scores(outcome),
    ]


def task(prepared: Prepared) -> str:
    task, y = prepared.task, prepared.examples.y
    name = task.name if prepared.named else f"column {task.name}"
    rows = count(len(y), "row")
    said = f"{str(task).capitalize()} of {name} on {rows}, because {prepared.task_reason}."
    if not task.decision:
        return said
    pairs = zip(task.classes, np.bincount(y), strict=True)
    return f"{said} The classes are {listed([f'{label} ({size:,})' for label, size in pairs], 10)}."


def notes(outcome: Outcome) -> list[str]:
    """What was passed over or assumed."""
    flagged = [
        f"{value:g} in {each.name!r}"
        for each in outcome.model.encoding.inputs
        for value in each.sentinels
    ]
    note = f"A repeated value far from the others gets a flag of its own: {listed(flagged)}."
    found, link = [*outcome.prepared.notes, *([note] if flagged else [])], outcome.model.link
    if link and any(link.logs) and not link.poisson:
        names = list(itertools.compress(outcome.model.task.names, link.logs))
        found.append(f"Held-out rows favoured learning the logarithm of {listed(names)}.")
    return found


def columns(prepared: Prepared, most: int) -> list[Block]:
    """A table of at most `most` inputs, preferring the rarer kinds, and the columns left out."""
    kinds = Counter(column.kind for column in prepared.examples.columns)
    rarest_first = sorted(prepared.examples.columns, key=lambda column: kinds[column.kind])
    shown = set(rarest_first[:most])
    rows = [
        [column.name, column.kind, _values(column), f"{column.missing.sum():,}"]
        for column in prepared.examples.columns
        if column in shown
    ]
    blocks: list[Block] = [
        TextTable("Inputs", ["column", "read as", "values", "missing"], rows, True)
    ]
    if rest := Counter(column.kind for column in rarest_first[most:]):
        more = " and ".join(count(n, f"more {kind} column") for kind, n in rest.items())
        blocks.append(f"Not listed: {more}. --json lists them all.")
    for reason in dict.fromkeys(prepared.left_out.values()):
        names = [name for name, why in prepared.left_out.items() if why == reason]
        blocks.append(f"Left out {listed(names)} ({reason}).")
    return blocks


def _values(column: Column) -> str:
    known = column.values[~column.missing]
    if column.kind == ColumnKind.CATEGORY:
        counts = np.bincount(known)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        levels = [column.levels[n] for n in commonest]
        return listed([*shortened_together(levels[:3], 24, levels[3:50]), *levels[3:]], 3)
    ends = [known.min(), known.max()] if len(known) else []
    return " to ".join(wording.cell(column, end) for end in ends)


def scores(outcome: Outcome) -> list[Block]:
    """The held-out scores, and whatever should temper trust in them."""
    held = outcome.headline
    how = (
        f"{len(held.folds)}-fold cross-validation"
        if len(held.folds) > 1
        else count(len(held.rows), "row")
    )
    results = outcome.results
    caption = f"Held-out scores, from {how}{wording.weighted(outcome.prepared.weight)}"
    found = results.blocks(caption, f"Holding out {wording.held_out(held.scheme)}, it")
    if isinstance(held.rule, str):
        aim = "balanced accuracy" if held.rule == "balanced" else "F1"
        found.append(
            f"The model's threshold has the best {aim} on the held-out rows. So that this does "
            "not flatter the scores, each row was scored with one chosen on the others."
        )
    if results.has_rare_class and held.task.outputs > 2:
        found.append(results.hardest_classes())
    if not held.task.decision and outcome.bounds is None:
        found.append(
            "Intervals were not scored: the fits set too few rows aside to calibrate them."
        )
    return [*found, *map(Caution, cautions(outcome))]


def networks(outcome: Outcome) -> str:
    members = [member for _, member, _ in outcome.model.voters]
    shapes = dict.fromkeys(
        f"{'-'.join(map(str, m.sizes))} {m.hidden if len(m.sizes) > 2 else 'linear'}"
        for m in members
    )
    what = "one network" if len(members) == 1 else f"the average of {len(members)} networks"
    share = "all" if outcome.trained_on == len(outcome.prepared.examples) else "only"
    return (
        f"The model is {what} ({', '.join(shapes)}), made from {share} {outcome.trained_on:,} rows."
    )


def record(outcome: Outcome) -> dict[str, Any]:
    prepared, held = outcome.prepared, outcome.headline
    results = outcome.results.record()
    return {
        "target": prepared.task.name,
        "task": str(prepared.task),
        "task_reason": prepared.task_reason,
        "classes": prepared.task.classes.tolist() or None,
        "rows": len(prepared.examples),
        "rows_without_target": prepared.unlabelled,
        "duplicate_rows": repeats(outcome),
        "columns": [
            {"name": column.name, "kind": column.kind, "missing": int(column.missing.sum())}
            for column in prepared.examples.columns
        ],
        "left_out": prepared.left_out,
        "held_out": {
            "folds": len(held.folds),
            "rows": len(held.rows),
            "split": held.scheme.split,
            "by": held.scheme.by,
        },
        "weight": prepared.weight,
        "class_weight": prepared.choices.class_weight,
        **results,
        "other_splits": [
            {
                "split": o.scheme.split,
                "by": o.scheme.by,
                "score": o.scored.scores[results["metric"]],
            }
            for o in outcome.others
        ],
        "importances": _importances(outcome),
        "members": [list(member.sizes) for member in outcome.model.members],
        "size": sizes.record(outcome),
        "seed": outcome.seed,
        "notes": [*notes(outcome), *cautions(outcome)],
    }


def _importances(outcome: Outcome) -> dict[str, float]:
    """By column, the largest first."""
    columns, rises = outcome.prepared.examples.columns, inspection.importances(outcome)
    return {columns[n].name: float(rises[n]) for n in np.argsort(-rises, kind="stable")}

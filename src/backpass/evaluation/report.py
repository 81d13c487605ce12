"""The report on a trained model: one page that needs no other file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from backpass import figures
from backpass.common import files
from backpass.common.checks import Floats
from backpass.common.names import shortened_together
from backpass.common.text import rounded
from backpass.evaluation import from_python, inspection, pictures, sizes, summary, wording
from backpass.evaluation.cross_validation import Outcome
from backpass.evaluation.pictures import MOST_CURVES, picture
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.tasks import Classification
from backpass.reports.blocks import Block, Command, Heading, Picture, TextTable
from backpass.reports.page import render_page

MOST_BARS, MOST_PANELS, WORST_ROWS = 20, 6, 10


def write_for(
    model: Model, examples: Examples, path: str | os.PathLike[str], threads: int | None = None
) -> None:
    """Write the report on a fitted model, scoring its recipe on held-out rows of its examples."""
    path = Path(path)
    files.check_output(path)
    files.check_kind(path, "page", b"<html", "path")
    files.write_atomically(path, page(from_python.outcome(model, examples, threads), None))


def page(outcome: Outcome, command: str | None) -> str:
    """Without a command, the page is for a model that was fitted in Python."""
    prepared, task = outcome.prepared, outcome.headline.task
    importances = inspection.importances_by_target(outcome)
    leading = np.argsort(-importances, axis=0, kind="stable").T.tolist()  # for each target
    blocks: list[Block] = [
        summary.task(prepared),
        summary.networks(outcome),
        *sizes.sentences(outcome),
        Heading("How good it is"),
        *summary.scores(outcome),
        "Each held-out row is predicted by a fit in which it played no part.",
        *_error_against_size(outcome),
    ]
    for target, heading in _targets(task.names):
        blocks += heading
        if isinstance(task, Classification):
            blocks += pictures.of_classes(outcome, task)
        else:
            blocks += pictures.of_values(outcome, target)
        blocks.append(_worst_rows(outcome, target, leading[target][:3], bool(command)))
    blocks.append(Heading("What it relies on"))
    for target, heading in _targets(task.names):
        blocks += [
            *heading,
            _importance(outcome, importances[:, target], leading[target][:MOST_BARS]),
            _partial_dependence(outcome, target, leading[target][:MOST_PANELS]),
        ]
    blocks += [
        Heading("How training went"),
        picture(
            figures.member_curves(outcome.curves.runs),
            f"The loss of each network{'' if command else ', in a new fit with the same settings'}."
            " Its validation rows, where it has any, choose the epoch that it keeps; they are not "
            "the rows behind the scores above.",
        ),
        Heading("How the table was read"),
        *summary.notes(outcome),
        *summary.columns(prepared, most=40),
    ]
    if command:
        blocks += [Heading("To reproduce it"), Command(command)]
    else:
        blocks = [from_python.reworded(block, outcome) for block in blocks]
    return render_page(f"Predicting {task.name}", blocks)


def _targets(names: Sequence[str]) -> Iterator[tuple[int, list[Block]]]:
    """Each target's position, with a heading if it is one of several."""
    for n, name in enumerate(names):
        yield n, [Heading(name, 3)] if len(names) > 1 else []


def _error_against_size(outcome: Outcome) -> Iterator[Picture]:
    if not (size := sizes.record(outcome)):
        return
    task, rows = outcome.headline.task, len(outcome.headline.folds[-1].test)
    errors, full = sizes.errors_by_size(outcome)
    label = wording.SCORE_NAMES[task.loss_name]
    if not task.decision and task.outputs > 1:
        label += ", in standard deviations"
    yield picture(
        figures.error_against_size(errors, full, size["max_bytes"], label),
        f"Error against size, for other budgets too. All are scored on the same {rows:,} "
        "held-out rows, those of the last fold, so the level may differ from the scores above.",
    )


def _worst_rows(outcome: Outcome, target: int, inputs: list[int], from_file: bool) -> TextTable:
    prepared, held = outcome.prepared, outcome.headline
    task, columns = held.task, [prepared.examples.columns[n] for n in inputs]
    errors = inspection.errors_by_target(task, held.truth, held.network)[:, target]
    worst = np.argsort(-errors, kind="stable")[:WORST_ROWS]
    rows, actual, z = held.rows[worst], held.truth[worst], held.network[worst]
    if isinstance(task, Classification):
        names = pictures.class_names(task)
        both = shortened_together([names[k] for k in (*actual, *task.chosen(z))], 20, names)
        verdicts = {
            "actual": both[: len(rows)],
            "predicted": both[len(rows) :],
            "chance given to actual": [f"{p[k]:.1%}" for p, k in zip(z, actual, strict=True)],
        }
    else:
        actual, z = actual.reshape(len(rows), -1)[:, target], z[:, target]
        values = {"actual": actual, "predicted": z, "residual": actual - z}
        verdicts = {name: [rounded(value, 5) for value in each] for name, each in values.items()}
    cells = [
        shortened_together([wording.cell(c, v) for v in c.values[rows]], 20, c.levels)
        for c in columns
    ]
    header = ["line" if from_file else "row, from 0", *verdicts]
    every = [column.name for column in prepared.examples.columns]
    header += shortened_together([column.name for column in columns], 20, every)
    body = zip(map(str, prepared.lines[rows]), *verdicts.values(), *cells, strict=True)
    caption = "The worst-predicted held-out rows, with the leading inputs. Check them for errors."
    return TextTable(caption, header, [*body])


def _importance(outcome: Outcome, importances: Floats, shown: list[int]) -> Picture:
    columns = outcome.prepared.examples.columns
    loss = wording.SCORE_NAMES[outcome.prepared.task.loss_name]
    which = (
        f" of the top {len(shown)} of {len(columns):,} inputs" if len(shown) < len(columns) else ""
    )
    return picture(
        figures.bars({columns[n].name: importances[n] for n in shown}, f"rise in {loss}"),
        f"Permutation importance{which}: how much worse the held-out rows are predicted once one "
        "column is shuffled. Columns that say the same thing share their importance.",
    )


def _partial_dependence(outcome: Outcome, target: int, inputs: list[int]) -> Picture:
    task = outcome.headline.task
    curves = [inspection.partial_dependence(outcome, n) for n in inputs]
    label, shown, names, which = task.names[target], [target], [], ""
    if isinstance(task, Classification):
        swings = sum(np.ptp(outputs, axis=0) for _, outputs in curves)
        shown = sorted(np.argsort(-swings)[:MOST_CURVES].tolist())
        shown = shown if task.outputs > 2 else [pictures.sought(outcome.headline, task)]
        label, names = "probability", [pictures.class_names(task)[k] for k in shown]
        which = ", for the classes that respond most" if task.outputs > MOST_CURVES else ""
    return picture(
        figures.responses([(column, z[:, shown]) for column, z in curves], label, names),
        f"Partial dependence on each leading input{which}: the mean prediction for some rows "
        "when that input alone is changed. It describes the model, and need not be a cause.",
    )

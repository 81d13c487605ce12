"""The report on a trained model: one page that needs no other file."""

import numpy as np
from sklearn import metrics

from backpass import figures
from backpass.common.checks import Floats
from backpass.common.text import rounded
from backpass.evaluation import inspection, summary, wording
from backpass.evaluation.cross_validation import Outcome
from backpass.reports.blocks import Block, Command, Heading, Picture, TextTable
from backpass.reports.page import render_page

MOST_BARS, MOST_PANELS, MOST_CURVES, MOST_CLASSES, WORST_ROWS = 20, 6, 5, 40, 10


def page(outcome: Outcome, command: str) -> str:
    prepared = outcome.prepared
    importances = inspection.importances(outcome)
    leading = np.argsort(-importances, kind="stable").tolist()
    blocks: list[Block] = [
        summary.task(prepared),
        summary.networks(outcome),
        Heading("How good it is"),
        *summary.scores(outcome),
        "Each held-out row is predicted by a fit in which it played no part.",
        *(_classes(outcome) if prepared.task.decision else _values(outcome)),
        _worst_rows(outcome, leading[:3]),
        Heading("What it relies on"),
        _importance(outcome, importances, leading[:MOST_BARS]),
        _partial_dependence(outcome, leading[:MOST_PANELS]),
        Heading("How training went"),
        _picture(
            figures.member_curves(outcome.curves.runs),
            "The loss of each network. Its validation rows, where it has any, choose the epoch "
            "that it keeps; they are not the rows behind the scores above.",
        ),
        Heading("How the table was read"),
        *summary.notes(outcome),
        *summary.columns(prepared, most=40),
        Heading("To reproduce it"),
        Command(command),
    ]
    return render_page(f"Predicting {prepared.task.name}", blocks)


def _picture(figure: figures.Figure, caption: str) -> Picture:
    half = figure.get_figwidth() <= figures.HALF[0]
    return Picture(caption, figures.render_for_browser(figure), half)


def _values(outcome: Outcome) -> list[Block]:
    pairs = outcome.headline.truth, outcome.outputs["network"][:, 0], outcome.prepared.task.name
    return [
        _picture(
            figures.predicted_against_actual(*pairs),
            "Predicted against actual, for the held-out rows. A perfect model lies on the line.",
        ),
        _picture(
            figures.residuals(*pairs),
            "The residuals. A bend or a funnel shows where the model is biased or less sure.",
        ),
    ]


def _classes(outcome: Outcome) -> list[Block]:
    classes, truth, chances = (
        outcome.prepared.task.classes,
        outcome.headline.truth,
        outcome.outputs["network"],
    )
    sizes = np.bincount(truth, minlength=len(classes))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    place = np.full(len(classes), len(shown))
    place[shown] = range(len(shown))
    names = [*classes[shown], "(all others)"][: place.max() + 1]
    counts = metrics.confusion_matrix(
        place[truth], place[chances.argmax(1)], labels=range(len(names))
    )
    matrix = figures.confusion(counts, names)
    caption = "The confusion matrix of the held-out rows, shaded by the share of each actual class."
    blocks: list[Block] = [_picture(matrix, caption)]

    if len(classes) == 2:
        cases = {name: (truth == 1, outcome.outputs[name][:, 1]) for name in ("network", "linear")}
        caption = f"ROC curves for finding {classes[1]}, with the area under each."
    else:
        cases = {classes[k]: (truth == k, chances[:, k]) for k in shown}
        hardest = f" of the {MOST_CURVES} hardest classes" if len(classes) > MOST_CURVES else ""
        caption = f"ROC curves{hardest}, each against the rest, with the area under each."
    curves = {name: metrics.roc_curve(*case)[:2] for name, case in cases.items() if case[0].std()}
    areas = {name: metrics.auc(*curve) for name, curve in curves.items()}
    kept = sorted(areas, key=areas.__getitem__)[:MOST_CURVES]
    labelled = {
        f"{figures.shortened(name, 16)} ({areas[name]:.3f})": curve
        for name, curve in curves.items()
        if name in kept
    }
    if labelled:
        wide = matrix.get_figwidth() > figures.HALF[0]
        blocks.append(_picture(figures.roc(labelled, wide), caption))
    return blocks


def _worst_rows(outcome: Outcome, inputs: list[int]) -> TextTable:
    prepared, held = outcome.prepared, outcome.headline
    task, columns, rows = held.task, [prepared.examples.columns[n] for n in inputs], []
    for n in np.argsort(-task.errors(held.truth, held.network), kind="stable")[:WORST_ROWS]:
        row, actual, z = held.rows[n], held.truth[n], held.network[n]
        if task.decision:
            verdict = [*task.classes[[actual, z.argmax()]], f"{z[actual]:.1%}"]
        else:
            verdict = [rounded(value, 5) for value in (actual, z[0], actual - z[0])]
        cells = [wording.cell(column, column.values[row]) for column in columns]
        rows.append([str(prepared.lines[row]), *verdict, *cells])
    header = [
        "line",
        "actual",
        "predicted",
        "chance given to actual" if task.decision else "residual",
    ]
    header += [column.name for column in columns]
    header, *rows = ([figures.shortened(text, 22) for text in row] for row in [header, *rows])
    caption = "The worst-predicted held-out rows, with the leading inputs. Check them for errors."
    return TextTable(caption, header, rows)


def _importance(outcome: Outcome, importances: Floats, shown: list[int]) -> Picture:
    columns = outcome.prepared.examples.columns
    loss = wording.SCORE_NAMES[outcome.prepared.task.loss_name]
    which = (
        f" of the top {len(shown)} of {len(columns):,} inputs" if len(shown) < len(columns) else ""
    )
    return _picture(
        figures.bars({columns[n].name: importances[n] for n in shown}, f"rise in {loss}"),
        f"Permutation importance{which}: how much worse the held-out rows are predicted once one "
        "column is shuffled. Columns that say the same thing share their importance.",
    )


def _partial_dependence(outcome: Outcome, inputs: list[int]) -> Picture:
    task = outcome.prepared.task
    curves = [inspection.partial_dependence(outcome, n) for n in inputs]
    label, names, which = task.name, [], ""
    if task.decision:
        swings = sum(np.ptp(outputs, axis=0) for _, outputs in curves)
        shown = np.sort(np.argsort(-swings)[:MOST_CURVES]) if len(task.classes) > 2 else [1]
        curves = [(column, outputs[:, shown]) for column, outputs in curves]
        label, names = "probability", task.classes[shown].tolist()
        which = ", for the classes that respond most" if len(task.classes) > MOST_CURVES else ""
    return _picture(
        figures.responses(curves, label, names),
        f"Partial dependence on each leading input{which}: the mean prediction for some rows "
        "when that input alone is changed. It describes the model, and need not be a cause.",
    )

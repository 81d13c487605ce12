"""The report on a trained model: one page that needs no other file."""

import numpy as np
from sklearn import metrics

from backpass import figures
from backpass.common.checks import Floats
from backpass.evaluation import insight, summary, wording
from backpass.evaluation.scores import errors
from backpass.evaluation.trial import Trial
from backpass.model.targets import Task
from backpass.reports.blocks import Block, Command, Heading, Picture, TextTable
from backpass.reports.page import render_page

MOST_BARS, MOST_RESPONSES, MOST_CURVES, MOST_CLASSES, WORST_ROWS = 20, 6, 5, 40, 10


def page(trial: Trial, command: str) -> str:
    question = trial.question
    importances = insight.importances(trial)
    leading = np.argsort(-importances, kind="stable").tolist()
    regress = question.target.task == Task.REGRESSION
    blocks: list[Block] = [
        summary.task(question),
        summary.networks(trial),
        Heading("How good it is"),
        *summary.outcome(trial),
        "Each held-out row is predicted by a fit in which it played no part.",
        *(_values(trial) if regress else _classes(trial)),
        _worst_rows(trial, leading[:3]),
        Heading("What it relies on"),
        _importance(trial, importances, leading[:MOST_BARS]),
        _responses(trial, leading[:MOST_RESPONSES]),
        Heading("How training went"),
        _picture(
            figures.member_curves(trial.curves.runs),
            "The loss of each network. Its validation rows, where it has any, choose the epoch "
            "that it keeps; they are not the rows behind the scores above.",
        ),
        Heading("How the table was read"),
        *question.notes,
        *summary.columns(question, most=40),
        Heading("To reproduce it"),
        Command(command),
    ]
    return render_page(f"Predicting {question.target.name}", blocks)


def _picture(figure: figures.Figure, caption: str) -> Picture:
    half = figure.get_figwidth() <= figures.HALF[0]
    return Picture(caption, figures.render_for_browser(figure), half)


def _values(trial: Trial) -> list[Block]:
    pairs = trial.truth, trial.outputs["network"][:, 0], trial.question.target.name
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


def _classes(trial: Trial) -> list[Block]:
    classes, truth, chances = trial.question.target.classes, trial.truth, trial.outputs["network"]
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
        cases = {name: (truth == 1, trial.outputs[name][:, 1]) for name in ("network", "linear")}
        caption = f"ROC curves for finding {classes[1]}, with the area under each."
    else:
        cases = {classes[k]: (truth == k, chances[:, k]) for k in shown}
        hardest = f" of the {MOST_CURVES} hardest classes" * (len(classes) > MOST_CURVES)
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


def _worst_rows(trial: Trial, inputs: list[int]) -> TextTable:
    question, outputs = trial.question, trial.outputs["network"]
    target, columns = question.target, [question.columns[n] for n in inputs]
    regress, rows = target.task == Task.REGRESSION, []
    for n in np.argsort(-errors(trial.truth, outputs, target.task), kind="stable")[:WORST_ROWS]:
        row, actual, z = trial.rows[n], trial.truth[n], outputs[n]
        if regress:
            verdict = [wording.number(value, 5) for value in (actual, z[0], actual - z[0])]
        else:
            verdict = [*target.classes[[actual, z.argmax()]], f"{z[actual]:.1%}"]
        cells = [wording.cell(column, column.values[row]) for column in columns]
        rows.append([str(question.lines[row]), *verdict, *cells])
    header = ["line", "actual", "predicted", "residual" if regress else "chance given to actual"]
    header += [column.name for column in columns]
    header, *rows = ([figures.shortened(text, 22) for text in row] for row in [header, *rows])
    caption = "The worst-predicted held-out rows, with the leading inputs. Check them for errors."
    return TextTable(caption, header, rows)


def _importance(trial: Trial, importances: Floats, shown: list[int]) -> Picture:
    columns = trial.question.columns
    loss = "RMSE" if trial.question.target.task == Task.REGRESSION else "log-loss"
    which = f" of the top {len(shown)} of {len(columns):,} inputs" * (len(shown) < len(columns))
    return _picture(
        figures.bars({columns[n].name: importances[n] for n in shown}, f"rise in {loss}"),
        f"Permutation importance{which}: how much worse the held-out rows are predicted once one "
        "column is shuffled. Columns that say the same thing share their importance.",
    )


def _responses(trial: Trial, inputs: list[int]) -> Picture:
    target = trial.question.target
    curves = [insight.response(trial, n) for n in inputs]
    label, names, which = target.name, [], ""
    if target.task == Task.CLASSIFICATION:
        swings = sum(np.ptp(outputs, axis=0) for _, outputs in curves)
        shown = np.sort(np.argsort(-swings)[:MOST_CURVES]) if len(target.classes) > 2 else [1]
        curves = [(column, outputs[:, shown]) for column, outputs in curves]
        label, names = "probability", target.classes[shown].tolist()
        which = ", for the classes that respond most" * (len(target.classes) > MOST_CURVES)
    return _picture(
        figures.responses(curves, label, names),
        f"The response to each leading input{which}: the mean prediction over a sample of rows "
        "when that input alone is changed. It describes the model, and need not be a cause.",
    )

"""The report's pictures of how the held-out rows were predicted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from backpass import figures
from backpass.common.checks import Floats
from backpass.evaluation.coverage import NOMINAL
from backpass.evaluation.cross_validation import HeldOut, Outcome
from backpass.evaluation.targets import rarer
from backpass.model.tasks import Classification
from backpass.reports.blocks import Block, Picture

MOST_CURVES, MOST_CLASSES = 5, 40
MOST_BINS, FEWEST_IN_A_BIN = 10, 30

Cases = dict[str, tuple[NDArray[np.bool_], Floats]]  # the rows to find, and each row's chance


def picture(figure: figures.Figure, caption: str) -> Picture:
    half = figure.get_figwidth() <= figures.HALF[0]
    return Picture(caption, figures.render_for_browser(figure), half)


def of_values(outcome: Outcome, target: int) -> Iterator[Block]:
    held = outcome.headline
    actual, predicted = held.truth.reshape(len(held.rows), -1)[:, target], held.network[:, target]
    name, weights = held.task.names[target], held.weights
    dots = "" if weights is None else " A dot's area shows its row's weight."
    yield picture(
        figures.predicted_against_actual(actual, predicted, name, weights),
        "Predicted against actual, for the held-out rows. A perfect model lies on the line." + dots,
    )
    yield picture(
        figures.residuals(actual, predicted, name, weights),
        "The residuals. A bend or a funnel shows where the model is biased or less sure.",
    )
    if outcome.bounds is None:  # the summary says why
        return
    limits = outcome.bounds[:, target]
    share = np.average((limits[:, 0] <= actual) & (actual <= limits[:, 1]), weights=weights)
    yield picture(
        figures.intervals(actual, predicted, limits, NOMINAL, name, weights),
        f"The {NOMINAL:.0%} prediction interval covers {share:.1%} of the {len(actual):,} "
        f"held-out rows{_by_weight(held)}. Left: rows from the lowest prediction to the highest. "
        "Right: the coverage in each fifth of all of them.",
    )


def of_classes(outcome: Outcome, task: Classification) -> Iterator[Block]:
    held = outcome.headline
    sizes = np.bincount(held.truth, minlength=task.outputs)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    yield _confusion(held, task, shown)

    names, in_use, marked = class_names(task), None, ""
    if task.outputs == 2:
        k = sought(held, task)
        wanted, found = held.truth == k, task.chosen(held.network) == k
        cases = {name: (wanted, outcome.outputs[name][:, k]) for name in ("network", "linear")}
        what = f"for finding {names[k]}"
        marked = f" No row reaches the threshold in use, {_threshold(task):.3g}."
        if found.any() and wanted.any():
            precision, recall, *_ = metrics.precision_recall_fscore_support(
                wanted, found, average="binary", sample_weight=held.weights
            )
            in_use = recall, precision
            marked = (
                f" The threshold in use, {_threshold(task):.3g}, gives recall {recall:.1%} and "
                f"precision {precision:.1%}."
            )
    else:
        cases = {names[k]: (held.truth == k, held.network[:, k]) for k in shown}
        hardest = f"the {MOST_CURVES} hardest classes, each" if len(shown) > MOST_CURVES else ""
        what = f"for {hardest or 'each class'} against the rest"
    if cases := _hardest(cases, held.weights):
        yield _roc(cases, held.weights, f"ROC curves {what}, with the area under each.")
        caption = f"Precision against recall {what}, with the average precision.{marked}"
        yield _precision_recall(cases, held.weights, in_use, caption)
    yield _calibration(held, task)


def class_names(task: Classification) -> list[str]:
    return [str(label) for label in task.classes]


def sought(held: HeldOut, task: Classification) -> int:
    """Which of two classes is to be found: the positive one, or else the rarer."""
    return rarer(held.examples.y) if task.positive is None else task.positive


def _threshold(task: Classification) -> float:
    return 0.5 if task.threshold is None else task.threshold


def _confusion(held: HeldOut, task: Classification, shown: NDArray[Any]) -> Picture:
    place, names = np.full(task.outputs, len(shown)), class_names(task)
    place[shown] = range(len(shown))
    names = [*(names[k] for k in shown), "(all others)"][: place.max() + 1]
    counts = metrics.confusion_matrix(
        place[held.truth],
        place[task.chosen(held.network)],
        labels=range(len(names)),
        sample_weight=held.weights,
    )
    own = " Unlike the scores, it uses the model's own threshold." * isinstance(held.rule, str)
    return picture(
        figures.confusion(counts, names),
        f"The confusion matrix of the held-out rows{_by_weight(held)}, shaded by the share of each "
        f"actual class.{own}",
    )


def _hardest(cases: Cases, weights: Floats | None) -> Cases:
    """Those with the least area under their ROC curves, of those that have one."""
    areas = {
        name: metrics.roc_auc_score(*case, sample_weight=weights)
        for name, case in cases.items()
        if case[0].std()
    }
    kept = sorted(areas, key=areas.__getitem__)[:MOST_CURVES]
    return {name: case for name, case in cases.items() if name in kept}


def _roc(cases: Cases, weights: Floats | None, caption: str) -> Picture:
    curves = {name: metrics.roc_curve(*c, sample_weight=weights)[:2] for name, c in cases.items()}
    areas = [f"{metrics.auc(*curve):.3f}" for curve in curves.values()]
    return picture(figures.roc(curves, notes=areas), caption)


def _precision_recall(
    cases: Cases, weights: Floats | None, in_use: tuple[float, float] | None, caption: str
) -> Picture:
    curves, means = {}, []
    for name, case in cases.items():
        precision, recall, _ = metrics.precision_recall_curve(*case, sample_weight=weights)
        curves[name] = recall, np.r_[precision[:-1], precision[-2]]  # no threshold gives the last
        means.append(f"{metrics.average_precision_score(*case, sample_weight=weights):.3f}")
    return picture(figures.precision_recall(curves, means, in_use), caption)


def _calibration(held: HeldOut, task: Classification) -> Picture:
    if task.outputs == 2:
        k = sought(held, task)
        classes, what = np.full(len(held.rows), k), class_names(task)[k]
    else:
        classes, what = held.network.argmax(1), "each row's likeliest class"
    chances = held.network[np.arange(len(classes)), classes]
    return picture(
        figures.calibration(*reliability(held.truth == classes, chances, held.weights)),
        f"Calibration of the probability of {what}, in bins of about equally many rows, with 95% "
        "confidence intervals. Probabilities that can be taken at face value lie on the line.",
    )


def reliability(
    happened: NDArray[np.bool_], chances: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """For each bin: the mean chance, the share that came true, and Wilson's interval for it.

    scikit-learn's `calibration_curve` has the same bins, but neither weights nor intervals.
    """
    count = np.clip(len(chances) // FEWEST_IN_A_BIN, 2, MOST_BINS)
    edges = np.quantile(chances, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, chances), return_inverse=True)[1]
    w = np.ones(len(bins)) if weights is None else weights / weights.max()
    total, squares, expected, hits = (np.bincount(bins, w * x) for x in (1, w, chances, happened))
    share, pull = hits / total, 1.96**2 * squares / total**2  # z² over the effective rows
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    limits = [(share + pull / 2 + side * margin) / (1 + pull) for side in (-1, 1)]
    return expected / total, share, np.column_stack(limits)


def _by_weight(held: HeldOut) -> str:
    return "" if held.weights is None else ", by weight"

"""The lab's results as tables, for the terminal and the page alike."""

import statistics
from collections.abc import Sequence

from backpass.lab.results import Result, outcome
from backpass.lab.wine import LABELS, WineResults
from backpass.lab.xor import XorResults, xor_outcome
from backpass.reports.blocks import TextTable
from backpass.training.runs import Run


def decimal(value: float, places: int = 6) -> str:
    """With fixed decimal places, or with an exponent if the value is very small or large."""
    form = f".{places}f" if value == 0 or 1e-3 <= abs(value) < 1e6 else f".{places - 3}e"
    return format(value + 0.0, form)  # adding 0 turns −0 into 0


def weights(result: Result) -> TextTable:
    inputs = result.experiment.dataset.inputs
    (W, b), (output_W, output_b) = result.network.layers
    rows = [
        [f"hidden y{j + 1}", *map(decimal, (*W[j], b[j], output_W[0, j]))] for j in range(len(b))
    ]
    rows.append(["output z", *[""] * len(inputs), decimal(output_b[0]), ""])
    rows.insert(0, ["unit", *(f"from {name}" for name in inputs), "bias", "to z"])
    if len(inputs) > max(len(b), 4):  # too wide for a page
        rows = [list(column) for column in zip(*rows, strict=True)]
    return TextTable("Final weights", rows[0], rows[1:])


def scaling(result: Result) -> TextTable:
    experiment = result.experiment
    columns = zip(experiment.dataset.inputs, experiment.mean, experiment.deviation, strict=True)
    rows = [[name, decimal(mean), decimal(deviation)] for name, mean, deviation in columns]
    caption = "The network's inputs are (x − mean) / deviation"
    return TextTable(caption, ["", "mean", "deviation"], rows)


def truth(result: Result) -> TextTable:
    X, T = result.experiment.X, result.experiment.T
    rows = [
        [f"{x1:+g}, {x2:+g}", f"{t:+g}", f"{z:+.6f}", "right" if z * t > 0 else "wrong"]
        for (x1, x2), t, z in zip(X, T, result.predict(X), strict=True)
    ]
    return TextTable("Truth table", ["x1, x2", "target t", "output z", "sign"], rows)


def attempts(xor: XorResults) -> TextTable:
    rows = []
    for result in xor.attempts:
        run = result.run
        rows.append([str(result.seed), f"{run.epochs:,}", _last_loss(run), xor_outcome(run)])
    return TextTable("Attempts", ["seed", "epochs", "last J", "outcome"], rows)


def variants(wine: WineResults) -> TextTable:
    rows = []
    for name, result in wine.variants.items():
        run, right = result.run, f"{result.right}/{result.rows}"
        early = f"{result.under_change_rule.epochs:,}" if result.under_change_rule else "never"
        rows.append([LABELS[name], f"{run.epochs:,}", outcome(run), right, _last_loss(run), early])
    header = ["inputs, criterion", "epochs", "outcome", "right", "last J", "|ΔJ| < θ"]
    return TextTable("Three runs from one start; the last is the main result", header, rows)


def confusion(wine: WineResults) -> TextTable:
    counts = zip(wine.wines.class_names, wine.confusion, wine.held_out_confusion, strict=True)
    rows = [[name, *map(str, training + held_out)] for name, training, held_out in counts]
    predicted = [f"called {label}" for label in wine.wines.classes]
    header = ["truly", *predicted, *(f"held out, {name}" for name in predicted)]
    return TextTable("Confusion matrix, on the training rows and cross-validated", header, rows)


def spreads(wine: WineResults) -> TextTable:
    rows = []
    for name, spread in wine.spreads.items():
        label = LABELS[name]
        for ended, endings in spread.by_outcome().items():
            epochs, right = [e.epochs for e in endings], [e.right for e in endings]
            starts = f"{len(endings):,} of {len(spread.endings):,}"
            median = f"{statistics.median_low(epochs):,}"
            rows.append([label, ended, starts, median, span(epochs), span(right)])
            label = ""  # only a variant's first row names it
    header = ["run", "outcome", "starts", "median epochs", "epochs", "right"]
    return TextTable("Many random starts", header, rows)


def _last_loss(run: Run) -> str:
    return f"{run.losses[-1]:.4g}"


def span(values: Sequence[int]) -> str:
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"

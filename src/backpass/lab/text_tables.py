"""The lab's results as tables, for the terminal and the page alike."""

import statistics
from collections.abc import Sequence

from backpass.lab.experiment import Experiment
from backpass.lab.notation import output_names
from backpass.lab.results import Result, outcome
from backpass.lab.wine import WineResults, label
from backpass.lab.xor import XorResults, xor_outcome
from backpass.reports.blocks import TextTable
from backpass.training.runs import Run

MOST_CLASSES_CROSSED = 10  # a larger confusion matrix would not fit


def decimal(value: float, places: int = 6) -> str:
    """With fixed decimal places, or with an exponent if the value is very small or large."""
    form = f".{places}f" if value == 0 or 1e-3 <= abs(value) < 1e6 else f".{places - 3}e"
    return format(value + 0.0, form)  # adding 0 turns −0 into 0


def signed(value: float) -> str:
    """A target or an input of XOR: +1, −1 or 0."""
    return f"{value:+g}".replace("-", "−") if value else "0"


def weights(result: Result) -> TextTable:
    inputs = result.experiment.dataset.inputs
    (W, b), (output_W, output_b) = result.network.layers
    zs = output_names(len(output_b))
    rows = [["unit", *(f"from {name}" for name in inputs), "bias", *(f"to {z}" for z in zs)]]
    for j in range(len(b)):
        rows.append([f"hidden y{j + 1}", *map(decimal, (*W[j], b[j], *output_W[:, j]))])
    for z, bias in zip(zs, output_b, strict=True):
        rows.append([f"output {z}", *[""] * len(inputs), decimal(bias), *[""] * len(zs)])
    if len(inputs) > max(len(b), 4):  # too wide for a page
        rows = [list(column) for column in zip(*rows, strict=True)]
    return TextTable("Final weights", rows[0], rows[1:])


def scaling(experiment: Experiment) -> TextTable:
    columns = zip(experiment.dataset.inputs, experiment.mean, experiment.deviation, strict=True)
    rows = [[name, decimal(mean), decimal(deviation)] for name, mean, deviation in columns]
    names = ("minimum", "range") if experiment.settings.scale == "minmax" else ("mean", "deviation")
    return TextTable("The network's inputs are (x − {}) / {}".format(*names), ["", *names], rows)


def truth(result: Result) -> TextTable:
    experiment, signs = result.experiment, result.settings.coding == "pm1"
    form, correct = "+g" if signs else "g", experiment.correct(result.network)
    patterns = zip(experiment.X, experiment.T, result.predict(experiment.X), correct, strict=True)
    rows = [
        [f"{x1:{form}}, {x2:{form}}", f"{t:{form}}", f"{z:+.6f}", "right" if right else "wrong"]
        for (x1, x2), t, z, right in patterns
    ]
    header = ["x1, x2", "target t", "output z", "sign" if signs else "side of 0.5"]
    return TextTable("Truth table", header, rows)


def attempts(xor: XorResults) -> TextTable:
    rows = []
    for result in xor.attempts:
        run, ended = result.run, xor_outcome(result.run, result.settings.coding)
        rows.append([str(result.seed), f"{run.epochs:,}", _last_loss(run), ended])
    return TextTable("Attempts", ["seed", "epochs", "last J", "outcome"], rows)


def variants(wine: WineResults) -> TextTable:
    rows = []
    for result in wine.variants.values():
        run, right = result.run, f"{result.right}/{result.rows}"
        early = f"{result.under_change_rule.epochs:,}" if result.under_change_rule else "never"
        name = label(result.settings)
        rows.append([name, f"{run.epochs:,}", outcome(run), right, _last_loss(run), early])
    header = ["inputs, criterion", "epochs", "outcome", "right", "last J", "|ΔJ| < θ"]
    runs = "Three" if len(rows) == 3 else "Two"
    main = "last" if wine.main.settings.average else "last with J summed"
    return TextTable(f"{runs} runs from one start; the {main} is the main result", header, rows)


def confusion(wine: WineResults) -> list[TextTable]:
    names, training, held_out = wine.dataset.class_names, wine.confusion, wine.held_out_confusion

    def table(caption: str, header: list[str], counts: list[list[int]]) -> TextTable:
        rows = [[name, *map(str, row)] for name, row in zip(names, counts, strict=True)]
        return TextTable(caption, ["truly", *header], rows)

    if len(names) > MOST_CLASSES_CROSSED:
        right = [[sum(training[n]), training[n][n], held_out[n][n]] for n in range(len(names))]
        return [table("Each class", ["rows", "right", "right, held out"], right)]
    if len(names) > 2:
        labels, key = list(map(str, wine.dataset.classes)), "a column for each predicted class"
        return [
            table(f"Confusion matrix, on the training rows; {key}", labels, training),
            table("Confusion matrix, cross-validated", labels, held_out),
        ]
    called = [f"called {name}" for name in wine.dataset.classes]
    both = [first + second for first, second in zip(training, held_out, strict=True)]
    header = [*called, *(f"held out, {name}" for name in called)]
    return [table("Confusion matrix, on the training rows and cross-validated", header, both)]


def spreads(wine: WineResults) -> TextTable:
    rows = []
    for name, spread in wine.spreads.items():
        run = label(wine.variants[name].settings)
        for ended, endings in spread.by_outcome().items():
            epochs, right = [e.epochs for e in endings], [e.right for e in endings]
            starts = f"{len(endings):,} of {len(spread.endings):,}"
            median = f"{statistics.median_low(epochs):,}"
            rows.append([run, ended, starts, median, span(epochs), span(right)])
            run = ""  # only a variant's first row names it
    header = ["run", "outcome", "starts", "median epochs", "epochs", "right"]
    return TextTable("Many random starts", header, rows)


def _last_loss(run: Run) -> str:
    return f"{run.losses[-1]:.4g}"


def span(values: Sequence[int]) -> str:
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"

"""The lab's results as tables, for the terminal and the page alike."""

import statistics
from collections.abc import Sequence

from backpass.lab.results import Result, outcome
from backpass.lab.wine import LABELS, WineResults
from backpass.lab.xor import XorResults, xor_outcome
from backpass.network import Network
from backpass.reports.blocks import TextTable


def decimal(value: float, places: int = 6) -> str:
    """With fixed decimal places, or with an exponent if the value is very small or large."""
    form = f".{places}f" if value == 0 or 1e-3 <= abs(value) < 1e6 else f".{places - 3}e"
    return format(value + 0.0, form)  # adding 0 turns −0 into 0


def weights(caption: str, network: Network, inputs: Sequence[str]) -> TextTable:
    (W, b), (output_W, output_b) = network.layers
    rows = [
        [f"hidden y{j + 1}", *map(decimal, (*W[j], b[j], output_W[0, j]))] for j in range(len(b))
    ]
    rows.append(["output z", *[""] * len(inputs), decimal(output_b[0]), ""])
    rows.insert(0, ["unit", *(f"from {name}" for name in inputs), "bias", "to z"])
    if len(inputs) > max(len(b), 4):  # too wide for a page
        rows = [list(column) for column in zip(*rows, strict=True)]
    return TextTable(caption, rows[0], rows[1:])


def truth(result: Result) -> TextTable:
    X, T, network = result.experiment.X, result.experiment.T, result.network
    rows = [
        [f"{x1:+g}, {x2:+g}", f"{t:+g}", f"{z:+.6f}", "right" if z * t > 0 else "wrong"]
        for (x1, x2), t, [z] in zip(X, T, network.predict(X), strict=True)
    ]
    return TextTable("Truth table", ["x1, x2", "target t", "output z", "sign"], rows)


def attempts(xor: XorResults) -> TextTable:
    rows = [
        [
            str(seed),
            f"{result.run.epochs:,}",
            f"{result.run.losses[-1]:.4g}",
            xor_outcome(result.run),
        ]
        for seed, result in xor.attempts.items()
    ]
    return TextTable("Attempts", ["seed", "epochs", "last J", "outcome"], rows)


def variants(wine: WineResults) -> TextTable:
    rows = [
        [
            LABELS[name],
            f"{result.run.epochs:,}",
            outcome(result.run),
            f"{result.right}/{result.rows}",
            f"{result.run.losses[-1]:.4g}",
            f"{early.epochs:,}" if (early := result.under_change_rule) else "never",
        ]
        for name, result in wine.variants.items()
    ]
    header = ["inputs, criterion", "epochs", "outcome", "right", "last J", "|ΔJ| < θ"]
    return TextTable("Three runs from one start; the last is the main result", header, rows)


def confusion(wine: WineResults) -> TextTable:
    names = wine.wines.class_names
    rows = [
        [name, *map(str, (*trained, *held_out))]
        for name, trained, held_out in zip(
            names, wine.confusion, wine.held_out_confusion, strict=True
        )
    ]
    predicted = [f"called {label}" for label in wine.wines.classes]
    header = ["truly", *predicted, *(f"held out, {name}" for name in predicted)]
    caption = "Confusion matrix, on the training rows and cross-validated"
    return TextTable(caption, header, rows)


def spreads(wine: WineResults) -> TextTable:
    rows = []
    for name, spread in wine.spreads.items():
        for n, (ended, endings) in enumerate(spread.by_outcome().items()):
            epochs = [ending.epochs for ending in endings]
            rows.append(
                [
                    "" if n else LABELS[name],
                    ended,
                    f"{len(endings):,} of {len(spread.endings):,}",
                    f"{statistics.median_low(epochs):,}",
                    span(epochs),
                    span([ending.right for ending in endings]),
                ]
            )
    header = ["run", "outcome", "starts", "median epochs", "epochs", "right"]
    return TextTable("Many random starts", header, rows)


def span(values: Sequence[int]) -> str:
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"

"""The lab's results as tables, for the terminal and the page alike."""

import statistics
from collections.abc import Mapping, Sequence

from backpass.lab.experiment import Trial, outcome
from backpass.lab.spread import Spread
from backpass.lab.wine import WineResult
from backpass.lab.xor import XorResult, verdict
from backpass.network import Network
from backpass.reports.blocks import TextTable


def decimal(value: float, places: int = 6) -> str:
    """Fixed places, unless they would hide the number or make it very long."""
    form = f".{places}f" if value == 0 or 1e-3 <= abs(value) < 1e6 else f".{places - 3}e"
    return format(value + 0.0, form)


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


def truth(trial: Trial) -> TextTable:
    X, T, network = trial.task.X, trial.task.T, trial.run.network
    rows = [
        [f"{x1:+g}, {x2:+g}", f"{t:+g}", f"{z:+.6f}", "right" if z * t > 0 else "wrong"]
        for (x1, x2), t, [z] in zip(X, T, network.predict(X), strict=True)
    ]
    return TextTable("Truth table", ["x1, x2", "target t", "output z", "sign"], rows)


def attempts(xor: XorResult) -> TextTable:
    rows = [
        [str(seed), f"{trial.run.epochs:,}", f"{trial.run.losses[-1]:.4g}", verdict(trial.run)]
        for seed, trial in xor.attempts.items()
    ]
    return TextTable("Attempts", ["seed", "epochs", "last J", "outcome"], rows)


def recipes(wine: WineResult) -> TextTable:
    rows = [
        [
            recipe.label,
            f"{trial.run.epochs:,}",
            outcome(trial.run),
            f"{trial.right}/{len(trial.task.T)}",
            f"{trial.run.losses[-1]:.4g}",
            f"{early.epochs:,}" if (early := trial.under_change_rule) else "never",
        ]
        for recipe, trial in wine.trials.items()
    ]
    header = ["inputs, criterion", "epochs", "outcome", "right", "last J", "|ΔJ| < θ"]
    return TextTable("Three runs from one start; the last is the headline", header, rows)


def confusion(wine: WineResult) -> TextTable:
    names = wine.wines.class_names
    rows = [
        [name, *map(str, (*trained, *held_out))]
        for name, trained, held_out in zip(
            names, wine.confusion, wine.held_out_confusion, strict=True
        )
    ]
    called = [f"{how}called {n}" for how in ("", "held out, ") for n in wine.wines.classes]
    caption = "Confusion matrix, on the training rows and cross-validated"
    return TextTable(caption, ["truly", *called], rows)


def spreads(studies: Mapping[str, Spread]) -> TextTable:
    rows = []
    for name, spread in studies.items():
        for n, (ended, endings) in enumerate(spread.by_outcome().items()):
            epochs = [ending.epochs for ending in endings]
            rows.append(
                [
                    "" if n else name,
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

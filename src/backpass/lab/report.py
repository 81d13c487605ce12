"""The lab's report: one page, with its figures, curves and weights beside it as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from backpass import figures
from backpass.lab import summary, text_tables, weights_file
from backpass.lab.first_epoch import NOTATION, FirstEpoch
from backpass.lab.results import Result
from backpass.lab.settings import Settings
from backpass.lab.wine import LABELS, MAIN, WineResults
from backpass.lab.xor import XOR, XorResults
from backpass.reports.blocks import Block, Heading, Picture, TextTable
from backpass.reports.folder import Folder
from backpass.reports.page import render_page

PAGE = "lab-report.html"
METHOD = TextTable(
    "Batch backpropagation, as in chapter 6 of Duda, Hart and Stork",
    ["step", "rule"],
    [
        ["forward pass", "y = f(net(y)) and z = f(net(z)), where net = Σ w · input + bias"],
        ["criterion", "J = ½ Σ (t − z)², summed over the patterns unless it is called averaged"],
        ["sensitivities", "δ(z) = (t − z) f′(net(z)) and δ(y) = f′(net(y)) w(z←y) δ(z)"],
        ["one epoch", "add up Δw = η δ · input over all the patterns, then change the weights"],
        ["stop", "after the update of the first epoch with ‖∇J‖ < θ"],
    ],
    prose=True,
)


def write_report(
    path: Path,
    settings: Settings,
    xor: XorResults | None,
    wine: WineResults | None,
    inputs: Sequence[Path] = (),
) -> Path:
    """Write the report's files, but never over the user's `inputs`. Return the page's path."""
    folder = Folder(path, inputs)
    blocks: list[Block] = [summary.describe(settings), METHOD]
    worked: list[Block] = [Heading("The first epoch, worked out"), NOTATION]
    if xor:
        blocks += _xor(folder, xor)
        worked += [Heading("XOR", 3), *_save_run(folder, "xor", xor.main)]
    if wine:
        blocks += _wine(folder, wine)
        for name, result in wine.variants.items():
            first_epoch = _save_run(folder, f"wine-{name}", result)
            if name != "standardised":  # its first epoch is that of "averaged", with larger steps
                where = f"Every pattern is in wine-{name}-first-epoch.csv."
                worked += [Heading(f"Wine: {LABELS[name]}", 3), *first_epoch, where]
    names = " and ".join(name for name, done in (("XOR", xor), ("Wine", wine)) if done)
    return folder.write(PAGE, render_page(f"Backpropagation: {names}", blocks + worked))


def _xor(folder: Folder, xor: XorResults) -> list[Block]:
    result, network = xor.main, xor.main.network
    classes = ["t = +1", "t = −1"]
    epochs = {name: [e.epochs for e in group] for name, group in xor.spread.by_outcome().items()}
    return [
        Heading("XOR"),
        *summary.xor_answer(xor),
        _learning(folder, "xor", "XOR", result),
        summary.change_rule(result),
        Heading("What the network learned", 3),
        folder.picture(
            "xor-regions",
            figures.decision_regions(
                network.predict, XOR.X, result.experiment.T, ["x₁", "x₂"], classes
            ),
            "The decision regions. Their boundary is the contour z = 0.",
        ),
        _hidden(folder, "xor", result, classes),
        *_weights(folder, "xor", result, XOR.inputs),
        Heading("Other starts", 3),
        summary.many_starts(result.settings, xor.spread),
        folder.picture(
            "xor-starts",
            figures.histogram(epochs, "epochs", "starts"),
            "How long each random start trained, by its outcome.",
        ),
    ]


def _wine(folder: Folder, wine: WineResults) -> list[Block]:
    result, wines = wine.main, wine.wines
    runs = {LABELS[name]: each.run for name, each in reversed(wine.variants.items())}
    experiment = result.experiment
    others = ", with the other features at their means" if len(wines.inputs) > 2 else ""
    scaling = zip(wines.inputs, experiment.mean, experiment.deviation, strict=True)
    scales = [[name, *map(text_tables.decimal, values)] for name, *values in scaling]
    return [
        Heading("Wine"),
        *summary.wine_answer(wine),
        _learning(folder, "wine", LABELS[MAIN], result),
        summary.change_rule(result),
        Heading("The handout's method, and two changes to it", 3),
        text_tables.variants(wine),
        " ".join(summary.why_variants_differ(wine)),
        folder.picture(
            "wine-recipes",
            figures.learning_curves(runs, result.settings.theta),
            f"The three runs. A summed J starts {result.rows} times as high as an averaged one. "
            "A solid band is a curve that swings from one epoch to the next.",
        ),
        Heading("What the network learned", 3),
        folder.picture(
            "wine-regions",
            figures.decision_regions(
                wine.predict, wines.X, experiment.T, wines.inputs, wines.class_names
            ),
            f"The decision regions in the data's own units{others}.",
        ),
        _hidden(folder, "wine", result, wines.class_names),
        *_weights(folder, "wine", result, wines.inputs),
        TextTable(
            "The network's inputs are (x − mean) / deviation", ["", "mean", "deviation"], scales
        ),
        Heading("Other starts", 3),
        summary.many_starts(result.settings, wine.spreads[MAIN])
        + " The table adds the other two variants, with fewer starts where they are slow.",
        text_tables.spreads(wine),
        wines.about,
    ]


def _learning(folder: Folder, name: str, label: str, result: Result) -> Picture:
    figure = figures.learning_curves({label: result.run}, result.settings.theta)
    caption = "The learning curve and the gradient's norm, before each epoch's update."
    return folder.picture(f"{name}-learning", figure, caption)


def _hidden(folder: Folder, name: str, result: Result, classes: Sequence[str]) -> Picture:
    figure = figures.hidden_space(result.network, result.experiment.X, result.experiment.T, classes)
    caption = (
        "The patterns in the space of the hidden units' outputs, where the boundary is straight. "
        "Patterns that map to one place cover each other."
    )
    return folder.picture(f"{name}-hidden", figure, caption)


def _weights(folder: Folder, name: str, result: Result, inputs: Sequence[str]) -> list[Block]:
    figure = figures.network_diagram(result.network, inputs, ["z"])
    return [
        folder.picture(f"{name}-network", figure, "The trained network."),
        text_tables.weights("Final weights", result.network, inputs),
    ]


def _save_run(folder: Folder, name: str, result: Result) -> list[Block]:
    """Save a run's weights, curves and first epoch, and return that epoch's tables."""
    run, first_epoch = result.run, FirstEpoch(result.experiment)
    for stage, network in (("start", result.experiment.start), ("final", run.network)):
        text = weights_file.text(network, f"The {stage} weights of {name}")
        folder.write(f"{name}-{stage}-weights.txt", text)
    curves = {"epoch": run.recorded_epochs, "J": run.losses, "gradient_norm": run.gradient_norms}
    folder.write(f"{name}-curves.csv", _csv(curves))
    folder.write(f"{name}-first-epoch.csv", _csv(first_epoch.columns))
    return first_epoch.blocks()


def _csv(columns: Mapping[str, NDArray[Any]]) -> str:
    """CSV at full precision. The header is in ASCII, so that any spreadsheet can show it."""
    spelt = str.maketrans({"δ": "delta", "Δ": "change_", "←": "<-"})
    rows = zip(*(map(repr, column.tolist()) for column in columns.values()), strict=True)
    return "\n".join([",".join(columns).translate(spelt), *map(",".join, rows), ""])

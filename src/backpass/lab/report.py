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
from backpass.lab.xor import XorResults
from backpass.reports.blocks import Block, Heading, TextTable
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
    epochs = {name: [e.epochs for e in group] for name, group in xor.spread.by_outcome().items()}
    histogram = figures.histogram(epochs, "epochs", "starts")
    return [
        Heading("XOR"),
        *summary.xor_answer(xor),
        *_training(folder, "xor", "XOR", xor.main),
        *_trained_network(folder, "xor", xor.main, ["t = +1", "t = −1"]),
        Heading("Other starts", 3),
        summary.many_starts(xor.main.settings, xor.spread),
        folder.picture("xor-starts", histogram, "How long each random start trained, by outcome."),
    ]


def _wine(folder: Folder, wine: WineResults) -> list[Block]:
    main = wine.main
    runs = {LABELS[name]: result.run for name, result in reversed(wine.variants.items())}
    return [
        Heading("Wine"),
        *summary.wine_answer(wine),
        *_training(folder, "wine", LABELS[MAIN], main),
        Heading("The handout's method, and two changes to it", 3),
        text_tables.variants(wine),
        summary.why_variants_differ(wine),
        folder.picture(
            "wine-recipes",
            figures.learning_curves(runs, main.settings.theta),
            f"The three runs. A summed J starts {main.rows} times as high as an averaged one. "
            "A solid band is a curve that swings from one epoch to the next.",
        ),
        *_trained_network(folder, "wine", main, wine.wines.class_names),
        text_tables.scaling(main),
        Heading("Other starts", 3),
        summary.many_starts(main.settings, wine.spreads[MAIN])
        + " The table adds the other two variants, with fewer starts where they are slow.",
        text_tables.spreads(wine),
        wine.wines.about,
    ]


def _training(folder: Folder, name: str, label: str, result: Result) -> list[Block]:
    figure = figures.learning_curves({label: result.run}, result.settings.theta)
    caption = "The learning curve and the gradient's norm, before each epoch's update."
    return [folder.picture(f"{name}-learning", figure, caption), summary.change_rule(result)]


def _trained_network(folder: Folder, name: str, result: Result, classes: list[str]) -> list[Block]:
    experiment, dataset = result.experiment, result.experiment.dataset
    T = experiment.T
    regions = figures.decision_regions(result.predict, dataset.X, T, dataset.inputs, classes)
    about_regions = "The decision regions, in the data's own units. The boundary is where z = 0."
    if len(dataset.inputs) > 2:
        about_regions += " The other features are held at their means."
    hidden = figures.hidden_space(result.network, experiment.X, T, classes)
    about_hidden = "The patterns by their hidden units' outputs. Some may cover each other."
    diagram = figures.network_diagram(result.network, dataset.inputs, ["z"])
    return [
        Heading("What the network learned", 3),
        folder.picture(f"{name}-regions", regions, about_regions),
        folder.picture(f"{name}-hidden", hidden, about_hidden),
        folder.picture(f"{name}-network", diagram, "The trained network."),
        text_tables.weights(result),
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

"""The lab's report: one page, with its figures, curves and weights beside it as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from backpass import figures
from backpass.lab import summary, tables, weights_file
from backpass.lab.experiment import Settings, Trial
from backpass.lab.first_epoch import NOTATION, FirstEpoch
from backpass.lab.wine import Recipe, WineResult, scaling
from backpass.lab.wine_data import CREDIT
from backpass.lab.xor import INPUTS, XOR, XorResult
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
    xor: XorResult | None,
    wine: WineResult | None,
    inputs: Sequence[Path] = (),
) -> Path:
    """Fill the folder, leaving the user's `inputs` as they are, and return the page's path."""
    folder = Folder(path, inputs)
    blocks: list[Block] = [summary.describe(settings), METHOD]
    worked: list[Block] = [Heading("The first epoch, worked out"), NOTATION]
    if xor:
        blocks += _xor(folder, xor)
        worked += [Heading("XOR", 3), *_save_run(folder, "xor", xor.headline)]
    if wine:
        blocks += _wine(folder, wine)
        for recipe, trial in wine.trials.items():
            first_epoch = _save_run(folder, f"wine-{recipe}", trial)
            if recipe != Recipe.STANDARDISED:  # it is the averaged one, with larger steps
                where = f"Every pattern is in wine-{recipe}-first-epoch.csv."
                worked += [Heading(f"Wine: {recipe.label}", 3), *first_epoch, where]
    names = " and ".join(name for name, done in (("XOR", xor), ("Wine", wine)) if done)
    return folder.write(PAGE, render_page(f"Backpropagation: {names}", blocks + worked))


def _xor(folder: Folder, xor: XorResult) -> list[Block]:
    trial, network = xor.headline, xor.headline.run.network
    classes = ["t = +1", "t = −1"]
    epochs = {name: [e.epochs for e in group] for name, group in xor.spread.by_outcome().items()}
    return [
        Heading("XOR"),
        *summary.xor_answer(xor),
        _learning(folder, "xor", "XOR", trial),
        summary.change_rule(trial),
        Heading("What the network learned", 3),
        folder.picture(
            "xor-regions",
            figures.decision_regions(network.predict, XOR.X, XOR.T, ["x₁", "x₂"], classes),
            "The decision regions. Their boundary is the contour z = 0.",
        ),
        _hidden(folder, "xor", trial, classes),
        *_weights(folder, "xor", trial, INPUTS),
        Heading("Other starts", 3),
        summary.many_starts(trial.settings, xor.spread),
        folder.picture(
            "xor-starts",
            figures.histogram(epochs, "epochs", "starts"),
            "How long each random start trained, by its outcome.",
        ),
    ]


def _wine(folder: Folder, wine: WineResult) -> list[Block]:
    trial, wines = wine.headline, wine.wines
    runs = {recipe.label: each.run for recipe, each in reversed(wine.trials.items())}
    others = ", with the other features at their means" * (len(wines.features) > 2)
    scales = [
        [name, tables.decimal(mean), tables.decimal(deviation)]
        for name, mean, deviation in zip(wines.features, *scaling(wines.X), strict=True)
    ]
    return [
        Heading("Wine"),
        *summary.wine_answer(wine),
        _learning(folder, "wine", Recipe.AVERAGED.label, trial),
        summary.change_rule(trial),
        Heading("The handout's recipe, and two changes to it", 3),
        tables.recipes(wine),
        " ".join(summary.why_recipes_differ(wine)),
        folder.picture(
            "wine-recipes",
            figures.learning_curves(runs, trial.settings.theta),
            f"The three runs. A summed J starts {len(wines.T)} times as high as an averaged one. "
            "A solid band is a curve that swings from one epoch to the next.",
        ),
        Heading("What the network learned", 3),
        folder.picture(
            "wine-regions",
            figures.decision_regions(
                wine.predict, wines.X, wines.T, wines.features, wines.class_names
            ),
            f"The decision regions in the data's own units{others}.",
        ),
        _hidden(folder, "wine", trial, wines.class_names),
        *_weights(folder, "wine", trial, wines.features),
        TextTable(
            "The network's inputs are (x − mean) / deviation", ["", "mean", "deviation"], scales
        ),
        Heading("Other starts", 3),
        summary.many_starts(trial.settings, wine.spreads[Recipe.AVERAGED])
        + " The table adds the other two recipes, with fewer starts where they are slow.",
        tables.spreads({recipe.label: spread for recipe, spread in wine.spreads.items()}),
        CREDIT,
    ]


def _learning(folder: Folder, name: str, label: str, trial: Trial) -> Picture:
    figure = figures.learning_curves({label: trial.run}, trial.settings.theta)
    caption = "The learning curve and the gradient's norm, before each epoch's update."
    return folder.picture(f"{name}-learning", figure, caption)


def _hidden(folder: Folder, name: str, trial: Trial, classes: Sequence[str]) -> Picture:
    figure = figures.hidden_space(trial.run.network, trial.task.X, trial.task.T, classes)
    caption = (
        "The patterns as the hidden units map them, where the boundary is straight. "
        "Patterns that map to one place cover each other."
    )
    return folder.picture(f"{name}-hidden", figure, caption)


def _weights(folder: Folder, name: str, trial: Trial, inputs: Sequence[str]) -> list[Block]:
    figure = figures.network_diagram(trial.run.network, inputs, ["z"])
    return [
        folder.picture(f"{name}-network", figure, "The trained network."),
        tables.weights("Final weights", trial.run.network, inputs),
    ]


def _save_run(folder: Folder, name: str, trial: Trial) -> list[Block]:
    """Save a run's weights, curves and first epoch, and return that epoch's tables."""
    run, first_epoch = trial.run, FirstEpoch(trial)
    for stage, network in (("start", trial.start), ("final", run.network)):
        text = weights_file.text(network, f"The {stage} weights of {name}")
        folder.write(f"{name}-{stage}-weights.txt", text)
    curves = {"epoch": run.recorded_epochs, "J": run.losses, "gradient_norm": run.gradient_norms}
    folder.write(f"{name}-curves.csv", _csv(curves))
    folder.write(f"{name}-first-epoch.csv", _csv(first_epoch.columns))
    return first_epoch.blocks()


def _csv(columns: Mapping[str, NDArray[Any]]) -> str:
    """Every digit, under names in ASCII so that any spreadsheet shows them."""
    spelt = str.maketrans({"δ": "delta", "Δ": "change_", "←": "<-"})
    rows = zip(*(map(repr, column.tolist()) for column in columns.values()), strict=True)
    return "\n".join([",".join(columns).translate(spelt), *map(",".join, rows), ""])

"""The lab's report: one page, with its figures, curves and weights beside it as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass import figures
from backpass.common.checks import Floats
from backpass.common.text import count
from backpass.figures.content.regions import COLOURS
from backpass.lab import summary, text_tables, weights_file
from backpass.lab.checker import ClassCheck
from backpass.lab.experiment import Experiment
from backpass.lab.first_epoch import NOTATION, FirstEpoch
from backpass.lab.marking import Marking
from backpass.lab.method import method
from backpass.lab.notation import output_names
from backpass.lab.results import Result
from backpass.lab.settings import CODINGS, Settings
from backpass.lab.wine import WineResults, label
from backpass.lab.xor import XorResults
from backpass.reports.blocks import Block, Heading
from backpass.reports.folder import Folder
from backpass.reports.page import render_page

PAGE, CHECK_PAGE, CLASS_TABLE = "lab-report.html", "check-report.html", "check-class.csv"
WORKED = Heading("The first epoch, worked out"), NOTATION


def write_report(
    path: Path,
    settings: Settings,
    xor: XorResults | None,
    wine: WineResults | None,
    inputs: Sequence[Path] = (),
) -> Path:
    """Write the report's files, but never over the user's `inputs`. Return the page's path."""
    folder = Folder(path, inputs)
    mains = [each.main.experiment for each in (xor, wine) if each]
    blocks: list[Block] = [*summary.describe(settings), method(mains[-1])]
    worked: list[Block] = [*WORKED]
    if xor:
        blocks += _xor(folder, xor)
        _save_run(folder, "xor", xor.main)
        worked += [Heading("XOR", 3), *_first_epoch(folder, "xor", xor.main.experiment)]
    if wine:
        blocks += _wine(folder, wine)
        for name, result in wine.variants.items():
            _save_run(folder, f"{wine.key}-{name}", result)
            first_epoch = _first_epoch(folder, f"{wine.key}-{name}", result.experiment)
            # In one batch, averaging changes only the size of the step.
            if name in ("raw", wine.main_name) or settings.batch_size:
                heading = f"{wine.dataset.name}: {label(result.settings)}"
                worked += [Heading(heading, 3), *first_epoch]
    names = " and ".join(experiment.dataset.name for experiment in mains)
    return folder.write(PAGE, render_page(f"Backpropagation: {names}", blocks + worked))


def write_check_report(path: Path, marking: Marking, inputs: Sequence[Path] = ()) -> Path:
    """The verdict and the worked epoch, under names that leave a full report as it is."""
    folder, experiment = Folder(path, inputs), marking.experiment
    blocks = marking.blocks()
    if isinstance(marking.check, ClassCheck):
        table = folder.write(CLASS_TABLE, marking.check.csv())
        blocks.append(f"The table of students is also in {table.name}.")
    blocks.append(method(experiment))
    if experiment.settings.standardise:
        blocks.append(text_tables.scaling(experiment))
    blocks += [*WORKED, *_first_epoch(folder, "check", experiment)]
    title = f"Backpropagation: a check on {experiment.dataset.name}"
    return folder.write(CHECK_PAGE, render_page(title, blocks))


def _xor(folder: Folder, xor: XorResults) -> list[Block]:
    epochs = {name: [e.epochs for e in group] for name, group in xor.spread.by_outcome().items()}
    histogram = figures.histogram(epochs, "epochs", "starts")
    targets = [f"t = {text_tables.signed(t)}" for t in CODINGS[xor.main.settings.coding][::-1]]
    return [
        Heading("XOR"),
        *summary.xor_answer(xor),
        *_training(folder, "xor", "XOR", xor.main),
        *_trained_network(folder, "xor", xor.main, targets),
        Heading("Other starts", 3),
        summary.many_starts(xor.main.settings, xor.spread),
        folder.picture("xor-starts", histogram, "How long each random start trained, by outcome."),
    ]


def _wine(folder: Folder, wine: WineResults) -> list[Block]:
    main, key = wine.main, wine.key
    runs = {label(result.settings): result.run for result in reversed(wine.variants.values())}
    changes, others = "two changes", "other two variants, with fewer starts where they are"
    if len(runs) == 2:
        changes, others = "a change", "other variant, with fewer starts if it is"
    return [
        Heading(wine.dataset.name),
        *summary.wine_answer(wine),
        *_training(folder, key, label(main.settings), main),
        Heading(f"The handout's method, and {changes} to it", 3),
        text_tables.variants(wine),
        summary.why_variants_differ(wine),
        folder.picture(
            f"{key}-recipes",
            figures.learning_curves(runs, main.settings.theta),
            f"The runs side by side. A summed J is {main.rows} times an averaged one. "
            "A solid band is a curve that swings from one epoch to the next.",
        ),
        *_trained_network(folder, key, main, wine.dataset.class_names),
        *([text_tables.scaling(main.experiment)] if main.settings.standardise else []),
        Heading("Other starts", 3),
        summary.many_starts(main.settings, wine.spreads[wine.main_name])
        + f" The table adds the {others} slow.",
        text_tables.spreads(wine),
        wine.dataset.about,
    ]


def _training(folder: Folder, name: str, label: str, result: Result) -> list[Block]:
    figure = figures.learning_curves({label: result.run}, result.settings.theta)
    caption = "The learning curve and the gradient's norm, before each epoch's update."
    return [folder.picture(f"{name}-learning", figure, caption), summary.change_rule(result)]


def _trained_network(folder: Folder, name: str, result: Result, classes: list[str]) -> list[Block]:
    outputs = output_names(result.network.sizes[-1])
    diagram = figures.network_diagram(result.network, result.experiment.dataset.inputs, outputs)
    return [
        Heading("What the network learned", 3),
        *_regions(folder, name, result, classes),
        folder.picture(f"{name}-network", diagram, "The trained network."),
        text_tables.weights(result),
    ]


def _regions(folder: Folder, name: str, result: Result, classes: list[str]) -> list[Block]:
    """The decision regions among the inputs, and among the hidden units' outputs."""
    if len(classes) > len(COLOURS):
        return [f"Decision regions are drawn for up to {len(COLOURS)} classes."]
    experiment, dataset = result.experiment, result.experiment.dataset
    X, names, about = dataset.X, dataset.inputs, "The decision regions, in the data's own units."
    if len(classes) == 2:
        about += f" The boundary is where z = {experiment.threshold:g}."
    if len(names) > 2:
        about += " The other features are held at their means."
    if len(names) == 1:
        X, names = np.column_stack([X, dataset.y + 1]), (*names, "class, in the legend's order")
        about += " Height only keeps the classes apart."

    def predict(points: Floats) -> Floats:
        return result.predict(points[:, : len(dataset.inputs)])

    regions = figures.decision_regions(predict, X, experiment.T, names, classes)
    hidden = figures.hidden_space(result.network, experiment.X, experiment.T, classes)
    about_hidden = "The patterns by their hidden units' outputs. Some may cover each other."
    return [
        folder.picture(f"{name}-regions", regions, about),
        folder.picture(f"{name}-hidden", hidden, about_hidden),
    ]


def _save_run(folder: Folder, name: str, result: Result) -> None:
    """Save a run's weights and curves."""
    run = result.run
    for stage, network in (("start", result.experiment.start), ("final", run.network)):
        text = weights_file.text(network, f"The {stage} weights of {name}")
        folder.write(f"{name}-{stage}-weights.txt", text)
    curves = {"epoch": run.recorded_epochs, "J": run.losses, "gradient_norm": run.gradient_norms}
    folder.write(f"{name}-curves.csv", _csv(curves))


def _first_epoch(folder: Folder, name: str, experiment: Experiment) -> list[Block]:
    """Save every pattern's numbers, and return the page's tables."""
    worked = FirstEpoch(experiment)
    with np.errstate(all="ignore"):  # a run can diverge within its first epoch
        columns, blocks = worked.columns, worked.blocks()
    path = folder.write(f"{name}-first-epoch.csv", _csv(columns))
    which = "Every pattern is"
    if worked.kept < worked.rows:
        which = f"To keep the file small, only the first {count(worked.kept, 'pattern')} are"
    return [*blocks, f"{which} in {path.name}."]


def _csv(columns: Mapping[str, NDArray[Any]]) -> str:
    """CSV at full precision. The header is in ASCII, so that any spreadsheet can show it."""
    spelt = str.maketrans({"δ": "delta", "Δ": "change_", "←": "<-"})
    rows = zip(*(map(repr, column.tolist()) for column in columns.values()), strict=True)
    return "\n".join([",".join(columns).translate(spelt), *map(",".join, rows), ""])

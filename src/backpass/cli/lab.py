"""`backpass lab`."""

import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from backpass.cli.reading import Assume, Encoding, Missing, Sheet, hints
from backpass.common.errors import InputError

if TYPE_CHECKING:
    from backpass.lab.dataset import Dataset
    from backpass.lab.marking import Candidate
    from backpass.lab.settings import Settings
    from backpass.reports.blocks import Block
    from backpass.tables.layout import Hints

EXAMPLES = """\b
Examples:
  backpass lab
  backpass lab xor --weights start.txt --check mine.txt
  backpass lab xor --activation logistic --eta 0.5 --momentum 0.9 --batch-size 1
  backpass lab wine --classes 1,2,3 --features flavanoids,proline --scale minmax
  backpass lab --data iris.csv --target species --hidden 4 --json
"""
FOLDER = Path("lab-report")
CLASSES, FEATURES = "1,3", "alcohol,malic_acid"
SLOW, TOO_LARGE = 10**10, 5 * 10**7  # weights × rows × epochs; weights × rows
MOST_NOTES = 3


class Function(StrEnum):
    TANH = "tanh"
    LOGISTIC = "logistic"
    RELU = "relu"
    SILU = "silu"
    IDENTITY = "identity"


class Coding(StrEnum):
    PLUS_MINUS_ONE = "pm1"
    ZERO_ONE = "01"


class Scale(StrEnum):
    STANDARD = "standard"
    MINMAX = "minmax"
    NONE = "none"


class Criterion(StrEnum):
    SUM = "sum"
    MEAN = "mean"


class Exercise(StrEnum):
    XOR = "xor"
    WINE = "wine"


class Outlet(NamedTuple):
    """Where the results go. The report never overwrites one of the `inputs`."""

    json: bool
    folder: Path | None
    inputs: list[Path]
    notes: list[str]  # how files of weights were read; told after the results

    def send(
        self,
        record: Callable[[], object],
        blocks: Callable[[], list[Block]],
        write: Callable[[Path], Path],
    ) -> None:
        from backpass.cli import terminal

        try:
            if self.json:
                terminal.show_json(record())
            else:
                terminal.show(blocks())
            for note in self.notes[:MOST_NOTES]:
                terminal.tell(note)
            if (rest := len(self.notes) - MOST_NOTES) > 0:
                terminal.tell(f"The same goes for {rest:,} more.")
        finally:  # write the report even if stdout was closed early, as by `head`
            if self.folder:
                terminal.tell(f"Report: {write(self.folder)}")


def lab(
    exercise: Annotated[
        Exercise | None, Argument(case_sensitive=False, help="Do only this one.")
    ] = None,
    check: Annotated[
        Path | None,
        Option(
            metavar="FILE|FOLDER", help="Check these weights, from after one epoch or --epochs."
        ),
    ] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="Starting weights, typed or as JSON.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Decides the starting weights.  [default: 0]")
    ] = None,
    eta: Annotated[float, Option(metavar="X", help="The learning rate.")] = 0.1,
    momentum: Annotated[
        float, Option(metavar="X", help="Add this share of the previous update to each update.")
    ] = 0.0,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="Patterns per update, in order.  [default: all]")
    ] = None,
    criterion: Annotated[
        Criterion | None,
        Option(
            case_sensitive=False, help="J over the patterns.  [default: sum for XOR, else mean]"
        ),
    ] = None,
    theta: Annotated[
        float, Option(metavar="X", help="Stop once the gradient's norm is below this.")
    ] = 0.001,
    epochs: Annotated[
        int | None, Option(metavar="N", help="The epoch limit.  [default: 100000; 1 with --check]")
    ] = None,
    hidden: Annotated[
        int | None, Option(metavar="N", help="Hidden units.  [default: 2, or as in --weights]")
    ] = None,
    activation: Annotated[
        Function, Option(case_sensitive=False, help="Of the hidden units.")
    ] = Function.TANH,
    output_activation: Annotated[
        Function | None,
        Option(case_sensitive=False, help="[default: the same sigmoid, or one to suit --coding]"),
    ] = None,
    a: Annotated[float, Option("--a", "-a", metavar="X", help="The a in a*tanh(b*x).")] = 1.0,
    b: Annotated[float, Option("--b", "-b", metavar="X", help="The b in a*tanh(b*x).")] = 1.0,
    coding: Annotated[
        Coding | None,
        Option(help="Targets, and XOR's inputs: -1/+1 or 0/1.  [default: pm1; 01 for logistic]"),
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="TABLE", help="Your own wine.data, or any table with --target.")
    ] = None,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COLUMN", help="The table's classes.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="A,B", help=f"Two or more.  [default: {CLASSES}; with --target, all]"),
    ] = None,
    features: Annotated[
        str | None,
        Option(metavar="A,B", help=f"The inputs.  [default: {FEATURES}; with --target, all]"),
    ] = None,
    scale: Annotated[
        Scale | None,
        Option(case_sensitive=False, help="Of the inputs of Wine or a table.  [default: standard]"),
    ] = None,
    sheet: Sheet = "",
    assume: Assume = None,
    encoding: Encoding = "",
    missing: Missing = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help=f"The report's folder.  [default: {FOLDER}]")
    ] = None,
    json: Annotated[
        bool, Option("--json", help="Print JSON, and write the report only if --out is given.")
    ] = False,
) -> None:
    """Do the backpropagation lab on XOR, Wine or a table, or check a student's weights."""
    from backpass.cli import terminal
    from backpass.lab import options, weights_file
    from backpass.lab.settings import Settings

    of_table = {"--classes": classes, "--features": features, "--data": data, "--target": target}
    of_table["--scale"] = None if scale == Scale.NONE else scale
    for option, value in of_table.items():
        if exercise == Exercise.XOR and value is not None:
            raise InputError(
                f"{option} applies only to the Wine exercise or a table; leave it out for xor"
            )
    if data is None and (target is not None or sheet or assume or encoding or missing):
        raise InputError("--target, --sheet, --assume, --encoding and --missing need --data TABLE")
    if check and weights is None and seed is None:
        raise InputError(
            "--check needs the weights that the program started from: give --weights FILE, "
            "or --seed N if it started from the lab's own"
        )
    notes: list[str] = []
    start = weights_file.read(weights, notes.append) if weights else None
    output, coded = options.output_and_coding(activation, output_activation, coding)
    settings = Settings(
        hidden=(options.hidden_units(hidden, start),),
        activation=str(activation),
        output=str(output),
        coding=str(coded),
        a=a,
        b=b,
        rate=eta,
        momentum=momentum,
        batch_size=batch_size,
        shuffle=batch_size is None,
        theta=theta,
        epochs=(1 if check else Settings.epochs) if epochs is None else epochs,
        scale=str(scale or Settings.scale),
        average=criterion == Criterion.MEAN,
        seed=seed or 0,
        weights=start,
    )
    options.check(settings)
    folder = out if json else out or FOLDER
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder")
    names = [name for name in (target, features) if name]
    told = hints(names if target else [], sheet, assume, encoding, missing) if data else None
    dataset = None if exercise == Exercise.XOR else _dataset(data, target, classes, features, told)
    key = str(exercise or ("wine" if target is None else "data"))
    with_xor = exercise != Exercise.WINE and target is None
    if dataset:
        _weigh(settings, dataset)
    outlet = Outlet(json, folder, [path for path in (weights, data, check) if path], notes)
    from backpass.cli.head_start import compiling_meanwhile

    with compiling_meanwhile("lab"), terminal.announcing_compilation():
        if check is None:
            _run(settings, with_xor, dataset, key, criterion != Criterion.SUM, outlet)
            return
        from backpass.lab.marking import table_candidates
        from backpass.lab.xor import coded_xor

        candidates: list[Candidate] = []
        if with_xor and all(value is None for value in of_table.values()):
            candidates.append(("xor", coded_xor(settings.coding), settings))
        if dataset:
            candidates += table_candidates(key, dataset, settings, bool(scale), bool(criterion))
        _check(check, candidates, outlet)


def _dataset(
    data: Path | None,
    target: str | None,
    classes: str | None,
    features: str | None,
    told: Hints | None,
) -> Dataset:
    from backpass.lab import wine_data

    if data and told and target is not None:
        from backpass.lab import table_data

        return table_data.read(data, target, classes, features, told)
    table = wine_data.read(data, told)
    return wine_data.select(table, _names(classes, CLASSES), _names(features, FEATURES))


def _names(given: str | None, default: str) -> list[str]:
    names = re.split("[,;]", default if given is None else given)
    return [name.strip() for name in names if name.strip()]


def _run(
    settings: Settings,
    with_xor: bool,
    dataset: Dataset | None,
    key: str,
    average: bool,
    outlet: Outlet,
) -> None:
    from backpass.lab import summary
    from backpass.lab.json_output import as_json
    from backpass.lab.wine import WineResults
    from backpass.lab.xor import solve_xor

    def write(folder: Path) -> Path:
        from backpass.lab.report import write_report  # Matplotlib is slow to import

        return write_report(folder, settings, xor, wine, outlet.inputs)

    xor = solve_xor(settings) if with_xor else None
    wine = WineResults(settings, dataset, key, average) if dataset else None
    outlet.send(lambda: as_json(xor, wine), lambda: summary.overview(settings, xor, wine), write)


def _check(path: Path, candidates: list[Candidate], outlet: Outlet) -> None:
    from backpass.lab.json_output import marking_json
    from backpass.lab.marking import mark

    def write(folder: Path) -> Path:
        from backpass.lab.report import write_check_report

        return write_check_report(folder, marking, outlet.inputs)

    marking = mark(path, candidates, outlet.notes.append)
    outlet.send(lambda: marking_json(marking), marking.blocks, write)


def _weigh(settings: Settings, dataset: Dataset) -> None:
    """Refuse a job that is too large, and announce a slow one."""
    from backpass.cli import terminal
    from backpass.lab.experiment import Experiment

    weights, rows = len(Experiment(dataset, settings).start.weights), len(dataset.y)
    if weights * rows > TOO_LARGE:
        raise InputError(
            f"{weights:,} weights times {rows:,} rows is more than the lab's limit of "
            f"{TOO_LARGE:,}; use fewer --hidden units or --features, or backpass train"
        )
    if weights * rows * settings.epochs > SLOW:
        terminal.tell("This may take minutes. A lower --epochs makes it quicker.")

"""`backpass lab`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backpass.common.errors import InputError

EXAMPLES = """\b
Examples:
  backpass lab
  backpass lab xor --weights start.txt
  backpass lab wine --classes 1,2 --features flavanoids,proline
  backpass lab --eta 0.05 --hidden 4 --json
"""
FOLDER = Path("lab-report")
CLASSES, FEATURES = "1,3", "alcohol,malic_acid"


class Exercise(StrEnum):
    XOR = "xor"
    WINE = "wine"


def lab(
    exercise: Annotated[
        Exercise | None, Argument(case_sensitive=False, help="Do only this one.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the starting weights.")] = 0,
    eta: Annotated[float, Option(metavar="X", help="The learning rate.")] = 0.1,
    theta: Annotated[
        float, Option(metavar="X", help="Stop once the gradient's norm is below this.")
    ] = 0.001,
    a: Annotated[float, Option("--a", "-a", metavar="X", help="The a in a*tanh(b*x).")] = 1.0,
    b: Annotated[float, Option("--b", "-b", metavar="X", help="The b in a*tanh(b*x).")] = 1.0,
    hidden: Annotated[
        int | None, Option(metavar="N", help="Hidden units.  [default: 2, or as in --weights]")
    ] = None,
    epochs: Annotated[int, Option(metavar="N", help="The epoch limit.")] = 100_000,
    classes: Annotated[
        str | None,
        Option(metavar="A,B", help=f"Wine classes for +1 and -1.  [default: {CLASSES}]"),
    ] = None,
    features: Annotated[
        str | None, Option(metavar="A,B", help=f"Two or more Wine features.  [default: {FEATURES}]")
    ] = None,
    data: Annotated[Path | None, Option(metavar="FILE", help="Your own wine.data.")] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="Starting weights, typed or as JSON.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help=f"The report's folder.  [default: {FOLDER}]")
    ] = None,
    json: Annotated[
        bool, Option("--json", help="Print JSON, and write the report only if --out is given.")
    ] = False,
) -> None:
    """Train the XOR and Wine networks of the backpropagation lab, and write a report."""
    from backpass.cli import terminal
    from backpass.lab import summary, weights_file, wine_data
    from backpass.lab.json_output import as_json
    from backpass.lab.settings import Settings
    from backpass.lab.wine import WineResults
    from backpass.lab.xor import solve_xor

    for option, value in (("--classes", classes), ("--features", features), ("--data", data)):
        if exercise == Exercise.XOR and value is not None:
            raise InputError(f"{option} applies only to the Wine exercise; leave it out for xor")
    start = weights_file.read(weights) if weights else None
    if hidden is None:
        hidden = len(start[0][1]) if start else 2
    elif start and (units := len(start[0][1])) != hidden:
        raise InputError(f"--hidden is {hidden}, but the weights have {units} hidden units")
    _check_ranges(seed, eta, theta, a, b, hidden, epochs)
    settings = Settings(
        hidden=(hidden,), a=a, b=b, rate=eta, theta=theta, epochs=epochs, seed=seed, weights=start
    )
    table = wine_data.read(data)
    wines = wine_data.select(table, _names(classes, CLASSES), _names(features, FEATURES))
    folder = out if json else out or FOLDER
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder")

    with terminal.announcing_compilation():
        xor = solve_xor(settings) if exercise != Exercise.WINE else None
        wine = WineResults(settings, wines) if exercise != Exercise.XOR else None
        try:
            if json:
                terminal.show_json(as_json(settings, xor, wine))
            else:
                terminal.show(summary.overview(settings, xor, wine))
        finally:  # write the report even if stdout was closed early, as by `head`
            if folder:
                from backpass.lab.report import write_report

                inputs = [path for path in (weights, data) if path]
                terminal.tell(f"Report: {write_report(folder, settings, xor, wine, inputs)}")


def _check_ranges(
    seed: int, eta: float, theta: float, a: float, b: float, hidden: int, epochs: int
) -> None:
    from backpass.common import checks

    checks.whole("--seed", seed, least=0)
    checks.number("--theta", theta, zero=True)
    for option, value in (("--eta", eta), ("--a", a), ("--b", b)):
        checks.number(option, value, below=1e6)
    for option, value, most in (("--hidden", hidden, 1000), ("--epochs", epochs, 10**12)):
        checks.whole(option, value)
        if value > most:
            raise InputError(f"{option} must be at most {most:,}, not {value:,}")
    if a < 1:
        raise InputError(f"--a must be at least 1, to reach the targets ±1, not {a:g}")


def _names(given: str | None, default: str) -> list[str]:
    names = re.split("[,;]", default if given is None else given)
    return [name.strip() for name in names if name.strip()]

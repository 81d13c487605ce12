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
        str, Option(metavar="A,B", help="Wine classes for +1 and -1, by number or name.")
    ] = "1,3",
    features: Annotated[
        str, Option(metavar="A,B", help="Two or more Wine features, by name.")
    ] = "alcohol,malic_acid",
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
    from backpass.lab.experiment import Settings
    from backpass.lab.record import record
    from backpass.lab.wine import solve_wine
    from backpass.lab.xor import solve_xor

    start = weights_file.read(weights) if weights else None
    if hidden is None:
        hidden = len(start[0][1]) if start else 2
    settings = Settings(seed, eta, theta, a, b, hidden, epochs, start)
    wines = wine_data.select(wine_data.read(data), _names(classes), _names(features))
    folder = out if json else out or FOLDER
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder")

    with terminal.announcing_compilation():
        xor = solve_xor(settings) if exercise != Exercise.WINE else None
        wine = solve_wine(settings, wines) if exercise != Exercise.XOR else None
        try:
            if json:
                terminal.show_json(record(settings, xor, wine))
            else:
                terminal.show(summary.brief(settings, xor, wine))
        finally:  # a reader that closed the pipe early still gets its report
            if folder:
                from backpass.lab.report import write_report

                inputs = [path for path in (weights, data) if path]
                terminal.tell(f"Report: {write_report(folder, settings, xor, wine, inputs)}")


def _names(listed: str) -> list[str]:
    return [name.strip() for name in re.split("[,;]", listed) if name.strip()]

"""`backpass export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backpass.common.errors import InputError

EXAMPLES = """\b
Examples:
  backpass export sensor.model.json --out sensor.onnx
  backpass export sensor.model.json --format c --out sensor.h
  backpass export sensor.model.json --out sensor.h --prefix left_probe
"""


class Format(StrEnum):
    ONNX = "onnx"
    C = "c"


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The file to write.")],
    format: Annotated[
        Format | None, Option(case_sensitive=False, help="[default: as FILE ends, .onnx or .h]")
    ] = None,
    prefix: Annotated[
        str | None, Option(metavar="NAME", help="Begins every C name.  [default: FILE's name]")
    ] = None,
    always_float: Annotated[
        bool, Option("--float", help="Work in float32, even if that costs accuracy.")
    ] = False,
    interval: Annotated[
        float | None, Option(metavar="COVERAGE", help="Give prediction intervals too, such as 0.9.")
    ] = None,
    integer: Annotated[
        bool, Option("--integer", help="C in fixed point, for a chip without floating point.")
    ] = False,
) -> None:
    """Write a model as ONNX or as one C header. Either takes raw values, as predict does."""
    from backpass.cli import terminal
    from backpass.common import files
    from backpass.export import write
    from backpass.model import file

    files.check_output(out, [model])
    try:
        with terminal.announcing_compilation():
            usage = write(file.load(model), out, format, prefix, always_float, interval, integer)
    except ModuleNotFoundError as missing:
        raise InputError(str(missing)) from None
    terminal.tell(f"Wrote {out}. Call it like this:\n\n{usage}")

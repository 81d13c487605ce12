"""A model as a file that runs without backpass: an ONNX graph, or a C header."""

from pathlib import Path

from backpass.common import checks
from backpass.common.errors import InputError
from backpass.common.files import write_atomically
from backpass.export.parts import Export
from backpass.model.ensemble import Model

FORMATS = {".onnx": "onnx", ".h": "c", ".hpp": "c", ".c": "c"}


def write(
    model: Model,
    path: Path,
    format: str | None = None,
    prefix: str | None = None,
    always_float: bool = False,
    interval: float | None = None,
    integer: bool = False,
) -> str:
    """Write the file, and return how to call it. By default its name gives format and prefix."""
    implied = FORMATS.get(path.suffix.lower())
    if not (format := format or implied):
        raise InputError(f"give the format, onnx or c, since {path} ends in neither .onnx nor .h")
    checks.choice("format", format, ("onnx", "c"))
    if implied not in (None, format):
        raise InputError(f"the format is {format}, but {path} is named as a {implied} file")
    content, usage = exported(model, format, path.name, prefix, always_float, interval, integer)
    write_atomically(path, content)
    return usage


def exported(
    model: Model,
    format: str,
    file_name: str,
    prefix: str | None = None,
    always_float: bool = False,
    interval: float | None = None,
    integer: bool = False,
) -> Export:
    if integer:
        if format != "c" or always_float or interval is not None:
            raise InputError("integers are for a C header, without float or intervals")
        from backpass.export.integer import integer_header

        return integer_header(model, file_name, prefix)
    if interval is not None:
        model.calibration()[1].ends(interval)  # or say why there is none
    if format == "c":
        from backpass.export.header import header

        return header(model, file_name, prefix, always_float, interval)
    if prefix is not None:
        raise InputError("a prefix is for a C header; ONNX takes none")
    try:
        from backpass.export.graph import graph
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'ONNX export needs the extra [onnx]. In a clone of backpass: pip install ".[onnx]"',
            name="onnx",
        ) from None
    return graph(model, file_name, interval, always_float)

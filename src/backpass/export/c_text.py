"""Names, literals and templates, for both kinds of C header."""

import json
import re
import textwrap
import unicodedata
import zlib
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from backpass import __version__
from backpass.common.errors import InputError
from backpass.export.parts import MOST_LISTED, Export

AVR_REACH = 2**16  # bytes of flash that a pointer can address
DTYPES = {"float": "float32", "double": "float64"}


def checked_prefix(prefix: str | None, file_name: str) -> str:
    if prefix is None:
        prefix = re.sub("^(?![a-z])", "model_", identifier(Path(file_name).stem).lower())
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix):
        raise InputError(f"the prefix must be a letter, then letters, digits or _; not {prefix!r}")
    return prefix.rstrip("_")


def rendered(template: str, usage: str, facts: dict[str, Any]) -> Export:
    text = _TEMPLATES.get_template(template).render(facts)
    # The include guard has a hash of the content, so including a different model with the same
    # prefix is a compile error, and is not silently skipped.
    guard = f"{facts['P']}_{zlib.crc32(text.encode()):08X}_H"
    comment, code = text.split("*/\n", 1)
    whole = f"{comment}*/\n#ifndef {guard}\n#define {guard}\n{code}\n#endif\n"
    return Export(whole.encode(), _TEMPLATES.get_template(usage).render(facts))


def identifier(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub("[^A-Za-z0-9]+", "_", plain)[:40].strip("_") or "column"


def literal(text: bytes) -> str:
    """A string literal of UTF-8 bytes. The question mark is escaped because of trigraphs."""
    plain = set(range(32, 127)) - set(b'"\\?*')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text) + '"'


def _quoted(text: str) -> str:
    """For a comment: readable, on one line, and unable to end it or to begin another."""
    shown = "".join(c if c.isprintable() else "?" for c in json.dumps(text, ensure_ascii=False))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", shown)


def type_name(table: NDArray[Any]) -> str:
    names = {"float32": "float", "float64": "double", "bytes8": "char"}
    return names.get(table.dtype.name, f"{table.dtype.name}_t")


def number(value: float, ctype: str) -> str:
    """The shortest text that reads back as the same number."""
    if ctype not in DTYPES:
        return str(int(value))
    if np.isnan(value):
        return f"({ctype})NAN"
    if np.isinf(value):
        return f"({ctype}){'' if value > 0 else '-'}INFINITY"
    return f"{np.float32(value)!s}f" if ctype == "float" else repr(float(value))


def _initialiser(table: NDArray[Any]) -> str:
    """Each row begins a line. Texts are joined by NUL, and C adds the last."""
    if (ctype := type_name(table)) == "char":
        *texts, last = table.tobytes().split(b"\0")[:-1]
        return "".join(f"\n    {literal(t)}" for t in [*(t + b"\0" for t in texts), last]).strip()
    rows = [" ".join(f"{number(v, ctype)}," for v in row) for row in np.atleast_2d(table)]
    if table.size <= 6:
        return f"{{{' '.join(rows)[:-1]}}}"
    lines = [line for row in rows for line in textwrap.wrap(row, 96, break_on_hyphens=False)]
    return "{\n    " + "\n    ".join(lines) + "\n}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("backpass.export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(quoted=_quoted, number=number, ctype=type_name, initialiser=_initialiser)
_TEMPLATES.globals.update(
    version=__version__,
    MOST_LISTED=MOST_LISTED,
    AVR_REACH=AVR_REACH,
    zip=zip,
)

"""The C99 header. The code is in templates/model.h; here are its names, tables and sizes."""

import json
import re
import textwrap
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from backpass import __version__
from backpass.common.errors import InputError
from backpass.export.parts import Export, Names, pruned, spellings
from backpass.export.precision import float_is_enough, standard_layers
from backpass.model.encoding import CategoryCode, Code, NumberCode
from backpass.model.ensemble import Model
from backpass.model.features import CLIP, FARTHEST
from backpass.model.targets import Task

LONGEST_TEXT = 4095  # bytes in a string literal, in C99
MOST_LISTED = 40


class _Column(NamedTuple):
    code: Code
    constant: str  # its place among the inputs, by name
    fields: dict[str, int]  # which features it has, and how many
    numbers: tuple[float, ...]


def header(model: Model, file_name: str, prefix: str | None, always_float: bool) -> Export:
    if prefix is None:
        prefix = re.sub("^(?![a-z])", "model_", _identifier(Path(file_name).stem).lower())
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix):
        raise InputError(f"the prefix must be a letter, then letters, digits or _; not {prefix!r}")
    model, prefix = pruned(model), prefix.rstrip("_")
    target, codes, names = model.target, model.encoding.codes, Names()
    columns = [_column(code, names.claim(_identifier(code.name).upper())) for code in codes]
    facts: dict[str, Any] = {
        "p": prefix,
        "P": prefix.upper(),
        "file_name": file_name,
        "model": model,
        "columns": columns,
        "fields": _fields(columns),
        "keys": [(c.constant, *key) for c in columns for key in _keys(c.code)],
        "classes": [str(label) for label in target.classes if target.task == Task.CLASSIFICATION],
        "networks": [standard_layers(member, target) for member in model.members],
        "outputs": model.members[0].sizes[-1],
        "widest": max(size for member in model.members for size in member.sizes[1:]),
        "real": "float" if always_float or float_is_enough(model) else "double",
    }
    facts |= _sizes(**facts)
    facts["needs_64_bits"] = facts["real"] == "double" or _outgrows_float(model)
    text = _TEMPLATES.get_template("model.h").render(facts)
    # With its content in the guard, a second model of the same name is an error, and not skipped.
    guard = f"{prefix.upper()}_{zlib.crc32(text.encode()):08X}_H"
    comment, code = text.split("*/\n", 1)
    whole = f"{comment}*/\n#ifndef {guard}\n#define {guard}\n{code}\n#endif\n"
    return Export(whole.encode(), _TEMPLATES.get_template("usage.txt").render(facts))


def _column(code: Code, constant: str) -> _Column:
    if isinstance(code, CategoryCode):
        fields = {"category": 1, "levels": code.width, "blank": spellings(code).get("", -1) + 1}
        return _Column(code, constant, fields, code.shares)
    fields = {"unclipped": int(not code.clipped), "flagged": int(code.flagged)}
    fields |= {"periods": len(code.periods), "ramps": code.ramps}
    knots = code.knots if code.ramps else ()
    return _Column(code, constant, fields, (code.centre, code.scale, *code.periods, *knots))


def _fields(columns: list[_Column]) -> list[str]:
    """Only what some column has gets a field, and code."""
    used = [name for column in columns for name, count in column.fields.items() if count]
    return list(dict.fromkeys(used + ["levels"] * ("category" in used)))


def _keys(code: Code) -> list[tuple[str, int, bool]]:
    """Each text, its level, and whether case is ignored. C folds only ASCII letters by itself."""
    if not isinstance(code, CategoryCode):
        return []
    places = spellings(code)
    keys: dict[bytes, tuple[str, int, bool]] = {}
    for text, place in places.items():
        folds = all(places.get(other, -1) == place for other in (text.lower(), text.upper()))
        if text and "\0" not in text:
            keys.setdefault(text.encode().lower() if folds else text.encode(), (text, place, folds))
    return list(keys.values())


def _sizes(
    model: Model, columns: list[_Column], fields: list[str], real: str, **facts: Any
) -> dict[str, int]:
    """Bytes of constants and of arrays on the stack, where an int and a pointer take 4."""
    each = 4 if real == "float" else 8
    texts = [len(text.encode()) + 1 for text in [*facts["classes"], *(k[1] for k in facts["keys"])]]
    flash = each * sum(len(member.weights) for member in model.members)
    flash += sum(8 * len(column.numbers) + 4 * len(fields) for column in columns)
    flash += sum(texts) + 16 * len(facts["keys"]) + 4 * len(facts["classes"])
    flash += 16 * facts["outputs"] * (model.target.task == Task.REGRESSION)
    buffers = min(max(map(len, facts["networks"])), 2)
    stack = each * (model.encoding.width + buffers * facts["widest"])
    overlong = max(texts, default=0) > LONGEST_TEXT
    return {"flash": flash, "stack": stack, "buffers": buffers, "overlong": overlong}


def _outgrows_float(model: Model) -> bool:
    """Whether the raw values need more than the 32 bits that some compilers give a double."""
    numbers = [code for code in model.encoding.codes if isinstance(code, NumberCode)]
    pairs = [(code.centre, code.scale) for code in numbers]
    pairs += zip(model.target.centre, model.target.scale, strict=True)
    fits = all(abs(centre) / 20 < scale and 1e-30 < scale < 1e30 for centre, scale in pairs)
    return not fits or any(code.periods for code in numbers)


def _identifier(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub("[^A-Za-z0-9]+", "_", plain)[:40].strip("_") or "column"


def _literal(text: str) -> str:
    """A string literal of UTF-8 bytes. The question mark is escaped because of trigraphs."""
    plain = set(range(32, 127)) - set(b'"\\?*')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def _quoted(text: str) -> str:
    """For a comment: readable, on one line, and unable to end it or to begin another."""
    shown = "".join(c if c.isprintable() else "?" for c in json.dumps(text, ensure_ascii=False))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", shown)


def _number(value: float, real: str = "double") -> str:
    """The shortest text that reads back as the same number."""
    return f"{np.float32(value)!s}f" if real == "float" else repr(float(value))


def _numbers(values: Iterable[float], real: str = "double") -> str:
    listed = " ".join(f"{_number(value, real)}," for value in values)
    return "\n    ".join(textwrap.wrap(listed, 96, break_on_hyphens=False))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("backpass.export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(literal=_literal, quoted=_quoted, number=_number, numbers=_numbers)
_TEMPLATES.globals.update(
    version=__version__, CLIP=CLIP, FARTHEST=FARTHEST, MOST_LISTED=MOST_LISTED, zip=zip
)

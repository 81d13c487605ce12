"""The C99 header. The code is in templates/model.h; here are its names, tables and sizes."""

import json
import re
import textwrap
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from backpass import __version__
from backpass.common.errors import InputError
from backpass.engine.activations import ACTIVATIONS
from backpass.export.parts import MOST_LISTED, Export, Names, Symbol, pruned, spellings
from backpass.export.precision import float_is_enough, standard_layers
from backpass.model import blocks
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.inputs import CategoryInput, Input
from backpass.model.link import LARGEST_LOG

COVERAGE = 0.9
LONGEST_TEXT = 4095  # bytes in a string literal, in C99


class _Code:
    """Writes statements. It has the functions of NumPy that the feature blocks' formulas use."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix, self.lines = prefix, list[str]()

    def _text(self, value: Any) -> str:
        return value.name if isinstance(value, Symbol) else _number(value)

    def _kept(self, expression: str) -> Symbol:
        self.lines.append(f"const double t{len(self.lines)} = {expression};")
        return Symbol(self, f"t{len(self.lines) - 1}")

    def arithmetic(self, a: Symbol, operator: str, b: Any) -> str:
        return f"({a.name} {operator} {self._text(b)})"

    def equal(self, a: Symbol, b: Any) -> Symbol:
        return Symbol(self, self.arithmetic(a, "==", b))

    def where(self, *parts: Any) -> Symbol:
        return self._kept("{} ? {} : {}".format(*map(self._text, parts)))

    def clip(self, *parts: Any) -> Symbol:
        return Symbol(self, "fmin(fmax({}, {}), {})".format(*map(self._text, parts)))

    def searchsorted(self, cuts: Sequence[float], x: Symbol) -> Symbol:
        name = f"cuts{len(self.lines)}"
        self.lines.append(f"static const double {name}[] = {{{_numbers([*cuts, 0])}}};")
        return self._kept(f"{self.prefix}_below({name}, {len(cuts)}, {x.name})")

    def __getattr__(self, function: str) -> Callable[[Symbol], Symbol]:
        """isnan, sqrt, sin and cos are in libm."""
        return lambda x: Symbol(self, f"{function}({x.name})")


def _written(formula: Callable[..., Symbol], *arguments: str | list[str]) -> tuple[list[str], str]:
    """A formula of these C expressions, as statements and a result."""
    code = _Code()
    symbols = [
        Symbol(code, a) if isinstance(a, str) else [Symbol(code, n) for n in a] for a in arguments
    ]
    result = formula(code, *symbols)
    return code.lines, result.name


def header(
    model: Model, file_name: str, prefix: str | None, always_float: bool, coverage: float | None
) -> Export:
    if prefix is None:
        prefix = re.sub("^(?![a-z])", "model_", _identifier(Path(file_name).stem).lower())
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix):
        raise InputError(f"the prefix must be a letter, then letters, digits or _; not {prefix!r}")
    if coverage is None and model.intervals and model.intervals.most_coverage >= COVERAGE:
        coverage = COVERAGE
    model, prefix, names = pruned(model, coverage is not None), prefix.rstrip("_"), Names()
    targets, noise = Names(), model.intervals and model.intervals.noise
    columns = {names.claim(_identifier(each.name).upper()): each for each in model.encoding.inputs}
    used = {str(member.hidden) for member in model.members if len(member.sizes) > 2}
    facts: dict[str, Any] = {
        "p": prefix,
        "P": prefix.upper(),
        "file_name": file_name,
        "model": model,
        "columns": columns,
        "targets": {targets.claim(_identifier(name).upper()): name for name in model.task.names},
        "ranges": _ranges(model.encoding),
        "coverage": coverage,
        "ends": model.intervals.ends(coverage) if model.intervals and coverage else None,
        "noise": noise and noise.layers,
        "largest_log": LARGEST_LOG,
        "keys": [(name, *key) for name, each in columns.items() for key in _keys(each)],
        "classes": list(map(str, model.task.classes)) if model.task.decision == "argmax" else [],
        "networks": [standard_layers(model, m) for m in range(len(model.members))],
        "formulas": {
            n: a.c for n, a in ACTIVATIONS.items() if a.c and n in {*used, model.task.activation}
        },
        "widest": max(size for member in model.members for size in member.sizes[1:]),
        "real": "float" if always_float or float_is_enough(model) else "double",
        **_encoding(model.encoding, prefix),
    }
    facts |= _sizes(**facts)
    facts["needs_64_bits"] = facts["real"] == "double" or _outgrows_float(model)
    text = _TEMPLATES.get_template("model.h").render(facts)
    # The include guard has a hash of the content, so including a different model with the same
    # prefix is a compile error, and is not silently skipped.
    guard = f"{prefix.upper()}_{zlib.crc32(text.encode()):08X}_H"
    comment, code = text.split("*/\n", 1)
    whole = f"{comment}*/\n#ifndef {guard}\n#define {guard}\n{code}\n#endif\n"
    return Export(whole.encode(), _TEMPLATES.get_template("usage.txt").render(facts))


def _encoding(encoding: Encoding, prefix: str) -> dict[str, Any]:
    """A row of constants for each column, and the code of each formula."""
    missing, centre, scale, sentinels = encoding.scaling
    table = np.vstack([centre, scale, missing, sentinels])
    cells = [f"c[{n}]" for n in range(2, len(table))]
    levels = [
        (len(each.levels), each.position("")) if isinstance(each, CategoryInput) else (-1, -1)
        for each in encoding.inputs
    ]
    return {
        "scaling": table.T,
        "sentinel_places": range(2 + len(missing), len(table)),
        "levels": levels if max(levels)[0] >= 0 else [],
        "known": _written(blocks.known, "value", cells[: len(missing)]),
        "standardised": _written(
            blocks.standardised, "value", "c[0]", "c[1]", cells[len(missing) :]
        ),
        "groups": [
            (
                g,
                _written(
                    g.block.formula, g.block.reads, *(f"f->c[{n}]" for n in range(len(g.constants)))
                ),
            )
            for g in encoding.groups
        ],
        "grids": [(grid, part.start, _cell(grid, prefix)) for grid, part in encoding.grids],
    }


def _cell(grid: blocks.Means, prefix: str) -> tuple[list[str], str]:
    code = _Code(prefix)
    values = [Symbol(code, f"{prefix}_value(in, {axis.column})") for axis in grid.axes]
    places = [axis.place(code, value) for axis, value in zip(grid.axes, values, strict=True)]
    return code.lines, blocks.cell(grid.axes, places).name


def _ranges(encoding: Encoding) -> list[tuple[float, float, bool]]:
    """Each input's lowest and highest familiar value, and whether it may be missing."""
    found = []
    for n, each in enumerate(encoding.inputs):
        if isinstance(each, CategoryInput):
            lowest = -1.0 if n in encoding.open_ended else 0.0
            found.append((lowest, float(len(each.levels)), each.position("") >= 0))
        else:
            found.append((*(each.extent or (-np.inf, np.inf)), each.has_gaps))
    return found


def _keys(column: Input) -> list[tuple[str, int, bool]]:
    """Each text, its level, and whether case is ignored. C folds only ASCII letters by itself."""
    if not isinstance(column, CategoryInput):
        return []
    places = spellings(column)
    keys: dict[bytes, tuple[str, int, bool]] = {}
    for text, place in places.items():
        folds = all(places.get(other, -1) == place for other in (text.lower(), text.upper()))
        trims_to_it = text != text.strip(" \t\n\r") and places.get(text.strip(" \t\n\r")) == place
        if text and "\0" not in text and not trims_to_it:
            keys.setdefault(text.encode().lower() if folds else text.encode(), (text, place, folds))
    # Those with spaces of their own come first, since they match only before trimming.
    return sorted(keys.values(), key=lambda key: key[0] == key[0].strip())


def _sizes(model: Model, real: str, **facts: Any) -> dict[str, int]:
    """Bytes of constants and of arrays on the stack, where an int and a pointer take 4."""
    each = 4 if real == "float" else 8
    texts = [len(text.encode()) + 1 for text in [*facts["classes"], *(k[1] for k in facts["keys"])]]
    flash = each * sum(W.size + b.size for layers in facts["networks"] for W, b in layers)
    flash += 8 * (facts["scaling"].size + len(facts["levels"]))
    flash += sum(8 * (group.constants.size + len(group.places)) for group in model.encoding.groups)
    for grid, _ in model.encoding.grids:
        flash += 4 * (grid.features.size + grid.cells.size)
        flash += sum(8 * (len(axis.cuts) + 1) for axis in grid.axes if not axis.levels)
    flash += sum(texts) + 16 * len(facts["keys"]) + 4 * len(facts["classes"])
    if not model.task.decision:
        flash += 16 * model.task.outputs
    buffers = min(max(map(len, facts["networks"])), 2)
    stack = each * (model.encoding.width + buffers * facts["widest"])
    overlong = max(texts, default=0) > LONGEST_TEXT
    return {"flash": flash, "stack": stack, "buffers": buffers, "overlong": overlong}


def _outgrows_float(model: Model) -> bool:
    """Whether the raw values need more than the 32 bits that some compilers give a double."""
    pairs = [(each.centre, each.scale) for each in model.encoding.inputs]
    pairs += zip(*model.learned_task.scaling, strict=True)
    fits = all(abs(centre) / 20 < scale and 1e-30 < scale < 1e30 for centre, scale in pairs)
    return not fits or any(isinstance(block, blocks.Periodic) for block in model.encoding.blocks)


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
    if np.isnan(value):
        return "(double)NAN"
    if np.isinf(value):
        return "HUGE_VAL" if value > 0 else "-HUGE_VAL"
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
_TEMPLATES.globals.update(version=__version__, MOST_LISTED=MOST_LISTED, zip=zip)

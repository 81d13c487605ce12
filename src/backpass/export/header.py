"""The C99 header. The code is in templates/model.h, and its tables come from model/size.py."""

import json
import re
import textwrap
import unicodedata
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from backpass import __version__
from backpass.common.errors import InputError
from backpass.engine.activations import ACTIVATIONS
from backpass.export import precision
from backpass.export.parts import MOST_LISTED, Export, Names, Symbol
from backpass.model import blocks, size
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.link import LARGEST_LOG

LONGEST_TEXT = 4095  # bytes in a string literal, in C99
AVR_REACH = 2**16  # bytes of flash that a pointer can address
DTYPES = {"float": "float32", "double": "float64"}


class _Code:
    """Writes statements in one C type. It has the functions of NumPy that the formulas use."""

    def __init__(self, ctype: str, below: Mapping[tuple[float, ...], str] | None = None) -> None:
        self.ctype, self.lines, self._below = ctype, list[str](), below or {}
        self._f = "f" if ctype == "float" else ""

    def _text(self, value: Any) -> str:
        return value.name if isinstance(value, Symbol) else _number(value, self.ctype)

    def _kept(self, expression: str) -> Symbol:
        self.lines.append(f"const {self.ctype} t{len(self.lines)} = {expression};")
        return Symbol(self, f"t{len(self.lines) - 1}")

    def arithmetic(self, a: Symbol, operator: str, b: Any) -> str:
        return f"({a.name} {operator} {self._text(b)})"

    def equal(self, a: Symbol, b: Any) -> Symbol:
        return Symbol(self, self.arithmetic(a, "==", b))

    def where(self, *parts: Any) -> Symbol:
        return self._kept("{} ? {} : {}".format(*map(self._text, parts)))

    def clip(self, x: Symbol, low: Any, high: Any) -> Symbol:
        # Comparisons, since fmin and fmax are calls on a small chip.
        x, low, high = self._kept(x.name), self._text(low), self._text(high)
        return self._kept(f"{x.name} > {high} ? {high} : {x.name} > {low} ? {x.name} : {low}")

    def searchsorted(self, cuts: Sequence[float], x: Symbol) -> Symbol:
        return self._kept(self._below[tuple(cuts)].format(x.name) if cuts else "0")

    def isnan(self, x: Symbol) -> Symbol:
        return Symbol(self, f"isnan({x.name})")

    def __getattr__(self, function: str) -> Callable[[Symbol], Symbol]:
        """sqrt, sin and cos are in libm."""
        return lambda x: Symbol(self, f"{function}{self._f}({x.name})")


def _written(
    ctype: str, formula: Callable[..., Symbol], *arguments: str | list[str]
) -> tuple[list[str], str]:
    """A formula of these C expressions, as statements and a result."""
    code = _Code(ctype)
    symbols = [
        Symbol(code, a) if isinstance(a, str) else [Symbol(code, n) for n in a] for a in arguments
    ]
    result = formula(code, *symbols)
    return code.lines, result.name


class _Call:
    """The functions that take and give one C type, with their networks in the type `real`."""

    def __init__(self, model: Model, prefix: str, ctype: str, real: str, ends: size.Tables) -> None:
        self.prefix, self.ctype, self.real = prefix, ctype, real
        self.suffix = "_float" if ctype == "float" else ""
        own = size.tables(model, DTYPES[ctype], DTYPES[real])
        with np.errstate(over="ignore"):
            extra = {name: table.astype(DTYPES[ctype]) for name, table in ends.items()}
        self.tables = own | extra
        self.flash, self.interval_flash = (sum(t.nbytes for t in x.values()) for x in (own, extra))
        buffers = min(max(len(member.sizes) - 1 for member in model.members), 2)
        self.widest = max(units for member in model.members for units in member.sizes[1:])
        self.buffers = "ab"[:buffers]
        self.stack = np.dtype(DTYPES[real]).itemsize * (
            model.encoding.width + buffers * self.widest
        )

    def name(self, table: str) -> str:
        """It has the type in it, so that two calls share the tables that are the same."""
        return f"{self.prefix}_{_ctype(self.tables[table])}_{table}"

    def read(self, table: str, address: str) -> str:
        return f"{self.prefix}_read_{_ctype(self.tables[table])}({address})"

    def at(self, table: str, row: str, column: int | str = 0) -> str:
        """An expression for one entry of a table."""
        width = self.tables[table][0].size
        place = f"{row}" + (f" * {width}" if width > 1 else "") + (f" + {column}" if column else "")
        return self.read(table, f"&{self.name(table)}[{place}]")

    def row(self, table: str, row: str) -> list[str]:
        """An expression for each entry in a row. A table that would be empty is not there."""
        width = self.tables[table][0].size if table in self.tables else 0
        return [self.at(table, row, column) for column in range(width)]

    def formulas(self, encoding: Encoding) -> dict[str, Any]:
        """The code of each formula, as statements and a result."""
        sentinels = self.row("sentinels", "i")
        return {
            "known": _written(self.ctype, blocks.known, "value", self.row("missing", "i")),
            "z": _written(self.ctype, blocks.standardised, "value", "centre", "scale", sentinels),
            "groups": [
                _written(self.ctype, block.formula, block.reads, *(f"c{n}" for n in range(len(c))))
                for block, _, _, c in encoding.groups
            ],
            "grids": [self._cell(grid, encoding) for grid, _ in encoding.grids],
        }

    def _cell(self, grid: blocks.Means, encoding: Encoding) -> tuple[list[str], str]:
        p, s, used = self.prefix, self.suffix, size.used_inputs(encoding)
        below = {
            cuts: f"({self.ctype}){p}_below{s}({self.name(table)}, {len(cuts)}, {{}})"
            for cuts, table in size.cut_names(encoding).items()
        }
        code, whole, places = _Code(self.ctype, below), _Code("int32_t"), []
        for axis in grid.axes:
            value = Symbol(code, f"{p}_value{s}(in, {used.index(axis.column)})")
            # In whole numbers, since a grid can have more cells than a float can count.
            places.append(Symbol(whole, f"(int32_t){axis.place(code, value).name}"))
        return code.lines, blocks.cell(grid.axes, places).name


def header(
    model: Model, file_name: str, prefix: str | None, always_float: bool, coverage: float | None
) -> Export:
    if prefix is None:
        prefix = re.sub("^(?![a-z])", "model_", _identifier(Path(file_name).stem).lower())
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix):
        raise InputError(f"the prefix must be a letter, then letters, digits or _; not {prefix!r}")
    model, prefix = size.pruned(model, coverage is not None), prefix.rstrip("_")
    always_float = always_float or bool(model.training and model.training.recipe.max_bytes)
    real = "float" if always_float or precision.float_is_enough(model) else "double"
    float_error, ends = precision.float_error(model), _interval_tables(model, coverage)
    calls = [_Call(model, prefix, "double", real, ends)]
    if has_float := float_error <= precision.MOST_FLOAT_ERROR:
        calls.append(_Call(model, prefix, "float", "float", ends))

    names, targets = Names(), Names()
    tables = {call.name(name): table for call in calls for name, table in call.tables.items()}
    used = {str(member.hidden) for member in model.members if len(member.sizes) > 2}
    classes = list(map(str, model.task.classes)) if model.task.decision == "argmax" else []
    facts: dict[str, Any] = {
        "p": prefix,
        "P": prefix.upper(),
        "file_name": file_name,
        "model": model,
        "columns": {names.claim(_identifier(c.name).upper()): c for c in model.encoding.inputs},
        "used": size.used_inputs(model.encoding),
        "targets": {targets.claim(_identifier(name).upper()): name for name in model.task.names},
        "classes": classes,
        "name_bytes": max((len(name.encode()) + 1 for name in classes), default=0),
        "coverage": coverage,
        "activations": {
            n: a.c for n, a in ACTIVATIONS.items() if a.c and n in {*used, model.task.activation}
        },
        "calls": calls,
        "shown": calls[-1 if always_float else 0],
        "has_float": has_float,
        "float_error": float_error,
        "coarsest": precision.coarsest(model),
        "tables": tables,
        "overlong": any(t.size > LONGEST_TEXT for t in tables.values() if t.dtype.kind == "S"),
    }
    text = _TEMPLATES.get_template("model.h").render(facts)
    # The include guard has a hash of the content, so including a different model with the same
    # prefix is a compile error, and is not silently skipped.
    guard = f"{prefix.upper()}_{zlib.crc32(text.encode()):08X}_H"
    comment, code = text.split("*/\n", 1)
    whole = f"{comment}*/\n#ifndef {guard}\n#define {guard}\n{code}\n#endif\n"
    return Export(whole.encode(), _TEMPLATES.get_template("usage.txt").render(facts))


def _interval_tables(model: Model, coverage: float | None) -> size.Tables:
    if not (model.intervals and coverage):
        return {}
    found = {"ends": model.intervals.ends(coverage).T}
    if model.intervals.noise:
        (W, b), (V, c) = model.intervals.noise.layers
        found |= {"noise": np.column_stack([b, W, V.T]), "noise_biases": c}
    return found


def _identifier(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub("[^A-Za-z0-9]+", "_", plain)[:40].strip("_") or "column"


def _literal(text: bytes) -> str:
    """A string literal of UTF-8 bytes. The question mark is escaped because of trigraphs."""
    plain = set(range(32, 127)) - set(b'"\\?*')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text) + '"'


def _quoted(text: str) -> str:
    """For a comment: readable, on one line, and unable to end it or to begin another."""
    shown = "".join(c if c.isprintable() else "?" for c in json.dumps(text, ensure_ascii=False))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", shown)


def _ctype(table: NDArray[Any]) -> str:
    names = {"float32": "float", "float64": "double", "bytes8": "char"}
    return names.get(table.dtype.name, f"{table.dtype.name}_t")


def _number(value: float, ctype: str) -> str:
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
    if (ctype := _ctype(table)) == "char":
        *texts, last = table.tobytes().split(b"\0")[:-1]
        return "".join(f"\n    {_literal(t)}" for t in [*(t + b"\0" for t in texts), last]).strip()
    rows = [" ".join(f"{_number(v, ctype)}," for v in row) for row in np.atleast_2d(table)]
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
_TEMPLATES.filters.update(quoted=_quoted, number=_number, ctype=_ctype, initialiser=_initialiser)
_TEMPLATES.globals.update(
    version=__version__,
    MOST_LISTED=MOST_LISTED,
    LARGEST_LOG=LARGEST_LOG,
    AVR_REACH=AVR_REACH,
    zip=zip,
)

"""The C99 header. The code is in templates/model.h, and its tables come from model/size.py."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from backpass.engine.activations import ACTIVATIONS
from backpass.export import precision
from backpass.export.c_text import DTYPES, checked_prefix, identifier, number, rendered, type_name
from backpass.export.parts import Export, Names, Symbol
from backpass.model import blocks, size
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model

LONGEST_TEXT = 4095  # bytes in a string literal, in C99


class _Code:
    """Writes statements in one C type. It has the functions of NumPy that the formulas use."""

    def __init__(self, ctype: str, below: Mapping[tuple[float, ...], str] | None = None) -> None:
        self.ctype, self.lines, self._below = ctype, list[str](), below or {}
        self._f = "f" if ctype == "float" else ""

    def _text(self, value: Any) -> str:
        return value.name if isinstance(value, Symbol) else number(value, self.ctype)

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
        return f"{self.prefix}_{type_name(self.tables[table])}_{table}"

    def read(self, table: str, address: str) -> str:
        return f"{self.prefix}_read_{type_name(self.tables[table])}({address})"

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
        p, s, used = self.prefix, self.suffix, encoding.used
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
    model, prefix = size.pruned(model, coverage is not None), checked_prefix(prefix, file_name)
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
        "columns": {names.claim(identifier(c.name).upper()): c for c in model.encoding.inputs},
        "used": model.encoding.used,
        "targets": {targets.claim(identifier(name).upper()): name for name in model.task.names},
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
    return rendered("model.h", "usage.txt", facts)


def _interval_tables(model: Model, coverage: float | None) -> size.Tables:
    if not (model.intervals and coverage):
        return {}
    found = {"ends": model.intervals.ends(coverage).T}
    if model.intervals.bounds:
        found["bounds"] = model.intervals.limits.T
    if model.intervals.noise:
        (W, b), (V, c) = model.intervals.noise.layers
        found |= {"noise": np.column_stack([b, W, V.T]), "noise_biases": c}
    return found

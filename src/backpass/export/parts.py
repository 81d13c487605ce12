"""What the two formats have in common."""

import itertools
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from backpass.model.blocks import BASIC
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.inputs import CategoryInput
from backpass.tables.columns import Column

MOST_LISTED = 40  # inputs, in the text on how to call an export
_COMMON = ("", "NaN", "NA", "N/A", "<NA>", "None", "null", "?", "true", "false", "1", "0")


class Export(NamedTuple):
    content: bytes
    usage: str


class Symbol:
    """A value in the exported code. Arithmetic on it has `code` write that arithmetic out."""

    def __init__(self, code: Any, name: str) -> None:
        self.code, self.name = code, name

    def _with(self, operator: str, other: Any) -> Self:
        return type(self)(self.code, self.code.arithmetic(self, operator, other))

    def __add__(self, other: Any) -> Self:
        return self._with("+", other)

    def __sub__(self, other: Any) -> Self:
        return self._with("-", other)

    def __mul__(self, other: Any) -> Self:
        return self._with("*", other)

    def __neg__(self) -> Self:
        return self * -1.0

    def __rsub__(self, other: Any) -> Self:
        return (-self)._with("+", other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Self:
        return self._with("/", other)


def pruned(model: Model, intervals: bool) -> Model:
    """Without the members that have no share, and the blocks that nothing else takes."""
    model = model if intervals else replace(model, intervals=None)
    each = zip(model.members, model.shares, model.blocks, strict=True)
    members, shares, names = zip(*(member for member in each if member[1]), strict=True)
    wanted = {*itertools.chain(*names), *(BASIC if model.intervals else ())}
    used = [block for block in model.encoding.blocks if block.name() in wanted]
    encoding = Encoding(model.encoding.inputs, tuple(used))
    return replace(model, encoding=encoding, members=members, shares=shares, blocks=names)


def ordinary_rows(encoding: Encoding, rows: int) -> list[Column]:
    """Made-up rows, with every value within those of training."""
    random, columns = np.random.default_rng(0), []
    for each in encoding.inputs:
        if isinstance(each, CategoryInput):
            positions = random.integers(-1, len(each.levels), rows)
            columns.append(Column(each.name, each.kind, positions, each.levels))
        else:
            values = each.centre + each.scale * random.uniform(-1, 1, rows)
            columns.append(Column(each.name, each.kind, values.clip(*each.extent or (0, 0))))
    return columns


def spellings(category: CategoryInput) -> dict[str, int]:
    """Map text to level index, for every spelling seen in training and its common variants."""
    digits = [level for level in category.levels if level.isdecimal()]
    digits += [level.lstrip("0") or "0" for level in digits]
    seen = [*category.levels, *(text for text, _ in category.respellings)]
    forms = [*seen, *map(str.strip, seen), *_COMMON, *digits, *(f"{d}.0" for d in digits)]
    cases = (str, str.lower, str.upper, str.title, str.capitalize, str.casefold)
    places = {text: category.position(text) for case in cases for text in map(case, forms)}
    return {text: place for text, place in places.items() if place >= 0}


class Names(set[str]):
    def claim(self, wanted: str) -> str:
        """That name or, if it is taken, the first of name_2, name_3, ... that is not."""
        name, count = wanted, 1
        while name in self:
            count += 1
            name = f"{wanted}_{count}"
        self.add(name)
        return name

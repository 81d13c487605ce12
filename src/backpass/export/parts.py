"""What the two formats have in common."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backpass.model.encoding import CategoryCode, Encoding, NumberCode
from backpass.model.ensemble import Model
from backpass.tables.columns import Column

_COMMON = ("", "NaN", "NA", "N/A", "<NA>", "None", "null", "?", "true", "false", "1", "0")


class Export(NamedTuple):
    content: bytes
    usage: str


def pruned(model: Model) -> Model:
    """Without the members that have no share, and without ramps that no member then sees."""
    members, shares = zip(
        *(pair for pair in zip(model.members, model.shares, strict=True) if pair[1]), strict=True
    )
    codes = model.encoding.codes
    if all(member.sizes[0] == model.encoding.plain_width for member in members):
        codes = tuple(replace(c, knots=()) if isinstance(c, NumberCode) else c for c in codes)
    return replace(model, encoding=Encoding(codes), members=members, shares=shares)


def spellings(code: CategoryCode) -> dict[str, int]:
    """The levels' places, also under those of their usual other spellings that the model reads."""
    digits = [level for level in code.levels if level.isdecimal()]
    digits += [level.lstrip("0") or "0" for level in digits]
    forms = [*code.levels, *_COMMON, *digits, *(f"{d}.0" for d in digits)]
    cases = (str, str.lower, str.upper, str.title, str.capitalize, str.casefold)
    texts = tuple(dict.fromkeys(case(form) for case in cases for form in forms))
    places = code.positions(Column(code.name, code.kind, np.arange(len(texts)), texts))
    return {text: place for text, place in zip(texts, places.tolist(), strict=True) if place >= 0}


class Names(set[str]):
    def claim(self, wanted: str) -> str:
        """That name or, if it is taken, the first of name_2, name_3, ... that is not."""
        name, count = wanted, 1
        while name in self:
            count += 1
            name = f"{wanted}_{count}"
        self.add(name)
        return name

"""A model's constants, as the tables of its C header. So the bytes counted are those written."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from backpass.common.checks import Floats
from backpass.model import rounded
from backpass.model.blocks import BASIC
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.inputs import CategoryInput, Input

Tables = dict[str, NDArray[Any]]
_COMMON = ("", "NaN", "NA", "N/A", "<NA>", "None", "null", "?", "true", "false", "1", "0")


def constant_bytes(model: Model) -> int:
    """The bytes of the constants in the model's float C header, without intervals."""
    return sum(table.nbytes for table in tables(pruned(model, False)).values())


def tables(model: Model, values: str = "float32", weights: str = "float32") -> Tables:
    """Every table by name, with those types for raw values and for the networks' weights."""
    found = _inputs(model.encoding) | _features(model.encoding) | _outputs(model)
    with np.errstate(over="ignore"):
        found = {n: t.astype(values) if t.dtype == float else t for n, t in found.items()}
        for m in range(len(model.members)):
            for n, (W, b) in enumerate(standard_layers(model, m)):
                found[f"net{m + 1}_layer{n + 1}"] = np.column_stack([b, W]).astype(weights)
    return {name: table for name, table in found.items() if table.size}


def pruned(model: Model, intervals: bool) -> Model:
    """Without the members that have no share, and the blocks that nothing else takes."""
    model = model if intervals else replace(model, intervals=None)
    each = zip(model.members, model.shares, model.blocks, strict=True)
    members, shares, names = zip(*(member for member in each if member[1]), strict=True)
    wanted = {*itertools.chain(*names), *(BASIC if model.intervals else ())}
    used = [block for block in model.encoding.blocks if block.name() in wanted]
    encoding = Encoding(model.encoding.inputs, tuple(used))
    return replace(model, encoding=encoding, members=members, shares=shares, blocks=names)


def standard_layers(model: Model, m: int) -> list[tuple[Floats, Floats]]:
    """Member m's layers, on a prefix of the features, with the target's scaling taken out."""
    own = model.encoding.features_of(model.blocks[m])
    return rounded.standard_layers(model.members[m], own, model.learned_task)


def cut_names(encoding: Encoding) -> dict[tuple[float, ...], str]:
    """The table for each axis's cuts, which grids share."""
    cuts = dict.fromkeys(axis.cuts for grid, _ in encoding.grids for axis in grid.axes)
    return {each: f"cuts{n + 1}" for n, each in enumerate(filter(None, cuts))}


def spellings(category: CategoryInput) -> dict[str, int]:
    """Map text to level index, for every spelling seen in training and its common variants."""
    digits = [level for level in category.levels if level.isdecimal()]
    digits += [level.lstrip("0") or "0" for level in digits]
    seen = [*category.levels, *(text for text, _ in category.respellings)]
    forms = [*seen, *map(str.strip, seen), *_COMMON, *digits, *(f"{d}.0" for d in digits)]
    cases = (str, str.lower, str.upper, str.title, str.capitalize, str.casefold)
    places = {text: category.position(text) for case in cases for text in map(case, forms)}
    return {text: place for text, place in places.items() if place >= 0}


def _inputs(encoding: Encoding) -> Tables:
    used = encoding.used
    own = Encoding(tuple(encoding.inputs[n] for n in used), ())
    missing, centre, scale, sentinels = own.scaling
    ranges: list[tuple[float, ...]] = []
    levels = []
    for n, each in zip(used, own.inputs, strict=True):
        if isinstance(each, CategoryInput):
            blank = each.position("")
            ranges.append((-(n in encoding.open_ended), len(each.levels), blank >= 0))
            levels.append((len(each.levels), blank))
        else:
            ranges.append((*(each.extent or (-np.inf, np.inf)), each.has_gaps))
            levels.append((-1, -1))
    keys = [(n, *key) for n in used for key in _keys(encoding.inputs[n])]
    return {
        "used": _whole(used if len(used) < len(encoding.inputs) else []),
        "scaling": np.column_stack([centre, scale]),
        "missing": missing.T,
        "sentinels": sentinels.T,
        "ranges": np.array(ranges, float)[:, :2],
        "gaps": _whole([gaps for *_, gaps in ranges]),
        "levels": _whole(levels if max(levels)[0] >= 0 else []),
        "keys": _whole([(n, level, folds) for n, _, level, folds in keys]),
        "spellings": _text(text for _, text, _, _ in keys),
    }


def _features(encoding: Encoding) -> Tables:
    found: Tables = {name: np.array(cuts, float) for cuts, name in cut_names(encoding).items()}
    for block, places, columns, constants in encoding.groups:
        rows = np.searchsorted(encoding.used, columns)
        found[f"{block.name()}_places"] = _whole(np.column_stack([rows, places]))
        found[f"{block.name()}_constants"] = constants.T
    for n, (grid, _) in enumerate(encoding.grids):
        found[f"grid{n + 1}_cells"] = _whole(grid.cells)
        found[f"grid{n + 1}_means"] = grid.features.astype("float32")
    return found


def _outputs(model: Model) -> Tables:
    if model.task.decision:
        named = model.task.decision == "argmax"
        return {"classes": _text(map(str, model.task.classes if named else ()))}
    found: Tables = {"targets": np.column_stack(model.learned_task.scaling).astype(float)}
    if model.link and any(model.link.logs):
        found |= {"logs": _whole(model.link.logs), "shifts": np.array(model.link.shifts, float)}
        found["ceilings"] = np.array(model.link.ceilings, float)
    if model.link and any(model.link.floors):
        found["floors"] = _whole(model.link.floors)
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


def _whole(numbers: ArrayLike) -> NDArray[Any]:
    """In the narrowest signed type that holds them."""
    table = np.asarray(numbers, np.int32)
    return table.astype(np.min_scalar_type(-1 - int(table.max(initial=0))))


def _text(texts: Iterable[str]) -> NDArray[Any]:
    """C strings, end to end."""
    ended = (text.encode().partition(b"\0")[0] + b"\0" for text in texts)
    return np.frombuffer(b"".join(ended), "S1")

"""The model file: versioned JSON that holds data only. docs/model-file.md describes it."""

import base64
import dataclasses
import json
import math
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from backpass.common import checks
from backpass.common.errors import InputError
from backpass.common.files import write_atomically
from backpass.engine.workspace import Architecture
from backpass.model.encoding import CategoryCode, Code, Encoding, NumberCode
from backpass.model.ensemble import Model
from backpass.model.features import FARTHEST
from backpass.model.targets import MOST_CLASSES, Target, Task
from backpass.network import MOST_WEIGHTS, Network
from backpass.tables.columns import MOST_COLUMNS, Kind

FORMAT, VERSION = "backpass model", 1
MOST_PER_COLUMN = 1_000  # levels, knots or periods
LONGEST_STR = 1_000  # an array of str gives every label the room of the longest
FINEST = 1e-9  # of a period, or of a step between knots
_CLASS_TYPES = {"bool", "str", "object", "float16", "float32", "float64"}
_CLASS_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_CLASS_TYPES |= {f"datetime64[{unit}]" for unit in ("Y", "M", "D", "h", "m", "s", "ms", "us", "ns")}

T = TypeVar("T")


def save(model: Model, path: Path) -> None:
    write_atomically(path, text(model))


def text(model: Model) -> str:
    """The file's content, which is all ASCII."""
    target = model.target
    content = {
        "named": model.named,
        "columns": [dataclasses.asdict(code) for code in model.encoding.codes],
        "target": {
            "task": target.task,
            "name": target.name,
            "flat": target.flat,
            **_plain_classes(target.classes),
            "centre": target.centre.tolist(),
            "scale": target.scale.tolist(),
        },
        "members": [
            {
                "share": share,
                "sizes": member.sizes,
                "hidden": str(member.hidden),
                "weights": base64.b64encode(member.weights.astype("<f8").tobytes()).decode(),
            }
            for share, member in zip(model.shares, model.members, strict=True)
        ],
    }
    try:  # better now than when the file is all that is left
        _model(content)
        _require(all(m.output == target.output for m in model.members), "its output does not fit")
    except (ValueError, TypeError) as error:
        raise InputError(f"a model file cannot hold this model: {error}") from None
    whole = {"format": FORMAT, "version": VERSION, "crc32": _checksum(content), "model": content}
    return json.dumps(whole, indent=1) + "\n"


def load(path: Path) -> Model:
    with path.open("rb") as file:
        if FORMAT.encode() not in (content := file.read(200)).replace(b"\0", b""):  # UTF-16 too
            raise InputError(f"{path} is not a backpass model file")
        content += file.read()
    try:
        whole = json.loads(content)
        checks.choice("format", whole["format"], [FORMAT])
        checks.whole("version", version := whole["version"])
        if version <= VERSION:
            _require(whole["crc32"] == _checksum(whole["model"]), "its checksum does not match")
            return _model(whole["model"])
    except KeyError as key:
        raise InputError(f"{path} is damaged: it has no {key}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged or cut short: {error!s:.200}") from None
    raise InputError(
        f"{path} has format version {version}, and this backpass reads up to {VERSION}; upgrade it"
    )


def _checksum(content: Any) -> int:
    """Of the values, so that line ends, indentation, the order of keys and 1 for 1.0 are free."""
    values = json.loads(json.dumps(content), parse_int=float)
    return zlib.crc32(json.dumps(values, allow_nan=False, sort_keys=True).encode())


def _plain_classes(classes: NDArray[Any]) -> dict[str, Any]:
    values = classes.astype(str) if classes.dtype.kind == "M" else classes
    labels = [label.item() if isinstance(label, np.generic) else label for label in values.tolist()]
    name = classes.dtype.name
    if classes.dtype.kind in "UT":
        name = "str" if max(map(len, labels)) <= LONGEST_STR else "object"
    return {"classes": labels, "class_type": name}


def _model(content: Any) -> Model:
    encoding = Encoding(tuple(map(_code, _list(content, "columns", 1, MOST_COLUMNS))))
    target, told = _target(content["target"]), _list(content, "members", 1)
    members = tuple(_network(member, target.output) for member in told)
    shares = tuple(_real(member["share"]) for member in told)
    outputs = {Task.REGRESSION: len(target.scale), Task.CLASSIFICATION: len(target.classes)}
    count = outputs.get(target.task, members[0].sizes[-1])
    for inputs, *_, last in (member.sizes for member in members):
        _require(inputs in (encoding.plain_width, encoding.width), "a network misfits the columns")
        _require(last == count, "a network misfits the target")
    _require(abs(sum(shares) - 1) < 1e-9 and min(shares) >= 0, "the shares do not sum to 1")
    return Model(encoding, target, members, shares, _typed(content["named"], bool))


def _target(told: Any) -> Target:
    task, flat, classes = Task(told["task"]), _typed(told["flat"], bool), _classes(told)
    centre, scale = (np.array(_reals(told, key, 1, math.inf)) for key in ("centre", "scale"))
    _require(len(centre) == len(scale) and scale.min() > 0, "the target's scale is not positive")
    unscaled = (centre.tolist(), scale.tolist()) == ([0], [1])
    consistent = {
        Task.REGRESSION: len(scale) == 1 or not flat,
        Task.CLASSIFICATION: unscaled and flat,
        Task.MULTILABEL: unscaled and not flat and len(classes) == 2,
    }
    _require(consistent[task], f"the target does not suit {task}")
    return Target(task, _typed(told["name"], str), flat, classes, centre, scale)


def _classes(told: Any) -> NDArray[Any]:
    labels, name = _list(told, "classes", 0, MOST_CLASSES), told["class_type"]
    for label in labels:
        _require(
            isinstance(label, str | int | float), f"the label {label!r} is not text or a number"
        )
        _require(name != "str" or len(_typed(label, str)) <= LONGEST_STR, "a label is too long")
    _require(name in _CLASS_TYPES, f"labels cannot be of type {name}")
    with np.errstate(over="ignore"):
        classes = np.array(labels, name)
    kept = not labels or _plain_classes(classes)["classes"] == labels
    _require(kept and len(set(labels)) == len(labels), f"the classes are not distinct {name}")
    return classes


def _code(told: Any) -> Code:
    name, kind = _typed(told["name"], str), Kind(told["kind"])
    if kind == Kind.CATEGORY:
        levels = tuple(_typed(level, str) for level in _list(told, "levels", 0, MOST_PER_COLUMN))
        shares = _reals(told, "shares", len(levels), len(levels))
        _require(len(set(levels)) == len(levels), f"{name} has a level twice")
        _require(all(0 <= share <= 1 for share in shares), f"{name} has a share outside 0 to 1")
        return CategoryCode(name, levels, shares)
    centre, scale = _real(told["centre"]), _real(told["scale"])
    periods, knots = _reals(told, "periods"), _reals(told, "knots")
    _require(all(abs(knot) <= FARTHEST for knot in knots), f"{name} has a knot out of range")
    steps = [*periods, *np.diff(knots)]
    _require(scale > 0 and min(steps, default=1) > FINEST, f"{name} has a scale or step of nothing")
    clipped, flagged = (_typed(told[key], bool) for key in ("clipped", "flagged"))
    spelling, extent = _typed(told["spelling"], str), _reals(told, "extent", 0, 2)
    _require(len(extent) != 1, f"{name} has an extent with one end")
    return NumberCode(name, kind, centre, scale, clipped, flagged, periods, knots, spelling, extent)


def _network(told: Any, output: str) -> Network:
    sizes = _list(told, "sizes", 2)
    for size in sizes:
        checks.whole("a layer's size", size)
    weights = np.frombuffer(base64.b64decode(told["weights"], validate=True), "<f8")
    shape = Architecture(tuple(sizes), (), weights.dtype)
    _require(shape.size == len(weights) <= MOST_WEIGHTS, "the weights do not fill the layers")
    return Network(shape.split(weights), told["hidden"], output)


def _list(told: Any, key: str, least: int, most: float = math.inf) -> list[Any]:
    _require(isinstance(values := told[key], list | tuple), f"{key} is not a list")
    _require(least <= len(values) <= most, f"{key} has {len(values):,} entries")
    return list(values)


def _reals(told: Any, key: str, least: int = 0, most: float = MOST_PER_COLUMN) -> tuple[float, ...]:
    return tuple(map(_real, _list(told, key, least, most)))


def _real(value: Any) -> float:
    _require(math.isfinite(value), "a number is not finite")
    return float(value)


def _typed(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is not a {kind.__name__}")
    return value


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise InputError(otherwise)

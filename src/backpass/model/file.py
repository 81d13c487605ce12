"""The model file: versioned JSON that holds data only. docs/model-file.md describes it."""

import base64
import dataclasses
import json
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from backpass import checks
from backpass.engine.workspace import Architecture
from backpass.files import write_atomically
from backpass.model.encoding import CategoryCode, Code, Encoding, NumberCode
from backpass.model.ensemble import Model
from backpass.model.targets import Target, Task
from backpass.network import Network
from backpass.tables.columns import Kind

FORMAT, VERSION = "backpass model", 1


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
            "classes": _plain_labels(target.classes),
            "class_dtype": target.classes.dtype.str,
            "centre": target.centre.tolist(),
            "scale": target.scale.tolist(),
        },
        "members": [
            {
                "share": share,
                "sizes": member.sizes,
                "hidden": member.hidden,
                "weights": base64.b64encode(member.weights.astype("<f8").tobytes()).decode(),
            }
            for share, member in zip(model.shares, model.members, strict=True)
        ],
    }
    whole = {"format": FORMAT, "version": VERSION, "crc32": _checksum(content), "model": content}
    return json.dumps(whole, allow_nan=False, indent=1) + "\n"


def load(path: Path) -> Model:
    with path.open("rb") as file:
        if FORMAT.encode() not in (content := file.read(200)):
            raise ValueError(f"{path} is not a backpass model file")
        content += file.read()
    try:
        whole = json.loads(content)
        if (version := whole["version"]) <= VERSION:
            _require(whole["crc32"] == _checksum(whole["model"]), "its checksum does not match")
            return _model(whole["model"])
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or cut short ({error})") from None
    raise ValueError(
        f"{path} has format version {version}, and this backpass reads up to {VERSION}; upgrade it"
    )


def _checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content, allow_nan=False, sort_keys=True).encode())


def _plain_labels(classes: Any) -> list[Any]:
    values = classes.astype(str) if classes.dtype.kind == "M" else classes
    labels = [label.item() if isinstance(label, np.generic) else label for label in values.tolist()]
    for label in labels:
        if not isinstance(label, str | int | float):
            raise ValueError(f"a model file cannot hold the label {label!r}; use text or numbers")
    return labels


def _model(content: Any) -> Model:
    encoding = Encoding(tuple(map(_code, content["columns"])))
    told = content["target"]
    dtype = np.dtype(told["class_dtype"])
    _require(dtype.kind in "biufUOM" and dtype.itemsize < 2**16, "its classes have no plain type")
    target = Target(
        Task(told["task"]),
        str(told["name"]),
        bool(told["flat"]),
        np.array(told["classes"], dtype),
        np.array(_reals(told["centre"])),
        np.array(_reals(told["scale"])),
    )
    members = tuple(_network(member, target.output) for member in content["members"])
    shares = _reals([member["share"] for member in content["members"]])
    outputs = {Task.REGRESSION: len(target.scale), Task.CLASSIFICATION: len(target.classes)}
    for member in members:
        _require(member.sizes[0] in (encoding.plain_width, encoding.width), "its inputs differ")
        _require(
            member.sizes[-1] == outputs.get(target.task, members[0].sizes[-1]), "outputs differ"
        )
    _require(bool(encoding.codes), "it has no columns")
    _require(abs(sum(shares) - 1) < 1e-9 and min(shares) >= 0, "its shares do not sum to 1")
    return Model(encoding, target, members, shares, bool(content["named"]))


def _code(told: Any) -> Code:
    name, kind = str(told["name"]), Kind(told["kind"])
    if kind == Kind.CATEGORY:
        _require(len(told["levels"]) == len(told["shares"]), f"{name}'s shares miss its levels")
        return CategoryCode(name, tuple(map(str, told["levels"])), _reals(told["shares"]))
    (centre, scale), knots = _reals([told["centre"], told["scale"]]), _reals(told["knots"])
    periods = _reals(told["periods"])
    _require(
        min([scale, *periods, *np.diff(knots)]) > 0, f"{name} has a scale that is not positive"
    )
    clipped, flagged, spelling = bool(told["clipped"]), bool(told["flagged"]), str(told["spelling"])
    return NumberCode(name, kind, centre, scale, clipped, flagged, periods, knots, spelling)


def _network(told: Any, output: str) -> Network:
    weights = np.frombuffer(base64.b64decode(told["weights"], validate=True), "<f8")
    sizes = told["sizes"]
    for size in sizes:
        checks.whole("a layer's size", size)
    shape = Architecture(tuple(sizes), (), weights.dtype)
    _require(shape.size == len(weights), "its weights do not fill its layers")
    return Network(shape.split(weights), told["hidden"], output)


def _reals(values: Any) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    _require(all(map(math.isfinite, numbers)), "it holds a number that is not finite")
    return numbers


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)

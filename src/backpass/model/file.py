"""The model file: versioned JSON that holds data only. docs/model-file.md describes it."""

import json
import re
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from backpass.common import files
from backpass.common.errors import InputError
from backpass.engine.architecture import Architecture
from backpass.model import format_1
from backpass.model.class_labels import plain_labels
from backpass.model.ensemble import Model
from backpass.network import Network

FORMAT, VERSION = "backpass model", 2
_LABEL_TYPES = re.compile(r"bool|str|object|float(16|32|64)|u?int(8|16|32|64)|datetime64\[\w\w?\]")


class _Envelope(Struct):
    format: str
    version: Annotated[int, Meta(ge=1)]
    crc32: int = 0
    model: Any = None


class _Array(Struct):
    shape: tuple[Annotated[int, Meta(ge=0)], ...]
    values: bytes
    dtype: Literal["<f8", "<f4", "<i8"] = "<f8"


class _Network(Struct):
    sizes: Annotated[tuple[Annotated[int, Meta(ge=1)], ...], Meta(min_length=2)]
    hidden: str
    output: str
    weights: bytes


def save(model: Model, path: Path) -> None:
    files.write_atomically(path, text(model))


def text(model: Model) -> str:
    """The file's content, which is all ASCII."""
    content = to_plain(model)
    try:  # check that it loads, while the model is still in memory
        _check_labels(from_plain(content))
        checksum = _checksum(content)
    except (ValueError, TypeError) as error:
        raise InputError(f"a model file cannot hold this model: {error}") from None
    whole = {"format": FORMAT, "version": VERSION, "crc32": checksum, "model": content}
    return json.dumps(whole, indent=1) + "\n"


def is_model(path: Path) -> bool:
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(200).replace(b"\0", b"")  # UTF-16 too


def load(path: Path) -> Model:
    with path.open("rb") as file:  # read once, since it may be a pipe
        if FORMAT.encode() not in (content := file.read(200)).replace(b"\0", b""):
            raise InputError(f"{path} is not a backpass model file")
        content += file.read()
    try:
        whole = msgspec.convert(json.loads(content), _Envelope)
        if whole.version <= VERSION:
            if whole.format != FORMAT or whole.crc32 != _checksum(whole.model):
                raise InputError("its checksum does not match")
            model = from_plain(whole.model if whole.version > 1 else format_1.upgraded(whole.model))
            return _check_labels(model)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        newer = (
            ", or from a newer backpass"
            if re.search("unknown field|Invalid value", str(error))
            else ""
        )
        raise InputError(f"{path} is damaged or cut short{newer}: {error!s:.200}") from None
    raise InputError(
        f"{path} has format version {whole.version}, and this backpass reads up to {VERSION}; "
        "upgrade it"
    )


def to_plain(model: Model) -> dict[str, Any]:
    """Dicts, lists, numbers and text. Only the labels keep their own types."""
    content: dict[str, Any] = msgspec.to_builtins(model, enc_hook=_encoded)
    if model.task.decision:
        content["task"]["labels"] = plain_labels(model.task.classes)[0]
    return content


def from_plain(content: Any) -> Model:
    return msgspec.convert(content, Model, dec_hook=_decoded)


def _encoded(value: Any) -> Any:
    if isinstance(value, Network):
        weights = value.weights.astype("<f8").tobytes()
        return _Network(value.sizes, str(value.hidden), str(value.output), weights)
    if isinstance(value, np.ndarray):
        dtype: Any = value.dtype.newbyteorder("<").str
        return _Array(value.shape, value.astype(dtype).tobytes(), dtype)
    return value.item() if isinstance(value, np.generic) else str(value)


def _decoded(kind: Any, content: Any) -> Any:
    if kind is Network:
        saved = msgspec.convert(content, _Network)
        weights = np.frombuffer(saved.weights, "<f8")
        shape = Architecture(saved.sizes, (), weights.dtype)
        if shape.size != len(weights):
            raise InputError("the weights do not fill the layers")
        return Network(shape.split(weights), saved.hidden, saved.output)
    array = msgspec.convert(content, _Array)
    return np.frombuffer(array.values, array.dtype).reshape(array.shape)


def _check_labels(model: Model) -> Model:
    if labels := getattr(model.task, "labels", ()):
        plain = all(isinstance(label, str | int | float) for label in labels)
        if not plain or not _LABEL_TYPES.fullmatch(kind := getattr(model.task, "label_type", "")):
            raise InputError("the labels are not text, numbers or NumPy's dates")
        with np.errstate(over="ignore"):
            if plain_labels(model.task.classes)[0] != labels or len(set(labels)) < len(labels):
                raise InputError(f"the classes are not distinct {kind}")
    return model


def _checksum(content: Any) -> int:
    """CRC-32 of the parsed values, so whitespace, key order and 1 versus 1.0 do not matter."""
    values = json.loads(json.dumps(content), parse_int=float)
    return zlib.crc32(json.dumps(values, allow_nan=False, sort_keys=True).encode())

"""The weights of a network with one hidden layer and one output, as a student would type them."""

import json
import re
from pathlib import Path

import numpy as np

from backpass.common import files
from backpass.common.errors import InputError
from backpass.common.text import listed
from backpass.network import Network
from backpass.training.tracing import Layers

MOST_BYTES, LARGEST = 2_000_000, 1e30
PARTS = {
    "hidden weights": r"hidden[ _-]*(?:layer[ _]*)?weights?|w_?1|w_?ji",
    "hidden biases": r"hidden[ _-]*(?:layer[ _]*)?bias(?:es)?|b_?1",
    "output weights": r"output[ _-]*(?:layer[ _]*)?weights?|w_?2|w_?kj",
    "output bias": r"output[ _-]*(?:layer[ _]*)?bias(?:es)?|b_?2",
}
_ANY_LABEL = rf"\b({'|'.join(PARTS.values())})\b"
_VALUE = re.compile(r"\d|\b(nan|inf|infinity|null|none|n/a)\b|^\?$", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_ARITHMETIC = re.compile(r"\b(?!(as)?array|tensor|matrix|c\()\w+\(.*\d.*|[\d\])] *[*/] *[\w.\[(].*")
EXAMPLE = """Write them like this, with a row for each hidden unit and points in decimals:
  hidden weights:  0.5  0.4
                  -0.3 -0.6
  hidden biases:   0.2  0.1
  output weights:  0.7  0.3
  output bias:    -0.2"""

Rows = list[list[float]]


def text(network: Network, title: str) -> str:
    """The weights in the form that `read` accepts, at full precision."""
    arrays = [np.atleast_2d(part) for layer in network.layers for part in layer]
    lines = [f"# {title}", "# The hidden weights have a row for each hidden unit."]
    for label, array in zip(PARTS, arrays, strict=True):
        lines += [f"{label}:", *("  " + "  ".join(map(repr, row)) for row in array.tolist())]
    return "\n".join(lines) + "\n"


def read(path: Path) -> Layers:
    """Four labelled parts in any order, the same parts in order without labels, or JSON."""
    content = _read_text(path)
    # A comment that holds only a label counts as that label. Other comments are dropped.
    content = re.sub(rf"(?im)^[ \t]*[#%]+[ \t]*{_ANY_LABEL}[ :]*$", r"\1", content)
    content = re.sub(r"(#|%|//).*", "", content)
    try:
        parts = _from_json(content) or _labelled(content) or _unlabelled(content)
        return _layers(*parts)
    except InputError as error:
        raise InputError(f"{path}: {error}.\n{EXAMPLE}") from None


def _read_text(path: Path) -> str:
    """The file's text, with plain line ends and minus signs."""
    try:
        with path.open("rb") as file, files.as_text(file) as decoded:
            text = decoded.read(MOST_BYTES + 1)
    except InputError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB")
    return re.sub("[−–—‐‑]", "-", text)


def _from_json(content: str) -> list[Rows] | None:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return None
    match value:
        case [[list() as W1, b1], [list() as W2, b2]]:
            return [_rows(json.dumps(part), "JSON") for part in (W1, b1, W2, b2)]
        case dict() if _labelled(content):
            return None
    raise InputError("JSON must be [[W, b], [W, b]], as under initial_layers in the --json output")


def _labelled(content: str) -> list[Rows] | None:
    _title, *pieces = re.split(_ANY_LABEL, content, flags=re.IGNORECASE)
    if not pieces:
        return None
    parts: dict[str, Rows] = {name: [] for name in PARTS}
    for label, numbers in zip(pieces[::2], pieces[1::2], strict=True):
        name = next(name for name in PARTS if re.fullmatch(PARTS[name], label, re.IGNORECASE))
        rows = _rows(numbers, name)
        if rows and parts[name]:
            raise InputError(f"it has the {name} twice")
        parts[name] += rows
    if missing := [name for name, rows in parts.items() if not rows]:
        raise InputError(f"it has no {' and no '.join(missing)}")
    return list(parts.values())


def _unlabelled(content: str) -> list[Rows]:
    rows = _rows(content, "the weights")
    if len(rows) < 4 or len(rows[-1]) != 1:
        raise InputError("it does not say which numbers are weights and which are biases")
    return [rows[:-3], *([row] for row in rows[-3:])]


def _rows(numbers: str, place: str) -> Rows:
    """Numbers by row. Words without digits, such as `np.array`, are ignored."""
    numbers = re.sub(r"(?<!\w)-[ \t]+(?=[\d.])", "-", numbers)
    if re.search(r"[\])]\s*(\.T\b|'(?!\w))", numbers):
        raise InputError(f"{place}: write the numbers out without transposing them")
    if expression := _ARITHMETIC.search(numbers):
        raise InputError(f"{place}: write the numbers out, in place of {expression[0]!r}")
    lines = (re.findall(r"""[^\s,:=\[(){}"]+""", line) for line in re.split(r"[\n;\]]", numbers))
    rows = [[_number(w, place) for w in words if _VALUE.search(w)] for words in lines]
    return [row for row in rows if row]


def _number(word: str, place: str) -> float:
    if not _NUMBER.fullmatch(word):
        raise InputError(f"{place}: {word[:40]!r} is not a number")
    if abs(value := float(word)) > LARGEST:
        raise InputError(f"{place}: {word[:40]} is larger than the limit of {LARGEST:g}")
    return value


def _layers(*parts: Rows) -> Layers:
    W1, b1, W2, b2 = (np.array([value for row in rows for value in row]) for rows in parts)
    units, lengths = len(b1), [len(row) for row in parts[0]]
    if len(b2) != 1:
        raise InputError(f"there must be one output bias, not {len(b2)}")
    if len(W2) != units or not units:
        raise InputError(f"there are {units} hidden biases but {len(W2)} output weights")
    if len(W1) % units or len(lengths) not in (1, units) or len(set(lengths)) > 1:
        raise InputError(
            f"{units} hidden units need {units} equal rows of hidden weights, "
            f"not rows of {listed([str(length) for length in lengths], most=10)}"
        )
    return [(W1.reshape(units, -1), b1), (W2.reshape(1, units), b2)]

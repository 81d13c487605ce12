"""The weights of a network with one hidden layer, as a student would type them."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from backpass.common import files
from backpass.common.errors import InputError
from backpass.common.text import count, listed
from backpass.network import Network
from backpass.training.tracing import Layers

MOST_BYTES, LARGEST = 2_000_000, 1e30
PARTS = {
    "hidden weights": r"hidden[ _-]*(?:layer[ _]*)?weights?|w_?1|w_?ji|theta_?1",
    "hidden biases": r"hidden[ _-]*(?:layer[ _]*)?bias(?:es)?|b_?1",
    "output weights": r"output[ _-]*(?:layer[ _]*)?weights?|w_?2|w_?kj|theta_?2",
    "output bias": r"output[ _-]*(?:layer[ _]*)?bias(?:es)?|b_?2",
}
_ANY_LABEL = rf"\b({'|'.join(PARTS.values())})\b"
_VALUE = re.compile(r"\d|\b(nan|inf|infinity|null|none|n/a)\b|^\?$", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_ARITHMETIC = re.compile(r"\b(?!(as)?array|tensor|matrix|c\()\w+\(.*\d.*|[\d\])] *[*/] *[\w.\[(].*")
# Such as "bias last" or "the first column is the bias", but not "biases in the last epoch".
_LINK = r"(?:[ :=-]|\b(?:is|are|comes?|go(?:es)?|holds?|has|contains?|in|as|the)\b){1,12}"
_BIAS_PLACE = re.compile(
    rf"\bbias(?:es)?{_LINK}(first|last)\b(?! *(?!col|in\b|number|entry)[a-z])"
    rf"|\b(first|last) (?:col(?:umn)?|number|entry){_LINK}bias",
    re.IGNORECASE,
)
EXAMPLE = """Write them like this, with a row for each hidden unit and points in decimals:
  hidden weights:  0.5  0.4
                  -0.3 -0.6
  hidden biases:   0.2  0.1
  output weights:  0.7  0.3
  output bias:    -0.2
or with the bias first in each row:
  W1 = [0.2 0.5 0.4; 0.1 -0.3 -0.6]
  W2 = [-0.2 0.7 0.3]"""

Rows = list[list[float]]


def text(network: Network, title: str) -> str:
    """The weights in the form that `read` accepts, at full precision."""
    arrays = [np.atleast_2d(part) for layer in network.layers for part in layer]
    lines = [f"# {title}", "# The hidden weights have a row for each hidden unit."]
    for label, array in zip(PARTS, arrays, strict=True):
        lines += [f"{label}:", *("  " + "  ".join(map(repr, row)) for row in array.tolist())]
    return "\n".join(lines) + "\n"


def read(
    path: Path, tell: Callable[[str], object] = lambda note: None, by_column: bool = False
) -> Layers:
    """Four labelled parts in any order, the same parts in order without labels, or JSON.

    Or two matrices that hold the biases too. They come first in each row, unless the file says
    "bias last". If it says neither, `tell` is given a sentence that says how it was read.

    With `by_column`, a matrix may have a column for each unit. Its numbers keep their order, so
    that the checker can name the mistake.
    """
    content = _read_text(path)
    places = {(before or after).lower() for before, after in _BIAS_PLACE.findall(content)}
    # A comment that holds only a label counts as that label. Other comments are dropped.
    content = re.sub(rf"(?im)^[ \t]*[#%]+[ \t]*{_ANY_LABEL}[ :]*$", r"\1", content)
    content = re.sub(r"(#|%|//).*", "", content)
    try:
        parts = _from_json(content) or _labelled(content) or _unlabelled(content, bool(places))
        if len(parts) == len(PARTS):
            return _layers(parts, by_column)
        if len(places) > 1:
            raise InputError("it says both that the bias is first and that it is last")
        place = next(iter(places), "first")
        layers = _split_biases(parts[0], parts[1], place, by_column)
    except InputError as error:
        raise InputError(f"{path}: {error}.\n{EXAMPLE}") from None
    if not places:
        tell(
            f"{path}: the first number of each row is read as that unit's bias. "
            "If it is the last, add the line: % bias last"
        )
    return layers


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
    except ValueError, RecursionError:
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
    missing = [name for name, rows in parts.items() if not rows]
    if missing == ["hidden biases", "output bias"]:
        return [parts["hidden weights"], parts["output weights"]]
    if missing:
        raise InputError(f"it has no {' and no '.join(missing)}")
    return list(parts.values())


def _unlabelled(content: str, says_where_biases_are: bool) -> list[Rows]:
    rows = _rows(content, "the weights")
    if len(rows) >= 4 and len(rows[-1]) == 1:
        return [rows[:-3], *([row] for row in rows[-3:])]
    if not (rows and says_where_biases_are):
        raise InputError("it does not say which numbers are weights and which are biases")
    units = len(rows[-1]) - 1
    return [rows[:units], rows[units:]]


def _rows(numbers: str, place: str) -> Rows:
    """Numbers by row. Words without digits, such as `np.array`, are ignored."""
    numbers = re.sub(r"\b(?:np\.)?float(?:32|64)\(([^()]*)\)|\bdtype=[\w.]+", r"\1", numbers)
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


def _layers(parts: list[Rows], by_column: bool) -> Layers:
    W1, b1, W2, b2 = (np.array([value for row in rows for value in row]) for rows in parts)
    units, outputs = len(b1), len(b2)
    if len(W2) != units * outputs or not len(W2):
        biases = "" if outputs == 1 else f" and {outputs} output biases,"
        raise InputError(f"there are {units} hidden biases{biases} but {len(W2)} output weights")
    if not (by_column and _has_columns(parts[0], units)):
        _check_rows(parts[0], units, "hidden")
    if outputs > 1 and not (by_column and _has_columns(parts[2], outputs)):
        _check_rows(parts[2], outputs, "output")
    return [(W1.reshape(units, -1), b1), (W2.reshape(outputs, units), b2)]


def _has_columns(rows: Rows, units: int) -> bool:
    return {len(row) for row in rows} == {units}


def _check_rows(rows: Rows, units: int, layer: str) -> None:
    """Require a row for each unit, or all of them on one line."""
    lengths = [len(row) for row in rows]
    if sum(lengths) % units or len(lengths) not in (1, units) or len(set(lengths)) > 1:
        raise InputError(
            f"{units} {layer} units need {units} equal rows of {layer} weights, "
            f"not rows of {_lengths(rows)}"
        )


def _split_biases(hidden: Rows, output: Rows, place: str, by_column: bool) -> Layers:
    """From a matrix for each layer, whose first or last column holds the biases."""
    if all(len(row) == 1 for row in output):  # one output's weights, as a column
        output = [[value for (value,) in output]]
    units, edge = len(hidden), 0 if place == "first" else -1
    in_columns = len(output) == 1 and _has_columns(hidden, len(output[0]) - 1) and units > 1
    if by_column and in_columns and not _has_columns(output, units + 1):
        W1, W2 = np.array(hidden), np.array(output)
        return [(np.delete(W1, edge, 0), W1[edge]), (np.delete(W2, edge, 1), W2[:, edge])]
    if not _has_columns(output, units + 1) or min(map(len, hidden), default=0) < 2:
        raise InputError(
            f"it has no hidden biases and no output bias. If they are among the weights, then "
            f"{count(units, 'row')} of hidden weights, each a bias and its weights, must go with "
            f"output rows of {units + 1} numbers, and these have {_lengths(output)}"
        )
    _check_rows(hidden, units, "hidden")
    return [(np.delete(W, edge, 1), W[:, edge]) for W in map(np.array, (hidden, output))]


def _lengths(rows: Rows) -> str:
    return listed([str(len(row)) for row in rows], most=10)

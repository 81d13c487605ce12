"""What the readers of small, hand-typed files share."""

import re
from pathlib import Path

MOST_BYTES = 2_000_000
LARGEST = 1e30
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def read_text(path: Path) -> str:
    """The file's text, with plain line ends and minus signs."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MOST_BYTES + 1)
    if len(text) > MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB")
    if "\0" in text:
        raise ValueError(f"{path} is not plain UTF-8 text; save it again as text or CSV in UTF-8")
    return re.sub("[−–—‐‑]", "-", text)


def is_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word))


def number(word: str, place: str) -> float:
    if not is_number(word):
        raise ValueError(f"{place}: {word[:40]!r} is not a number")
    if abs(value := float(word)) > LARGEST:
        raise ValueError(f"{place}: {word[:40]} is larger than the limit of {LARGEST:g}")
    return value

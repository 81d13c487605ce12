"""Which texts mean "missing", and which are the same label."""

import re
import unicodedata
from collections.abc import Sequence

_ERRORS = "#div/0! #n/a #name? #null! #num! #ref! #value! #spill! #calc! #nv #wert! #zahl!"
_BLANKS = {"", "nan", "nat", "<na>", "\\n", *_ERRORS.split()}
_NO_LABEL = _BLANKS | {"na", "n/a", "n.a.", "null", "?"}
_NO_VALUE = _NO_LABEL | {
    "none",
    "missing",
    "unknown",
    "nil",
    "-",
    "--",
    "–",
    "—",
    ".",
    "..",
    "-nan",
}
_TRUTHS = {"true": "1", "false": "0"}
_WRAPPED = re.compile(r"""="(.*)"|'(.*)'""")
_WHOLE = re.compile(r"0*(\d+)(?:[.,]0+)?")
_MIDNIGHT = re.compile(r"[t ]00:00:00(\.0+)?$")


def trimmed(text: str) -> str:
    """Without spaces or a spreadsheet's quoting around it, and with accents in their usual form."""
    text = unicodedata.normalize("NFC", text.strip())
    wrapped = text[:1] in "='" and _WRAPPED.fullmatch(text)
    return (wrapped[1] or wrapped[2] or "") if wrapped else text


def folded(text: str) -> str:
    """The same whatever the letter case, spacing or characters' width, and with a full stop."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    word = text[-4:-1].isalpha() and (len(text) > 3 or text == "no.")
    return text[:-1] if word and text.endswith(".") else text


def is_no_value(text: str) -> bool:
    """Whether this stands for a missing number or date."""
    return text.lower() in _NO_VALUE


def is_no_label(text: str) -> bool:
    return text.lower() in _NO_LABEL


def unified(texts: Sequence[str], counts: Sequence[int]) -> list[str]:
    """Each text's label: its commonest spelling, or "" if it is missing."""
    usual: dict[str, str] = {}
    strays = 0
    for count, text in sorted(zip((-n for n in counts), texts, strict=True)):
        if not is_no_label(text) and usual.setdefault(folded(text), text) != text:
            strays -= count
    if all(len(key) <= 2 and key != "no" for key in usual) and 5 * strays > sum(counts):
        labels = ["" if is_no_label(text) else text for text in texts]  # such as AA, Aa and aa
    else:
        labels = [usual.get(folded(text), "") for text in texts]
    initials = sum(len(text) == 2 and text.isupper() and text != "NO" for text in usual.values())
    if 2 * initials >= max(len(usual), 1):  # NA beside EU and AS is a place
        return [text if text == "NA" else label for text, label in zip(texts, labels, strict=True)]
    return labels


class Matcher:
    """Finds a text among labels, even once another program has respelt it: 007 as 7, TRUE as 1."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._exact = {label: n for n, label in enumerate(labels)}
        self._loose: dict[str, int] = {}
        for label, n in self._exact.items():
            key = _essence(label)
            self._loose[key] = -1 if key in self._loose else n
        if "" in self._exact:
            self._loose[""] = self._exact[""]

    def __call__(self, text: str) -> int:
        """The label's position, or −1."""
        if (found := self._exact.get(text)) is not None:
            return found
        if text.lower() == "none" and "" in self._exact and "none" not in self._loose:
            return self._exact[""]
        if not text and "" not in self._loose:
            return self._loose.get("none", -1)  # pandas reads None as missing
        return self._loose.get(_essence(text), -1)


def _essence(text: str) -> str:
    text = _MIDNIGHT.sub("", folded(text))
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if re.fullmatch(r"-?\d*[.,]\d+", text):
        return str(float(text.replace(",", ".")))
    return "" if text in _NO_LABEL else _TRUTHS.get(text, text)

"""Which texts mean "missing", and which are spellings of the same label."""

import re
import unicodedata
from collections.abc import Container, Mapping, Sequence
from functools import cached_property

_ERRORS = "#DIV/0! #N/A #NAME? #NULL! #NUM! #REF! #VALUE! #SPILL! #CALC! #NV #WERT! #ZAHL!"
# Among labels, letter case counts: Na is sodium, and Nat and Null are names.
NO_LABEL = {"", "?", "\\N", "NaN", "NaT", "<NA>", "N/a", *_ERRORS.split()}
NO_LABEL |= {"NA", "N/A", "N.A.", "NAN", "NULL", "na", "n/a", "n.a.", "nan", "null", "#n/a"}
_NO_VALUE = {text.lower() for text in NO_LABEL} | {"none", "missing", "unknown", "nil", "-nan"}
_NO_VALUE |= {"-", "--", "–", "—", ".", ".."}
_INITIALS = ({"y", "n"}, {"m", "f"}, {"t", "f"})
_DOUBLED = r"(?:([a-z])\1\W?)+"  # as genotypes are
_WRAPPED = re.compile(r"""="(.*)"|'(.*)'""")


def trimmed(text: str) -> str:
    """Without spaces or a spreadsheet's quoting around it, and with accents in their usual form."""
    text = unicodedata.normalize("NFC", text.strip())
    wrapped = text[:1] in "='" and _WRAPPED.fullmatch(text)
    return (wrapped[1] or wrapped[2] or "") if wrapped else text


def tidied(text: str) -> str:
    """With single spaces, and without a full stop after its last letter."""
    text = " ".join(trimmed(text).split())
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def folded(text: str) -> str:
    """`tidied` and case-folded: a key for case-insensitive comparison."""
    return unicodedata.normalize("NFKC", tidied(text)).casefold()


def is_no_value(text: str) -> bool:
    """Whether this stands for a missing number or date."""
    return text.lower() in _NO_VALUE


def unified(counts: Mapping[str, int]) -> dict[str, str]:
    """For each text of a file's column, its label: the commonest spelling, or "" if missing.

    Case is ignored in a column of words, but kept in a column of codes, where it may matter.
    """
    present = [text for text in counts if text not in NO_LABEL]
    keys = set(map(folded, present))
    words = {folded(text) for text in present if _is_word(text)}
    mostly_words = 2 * len(words) >= len(keys) or keys - {"u", "x"} in _INITIALS
    # These show that case carries meaning: Aa, mW, and beside other words Co if there is no co.
    codes = {
        folded(text) for text in present if not _is_word(text) and _shows_meaning(text, counts)
    }
    is_careless = mostly_words or not (codes or any(len(key) == 1 for key in keys))
    usual: dict[str, str] = {}
    labels = dict.fromkeys(counts, "")
    for text in sorted(present, key=lambda text: (-counts[text], text)):
        careless = is_careless and folded(text) not in codes
        labels[text] = usual.setdefault(folded(text) if careless else f" {tidied(text)}", text)
    for text in {"NA", "na"}.intersection(counts):  # beside EU and AS, it is a code like them
        alike = [
            t for t in present if len(t) == 2 and t.isalpha() and t.isupper() == (text == "NA")
        ]
        if not mostly_words and 3 * len(alike) >= max(len(present), 1):
            labels[text] = text
    return labels


def _shows_meaning(text: str, others: Container[str]) -> bool:
    if re.fullmatch(_DOUBLED, text.lower()):
        return True
    return text not in (text.lower(), text.upper()) and not (
        text.istitle() and text.lower() in others
    )


def _is_word(text: str) -> bool:
    """Such as yes, YES and McDonald, but not Aa, AABB or mPa."""
    if re.fullmatch(_DOUBLED, text.lower()) or not re.search(r"[^\W\d_]{3}", text):
        return folded(text) in ("no", "ok", "on")
    return text.isupper() or text.islower() or text.istitle() or bool(re.search("[a-z]{3}", text))


class Matcher:
    """Finds a text among a model's labels, even if respelt: 007 as 7, 1.50 as 1.5, TRUE as 1."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._exact = {label: n for n, label in enumerate(labels)}

    def __call__(self, text: str) -> int:
        """The label's position, or −1."""
        if text in self._exact:
            return self._exact[text]
        if (found := self._exact.get(trimmed(text))) is not None:
            return found
        # pandas reads None as missing
        blank = self._exact.get("", self._loose.get("none", -1))
        if text in NO_LABEL or trimmed(text) in NO_LABEL:
            return blank
        key = self._essence(text)
        return self._loose.get(key, blank if key == "none" else -1)

    @cached_property
    def _case_matters(self) -> bool:
        return len(set(map(folded, self._labels))) < len(set(map(tidied, self._labels)))

    @cached_property
    def _loose(self) -> dict[str, int]:
        loose: dict[str, int] = {}
        for label, n in self._exact.items():
            key = self._essence(label)
            for each in {key, re.sub(r"^(-?\d*\.\d+?)0+$", r"\1", key)}:
                loose[each] = -1 if each in loose else n
        return loose

    def _essence(self, text: str) -> str:
        text = tidied(text) if self._case_matters else folded(text)
        text = re.sub(r"[t ]00:00:00(\.0+)?$", "", text)
        text = re.sub(r"^(-?\d*),(\d+)$", r"\1.\2", text)
        text = re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text)
        return {"true": "1", "false": "0"}.get(text, text)

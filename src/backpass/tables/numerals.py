"""Numbers as people write them: 1,234.5 or 1.234,5, $12, (12), 12%, 12 kg, 12:30."""

import re
from collections.abc import Iterable

POINT, COMMA = ".", ","
PLAIN = "1234.5"  # the spelling that programs write
CURRENCIES = "$€£¥₹₩₽₺₪"

_CURRENCY = rf"[A-Z]{{0,2}}\$|[{CURRENCIES}]|(?:USD|EUR|GBP|CHF|JPY)"
_PARTS = re.compile(
    rf"(?P<before>[-+−–(]?)\s*(?P<currency>{_CURRENCY})?\s*(?P<between>[-−(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ \xa0\u202f]*[\d.,])?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?)$)"
    rf"\s*(?P<unit>[%{CURRENCIES}]|(?:°|[^\W\d_])[^\W\d_]{{0,7}}(?:/[^\W\d_]+)?)?(?P<after>[-)]?)"
)
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?",
    re.IGNORECASE,
)
_SIGNS = {"": 1, "+": 1, "-": -1, "−": -1, "–": -1, "()": -1}
_DIGITS = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:(?:[{other}]\d\d)*[{other}'’ \xa0\u202f]\d{{3}})+)"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?)"
    )
    for mark, other in ((POINT, COMMA), (COMMA, POINT))
}
_PLAIN = {
    mark: str.maketrans(mark, ".", other + "'’ \xa0\u202f")
    for mark, other in ((POINT, COMMA), (COMMA, POINT))
}
LONGEST = 400


def read(text: str, mark: str, unit: str = "") -> float | None:
    """The number, if it is written with that decimal mark and unit. A time of day is in seconds."""
    parts = _PARTS.fullmatch(text) if len(text) < LONGEST else None
    if not parts:
        return None if unit else seconds(text)
    before, currency, between, digits, suffix, after = parts.groups("")
    sign = _SIGNS.get(before + between + after)
    if sign is None or not _DIGITS[mark].fullmatch(digits):
        return None
    if (own := currency + suffix) != unit and (own or not is_currency(unit)):
        return None
    return sign * float(digits.translate(_PLAIN[mark])) / (100 if unit == "%" else 1)


def among(texts: Iterable[str]) -> list[float]:
    """The values of those texts that parse as numbers."""
    values = (read(text.strip().replace(COMMA, POINT), POINT) for text in texts)
    return [value for value in values if value is not None]


def is_number(text: str, unit: str) -> bool:
    """Whether it can be read with either decimal mark."""
    return any(read(text, mark, unit) is not None for mark in (POINT, COMMA))


def unit_of(text: str) -> str | None:
    """What stands beside the digits, or None if this is no number."""
    parts = _PARTS.fullmatch(text) if len(text) < LONGEST else None
    return (parts["currency"] or "") + (parts["unit"] or "") if parts else None


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def seconds(text: str) -> float | None:
    """A time of day or a duration."""
    if not (clock := _CLOCK.fullmatch(text)):
        return None
    days, hours, minutes, rest = (float(part or 0) for part in clock.groups()[:4])
    if half := clock[5]:
        hours = hours % 12 + (12 if half.lower() == "p" else 0)
    return ((24 * days + hours) * 60 + minutes) * 60 + rest


def spelling(mark: str, grouped: bool, unit: str = "") -> str:
    """A number format, stored as an example number, such as "1.234,5 €"."""
    other = COMMA if mark == POINT else POINT
    return f"1{other if grouped else ''}234{mark}5 {unit}".strip()


def marks_and_unit(spelt: str) -> tuple[str, str]:
    """Split a number format into its separators (the decimal mark last) and its unit."""
    example, _, unit = spelt.partition(" ")
    return re.sub("[^.,]", "", example), unit

"""Numbers and lists in sentences."""

from collections.abc import Sequence
from gettext import NullTranslations

_ENGLISH = NullTranslations()


def count(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 row" or "2,500 rows"."""
    return f"{number:,} {_ENGLISH.ngettext(noun, plural or noun + 's', number)}"


def listed(names: Sequence[str], most: int = 6) -> str:
    """Such as "a, b, c and 12 more"."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def rounded(value: float, digits: int = 4) -> str:
    """To so many significant digits, but with a large number written out in full."""
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"

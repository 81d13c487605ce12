"""Dates as people write them, read as days since 1970 (UTC)."""

import datetime
import re

from backpass.tables import numerals

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_NAMES.split(), start=1)
    for length in (3, 4, None)
}
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(
        rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?{form}"
        r"(?:(?:t|,? +)(?P<time>\d\d?:[\d:.]+(?:\s?[ap]\.?m\.?)?)"
        r" ?(?:z|utc|gmt)?(?P<zone>[-+]\d\d:?\d\d)?)?"
    )
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?|[a-z]+)\2(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
        r"(?P<month>\d\d?)/(?P<year>(?:19|20)\d\d)",
        rf"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2{_YEAR}",
        r"(?P<first>\d\d?)\. ?(?P<second>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<year>\d\d)",
        rf"{_DAY}\.?[-/ ]?(?P<month>[a-z]+)\.?,?[-/ ]?{_YEAR}",
        rf"(?P<month>[a-z]+)\.?[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        r"(?P<month>[a-z]+)\.?,?[-/ ](?P<year>\d{4})",
    )
]
_ORDERED = re.compile(r"([A-Za-z]+\W+)?\d\d?([-/.]) ?\d\d?\2 ?\d\d")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_ONE_DAY = datetime.timedelta(days=1)


def read(text: str, order: str) -> float | None:
    """`order` matters only to dates such as 01/02/2024."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return _spelt_out(text.lower(), order)
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / _ONE_DAY


def has_order(text: str) -> bool:
    """Whether this starts with a day and a month, both as numbers."""
    return bool(_ORDERED.match(text))


def _spelt_out(text: str, order: str) -> float | None:
    parts = next((found.groupdict("") for form in _FORMS if (found := form.fullmatch(text))), {})
    if not parts:
        return None
    day, month, year = parts.get("day", "1"), parts.get("month", ""), int(parts["year"])
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if order == DAY_FIRST else -1]
    if len(parts["year"]) == 2:
        year += 2000 if year < 50 else 1900
    if (seconds := numerals.seconds(parts["time"] or "0:00")) is None:
        return None
    if zone := parts["zone"]:
        seconds -= 3600 * int(zone[:3]) + 60 * int(zone[0] + zone[-2:])
    try:
        date = datetime.date(year, int(_MONTHS.get(month, month)), int(day))
    except ValueError:
        return None
    return (date - _EPOCH.date()).days + seconds / 86_400

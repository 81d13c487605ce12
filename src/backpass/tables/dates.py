"""Dates as people write them, read as days since 1970 (UTC)."""

import re

import numpy as np
import polars as pl

from backpass.common.checks import Floats

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

# A quick test of a single cell, which keeps most other text away from the formats.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_SHAPE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?:(?:\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?)?{_MONTH},?[-/ ]?\d"
    r"|\d{1,4}([-/.]) ?\d\d?\1 ?\d|(?:19|20)\d\d-\d\d$|\d\d?/(?:19|20)\d\d$|\d{8}t\d"
    rf"|\d{{4}}[-/ ]{_MONTH}$)",
    re.IGNORECASE,
)
_ORDERED = re.compile(r"([A-Za-z]+\W+)?\d\d?([-/.]) ?\d\d?\2 ?\d\d")

# These leave the parts of a date with single spaces between them, and its year with four digits.
_SIMPLIFICATIONS = [
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |^\d\.\d+\.\d\d$|^\d+\.\d\.\d\d$", ""),
    (r"(\d)(?:st|nd|rd|th)\b", "$1"),
    (r"[-/., ]*([a-z]{3})[a-z]*[-/., ]*", " $1 "),
    (r"[-/., ]+", " "),
    (r"^ ", ""),
    (r"^(\w{1,3} \w+) ([0-4]\d)$", "$1 20$2"),
    (r"^(\w{1,3} \w+) ([5-9]\d)$", "$1 19$2"),
    (r"^(\w{1,3}) (\d{4})$", "$2 $1 1"),
    (r"^(\d{4} \w\w\w?) ?$", "$1 1"),
]
_DAYS = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%Y%m%d"]
_TIMES = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p", "%H%M%S"]
_PARTS = (
    r"^(?<day>.*?)(?:(?:t|,? +)(?<time>(?:\d\d?:[\d:.]+|\d{6})(?:\s?[ap]\.?m\.?)?)"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)


def looks_like_one(text: str) -> bool:
    return bool(_SHAPE.match(text))


def has_order(text: str) -> bool:
    """Whether this starts with a day and a month, both as numbers."""
    return bool(_ORDERED.match(text))


def read(texts: pl.Series, order: str) -> Floats:
    """NaN where a text is no date. `order` matters only to dates such as 01/02/2024."""
    parts = texts.str.to_lowercase().str.extract_groups(_PARTS).struct.unnest()
    day = distinct = parts["day"].unique()
    for pattern, replacement in _SIMPLIFICATIONS:
        day = day.str.replace_all(pattern, replacement)
    formats = ["%d %m %Y" if order == DAY_FIRST else "%m %d %Y", *_DAYS]
    tries = [pl.first().str.to_date(form, strict=False) for form in formats]
    found = day.to_frame().select(pl.coalesce(pl.when(d.dt.year() > 999).then(d) for d in tries))
    days = pl.col("day").replace_strict(distinct, found.to_series()).cast(pl.Int64)

    time = pl.col("time").fill_null("0:00").str.replace(r"\s?([ap])\.?m\.?", "${1}m")
    nanoseconds = pl.coalesce(time.str.to_time(form, strict=False) for form in _TIMES)
    hours, minutes = ((pl.col("sign") + pl.col(part)).cast(float) for part in ("hours", "minutes"))
    offset = 3600 * hours.fill_null(0) + 60 * minutes.fill_null(0)
    seconds = nanoseconds.cast(pl.Int64) / 1e9 - offset
    return np.asarray(parts.select(days + seconds / 86_400).to_series().to_numpy())


def read_iso(texts: pl.Series) -> Floats | None:
    """Fast path for ISO timestamps. None unless every cell is like 2024-02-01 12:30:00."""
    first = re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:[\d.]+(Z?)", texts[0] or "")
    if not first or not texts.str.contains(r"^\d{4}").all():
        return None
    form = f"%Y-%m-%d{first[1]}%H:%M:%S%.f{first[2]}"
    moments = texts.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    if moments.null_count() > texts.null_count():
        return None
    return np.asarray(moments.cast(pl.Int64).cast(float).to_numpy() / 86_400e6)

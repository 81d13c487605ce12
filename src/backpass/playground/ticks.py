"""The ticks of an axis of data, as a person would write them: 190,000, or 2024-03."""

import math

import numpy as np

Ticks = dict[float, str]  # each tick's label

#: From the shortest step between dates to the longest: NumPy's unit, and how many of it.
_CALENDAR = [
    *((unit, n) for unit in ("s", "m") for n in (1, 2, 5, 15, 30)),
    *(("h", n) for n in (1, 2, 3, 6, 12)),
    *(("D", n) for n in (1, 2, 4, 7, 14)),
    *(("M", n) for n in (1, 2, 3, 6)),
    *(("Y", n * 10**power) for power in range(4) for n in (1, 2, 5)),
]
_DAY, _WIDTH = 86_400, 54  # seconds; and the characters that fit side by side under a small plot


def number_ticks(low: float, high: float) -> Ticks:
    """At multiples of 1, 2 or 5 times a power of ten."""
    finest = math.floor(math.log10(high - low)) - 1
    for power, multiple in ((p, m) for p in range(finest, finest + 3) for m in (1, 2, 5)):
        step = multiple * 10.0**power
        values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        size = max(abs(low), abs(high))
        form = f",.{max(-power, 0)}f"
        if not 1e-5 < size < 1e15:
            form = f".{max(math.floor(math.log10(size)) - power, 0)}e"
        ticks = {x: format(x, form).replace("-", "−") if x else "0" for x in values}
        if _fit(ticks):
            break
    return ticks


def date_ticks(low: float, high: float) -> Ticks:
    """At the starts of years, months, days and so on. A date is held as days since 1970."""
    ends = np.array([math.floor(low * _DAY), math.ceil(high * _DAY)], "datetime64[s]")
    for unit, step in _CALENDAR:
        kind, origin = f"datetime64[{unit}]", 1970 if unit == "Y" else 0
        first, last = ends.astype(kind).astype(int) + origin
        if last - first > 10 * step:
            continue
        moments = (np.arange(first - first % step, last + 1, step) - origin).astype(kind)
        days = moments.astype("datetime64[s]").astype(int) / _DAY
        texts = np.datetime_as_string(moments.astype("datetime64[m]") if unit == "h" else moments)
        pairs = zip(days.tolist(), texts.tolist(), strict=True)
        ticks = {day: text.replace("T", "\n") for day, text in pairs if low <= day <= high}
        if _fit(ticks):
            break
    return ticks


def _fit(ticks: Ticks) -> bool:
    widest = max((len(line) for label in ticks.values() for line in label.split("\n")), default=0)
    return len(ticks) <= 2 or (len(ticks) <= 7 and len(ticks) * (widest + 2) <= _WIDTH)

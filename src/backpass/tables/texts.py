"""A column of text becomes numbers, dates or categories, by the same rules for files and frames.

Each distinct text is read once. What is ambiguous or odd is refused, and never guessed.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.tables import dates, labels, numerals
from backpass.tables.columns import Column, Kind
from backpass.tables.dates import DAY_FIRST, MONTH_FIRST
from backpass.tables.numerals import COMMA, POINT

SAMPLE = 2_000  # distinct texts that a column's kind is judged by
_PADDED = re.compile(r"0\d+")

Reader = Callable[[str, str], float | None]


class CellError(ValueError):
    """A cell that cannot be read. Whoever knows where `row` is words the message."""

    def __init__(self, row: int, text: str, problem: str, choices: Sequence[str] = ()) -> None:
        super().__init__(problem)
        self.row, self.text, self.choices = row, text, choices


@dataclass
class Texts:
    """Row n holds `distinct[codes[n]]`. `habits` are spellings to go by, the most trusted first."""

    name: str
    distinct: Sequence[str]
    codes: NDArray[Any]
    habits: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.distinct = [labels.trimmed(text) for text in self.distinct]
        self._counts = np.bincount(self.codes, minlength=len(self.distinct))

    def column(self, kind: Kind | None = None, trained: str | None = None) -> Column:
        """`trained` is the spelling that a model has kept, if the column is read for one."""
        if kind == Kind.CATEGORY:
            return self._categories(trained is None)
        present = [n for n, text in enumerate(self.distinct) if not labels.is_no_value(text)]
        sample = {self.distinct[n]: self._counts[n] for n in present[:: 1 + len(present) // SAMPLE]}
        unit = _usual_unit(sample)
        kind = kind or self._kind(sample, unit)
        if kind == Kind.CATEGORY:
            return self._categories(True)
        if kind == Kind.DATE:
            return self._dates(present, trained is None)
        if present and trained is not None:
            self._check_unit(unit, numerals.habit(trained)[1], present[0])
        return self._numbers(present, unit)

    def _kind(self, sample: dict[str, int], unit: str) -> Kind:
        """Mostly numbers is numbers, so that an odd cell is refused and not obeyed."""
        if not sample:
            return Kind.CATEGORY if np.count_nonzero(self._counts) > 1 else Kind.NUMBER
        if are_codes(sample):
            self.notes.append(f"{self.name!r} has leading zeros, so it is read as categories.")
            return Kind.CATEGORY
        if unit[-1:].isalpha() and not numerals.is_currency(unit) and len(sample) <= 10:
            unit = ""  # 4G and 5G are names
        readable = {
            Kind.NUMBER: [text for text in sample if _is_number(text, unit)],
            Kind.DATE: [text for text in sample if _is_date(text)],
        }
        kind, good = max(readable.items(), key=lambda pair: len(pair[1]))
        rows, odd = sum(sample.values()), len(sample) - len(good)
        odd_rows = rows - sum(sample[text] for text in good)
        measured = kind == Kind.DATE or 2 * sum(not text.isdigit() for text in good) > len(good)
        if len(good) >= max(5 * odd, 10) or (
            2 * odd_rows < rows and (measured or odd_rows <= max(2, rows / 20))
        ):
            return kind
        if 2 * odd_rows <= rows:
            other = min(sample.keys() - good)
            self.notes.append(
                f"{self.name!r} mixes {kind}s with text such as {other!r}, "
                "so it is read as categories."
            )
        return Kind.CATEGORY

    def _categories(self, unify: bool) -> Column:
        texts = self.distinct
        if unify:
            texts = labels.unified(texts, self._counts.tolist())
            respelt = [(a, b) for a, b in zip(self.distinct, texts, strict=True) if b and a != b]
            if respelt:
                self.notes.append("In {!r}, {!r} is read as {!r}.".format(self.name, *respelt[0]))
        levels = {text: n for n, text in enumerate(sorted(set(texts) - {""}))}
        positions = np.array([levels.get(text, -1) for text in texts], np.int32)
        return Column(self.name, Kind.CATEGORY, positions[self.codes], tuple(levels))

    def _numbers(self, present: list[int], unit: str) -> Column:
        joined = "".join(self.distinct[n] for n in present)
        seen = {mark for mark in (POINT, COMMA) if mark in joined}
        known = [numerals.habit(spelt)[0] for spelt in self.habits]
        usual = next((marks[-1] for marks in known if marks and seen <= set(marks)), None)
        usual = usual if seen else POINT
        ways = {"decimal-point": POINT, "decimal-comma": COMMA}
        mark, values = self._read(
            Kind.NUMBER, present, lambda text, way: numerals.read(text, way, unit), ways, usual
        )
        if ":" in joined:
            self._check_clocks(present)
        if unit == "%":
            self.notes.append(f"{self.name!r} holds percentages, so 50% is read as 0.5.")
        spelling = numerals.spelling(mark, bool(seen - {mark}), unit) if seen or unit else ""
        return finite(Column(self.name, Kind.NUMBER, values, spelling=spelling))

    def _dates(self, present: list[int], training: bool) -> Column:
        ways = {DAY_FIRST: DAY_FIRST, MONTH_FIRST: MONTH_FIRST}
        ordered = next(filter(dates.has_order, (self.distinct[n] for n in present)), "")
        usual = next((spelt for spelt in self.habits if spelt in ways), None)
        if not ordered or "." in ordered[:3]:
            usual = DAY_FIRST  # nobody puts the month first with dots
        order, values = self._read(Kind.DATE, present, dates.read, ways, usual)
        if training and present and not re.search(r"\d{4}", text := self.distinct[present[0]]):
            day = np.datetime64(math.floor(dates.read(text, order) or 0), "D")
            self.notes.append(f"In {self.name!r}, {text!r} is read as {day}.")
        return Column(self.name, Kind.DATE, values, spelling=order if ordered else "")

    def _read(
        self, kind: Kind, present: list[int], read: Reader, ways: dict[str, str], usual: str | None
    ) -> tuple[str, NDArray[Any]]:
        """The usual way if it reads every cell, or else the only way that does."""
        tried, at = {}, np.array(present, int)
        for way in sorted(ways.values(), key=lambda way: way != usual):
            tried[way] = np.array([read(self.distinct[n], way) for n in present], float)
            if way == usual and not np.isnan(tried[way]).any():
                break
        failures = {way: self._counts[at[np.isnan(got)]].sum() for way, got in tried.items()}
        best = min(failures, key=failures.__getitem__)
        if failures[best]:
            raise self._refusal(at[np.isnan(tried[best])], f"the column holds {kind}s")
        for way, values in tried.items():
            if not failures[way] and (differs := values != tried[best]).any():
                doubt = "the day or the month comes first"
                if kind == Kind.NUMBER:
                    doubt = "its mark starts decimals or groups thousands"
                raise self._refusal(at[differs], f"nothing tells whether {doubt}", list(ways))
        values = np.full(len(self.distinct), math.nan)
        values[at] = tried[best]
        return best, values[self.codes]

    def _check_clocks(self, present: list[int]) -> None:
        """Among times of day 12:30 is hours and minutes, but a race's 53:05 is before 1:04:06."""
        short, full = (
            {
                n: numerals.seconds(text) or 0
                for n in present
                if (text := self.distinct[n]).count(":") == colons
            }
            for colons in (1, 2)
        )
        if short and full and np.median(list(short.values())) > max(full.values()):
            example = self.distinct[next(iter(full))]
            problem = f"beside {example!r} it may be minutes and seconds, and needs its hours"
            raise self._refusal(list(short), problem)

    def _check_unit(self, unit: str, trained: str, example: int) -> None:
        bare = "%" not in (unit, trained) and (not unit or not trained)
        if unit != trained and not (bare and (not unit or numerals.is_currency(unit))):
            was = f"in {trained}" if trained else "plain numbers"
            raise self._refusal([example], f"in training its values were {was}")

    def _refusal(self, among: Any, problem: str, choices: Sequence[str] = ()) -> CellError:
        row = int(np.isin(self.codes, among).argmax())
        return CellError(row, self.distinct[self.codes[row]], problem, choices)


def finite(column: Column) -> Column:
    if (infinite := np.isinf(column.values)).any():
        row = int(infinite.argmax())
        raise CellError(row, str(column.values[row]), "a model cannot use an infinite value")
    return column


def are_codes(counts: dict[str, int]) -> bool:
    """007 is a name, not seven; but one padded cell among plain numbers is only padded."""
    padded = sum(count for text, count in counts.items() if _PADDED.fullmatch(text))
    if not padded or any(POINT in text or COMMA in text for text in counts):
        return False
    return len(set(map(len, counts))) == 1 or 10 * padded > sum(counts.values())


def is_value(text: str) -> bool:
    """Whether this is a number or a date, in any spelling."""
    unit = numerals.unit_of(text) or ""
    return _is_number(text, "" if unit.isalpha() else unit) or _is_date(text)


def habits_of(cells: Iterable[str]) -> list[str]:
    """The spellings that the unambiguous cells agree on."""
    marks, orders = set(), set()
    for text in cells:
        if (unit := numerals.unit_of(text)) is not None:
            marks.add(_only_way(text, lambda t, way, u=unit: numerals.read(t, way, u), ".,"))
        if "." not in text and dates.has_order(text):
            orders.add(_only_way(text, dates.read, (DAY_FIRST, MONTH_FIRST)))
    spellings = [numerals.spelling(mark, True) for mark in marks - {""}], list(orders - {""})
    return [found[0] for found in spellings if len(found) == 1]


def _only_way(text: str, read: Callable[..., float | None], ways: Sequence[str]) -> str:
    working = [way for way in ways if read(text, way) is not None]
    return working[0] if len(working) == 1 else ""


def _is_number(text: str, unit: str) -> bool:
    return any(numerals.read(text, mark, unit) is not None for mark in (POINT, COMMA))


def _is_date(text: str) -> bool:
    return not text.isdigit() and any(
        dates.read(text, order) is not None for order in (DAY_FIRST, MONTH_FIRST)
    )


def _usual_unit(sample: dict[str, int]) -> str:
    units = Counter(unit for text in sample if (unit := numerals.unit_of(text)) is not None)
    ranked = [unit for unit, _ in units.most_common(2)]
    if len(ranked) == 2 and not ranked[0] and numerals.is_currency(ranked[1]):
        return ranked[1]
    return ranked[0] if ranked else ""

"""A column of text becomes numbers, dates or categories. What is odd or ambiguous is refused."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.tables import dates, labels, numerals
from backpass.tables.columns import CellError, Column, ColumnKind, categories, finite
from backpass.tables.dates import DAY_FIRST, MONTH_FIRST
from backpass.tables.numerals import COMMA, POINT

SAMPLE = 2_000  # distinct texts that a column's kind is judged by
FEW_LABELS = 50


class TextColumn:
    """Cells that are parsed once, however often they are asked for. `missing` ones are empty."""

    def __init__(self, cells: pl.Series, missing: Collection[str] = ()) -> None:
        self._cells, self._name = cells, cells.name
        if missing:
            self._cells = cells.set(cells.str.strip_chars().is_in(list(missing)), None)
        self._plain: dict[str, Column | None] = {}
        self._parsed: dict[str, Floats] = {}

    def typed(
        self, spellings: Sequence[str], kind: ColumnKind | None, trained: str | None
    ) -> Column:
        """Parse as `kind`, or infer the kind. `trained` is the column's format in training.

        `spellings` are number and date formats that resolve ambiguous cells, most trusted first.
        """
        marks = [found for spelt in spellings if (found := numerals.marks_and_unit(spelt)[0])]
        mark, unit = marks[0][-1] if marks else "", numerals.marks_and_unit(trained or "")[1]
        if kind in (None, ColumnKind.NUMBER) and unit != "%":
            if mark not in self._plain:
                self._plain[mark] = self._plain_numbers(mark)
            if (plain := self._plain[mark]) is not None:
                return plain if kind or not self._are_codes(plain) else self._codes()
        if kind in (None, ColumnKind.DATE) and (days := dates.read_iso(self._cells)) is not None:
            return Column(self._name, ColumnKind.DATE, days)
        chosen, notes = (kind, ()) if kind else self._kind()
        if chosen == ColumnKind.CATEGORY:
            return self._categories(trained is None, notes)
        if chosen == ColumnKind.DATE:
            order = next((spelt for spelt in spellings if spelt.endswith("-first")), None)
            return self._dates(order, trained is None)
        numbers = self._numbers(marks, None if trained is None else unit)
        return numbers if kind or not self._are_codes(numbers) else self._codes()

    def _plain_numbers(self, mark: str) -> Column | None:
        """Fast path, in Polars: plain numbers with the decimal `mark`. None for anything else."""
        cells = self._cells
        if mark == COMMA:
            if cells.str.contains(".", literal=True).any():
                return None
            cells = cells.str.replace(",", ".", literal=True)
        dtype = pl.Float64 if mark else pl.Int64
        values = cells.cast(dtype, strict=False)
        if values.null_count() > cells.null_count():
            values = cells.str.strip_chars().cast(dtype, strict=False)
            others = cells.filter(values.is_null()).drop_nulls().unique()
            if not all(labels.is_no_value(text.strip()) for text in others):
                return None
        if values.null_count() == len(values):
            return None
        spelling = numerals.spelling(mark, False) if mark else ""
        numbers = values.cast(pl.Float64).to_numpy()
        return finite(Column(self._name, ColumnKind.NUMBER, numbers, spelling=spelling))

    @cached_property
    def _distinct(self) -> tuple[list[str], NDArray[Any], NDArray[Any]]:
        """The distinct texts, each row's position among them, and how often each occurs."""
        cells = self._cells.fill_null("")
        distinct = cells.unique(maintain_order=True)
        codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        return distinct.to_list(), codes, np.bincount(codes, minlength=len(distinct))

    @cached_property
    def _present(self) -> dict[int, str]:
        """The distinct texts that do not stand for a missing value, by their positions."""
        texts = enumerate(map(labels.trimmed, self._distinct[0]))
        return {n: text for n, text in texts if not labels.is_no_value(text)}

    @cached_property
    def _sample(self) -> Counter[str]:
        chosen = np.random.default_rng(0).permutation(list(self._present))[:SAMPLE].tolist()
        return Counter({self._present[n]: int(self._distinct[2][n]) for n in chosen})

    @cached_property
    def _unit(self) -> str:
        units = Counter(u for text in self._sample if (u := numerals.unit_of(text)) is not None)
        ranked = [unit for unit, _ in units.most_common(2)] or [""]
        if not ranked[0] and numerals.is_currency(ranked[-1]):  # often written only in some cells
            return ranked[-1]
        return ranked[0]

    def _kind(self) -> tuple[ColumnKind, tuple[str, ...]]:
        """Infer the kind. A mostly numeric column is numeric, so a stray text cell is an error."""
        sample, unit = self._sample, self._unit
        if not sample:
            return ColumnKind.CATEGORY if len(self._distinct[0]) > 1 else ColumnKind.NUMBER, ()
        if unit[-1:].isalpha() and not numerals.is_currency(unit) and len(sample) <= 10:
            unit = ""  # 4G and 5G are names
        kind, good = ColumnKind.NUMBER, {text for text in sample if numerals.is_number(text, unit)}
        dated = pl.Series(list(filter(dates.looks_like_one, sample)), dtype=pl.String)
        if len(dated) > len(good):
            days = np.fmax(dates.read(dated, DAY_FIRST), dates.read(dated, MONTH_FIRST))
            kind, good = ColumnKind.DATE, set(dated.filter(~np.isnan(days)))
        odd, rows = sample.keys() - good, sample.total()
        odd_rows = sum(sample[text] for text in odd)
        measured = 2 * sum(not text.isdigit() for text in good) > len(good)
        rare = odd_rows <= max(2, rows / 20)
        if len(good) >= max(5 * len(odd), 10) or (2 * odd_rows < rows and (measured or rare)):
            return kind, ()
        if 2 * odd_rows > rows:
            return ColumnKind.CATEGORY, ()
        mixed = f"{self._name!r} mixes {kind}s with text such as {min(odd)!r}"
        return ColumnKind.CATEGORY, (f"{mixed}, so it is read as categories.",)

    def _are_codes(self, numbers: Column) -> bool:
        """Whether the numbers would lose what the texts say: 007, 1.10 beside 1.1, or 19 digits."""
        start = numbers.values[:1000]
        if (start % 1 > 0).any():
            if len(np.unique(start)) > FEW_LABELS or len(self._present) > FEW_LABELS:
                return False
            counts = self._distinct[2]
            recurring = {text for n, text in self._present.items() if counts[n] > 1}
            return any(
                f"{text}0" in recurring for text in recurring if re.search(r"\.\d*[1-9]$", text)
            )
        if (np.abs(start) > 2**53).any():  # unless they differ in nearly every row, as times do
            long = self._cells.str.contains(r"^\W*\d{16,}\W*$").any()
            return long and 2 * len(np.unique(numbers.values)) <= len(numbers)
        padded = self._cells.str.contains(r"""^[\s='"]*0\d+[\s'"]*$""").sum()
        if not padded or (numbers.values % 1 > 0).any():
            return False
        lengths = self._cells.filter(~numbers.missing).str.strip_chars().str.len_bytes()
        return lengths.n_unique() == 1 or 10 * padded > len(lengths)  # a few are just padding

    def _codes(self) -> Column:
        why = "as numbers they would lose digits, such as the zeros of 007 or 1.10"
        return self._categories(True, (f"{self._name!r} is read as categories: {why}.",))

    def _categories(self, unify: bool, notes: tuple[str, ...]) -> Column:
        raw, codes, sizes = self._distinct
        texts = list(map(labels.trimmed, raw))
        if not unify:  # a model matches them to its own levels
            return categories(self._name, texts, codes)
        counts = Counter[str]()
        for text, size in zip(texts, sizes.tolist(), strict=True):
            counts[text] += size
        label = labels.unified(counts)
        if merged := next((text for text in texts if label[text] not in ("", text)), None):
            notes += (f"In {self._name!r}, {merged!r} is read as {label[merged]!r}.",)
        kept = {labels.folded(text): text for text in label.values()}
        if apart := next((t for t in label.values() if kept[labels.folded(t)] != t), None):
            twin = kept[labels.folded(apart)]
            notes += (f"In {self._name!r}, {apart!r} and {twin!r} are kept apart, as codes.",)
        found = [label[text] for text in texts]
        respellings = {text: level for text, level in zip(raw, found, strict=True) if text != level}
        return replace(categories(self._name, found, codes), respellings=respellings, notes=notes)

    def _numbers(self, known: list[str], trained_unit: str | None) -> Column:
        texts, unit = list(self._present.values()), self._unit
        if texts and trained_unit is not None:
            self._check_unit(trained_unit)
        joined = "".join(texts)
        seen = {mark for mark in (POINT, COMMA) if mark in joined}
        usual = next((marks[-1] for marks in known if seen <= set(marks)), None)
        mark, values = self._read(
            lambda mark: np.array([numerals.read(text, mark, unit) for text in texts], float),
            {POINT: "decimal-point", COMMA: "decimal-comma"},
            usual if seen else POINT,
            ("numbers", "its mark starts decimals or groups thousands"),
        )
        if ":" in joined:
            self._check_clocks()
        spelling = numerals.spelling(mark, bool(seen - {mark}), unit) if seen or unit else ""
        notes = (
            (f"{self._name!r} holds percentages, so 50% is read as 0.5.",) if unit == "%" else ()
        )
        return finite(Column(self._name, ColumnKind.NUMBER, values, (), spelling, notes=notes))

    def _dates(self, usual: str | None, training: bool) -> Column:
        texts = list(self._present.values())
        ordered = next(filter(dates.has_order, texts), "")
        if not ordered or "." in ordered[:3]:
            usual = DAY_FIRST  # nobody puts the month first with dots
        order, days = self._read(
            lambda order: dates.read(pl.Series(texts, dtype=pl.String), order),
            {DAY_FIRST: DAY_FIRST, MONTH_FIRST: MONTH_FIRST},
            usual,
            ("dates", "the day or the month comes first"),
        )
        notes: tuple[str, ...] = ()
        if training and texts and not re.search(r"\d{4}", texts[0]):
            day = np.datetime64(int(days[~np.isnan(days)][0] // 1), "D")
            notes = (f"In {self._name!r}, {texts[0]!r} is read as {day}.",)
        return Column(self._name, ColumnKind.DATE, days, (), order if ordered else "", notes=notes)

    def _read(
        self,
        read: Callable[[str], Floats],
        ways: dict[str, str],
        usual: str | None,
        words: tuple[str, str],
    ) -> tuple[str, Floats]:
        """The format and values: `usual` if it parses every cell, else the only one that does."""
        (texts, codes, counts), present = self._distinct, np.array(list(self._present), int)
        (things, question), tried = words, {}
        for way in sorted(ways, key=lambda way: way != usual):
            if way not in self._parsed:
                self._parsed[way] = read(way)
            tried[way] = self._parsed[way]
            if way == usual and not np.isnan(tried[way]).any():
                break
        failures = {way: counts[present[np.isnan(got)]].sum() for way, got in tried.items()}
        best = min(failures, key=failures.__getitem__)
        if failures[best]:
            raise self._refusal(present[np.isnan(tried[best])], f"the column holds {things}")
        for way, got in tried.items():
            if not failures[way] and (differs := got != tried[best]).any():
                problem = f"nothing tells whether {question}"
                raise self._refusal(present[differs], problem, tuple(ways.values()))
        values = np.full(len(texts), np.nan)
        values[present] = tried[best]
        return best, values[codes]

    def _check_clocks(self) -> None:
        """12:30 is read as hh:mm, so refuse times that look like mm:ss: 53:05 beside 1:04:06."""
        seconds = {n: numerals.seconds(text) or 0 for n, text in self._present.items()}
        short, full = ([n for n in seconds if self._present[n].count(":") == k] for k in (1, 2))
        if (
            short
            and full
            and np.median([seconds[n] for n in short]) > max(seconds[n] for n in full)
        ):
            problem = f"beside {self._present[full[0]]!r} it may be minutes and seconds"
            raise self._refusal(short, f"{problem}, and needs its hours")

    def _check_unit(self, trained: str) -> None:
        """A unit may be left out, and a currency sign added. Anything else changes the meaning."""
        left_out = not self._unit and trained != "%"
        added = not trained and numerals.is_currency(self._unit)
        if self._unit != trained and not (left_out or added):
            was = f"in {trained}" if trained else "plain numbers"
            raise self._refusal(list(self._present), f"in training its values were {was}")

    def _refusal(self, among: Any, problem: str, assumptions: tuple[str, ...] = ()) -> CellError:
        texts, codes, _ = self._distinct
        row = int(np.isin(codes, among).argmax())
        return CellError(row, labels.trimmed(texts[codes[row]]), problem, assumptions)

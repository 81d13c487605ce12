"""Finding the header and data rows of a file. A row is skipped only on evidence in the file."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np
import polars as pl

from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.tables import dates, labels, numerals
from backpass.tables.columns import MOST_COLUMNS
from backpass.tables.labels import folded

LINE, FIELDS = "line", "fields"
HEAD = 200  # rows that a file's layout is judged by
JUDGED_ROWS, JUDGED_COLUMNS, JUDGED_CELLS = 20, 300, 2_000

Row = tuple[int, list[str]]  # a line number, and the cells there

_UNIT = re.compile(
    r"[\[(].*[\])]|[%‰°$€£¥#].*|[^\W\d]+[23²³]? ?/ ?[\w^/²³ ]+|deg(rees?)? ?[cfk]?|units?|[ck]al"
    r"|([pnµμumcdhkMG]?(m|g|s|l|v|a|w|j|n|k|t|pa|hz|mol|bar|wh|ohm|b|bit))(\^?[23²³])?"
    r"|usd|eur|gbp|pp[mb]|rpm|mph|mpg|psi|lbs?|oz|ft|in|mi|ha|hp|db|mmhg|pct|percent|count|[cfhd]"
    r"|(sec|second|min|minute|hr|hour|day|week|month|yr|year|volt|amp|watt|inche|dollar|euro)s?"
    r"|(milli|centi|kilo)?(gram|met(re|er)|lit(re|er))s?|celsius|kelvin|smp|avg|max|tot",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Hints:
    """What the caller knows of a file. docs/tables.md describes the options."""

    names: Sequence[str] = ()  # of the columns that will be asked for
    labels: frozenset[str] = frozenset()  # the labels seen in training, case-folded
    header: bool | None = None  # whether the table that a model was trained on had one
    sheet: str = ""
    encoding: str = ""
    assume: Sequence[str] = ()
    missing: Sequence[str] = ()


@dataclass
class Layout:
    names: list[str]
    has_header: bool = True
    start: int = 1  # the line on which the data starts
    amounts: list[int] = field(default_factory=list)  # the columns that hold numbers
    spellings: list[str] = field(default_factory=list)  # the number and date formats detected
    decimal_point: bool = True  # whether nothing suggests that 1.234 could be thousands
    unit: str = "row"  # or "line"
    notes: list[str] = field(default_factory=list)
    sheet: str = ""  # of a workbook
    encoding: str = ""  # of a text file
    advice: str = ""  # a note on that sheet or encoding, with the flag that picks another


def find_layout(head: Sequence[Row], hints: Hints, unit: str) -> Layout:
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in head if reach(cells)]
    if not rows:
        raise InputError("it is empty")
    table = [cells for _, cells in rows]
    if (widest := max(map(reach, table))) > MOST_COLUMNS:
        raise InputError(f"its {widest:,} columns are over the limit of {MOST_COLUMNS:,}")
    width = Counter(map(reach, table[:0:-1] or table)).most_common(1)[0][0]
    numeric = _numeric_columns([cells for cells in table[1:] or table if 2 * reach(cells) > width])

    top, has_header = _top_row(table, width, numeric, hints)
    notes = [f"Passed over {count(top, unit)} above the table."] if top else []
    last = top
    while has_header and last + 1 < len(rows) and _is_units(table[last + 1], numeric):
        last += 1
        notes.append(f"Passed over the units in {unit} {rows[last][0]}.")
    if has_header:
        body = table[last + 1 :]
        start = next((line for line, _ in head if line > rows[last][0]), head[-1][0] + 1)
        names = _names(table[top], body)
        if twice := [name for name, times in Counter(table[top]).items() if name and times > 1]:
            notes.append(f"Several columns are named {twice[0]!r}; the name means the first.")
    else:
        body, start = table[top:], rows[top][0]
        names = [str(n + 1) for n in range(min(len(body[0]), max(map(reach, body))))]
        notes.append("There is no header, so the columns are numbered from 1.")

    columns = {n: [cells[n] for cells in body if n < len(cells)] for n in sorted(numeric)}
    amounts = [n for n in columns if not any(map(dates.looks_like_one, columns[n][:5]))]
    spelt = (cell for cells in body for cell in cells if not cell.isdigit())
    spellings = _spellings(list(itertools.islice(spelt, JUDGED_CELLS)))
    decimal_point = not any(map(_may_group_thousands, columns.values()))
    amounts = [n for n in amounts if n < len(names)]
    return Layout(names, has_header, start, amounts, spellings, decimal_point, unit, notes)


def _top_row(
    table: list[list[str]], width: int, numeric: set[int], hints: Hints
) -> tuple[int, bool]:
    """The first row below any titles, and whether it is a header."""
    held = [_values_and_words(cells, numeric) for cells in table[:50]]
    clean = [n for n, (values, words) in enumerate(held) if values and not words]
    above = range(clean[2] if len(clean) > 2 else len(held))  # three rows of data are no title

    # The names that the caller asks for. A small number is a position, and may be a value too.
    wanted = {folded(n) for n in hints.names if hints.header or not re.fullmatch(r"\d{1,3}", n)}
    if hints.header is not False:
        matches = [len(wanted.intersection(map(folded, _uncommented(table[n])))) for n in above]
        named = [n for n in above if 2 * matches[n] > len(wanted)]
        if named:
            return max(named, key=lambda n: (matches[n], min(reach(table[n]), width), -n)), True

    # Otherwise the header is the fullest row of words above the numbers.
    fields = Counter(map(len, table[::-1])).most_common(1)[0][0]
    titles = itertools.takewhile(
        lambda n: not held[n][0] and (len(table[n]) != fields or _is_remark(table[n], True)), above
    )
    first = min(len(list(titles)), len(table) - 1)
    full = (n for n in above if 2 * held[n][0] >= len(numeric) and len(table[n]) >= width)
    data = next(full, first)
    if hints.header is False or hints.labels.intersection(map(folded, table[first])):
        return first, False
    filled = {n: len(list(filter(None, _uncommented(table[n])))) for n in range(data)}
    fitting = [n for n in filled if held[n][1] and width < 2 * filled[n] and filled[n] <= fields]
    if fitting:
        return max(fitting, key=lambda n: (filled[n], table[n][0][:1] != "#", -n)), True
    return first, _reads_as_names(table[first], table[first + 1 :], numeric)


def _reads_as_names(first: list[str], body: list[list[str]], numeric: set[int]) -> bool:
    """Whether `first` is a header, in the hard case: little or no text above numeric columns."""
    columns = list(itertools.zip_longest(*body, fillvalue=""))
    numbers = {
        n: x for n in sorted(numeric) if n < len(first) and (x := _number(first[n])) is not None
    }
    if not numeric:  # a category repeats in its column, and a column name does not
        again = sum(cell in column for cell, column in zip(first, columns, strict=False) if cell)
        return 2 * again < len(list(filter(None, first)))
    steps = np.diff(list(numbers.values()))
    if _values_and_words(first, numeric)[1]:
        return len(numbers) <= 2 or bool((steps > 0).all() or (steps < 0).all())
    # Years, wavelengths, or pandas' 0, 1, 2: an even scale, unlike the values below it.
    if not len(steps) or not np.allclose(steps, steps[0], rtol=0.5) or not steps[0] or not body:
        return False
    if len(steps) < 3 and (steps % 1).any():
        return False
    counted = list(numbers.values()) == list(numbers)
    unlike = 0
    for n, name in numbers.items():
        below = np.array([_number(cell) for cell in columns[n]], float)
        low, high = np.fmin.reduce(below), np.fmax.reduce(below)
        far = not 2 * low - high <= name <= 2 * high - low
        unlike += (far or (below % 1 > 0).any()) if counted else (far and name > len(first))
    return 2 * unlike > len(numbers)


def _numeric_columns(rows: list[list[str]]) -> set[int]:
    """Those that hold mostly numbers or dates. In a very wide table only its ends are judged."""
    chosen = np.random.default_rng(0).permutation(len(rows))[:JUDGED_ROWS]
    columns = list(itertools.zip_longest(*(rows[n] for n in chosen), fillvalue=""))
    found = set()
    for n, column in enumerate(columns):
        if min(n, len(columns) - n) < JUDGED_COLUMNS:
            votes = [is_value(cell) for cell in column if not labels.is_no_value(cell)]
            if 2 * sum(votes) >= max(len(votes), 1):
                found.add(n)
    return found


def is_value(text: str) -> bool:
    """Whether this is a number or a date, in any spelling."""
    unit = numerals.unit_of(text) or ""
    return numerals.is_number(text, "" if unit.isalpha() else unit) or dates.looks_like_one(text)


def _number(text: str) -> float | None:
    return numerals.read(text.replace(",", "."), ".")


def _values_and_words(cells: list[str], numeric: set[int]) -> tuple[int, int]:
    """How many of the numeric columns hold a value in this row, and how many hold other text."""
    filled = [cells[n] for n in numeric if n < len(cells) and not labels.is_no_value(cells[n])]
    values = sum(map(is_value, filled))
    return values, len(filled) - values


def _is_units(cells: list[str], numeric: set[int]) -> bool:
    """Whether a row names units where the numbers belong, and holds no value and no label."""
    filled = {n: cell for n, cell in enumerate(cells) if not labels.is_no_value(cell)}
    units = {n for n, cell in filled.items() if _UNIT.fullmatch(cell)}
    no_values = not _values_and_words(cells, numeric)[0]
    return no_values and bool(units & numeric) and filled.keys() <= numeric | units


def _is_remark(cells: Sequence[str], set_apart: bool) -> bool:
    """Whether a row is a title or a footnote: it starts as one, or is a sentence on its own."""
    if re.match(r"(sources?|notes?)\W*:|\(\d+ rows?\)$", cells[0], re.IGNORECASE):
        return True
    if re.match(r"#( |#|$)|\*+ ?\S+ +\S|```", cells[0]):
        return not any(map(is_value, cells[1:]))
    return set_apart and reach(cells) == 1 and bool(re.search(r": |\S +\S+ +\S", cells[0]))


def _uncommented(cells: list[str]) -> list[str]:
    return (
        cells[1:]
        if cells[0] == "#" and reach(cells) > 1
        else [cells[0].removeprefix("# "), *cells[1:]]
    )


def _names(header: list[str], body: list[list[str]]) -> list[str]:
    if header[0] != "#" or not body or len(header) > len(body[0]):  # "#" may be a column's name
        header = _uncommented(header)
    # R leaves out the cell above its row names. A decimal comma also gives rows one cell too many.
    extra = [row[0] for row in body if reach(row) == len(header) + 1]
    counted = len(extra) > 1 and extra == [str(n + 1) for n in range(len(extra))]
    if body and len(set(extra)) == len(body) and (counted or not any(map(is_value, extra))):
        header = ["", *header]
    return unique_names(header[: max(map(reach, [header, *body]))])


def unique_names(names: Iterable[str]) -> list[str]:
    """Blank and repeated names are made up as pandas makes them, so that a model fits both."""
    found: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for n, given in enumerate(names):
        name = stem = labels.trimmed(given) or f"Unnamed: {n}"
        while name in found:
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        found[name] = None
    return list(found)


def _spellings(cells: list[str]) -> list[str]:
    """The decimal mark and the order of day and month, if the unambiguous cells agree on them."""
    marks, orders = set[str](), set[str]()
    for text in cells:
        if (unit := numerals.unit_of(text)) is not None:
            working = [mark for mark in ".," if numerals.read(text, mark, unit) is not None]
            marks.update(working if len(working) == 1 else ())
        elif date := re.match(r"(?:[A-Za-z]+\W+)?(\d\d?)([-/])(\d\d?)\2\d\d", text):
            first, second = int(date[1]), int(date[3])
            if min(first, second) <= 12 < max(first, second):
                orders.add(dates.DAY_FIRST if first > 12 else dates.MONTH_FIRST)
    found = [numerals.spelling(mark, True) for mark in marks], list(orders)
    return [each[0] for each in found if len(each) == 1]


def _may_group_thousands(column: list[str]) -> bool:
    """Whether a dot may be a thousands separator here, as in 1.234,5, or in 5.121 beside 281."""
    dotted = [cell for cell in column if "." in cell]
    if any("," in cell.rpartition(".")[2] for cell in dotted):
        return True
    if not dotted or not all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) for cell in dotted):
        return False
    whole = [int(cell) for cell in column if re.fullmatch(r"[1-9]\d{0,2}", cell)]
    return bool(whole) and median(whole) > 5 * median(map(float, dotted))


def reach(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def numbered(frame: pl.DataFrame, first_line: int) -> pl.DataFrame:
    """A batch of rows has the columns "0", "1", ..., and each row's LINE and number of FIELDS."""
    frame.columns = [str(n) for n in range(frame.width)]
    lines = pl.int_range(first_line, first_line + frame.height, eager=True).alias(LINE)
    fields = pl.repeat(frame.width, frame.height, dtype=pl.Int64, eager=True).alias(FIELDS)
    return frame.hstack([lines, fields])


def data_rows(batches: Iterable[pl.DataFrame], layout: Layout) -> Iterator[pl.DataFrame]:
    """The batches without blank rows, comments, repeated headers and footnotes."""
    width, unit, skipped = len(layout.names), layout.unit, 0
    ended = itertools.chain(filter(len, batches), [pl.DataFrame()])
    for batch, following in itertools.pairwise(ended):
        if (unwanted := _blank_comment_or_header(batch, layout)).any():
            batch, skipped = batch.filter(~unwanted), skipped + int(unwanted.sum())
        if following.is_empty() and width > 1:
            batch = _without_footnotes(batch, layout)
        if (ragged := batch[FIELDS].to_numpy() != width).any():
            first, *_, line, fields = batch.row(int(ragged.argmax()))
            fix = "add the empty ones" if fields < width else "quote cells that hold a separator"
            raise InputError(
                f"{unit} {line} has {count(fields, 'cell')}, but the table has {width} columns; "
                f"{fix} (it starts with {(first or '')[:40]!r})"
            )
        yield batch
    if skipped:
        layout.notes.append(f"Passed over {count(skipped, f'empty, comment or header {unit}')}.")


def _blank_comment_or_header(batch: pl.DataFrame, layout: Layout) -> pl.Series:
    """In a table of one column, a blank line is a row whose value is missing."""
    width, first = len(layout.names), batch["0"].cast(pl.String).fill_null("").str.strip_chars()
    suspects = batch.filter(first.is_in(["", layout.names[0]]) & (batch[FIELDS] <= width))
    found = first.str.starts_with("#") & (batch[FIELDS] != width)
    if width == 1 or suspects.is_empty():
        return found
    cells = [pl.nth(n).cast(pl.String).fill_null("").str.strip_chars() for n in range(width)]
    unwanted = pl.all_horizontal(cell == "" for cell in cells)
    if layout.has_header and not all(map(is_value, layout.names)):
        unwanted |= pl.all_horizontal(
            c == name for c, name in zip(cells, layout.names, strict=True)
        )
    return found | batch[LINE].is_in(suspects.filter(unwanted)[LINE].implode())


def _without_footnotes(batch: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """A footnote is set apart by an empty row above it, or by having too few cells."""
    tail = batch.tail(20)
    texts = tail.drop(LINE, FIELDS).cast(pl.String).fill_null("").rows()
    for n in range(1, len(tail)):
        after_gap = tail[LINE][n] > tail[LINE][n - 1] + 1
        short = tail[FIELDS][n:] < len(layout.names)
        if all(_is_remark(c, after_gap or s) for c, s in zip(texts[n:], short, strict=True)):
            for line, cells in zip(tail[LINE][n:], texts[n:], strict=True):
                layout.notes.append(
                    f"Passed over the note {cells[0][:40]!r} in {layout.unit} {line}."
                )
            return batch.head(n - len(tail))
    return batch

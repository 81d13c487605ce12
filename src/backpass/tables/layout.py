"""Where the table lies among a file's rows: below titles and units, above totals and footnotes."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import polars as pl

from backpass.common.errors import InputError
from backpass.tables import labels, numerals, texts
from backpass.tables.columns import MOST_COLUMNS
from backpass.tables.grid import FIELDS, HEAD, LINE, Row, marking_last, reach, rows_of

_TOTAL = re.compile(r"((grand|sub) ?-?)?(totals?|sum|summe|gesamt|totale?|totaal|somme|suma):?")
_AVERAGE = re.compile(r"(average|avg|mean|median):?")
_GROUPED_BY_POINTS = re.compile(r"^\W*\d{1,3}(\.\d{3})+,\d")
_JUDGED_COLUMNS, _JUDGED_ROWS, _EVIDENCE = 300, 20, 2_000


@dataclass(frozen=True)
class Layout:
    names: list[str]
    has_header: bool
    start: int  # the line on which the data starts
    habits: list[str]
    fallback: list[str]
    notes: list[str]


def key(name: str) -> str:
    """What stays of a name whatever its case and spacing."""
    return labels.folded(labels.trimmed(name))


def find_layout(head: Sequence[Row], expected: Sequence[str], unit: str) -> Layout:
    """`expected` names mark the header, whatever else it looks like."""
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in head if reach(cells)]
    if not rows:
        raise InputError("it is empty")
    if (widest := max(reach(cells) for _, cells in rows)) > MOST_COLUMNS:
        raise InputError(f"its {widest:,} columns are over the limit of {MOST_COLUMNS:,}")
    width = Counter(reach(cells) for _, cells in rows[::-1][:-1] or rows).most_common(1)[0][0]
    numeric = _numeric_columns([cells for _, cells in rows[1:] if 2 * reach(cells) > width])
    top = next((n for n in range(len(rows)) if not _is_title(rows[n:], width, numeric)), 0)
    named = _named_row(rows, expected, top)
    if named is None and top and _is_commented_header(rows[top - 1][1], rows[top][1], numeric):
        named = top - 1
    top = top if named is None else named
    notes = [f"Passed over {_count(top, unit)} above the table."] if top else []
    (start, first), body = rows[top], [cells for _, cells in rows[top + 1 :]]
    has_header = named is not None or _is_header(first, body, numeric)
    if not has_header:
        body.insert(0, first)
    elif body and _is_units(body[0], numeric):
        notes.append(f"Passed over the units in {unit} {rows[top + 1][0]}.")
        top, body = top + 1, body[1:]
    if has_header:
        start = next((line for line, _ in head if line > rows[top][0]), head[-1][0] + 1)
        names = _names(first, body)
        if twice := [name for name, count in Counter(first).items() if name and count > 1]:
            notes.append(f"Several columns are named {twice[0]!r}; the name means the first.")
    else:
        names = [str(n + 1) for n in range(min(len(first), max(map(reach, body))))]
        notes.append("There is no header, so the columns are numbered from 1.")
    cells = list(itertools.islice((c for row in body for c in row if not c.isdigit()), _EVIDENCE))
    columns = ([row[n] for row in body if n < len(row)] for n in numeric)
    doubtful = any(map(_GROUPED_BY_POINTS.search, cells)) or any(map(_may_be_thousands, columns))
    fallback = [] if doubtful else [numerals.PLAIN]
    return Layout(names, has_header, start, texts.habits_of(cells), fallback, notes)


def _may_be_thousands(column: list[str]) -> bool:
    """As 5.121 and 9.501 beside 281: always three decimals, and only in the small numbers."""
    dotted = [cell for cell in column if "." in cell]
    if not dotted or not all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) for cell in dotted):
        return False
    whole = [int(cell) for cell in column if re.fullmatch(r"[1-9]\d{0,2}", cell)]
    return bool(whole) and median(whole) > 5 * median(map(float, dotted))


def _numeric_columns(rows: list[list[str]]) -> set[int]:
    """Those that hold mostly numbers or dates. In a very wide table only its ends are judged."""
    columns = list(itertools.zip_longest(*rows[:: 1 + len(rows) // _JUDGED_ROWS], fillvalue=""))
    found = set()
    for n, column in enumerate(columns):
        if min(n, len(columns) - n) < _JUDGED_COLUMNS:
            votes = [texts.is_value(cell) for cell in column if not labels.is_no_value(cell)]
            if 2 * sum(votes) >= max(len(votes), 1):
                found.add(n)
    return found


def _words(cells: list[str], columns: set[int]) -> int:
    """How many of those columns hold text here."""
    held = [cells[n] for n in columns if n < len(cells)]
    return sum(not (labels.is_no_value(cell) or texts.is_value(cell)) for cell in held)


def _is_title(rows: Sequence[Row], width: int, numeric: set[int]) -> bool:
    cells, following = rows[0][1], rows[1][1] if len(rows) > 1 else []
    filled = list(filter(None, cells))
    if re.match(r"#( |#|$)", cells[0]) and _words(following, numeric) == len(numeric) > 0:
        return True
    if texts.is_value(filled[0]) and len(filled) > 1:
        return False
    if len(filled) == 1 and width > 1:
        return bool(cells[0]) or width > 2
    if len(filled) < len(list(filter(None, following))) and _words(following, numeric):
        return _words(following, numeric) == len(numeric)
    return 2 * len(filled) < width and not any(map(texts.is_value, filled))


def _named_row(rows: Sequence[Row], expected: Sequence[str], top: int) -> int | None:
    """A small number is a position, and may well be a value too."""
    wanted = {key(name) for name in expected if not re.fullmatch(r"\d{1,3}", name.strip())}
    if len(wanted) < len(set(expected)) and all(name.isdigit() for name in wanted):
        return None
    for n in range(top, min(top + (10 if len(wanted) > 2 else 1), len(rows))):
        if 2 * len(wanted.intersection(map(key, rows[n][1]))) > len(wanted):
            return n
    return None


def _is_commented_header(cells: list[str], below: list[str], numeric: set[int]) -> bool:
    fits = cells[0].startswith("#") and reach(cells) == reach(below)
    return fits and bool(numeric) and not _words(below, numeric)


def _is_header(first: list[str], body: list[list[str]], numeric: set[int]) -> bool:
    if words := _words(first, numeric):  # but one word among jumbled numbers is a dirty cell
        numbers = _numbers(first)
        return len(numbers) <= 2 * words or sorted(set(numbers)) in (numbers, numbers[::-1])
    if any(map(texts.is_value, first[:_JUDGED_COLUMNS])) and (numeric or not body):
        return _is_scale(first) and not any(map(_is_scale, body[:5]))
    recurring = sum(
        any(row[n : n + 1] == [cell] for row in body) for n, cell in enumerate(first) if cell
    )
    return 2 * recurring <= len(list(filter(None, first)))


def _numbers(cells: list[str]) -> list[float]:
    read = (numerals.read(cell.replace(",", "."), ".") for cell in cells)
    return [value for value in read if value is not None]


def _is_scale(cells: list[str]) -> bool:
    """Whether these are names that are numbers: years, wavelengths, or 0, 1, 2 from pandas."""
    values = _numbers(cells)
    steps = [b - a for a, b in itertools.pairwise(values)]
    if not steps or not all(0.5 < step / (steps[0] or float("nan")) < 2 for step in steps):
        return False
    years = all(value.is_integer() and 1800 < value < 2200 for value in values)
    return years or len(values) > 4 or (len(values) > 2 and values[:3] == [0, 1, 2])


def _is_units(cells: list[str], numeric: set[int]) -> bool:
    filled = {n: cell for n, cell in enumerate(cells) if cell.strip("-")}
    if any(re.search(r"\d\d|^\d+$", cell) for cell in filled.values()):
        return False
    bracketed = all(cell[0] in "[(" for cell in filled.values())
    return bool(numeric) and _words(cells, numeric) > (0 if bracketed else 1) and (
        bracketed or filled.keys() <= numeric | {0}
    )  # fmt: skip


def _names(header: list[str], body: list[list[str]]) -> list[str]:
    """Every column gets a name of its own."""
    header = [re.sub("^# +", "", header[0]), *header[1:]]
    row_names = [row[0] for row in body if reach(row) == len(header) + 1]
    if body and len(set(row_names)) == len(body) and _are_row_names(row_names):
        header.insert(0, "")  # R leaves out the cell above its row names
    width = min(len(header), max(map(reach, [header, *body])))
    return unique_names(header[:width])


def _are_row_names(cells: list[str]) -> bool:
    """Not the whole part of a number that a decimal comma has cut in two."""
    counted = [str(n + 1) for n in range(len(cells))]
    return not any(map(texts.is_value, cells)) or (cells == counted and len(cells) > 1)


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


def data_rows(
    batches: Iterable[pl.DataFrame], notes: list[str], unit: str
) -> Iterator[pl.DataFrame]:
    """The batches without blank rows, comments, totals and footnotes. Ragged rows are refused."""
    blanks = 0
    for batch, last in marking_last(filter(len, batches)):
        if (unwanted := _blank_or_comment(batch)).any():
            batch, blanks = batch.filter(~unwanted), blanks + int(unwanted.sum())
        width = batch.width - 2
        if last:
            batch = _without_footer(batch, notes, unit)
        if (ragged := batch[FIELDS].to_numpy() != width).any():
            first, *_, line, fields = batch.row(int(ragged.argmax()))
            raise InputError(
                f"{unit} {line} has {_count(fields, 'cell')}, but the table has {width} columns; "
                + ("add the empty ones" if fields < width else "quote cells that hold a separator")
                + f" (it starts with {(first or '')[:40]!r})"
            )
        yield batch
    if blanks:
        notes.append(f"Passed over {_count(blanks, f'empty or comment {unit}')}.")


def _blank_or_comment(batch: pl.DataFrame) -> pl.Series:
    """In a table of one column, a blank line is a row whose value is missing."""
    width, first = batch.width - 2, batch["0"].fill_null("").str.strip_chars()
    blank = (first == "") & (batch[FIELDS] <= width) & (width > 1)
    if blank.any():
        cells = pl.exclude(LINE, FIELDS).fill_null("").str.strip_chars()
        lines = batch.filter(blank).filter(pl.all_horizontal(cells == ""))[LINE]
        blank = batch[LINE].is_in(lines.implode())
    return blank | (first.str.starts_with("#") & (batch[FIELDS] != width))


def _without_footer(batch: pl.DataFrame, notes: list[str], unit: str) -> pl.DataFrame:
    """A footer's label is one that its column has nowhere else."""
    found: list[str] = []
    while len(batch) > 2 and len(found) < HEAD // 10:
        line, cells = rows_of(batch.tail(1))[0]
        filled = [(n, cell) for n, cell in enumerate(cells) if cell]
        if (
            not filled
            or (batch.to_series(filled[0][0]).str.strip_chars() == filled[0][1]).sum() > 1
        ):
            break
        column, label = filled[0]
        summary = _TOTAL.fullmatch(label.lower()) or (
            _AVERAGE.fullmatch(label.lower()) and len(batch) > 20
        )
        sentence = len(filled) == 1 and not column and re.search(r"\w[ :]|^#|^```", label)
        if not summary and not (sentence and len(cells) > 2 and not texts.is_value(label)):
            break
        found.append(f"Passed over {label[:40]!r} in {unit} {line}, which is not a row of data.")
        batch = batch.head(-1)
    notes += found[::-1]
    return batch


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"

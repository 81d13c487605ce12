"""The rules by which cells get their types, and what happens to big, odd and broken files."""

import csv
import datetime
import io
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from backpass.tables import delimited, sources
from backpass.tables.columns import MOST_COLUMNS, ColumnKind
from backpass.tables.layout import Hints
from backpass.tables.reading import read_parts, read_table


def read(text, **options):
    return read_table(text.encode(), Hints(**options))


def column(cells, separator=",", **options):
    lines = [f'r{n}{separator}"{cell}"' for n, cell in enumerate(cells)]
    return read("\n".join([f"row{separator}x", *lines]), **options).column("x")


def held(column):
    if column.kind == ColumnKind.CATEGORY:
        return [column.levels[n] if n >= 0 else None for n in column.values]
    return [None if np.isnan(value) else value for value in column.values.tolist()]


def days(*moments):
    return [(np.datetime64(m) - np.datetime64(0, "D")) / np.timedelta64(1, "D") for m in moments]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", "-.5"], [1000, 2, -0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1 234", "1'000", "12,34,567"], [1234, 1000, 1234567]),
        (["(5)", "−6", "7-"], [-5, -6, -7]),
        (["50%", "2.5%"], [0.5, 0.025]),
        (["12:30", "1:05 pm"], [45_000, 47_100]),
        (["12:30", "8:15:20", "17:00:01"], [45_000, 29_720, 61_201]),
        (["No", "No.", "Yes.", "Yes"], ["No", "No", "Yes", "Yes"]),
        (["12.125", "13", "14.375"], [12.125, 13, 14.375]),
        (["007", "012", ""], ["007", "012", None]),
        (["4G", "5G", "4G"], ["4G", "5G", "4G"]),
        (["None", "Low", "NA"], ["None", "Low", None]),
        (["EU", "NA", "AS"], ["EU", "NA", "AS"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["1", "2", "3+", "3+", "3+"], ["1", "2", "3+", "3+", "3+"]),
        (["25/11/63", "01/02/05"], days("1963-11-25", "2005-02-01")),
        (["01/2024", "2024-02", "Mar 2024"], days("2024-01", "2024-02", "2024-03")),
        (["1/25/2024 6:00 PM", "1/5/2024 12:00 AM"], days("2024-01-25T18", "2024-01-05")),
        (["2024-01-05T08:00:00+02:00", ""], [*days("2024-01-05T06"), None]),
    ],
    ids=str,
)
def test_cells_as_people_write_them(cells, values):
    assert held(column(cells)) == values


@pytest.mark.parametrize(
    ("cell", "separator", "readings"),
    [
        ("1,234", ",", {"decimal-point": 1234, "decimal-comma": 1.234}),
        ("1.234", ";", {"decimal-point": 1.234, "decimal-comma": 1234}),
        ("01/02/1970", ",", {"day-first": 31, "month-first": 1}),
    ],
)
def test_what_is_ambiguous_is_refused_until_it_is_settled(cell, separator, readings):
    with pytest.raises(ValueError, match=f"line 2, column 'x' has '{cell}'.*--assume"):
        column([cell] * 3, separator)
    for choice, value in readings.items():
        assert held(column([cell] * 3, separator, assume=[choice])) == [value] * 3


def test_another_column_settles_what_is_ambiguous():
    assert held(read("a;b\n1.234;0,5\n2.000;1,5\n").column("a")) == [1234, 2000]
    assert held(read("a,b\n01/02/1970,25/02/1970\n").column("a")) == [31]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,14.2,1.7\n2,13.2,1.8\n1,12.9,2.4\n", ["1", "2", "3"], 3),
        ("5.1,3.5,rose\n4.9,3.0,iris\n", ["1", "2", "3"], 2),
        ("5.1,3.5,0.2\n", ["1", "2", "3"], 1),
        ("colour,size\nred,big\nblue,small\n", ["colour", "size"], 2),
        ("place,2021,2022\nnorth,5.5,3\nsouth,2.5,8\n", ["place", "2021", "2022"], 2),
        ("0,1,2\n0.5,0.1,0.7\n0.3,0.9,0.2\n", ["0", "1", "2"], 2),
        ("# x\ty\n1.5\t2\n3.5\t4\n", ["x", "y"], 2),
        ('"a"\t"b"\n"1"\t5\t6\n"2"\t7\t8\n', ["Unnamed: 0", "a", "b"], 2),
        ("x\n1,5\n\n2,5\n", ["x"], 3),
        ("tags,n\n" + "a;b,1\nc;d,2\n" * 20, ["tags", "n"], 40),
        ("tags,n\n" + "a|b,1\nc|d,2\n" * 20, ["tags", "n"], 40),
        ("colour,n\n#f00,1\n#0f0,2\n", ["colour", "n"], 2),
    ],
)
def test_the_header_and_the_separator_are_found(text, names, rows):
    table = read(text)
    assert (table.names, len(table)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"a,b\n", "no rows of data"),
        (b"a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        (b"a,b\n1,2\n4,5,6\n6,7\n8,9\n", "line 3 has 3 cells"),
        (b"a,b\n1,5,2\n3,5,4\n", "line 2 has 3 cells"),
        (b'a,b\n1,x\n2,"y\n3,z\n', "line 3 has a quotation mark"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
        (b"1," * MOST_COLUMNS + b"1\n", "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(ValueError, match=f"^t.csv cannot be read: .*{cause}"):
        read_table(content, name="t.csv")


def test_a_path_that_is_no_file_is_refused(tmp_path):
    for path, cause in ((tmp_path, "a folder"), (Path("absent.csv"), "no such file")):
        with pytest.raises(ValueError, match=cause):
            read_table(path)


def test_columns_are_found_by_name_or_number_and_typed_only_when_used():
    table = read("Price,Floor Area,odd\n1,2,3\n4,5,6\n7,8,x\n")
    assert table.position(" floor  AREA") == table.position("2") == 1
    assert table.names_in(["price,2"]) == ["Price", "Floor Area"]
    assert held(table.column("odd", ColumnKind.CATEGORY)) == ["3", "6", "x"]
    with pytest.raises(ValueError, match="did you mean 'Price'"):
        table.column("prise")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    monkeypatch.setattr(sources, "BATCH_CELLS", 100)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("form", ["utf-8", "utf-16", "cp1252", "parquet"])
def test_parts_add_up_to_the_whole(form):
    notes = ["plain"] * 200 + ["café", "two\nlines", 'a "b", c'] * 100
    frame = pl.DataFrame({"x": np.arange(500) / 8, "note": notes})
    if form == "parquet":
        frame.write_parquet(file := io.BytesIO())
        content = file.getvalue()
    else:
        content = frame.write_csv(line_terminator="\r\n").encode(form)
    parts = list(read_parts(content, fewest_rows=1))
    assert len(parts) > 4
    for name in frame.columns:
        joined = [cell for part in parts for cell in held(part.column(name))]
        assert joined == held(read_table(content).column(name)) == frame[name].to_list()


@pytest.mark.usefixtures("small_blocks")
def test_a_late_cell_is_refused_with_its_own_line():
    text = "x,note\n" + '1.5,"two\nlines"\n\n' * 300 + "oops,b\n2.5,c\n"
    with pytest.raises(ValueError, match="line 902, column 'x' has 'oops'"):
        read(text).column("x")


@pytest.mark.usefixtures("small_blocks")
def test_later_parts_keep_to_the_order_of_dates_that_earlier_ones_showed():
    def dates(text):
        parts = read_parts(f"d,n\n{text}".encode(), fewest_rows=300)
        return {day for part in parts for day in held(part.column("d", ColumnKind.DATE))}

    unclear, day_first, month_first = "01/02/1970,1\n", "13/01/1970,1\n", "01/13/1970,1\n"
    assert dates(unclear * 250 + day_first + unclear * 900) == {31, 12}
    with pytest.raises(ValueError, match="in another way"):
        dates(day_first * 250 + unclear * 900 + month_first)


ROW = st.tuples(
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
    st.text("ab ,;|\t\n\"'#é€", max_size=8).map("x{}z".format),
    st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
    st.integers(-(10**9), 10**9),
)


@given(
    st.lists(ROW, min_size=1, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_program_writes_is_read_back(rows, separator, quoting, encoding):
    names, file = ["amount", "label", "day", "count"], io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([names, *rows])
    table = read_table(file.getvalue().encode(encoding), Hints(assume=["decimal-point"]))
    amounts, labels, dates, counts = map(list, zip(*rows, strict=True))
    assert table.names == names
    assert table.text("label").to_list() == labels
    assert held(table.column("amount")) == amounts
    assert held(table.column("day")) == days(*dates)
    assert held(table.column("count")) == counts


PIECES = [
    *"1 2.5 1,5 1.234 007 - e9 e999 inf NA a Total jan 2024-01-05 01/02/24 T10:00 sep= kg".split(),  # noqa: SIM905
    *',,,;;\t| \n\n\n\r""\'#%$():=é²٣\0\x1a\x85\ufeff',
]


@pytest.mark.parametrize("seed", range(4))
def test_any_bytes_give_a_table_or_a_refusal(seed):
    chance, outcomes = random.Random(seed), set()
    for _ in range(200):
        pieces = ["a,b,c\n", *["1.5", ",", "x", ",", "2024-01-05", "\n"] * chance.randrange(5)]
        for _ in range(chance.randrange(10)):
            pieces.insert(chance.randrange(len(pieces) + 1), chance.choice(PIECES))
        content = "".join(pieces).encode(chance.choice(["utf-8", "utf-16", "cp1252"]), "replace")
        try:
            table = read_table(content[: chance.randrange(200)], name="fuzzed")
            assert {len(table.column(name)) for name in table.names} == {len(table)}
            outcomes.add("read")
        except ValueError as error:
            outcomes.add(str(error)[:6])
    assert outcomes == {"read", "fuzzed"}  # every refusal is worded here, and names the file


def test_minutes_and_seconds_beside_hours_are_refused():
    with pytest.raises(ValueError, match="'53:05', but beside '1:04:06' it may be minutes"):
        column(["53:05", "1:04:06", "48:10"])


def test_points_that_may_group_thousands_are_refused():
    cells = ["5.121", "281", "9.501"]
    with pytest.raises(ValueError, match="--assume decimal-comma"):
        column(cells, "\t")
    assert held(column(cells, "\t", assume=["decimal-comma"])) == [5121, 281, 9501]
    trained = column(["1234,5", "507,2"], ";")
    with pytest.raises(ValueError, match="--assume decimal-comma"):
        read("row,x\na,1.500").inputs([trained])
    assert held(read("row,x\na,1.5").inputs([trained])[0]) == [1.5]


def test_a_repeated_name_is_remarked_on():
    assert "Several columns are named 'a'" in read("a,b,a\n1,2,9").notes[0]


def test_a_workbooks_durations_may_pass_a_day():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "took")
        sheet.write_column(1, 0, [0.5, 1.25, 3], book.add_format({"num_format": "[h]:mm:ss"}))
    assert held(read_table(content.getvalue()).column("took")) == [43_200, 108_000, 259_200]

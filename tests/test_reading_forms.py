"""One table, saved in many forms, is read as the same table."""

import datetime
import decimal
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from backpass.tables.layout import Hints
from backpass.tables.reading import read_table

HEADER = ["fruit", "größe", "mass", "picked", "lot"]
ROWS = [
    [
        ["pear", "red apple", "açaí"][n % 3],
        f"{n * 7 % 11 - 3}.25",
        f"{1000 + n * 371 % 900}.5",
        f"2024-03-{n + 9:02}",
        ["007", "012", "120"][n % 3],
    ]
    for n in range(12)
]


def saved(rows=ROWS, separator=",", header=HEADER, end="\n"):
    return "".join(separator.join(row) + end for row in [header, *rows])


def changed(column, change, rows=range(12)):
    place = HEADER.index(column)
    return [
        [change(cell) if m == place and n in rows else cell for m, cell in enumerate(row)]
        for n, row in enumerate(ROWS)
    ]


def inserted(line, at):
    lines = saved().splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]])


def dated(form):
    return saved(changed("picked", lambda day: f'"{datetime.date.fromisoformat(day):{form}}"'))


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(n, 0, row)
    return content.getvalue()


def parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def read(content, **options):
    return read_table(content.encode() if isinstance(content, str) else content, Hints(**options))


def columns(table):
    return [table.column(name) for name in table.names]


TYPED = [[f, float(g), float(m), datetime.date.fromisoformat(p), lot] for f, g, m, p, lot in ROWS]
FRAME = pl.DataFrame(TYPED, HEADER, orient="row")
TOTALS = [str(sum(row[n] for row in TYPED)) for n in (1, 2)]
FORMS = {
    "clean": saved(),
    "semicolons": saved(separator=";"),
    "tabs": saved(separator="\t"),
    "bars": saved(separator="|"),
    "aligned": saved(changed("fruit", '"{}"'.format), "   "),
    "named separator": "sep=;\n" + saved(separator=";"),
    "decimal commas": saved(separator=";").replace(".", ","),
    "thousands": saved(changed("mass", lambda m: f'"{float(m):,}"')),
    "thousands points": saved(changed("mass", lambda m: f"{m[0]}_{m[1:]}"), ";").translate(
        str.maketrans("._", ",.")
    ),
    "currency": saved(changed("mass", "${}".format)),
    "units in cells": saved(changed("mass", "{} g".format)),
    "all quoted": saved([[f'"{cell}"' for cell in row] for row in ROWS]),
    "spaces around quotes": saved([[f' "{cell}" ' for cell in row] for row in ROWS]),
    "space after separator": saved(separator=", "),
    "trailing separator": saved(end=",\n"),
    "windows line ends": saved(end="\r\n"),
    "old mac line ends": saved(end="\r"),
    "mixed line ends": saved().replace("\n", "\r\n", 4),
    "no last line end": saved().strip(),
    "title": "Harvest, 2024\n\n" + saved(),
    "padded title": "Harvest,,,,\n,,,,\n" + saved(),
    "comments": "# weighed by hand\n" + inserted("# after lunch", 5),
    "units row": inserted(",cm,g,,", 1),
    "separator row": inserted(",,,,", 4),
    "line of spaces": inserted("   ", 4),
    "total": saved([*ROWS, ["Total", *TOTALS, "", ""]]),
    "footnote": saved() + "\nSource: the orchard's books\n",
    "header case": saved(header=[f" {name.title()} " for name in HEADER]),
    "value case": saved(changed("fruit", str.upper, [0, 1, 2])),
    "full stop": saved().replace("pear", "pear.", 1),
    "no-break space": saved().replace("red apple", "red\xa0apple", 1),
    "decomposed accents": saved().replace("ç", "c\u0327", 1),
    "protected codes": saved(changed("lot", '="{}"'.format)),
    **{form: dated(form) for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y"]},
    **{form: dated(form) for form in ["%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%dT00:00:00Z"]},
    **{name: saved().encode(name) for name in ["cp1252", "utf-8-sig", "utf-16", "utf-16-be"]},
    "gzip": gzip.compress(saved().encode()),
    "excel": workbook(Data=[HEADER, *TYPED]),
    "excel as text": workbook(Data=[HEADER, *ROWS]),
    "excel with extras": workbook(
        About=[["Read me"]], Data=[["Harvest"], [], HEADER, *TYPED, ["Total", *map(float, TOTALS)]]
    ),
    "parquet": parquet(FRAME),
    "parquet types": parquet(
        FRAME.cast({"fruit": pl.Categorical, "mass": pl.Decimal(9, 2), "picked": pl.Datetime})
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_columns(form):
    table = read(FORMS[form])
    assert [name.lower() for name in table.names] == HEADER
    assert [c.kind for c in columns(table)] == ["category", "number", "number", "date", "category"]
    fruit, size, mass, picked, lot = columns(table)
    for column, cells in ((fruit, FRAME["fruit"]), (lot, FRAME["lot"])):
        assert [column.levels[n] for n in column.values] == cells.to_list()
    assert size.values.tolist() == FRAME["größe"].to_list()
    assert mass.values.tolist() == FRAME["mass"].to_list()
    assert picked.values.tolist() == FRAME["picked"].to_physical().to_list()


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("title", "1 line above"),
        ("units row", "units in line 2"),
        ("separator row", "1 empty"),
        ("total", "1 total of other rows (line 14)"),
        ("value case", "is read as"),
        ("%m/%d/%y", "'03/09/24' is read as 2024-03-09"),
        ("excel with extras", "sheet 'Data'"),
    ],
)
def test_what_is_passed_over_or_assumed_is_told(form, note):
    table = read(FORMS[form])
    assert len(columns(table)) == 5
    assert note in " ".join(table.notes)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "null", "None", "?", "-", "#DIV/0!"])
def test_a_missing_value_leaves_its_column_numeric(gap):
    mass = read(saved(changed("mass", lambda _: gap, [0]))).column("mass")
    assert mass.missing.tolist() == [True] + [False] * 11
    assert mass.values[1:].tolist() == FRAME["mass"][1:].to_list()


@pytest.mark.parametrize("row", [0, 5, 11])
@pytest.mark.parametrize("cell", ["about 3", "<5", "1O.5", "12%", "inf", "2024-01-01"])
def test_a_dirty_cell_is_refused_by_name(cell, row):
    rows = changed("mass", lambda _: cell, [row])
    for content in (saved(rows), workbook(Data=[HEADER, *rows])):
        with pytest.raises(ValueError, match=f"(line|row) {row + 2}, column 'mass' has '{cell}'"):
            read(content).column("mass")


@pytest.mark.parametrize("label", ["", "All fruit"])
def test_a_total_needs_no_usual_label(label):
    mass = read(saved([*ROWS, [label, *TOTALS, "", ""]])).column("mass")
    assert mass.values.tolist() == FRAME["mass"].to_list()


def test_excel_keeps_every_digit_and_reads_times_as_csv_does():
    rows = [[1 / 3, datetime.time(1, 30)], [1e-12, datetime.time(13)], [1.234, datetime.time(2)]]
    x, at = columns(read(workbook(Data=[["x", "at"], *rows])))
    np.testing.assert_allclose(x.values, [1 / 3, 1e-12, 1.234], rtol=1e-15)
    assert (at.kind, at.values.tolist()) == ("number", [5400, 46800, 7200])


def test_the_sheet_is_the_one_asked_for_or_the_one_with_the_columns():
    book = workbook(Big=[HEADER, *TYPED], Small=[["a", "b"], [1, 2]])
    assert read(book).names == HEADER
    assert read(book, sheet="small").names == read(book, names=["b"]).names == ["a", "b"]
    with pytest.raises(ValueError, match=r"no sheet 'Other'.*Big"):
        read(book, sheet="Other")


def test_parquet_types_that_numpy_lacks():
    wide, exact = pl.Series([1, None], dtype=pl.Int128), [decimal.Decimal("1.234"), None]
    table = read(parquet(pl.DataFrame({"wide": wide, "exact": exact, "list": [[1], [2]]})))
    np.testing.assert_equal(table.column("wide").values, [1, np.nan])
    np.testing.assert_equal(table.column("exact").values, [1.234, np.nan])
    for use in (table.column, table.text):
        with pytest.raises(ValueError, match="column 'list' holds List"):
            use("list")


def test_blank_and_repeated_names_are_those_that_pandas_gives():
    text = ",a,a,b\n0,1.5,2,x\n1,2.5,3,y\n"
    assert read(text).names == pd.read_csv(io.StringIO(text)).columns.tolist()


@pytest.mark.parametrize("form", ["gzip", "excel", "parquet"])
def test_a_file_that_is_cut_short_is_refused(form):
    with pytest.raises(ValueError, match="cannot be read"):
        read(FORMS[form][:-30])

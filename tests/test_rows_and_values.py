"""No row is lost or invented, and values that differ stay different."""

import datetime
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from commands import QUICK, answers, backpass, evaluate, train
from hypothesis import given
from hypothesis import strategies as st

import backpass as bp
from backpass.model.sentinels import sentinels
from backpass.tables import delimited
from backpass.tables.layout import Hints
from backpass.tables.reading import read_parts, read_table

pytestmark = pytest.mark.usefixtures("empty_folder")
AMOUNTS = np.random.default_rng(3).integers(20, 900, (60, 2))
STATISTICS = [f"{f.__name__},{a},{b}" for f in (np.max, np.median) for a, b in [f(AMOUNTS[:30], 0)]]


def read(*lines, **hints):
    return read_table("\n".join(lines).encode(), Hints(**hints))


def labels(cells):
    column = read("n,x", *(f"{n},{cell}" for n, cell in enumerate(cells))).column("x")
    return [(*column.levels, None)[n] for n in column.values]


def ledger(subtotal, first=False, grand=None):
    lines = ["shop,units,takings"]
    for shop, rows in zip(["Quay", "Mill", "Park"], np.split(AMOUNTS[:30], 3), strict=True):
        own = [f"{shop},{units},{takings}" for units, takings in rows]
        total = ["{},{},{}".format(subtotal.format(shop), *rows.sum(0))]
        lines += total + own if first else own + total
    return lines + (["{},{},{}".format(grand, *AMOUNTS[:30].sum(0))] if grand else [])


@pytest.mark.parametrize(
    "lines",
    [
        ledger("{} Total"),
        ledger("Subtotal", grand="Grand total"),
        ledger("{} (all)", first=True),
        ledger("{}"),
        ledger("{}", first=True),
        [*ledger("{}_total"), *STATISTICS],
        ledger("", grand="Everything"),
    ],
)
def test_totals_and_subtotals_are_found_by_their_sums(lines):
    assert read(*lines).column("takings").values.tolist() == AMOUNTS[:30, 1].tolist()


def test_totals_are_found_across_the_parts_of_a_long_file(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 100)
    parts = list(read_parts("\n".join(ledger("Total", grand="Sum")).encode(), fewest_rows=1))
    assert len(parts) > 2
    assert sum(map(len, parts)) == 30


@pytest.mark.parametrize(
    "lines",
    [
        ["x,y", "1,3", "2,6", "3,9", "4,12", "5,15", "15,45"],
        ["brand,pumps", "Ajax,4", "Bolt,7", "Core,3", "Total,5"],
        [
            "grade,x",
            *(f"{['Poor', 'Average', 'Good'][n % 3]},{x}" for n, x in enumerate(AMOUNTS[:, 0])),
        ],
        ["name,a,b", "Ann,1,2", "Bo,3,4", "Cy,5,6", "Zed Q,,"],
        ["brand,pumps", "Ajax,4", "Total Star,4"],
        ["name,a,b", "NA,NA,NA", "Bo,3,4", "Cy,5,6"],
        ["id,a,b", "S1,pending,pending", "S2,3,4", "S3,5,6"],
    ],
)
def test_a_row_that_only_looks_odd_is_data(lines):
    assert len(read(*lines)) == len(lines) - 1


@given(st.lists(st.lists(st.integers(-9, 9), min_size=3, max_size=3), min_size=1, max_size=30))
def test_small_numbers_never_make_a_total(rows):
    assert len(read("a,b,c", *(",".join(map(str, row)) for row in rows))) == len(rows)


def test_a_total_that_does_not_add_up_is_refused():
    with pytest.raises(ValueError, match="line 12 is labelled 'Total', but is not the sum"):
        read(*ledger("")[:11], "Total,99999,99999")


@pytest.mark.parametrize("below", ["{},{},7,2,9,4", "0.{},0.{},0.7,0.2,0.9,0.4"])
def test_a_first_row_that_counts_is_data(below):
    table = read("1,2,3,4,5,6", *(below.format(*row) for row in AMOUNTS))
    assert (table.has_header, len(table)) == (False, 61)


def test_predict_gives_one_answer_for_each_row_of_data():
    brands = np.resize(["Ajax", "Bolt", "Total"], 60)
    train({"brand": brands, "a": AMOUNTS[:, 0], "b": AMOUNTS[:, 1], "y": AMOUNTS.sum(1) / 2}, QUICK)
    assert len(answers("brand,a,b\nAjax,40,50\nBolt,70,10\nAjax,30,25\nTotal,140,85\n")) == 4
    assert len(answers("brand,a,b\nNA,NA,NA\nBolt,70,10\nAjax,30,25\nZed Q,,\n")) == 4
    assert len(answers("brand,a,b,y\n,-,-,$\nBolt,70,10,5\nAjax,30,25,6\n")) == 2
    pending = "brand,a,b\nS1,pending,pending\nBolt,70,10\nAjax,30,25\n"
    assert (
        "line 2, column 'a' has 'pending'" in backpass("predict m.json -", 2, input=pending).stderr
    )


def test_predict_knows_that_there_is_no_header():
    words = np.random.default_rng(0).choice(["oak", "ash", "elm"], (40, 3))
    assert train("\n".join(map(",".join, words)), QUICK, target="3")["rows"] == 40
    assert len(answers("oak,ash\nelm,elm\n")) == 2
    assert len(answers("yew,fir\n")) == 1


@pytest.mark.parametrize(
    "cells",
    [
        ["RrYy", "RRYY", "rryy", "RRyy"] * 5,
        ["BB"] * 82 + ["Bb"] * 15 + ["bb"] * 3,
        ["mW", "MW", "Watt", "none"] * 5,
        ["Co", "CO", "Methane", "Water"] * 5,
        ["Mg", "Na", "Ca"] * 5,
        ["Nan", "Nat", "Null", "Ole"] * 5,
        ["2.1", "2.10", "2.2"] * 5,
        ["9007199254740993001", "9007199254740993002"] * 5,
    ],
)
def test_values_that_may_differ_stay_different(cells):
    assert labels(cells) == cells


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["yes", "Yes", "YES", "yes.", "yes", "no", "No", "no"], {"yes", "no"}),
        ([">9m", "<=9m", ">9m.", "<=9m."], {">9m", "<=9m"}),
        (["M", "M", "F", "F", "m", "f"], {"M", "F"}),
        (["Old Town", "Old Town", "old  town", "NA"], {"Old Town", None}),
    ],
)
def test_careless_respellings_are_one_label(cells, meant):
    assert set(labels(cells)) == meant


@pytest.mark.parametrize("classes", [["Ca", "Mg", "Na"], ["2.1", "2.10", "2.2"]])
def test_such_classes_are_learned_apart(classes):
    table = pd.DataFrame({"x": np.arange(90) % 3 + AMOUNTS.ravel()[:90] / 9000, "y": classes * 30})
    told = train(table, QUICK)
    assert (told["rows"], told["classes"]) == (90, classes)
    assert [each["rows"] for each in evaluate(table)["classes"].values()] == [30] * 3


def test_another_encoding_is_named_and_can_be_given():
    content = "town,y\nŁomża,1\nKraków,2\n".encode("cp1250")
    assert re.search("Windows-1252.*--encoding", read_table(content).notes[0])
    assert read_table(content, Hints(encoding="cp1250")).text("town")[0] == "Łomża"
    stray = "town,y\nGenève,1\n".encode() + b"Caf\xe9,2\n"
    assert re.search("Windows-1252.*'GenÃ", read_table(stray).notes[0])
    with pytest.raises(ValueError, match="not all utf-8"):
        read_table(stray, Hints(encoding="utf-8"))
    assert not read("town,y", "Genève,1").notes


def test_a_value_that_means_missing():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(1, 3, 200).round(2)})
    table["y"] = (10 * table.x + random.normal(size=200)).round(1)
    table.loc[::20, "y"], table.loc[5::40, "x"] = -999, -999
    refusal = backpass("train - -t y -o m.json", 2, input=table.to_csv(index=False)).stderr
    assert re.search("'y' is -999 in 10 rows.*--missing -999.*--real -999", refusal)
    assert train(table, f"{QUICK} --real -999")["rows"] == 200
    told = train(table, "--missing -999")
    assert (told["rows"], evaluate(table)["rows"]) == (190, 190)
    assert told["score"] < 2
    assert len(set(answers("x,z\n-999,a\n-999.0,a\n,a\n"))) == 1
    coded, gap = bp.load("m.json").predict(pd.DataFrame({"x": [-999, np.nan]}))
    assert coded == gap


def test_such_a_value_in_an_input_gets_a_flag():
    x = np.random.default_rng(0).uniform(0, 1, 400)
    coded = np.where(np.arange(400) % 5 < 2, 9999, x)
    y = np.where(coded == 9999, -2, np.sin(6 * x))
    assert (
        bp.MLPRegressor(members=1, random_state=0)
        .fit(coded[:, None], y + x / 99)
        .score(coded[:, None], y)
        > 0.98
    )


@pytest.mark.parametrize(
    ("others", "repeated", "found"),
    [
        (np.linspace(2, 1500, 900), [-200], True),
        (np.arange(1, 6), [99], True),
        (np.arange(11), [-9], True),
        (np.arange(18, 90), [998, 999], True),
        (np.linspace(500, 600, 90), [0], False),
        (np.linspace(0, 100, 90), [100], False),
        (10.0 ** np.arange(5), [1e5], False),
    ],
)
def test_which_values_are_far(others, repeated, found):
    assert list(sentinels(np.repeat([*others, *repeated], 3).astype(float))) == repeated * found


def test_other_programs_files():
    aligned = read(*(f'{a / 10:5.1f}   {b:4}   {a % 7}\t"pan size {a}"' for a, b in AMOUNTS))
    assert (len(aligned.names), len(aligned)) == (4, 60)
    top = [
        '"TOA5","roof","unit","9","os","prog","1","daily"',
        '"TIMESTAMP","RECORD","Rain"',
        '"TS","RN","mm"',
        '"","","Tot"',
    ]
    logger = read(*top, *(f'"2024-06-{n + 1:02} 00:00:00",{n},{n / 4}' for n in range(25)))
    assert (logger.names, len(logger)) == (["TIMESTAMP", "RECORD", "Rain"], 25)
    top = ["% seeds", "@RELATION seeds", "@attribute mass real", "@attribute y {1,2}", "@data"]
    arff = read(*top, "1.5,1", "?,2", "2.5,?")
    np.testing.assert_equal(arff.column("mass").values, [1.5, np.nan, 2.5])
    assert arff.column("y").values.tolist() == [0, 1, -1]
    with pytest.raises(ValueError, match="FANN"):
        read("2 3 3", "0.1 0.2 0.3", "1 0 0", "0.5 0.1 0.2", "0 1 0")
    assert read("PAR1_level,y", "1,2").names == ["PAR1_level", "y"]


def workbook(fill, **options):
    with xlsxwriter.Workbook(content := io.BytesIO(), options) as book:
        sheet = book.add_worksheet("Shown")
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write_column(1, 1, [4, 5, 7])
        fill(book, sheet)
    return content.getvalue()


def test_a_merged_label_belongs_to_all_its_rows():
    table = read_table(workbook(lambda _, sheet: sheet.merge_range(1, 0, 3, 0, "North")))
    assert table.text("x").to_list() == ["North"] * 3


def test_a_hidden_sheet_is_passed_over():
    def fill(book, _):
        hidden = book.add_worksheet("Scratch")
        hidden.write_column(0, 0, ["y", *range(50)])
        hidden.hide()

    assert len(read_table(workbook(fill), Hints(["y"]))) == 3


@pytest.mark.parametrize(("form", "days"), [("hh:mm", [0.25, 0.5, 0.75]), ("[h]:mm", [0.5, 2, 40])])
@pytest.mark.parametrize("date_1904", [False, True])
def test_a_workbooks_times_and_durations(form, days, date_1904):
    def fill(book, sheet):
        sheet.write_column(1, 0, days, book.add_format({"num_format": form}))

    column = read_table(workbook(fill, date_1904=date_1904)).column("x")
    assert column.values.tolist() == [datetime.timedelta(day).total_seconds() for day in days]


def test_formulas_without_saved_values_are_refused():
    def formulas(values):
        return workbook(
            lambda _, s: [
                s.write_formula(n + 1, 0, f"=B{n + 2}*2", None, v) for n, v in enumerate(values)
            ]
        )

    assert read_table(formulas([8, 10, 14])).column("x").values.tolist() == [8, 10, 14]
    for unsaved in ("", 0):
        with pytest.raises(ValueError, match="formulas have no saved values"):
            read_table(formulas([unsaved] * 3))


def test_a_table_is_not_replaced_by_a_model():
    pd.DataFrame(AMOUNTS, columns=["x", "y"]).to_csv("t.csv", index=False)
    Path("other.csv").write_text("a,b\n1,2\n")
    for option in ("--out", "--report"):
        assert "other.csv exists" in backpass(f"train t.csv -t y {option} other.csv", 2).stderr
    assert Path("other.csv").read_text() == "a,b\n1,2\n"


def test_a_folder_is_tried_whatever_its_mode(monkeypatch):
    real = Path.stat

    def marked_read_only(path, **options):
        mode, *rest = real(path, **options)
        return type(real(path))((mode & ~0o222 if mode & 0o40000 else mode, *rest))

    monkeypatch.setattr(Path, "stat", marked_read_only)
    assert train({"x": AMOUNTS[:, 0], "y": AMOUNTS[:, 1]}, QUICK)["model"] == "m.json"


def test_a_fault_of_ours_is_not_blamed_on_the_input(monkeypatch):
    monkeypatch.setattr(delimited, "_separator", lambda _: int("oops"))
    assert "fault in backpass" in backpass("train - -t y", 1, input="x,y\n1,2\n").stderr

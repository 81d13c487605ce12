"""`backpass predict`, as someone with a model and new rows runs it."""

import csv
import io
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import backpass

import backpass as bp
from backpass.tables import delimited

QUICK = "--members 1 --hidden 8 --epochs 20"


def predict(table, options="", model="kind.json", code=0):
    text = table if isinstance(table, str) else table.to_csv(index=False)
    return backpass(f"predict {model} - {options}", code, input=text)


def frame(result):
    return pd.read_csv(io.StringIO(result.stdout))


def examples(rows=60):
    size = np.random.default_rng(0).normal(size=rows).round(4)
    days = pd.date_range("2024-01-02", periods=60, freq="3D").strftime("%d/%m/%Y")
    return pd.DataFrame(
        {
            "size": size,
            "lot": np.resize(["007", "012", "120"], rows),
            "day": np.resize(days, rows),
            "kind": np.where(size > 0, "big", "small"),
            "price": 10 + 3 * size,
        }
    )


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    text = examples().to_csv(index=False)
    for target in ("kind", "price"):
        out = shlex.quote(str(folder / f"{target}.json"))
        backpass(f"train - -t {target} --columns size,lot,day {QUICK} -o {out}", input=text)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def beside_the_models(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in models.items():
        Path(name).write_bytes(content)
    examples().to_csv("t.csv", index=False)


def test_answers_are_those_of_the_loaded_model():
    inputs = examples()[["size", "lot", "day"]]
    kinds, model = frame(predict(examples())), bp.load("kind.json")
    assert list(kinds) == ["prediction", "probability_big", "probability_small"]
    assert kinds["prediction"].tolist() == model.predict(inputs).tolist()
    np.testing.assert_allclose(kinds.iloc[:, 1:], model.predict_proba(inputs), rtol=1e-6)
    prices = frame(predict(examples(), model="price.json"))
    assert list(prices) == ["prediction"]
    np.testing.assert_allclose(prices["prediction"], bp.load("price.json").predict(inputs), 1e-6)


def test_columns_are_matched_by_name():
    other = examples().assign(extra=["x", *range(59)])[["day", "extra", "size", "lot"]]
    other.columns = ["DAY", "extra", " Size ", "lot"]
    assert predict(other).stdout == predict(examples()).stdout


def test_missing_columns_are_named():
    result = predict(examples().drop(columns="day").rename(columns={"size": "sise"}), code=2)
    assert "no column 'size', 'day'; did you mean 'sise'?" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("row", ["{},007,02/01/2024", "{},7,2024-01-02"])
def test_one_row_is_read_as_in_training(row):
    alone = predict("size,lot,day\n" + row.format(examples()["size"][0]))
    pd.testing.assert_frame_equal(frame(alone), frame(predict(examples()))[:1], rtol=1e-5)
    assert not alone.stderr


def test_gaps_and_new_categories_get_an_answer_and_a_remark():
    result = predict("size,lot,day\n,007,02/01/2024\n1,999,02/01/2024\n")
    assert frame(result).notna().all(axis=1).tolist() == [True, True]
    assert "In 'size', 1 of 2 cells" in result.stderr
    assert "In 'lot', 1 of 2 cells" in result.stderr


@pytest.mark.parametrize("cell", ["big", "50%"])
def test_a_cell_unlike_those_in_training_is_refused(cell):
    result = predict(f"size,lot,day\n{cell},007,02/01/2024\n", code=2)
    assert f"line 2, column 'size' has '{cell}'" in result.stderr


def test_a_headerless_table_may_have_its_target_or_not():
    table = examples()[["kind", "size", "price"]]
    whole, bare = (t.to_csv(index=False, header=False) for t in (table, table.iloc[:, 1:]))
    backpass(f"train - -t 1 {QUICK} -o bare.json", input=whole)
    assert predict(whole, model="bare.json").stdout == predict(bare, model="bare.json").stdout
    assert len(frame(predict(bare, model="bare.json"))) == 60
    assert "the model takes 2" in predict("1.5\n2.5\n", model="bare.json", code=2).stderr


def test_kept_columns_are_copied_as_they_were_written():
    text = "prediction,size,lot,day\nold,1.50,007,02/01/2024\n"
    header, row = predict(text, "--keep LOT,size --keep lot", "price.json").stdout.splitlines()
    assert (header, row[:9]) == ("lot,size,prediction", "007,1.50,")
    header, _ = predict(text, "--keep-all", "price.json").stdout.splitlines()
    assert header == "prediction.1,size,lot,day,prediction"
    assert "did you mean 'lot'" in predict(text, "--keep lots", code=2).stderr


def test_a_spreadsheet_finds_no_formula_in_the_output():
    risky, safe = ["=1+1", "@SUM(A1)", "+cmd|x", "-A1"], ["-1.5", 'a,"b"']
    table = examples().assign(kind=np.resize(["=A1", "ok"], 60))
    backpass(f"train - -t kind {QUICK} -o risky.json", input=table.to_csv(index=False))
    table["=note"] = np.resize(risky + safe, 60)
    header, *rows = csv.reader(io.StringIO(predict(table, "--keep =note", "risky.json").stdout))
    assert header[0] == "'=note"
    assert [row[0] for row in rows[:6]] == [f"'{cell}" for cell in risky] + safe
    assert {row[1] for row in rows} == {"'=A1", "ok"}


def test_out_gets_what_stdout_would():
    result = backpass("predict kind.json t.csv --out answers.csv")
    assert (result.stdout, result.stderr) == ("", "Wrote 60 predictions to answers.csv.\n")
    assert Path("answers.csv").read_text() == backpass("predict kind.json t.csv").stdout


@pytest.mark.parametrize("out", ["t.csv", "./t.csv", "link.csv", "kind.json", "answers.xlsx"])
def test_an_input_is_never_overwritten_nor_csv_misnamed(out):
    Path("link.csv").symlink_to("t.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    backpass(f"predict kind.json t.csv --out {out}", code=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_parts_give_what_the_whole_gives(monkeypatch):
    whole = frame(predict(examples(3000), "--keep size"))
    monkeypatch.setattr(delimited, "BLOCK", 5000)
    pd.testing.assert_frame_equal(frame(predict(examples(3000), "--keep size")), whole, rtol=1e-5)
    assert whole["size"].tolist() == examples(3000)["size"].tolist()


def test_a_late_refusal_leaves_the_earlier_output_whole(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 5000)
    Path("answers.csv").write_text("earlier")
    text = examples(3000).to_csv(index=False) + "oops,007,02/01/2024,big,1\n"
    assert "line 3002" in predict(text, "--out answers.csv", code=2).stderr
    assert Path("answers.csv").read_text() == "earlier"


def test_a_closed_pipe_ends_it_quietly():
    examples(20_000).to_csv("t.csv", index=False)
    command = [sys.executable, "-m", "backpass", "predict", "kind.json", "t.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"prediction,")
        process.stdout.close()
        complaints = process.stderr.read()
    assert process.returncode == 141
    assert b"Error" not in complaints


def test_it_does_without_the_slow_imports():
    command = [sys.executable, "-Ximporttime", "-m", "backpass", "predict", "kind.json", "t.csv"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "polars" in imports
    assert not {"sklearn", "pandas", "matplotlib"} & set(imports)

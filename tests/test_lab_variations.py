"""Each variation of the lab, and `--check` on it, against a plain NumPy program."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import plain_lab
import pytest
from commands import backpass
from sklearn import datasets, metrics, preprocessing

from backpass import figures
from backpass.lab import wine, xor

XOR_X, XOR_T = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]), np.array([[-1], [1], [1], [-1]])
XOR, XOR_01 = (XOR_X, XOR_T), ((XOR_X + 1) / 2, (XOR_T + 1) / 2)
WINE, IRIS = datasets.load_wine(), datasets.load_iris()
PAIR = WINE.data[WINE.target != 1, :2], 1.0 - WINE.target[WINE.target != 1, None]
STANDARD = preprocessing.scale(PAIR[0]), PAIR[1]
FLOWERS = IRIS.data[::5], np.eye(3)[IRIS.target[::5]]
TABLE = "--data iris.csv --target species"

VARIATIONS = {
    "xor --activation logistic --eta 0.5": (XOR_01, {"f": "logistic", "eta": 0.5}),
    "xor --coding 01": (XOR_01, {}),
    "xor --activation relu": (XOR, {"f": "relu", "g": "tanh"}),
    "xor --activation silu --coding 01": (XOR_01, {"f": "silu", "g": "logistic"}),
    "xor --output-activation identity --criterion mean": (XOR, {"g": "identity", "mean": True}),
    "xor --momentum 0.9 --eta 0.01": (XOR, {"alpha": 0.9, "book": True}),
    "xor --batch-size 1": (XOR, {"size": 1}),
    "xor --batch-size 3 --momentum 0.5": (XOR, {"size": 3, "alpha": 0.5}),
    "wine --scale none": (PAIR, {"mean": True}),
    "wine --criterion sum --batch-size 1": (STANDARD, {"size": 1}),
    "wine --scale minmax --batch-size 10 --momentum 0.3": (
        (preprocessing.minmax_scale(PAIR[0]), PAIR[1]),
        {"mean": True, "size": 10, "alpha": 0.3},
    ),
    "wine --classes 3,1,2": (
        (preprocessing.scale(WINE.data[:, :2]), 2.0 * (WINE.target[:, None] == [2, 0, 1]) - 1),
        {"mean": True},
    ),
    f"{TABLE} --activation logistic --batch-size 4": (
        (preprocessing.scale(FLOWERS[0]), FLOWERS[1]),
        {"f": "logistic", "mean": True, "size": 4},
    ),
}


@pytest.fixture(autouse=True)
def in_a_folder_with_iris(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(xor, "STARTS", 2)
    monkeypatch.setattr(wine, "STARTS", 2)
    frame = pd.DataFrame(FLOWERS[0], columns=["sl", "sw", "pl", "pw"])
    frame.assign(species=IRIS.target_names[IRIS.target[::5]]).to_csv("iris.csv", index=False)


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are made but not saved, which takes most of a report's time."""
    monkeypatch.setattr(figures, "render", lambda figure, format: b"")


def lab(arguments):
    ((key, result),) = json.loads(backpass(f"lab {arguments} --json").stdout).items()
    return key, result


def begin(X, T, hidden=3):
    start = plain_lab.start(X.shape[1], hidden, T.shape[1])
    Path("start.txt").write_text(plain_lab.typed(start))
    return start


def page_table(page, caption):
    """The numbers of the last table with this caption, a column to a row."""
    body = page.rsplit(caption, 1)[1].split("</table>")[0]
    rows = [re.findall(r"<td>(.*?)</td>", row) for row in body.split("<tr>")[2:]]
    return np.array(rows, float).T


@pytest.mark.parametrize("arguments", VARIATIONS)
def test_the_run_and_its_worked_epoch_match_numpy(arguments, unrendered):
    (X, T), options = VARIATIONS[arguments]
    start = begin(X, T)
    key, result = lab(f"{arguments} --weights start.txt --epochs 4 --out .")
    final, _ = plain_lab.train(start, X, T, 4, **options)
    assert plain_lab.flat_layers(result["layers"]) == pytest.approx(
        plain_lab.flat(final), abs=1e-11
    )

    after, records = plain_lab.train(start, X, T, 1, **options)
    run = "xor" if key == "xor" else f"{key}-{'averaged' if 'mean' in options else 'standardised'}"
    worked = pd.read_csv(f"{run}-first-epoch.csv")[list(records[0])]
    np.testing.assert_allclose(worked, pd.DataFrame(records), atol=1e-12)

    page = Path("lab-report.html").read_text("utf-8")
    if "--criterion sum" in arguments:  # the averaged variant comes after the main one
        page = page.rsplit("<h3>", 1)[0]
    *parts, total = page_table(page, "added up<" if "size" in options else "The update<")
    np.testing.assert_allclose([sum(parts), total], [plain_lab.flat(after)] * 2, atol=3e-8)
    if "alpha" in options:
        size = options.get("size")
        rows, epochs = (slice(2 * size), 1) if size else (slice(None), 2)
        second, _ = plain_lab.train(start, X[rows], T[rows], epochs, **options)
        *parts, total = page_table(page, "The second update")
        np.testing.assert_allclose([sum(parts), total], [plain_lab.flat(second)] * 2, atol=3e-8)
        assert "factor 1 − α" in page


@pytest.mark.parametrize("arguments", VARIATIONS)
def test_a_right_program_passes_the_check(arguments):
    (X, T), options = VARIATIONS[arguments]
    start = begin(X, T)
    Path("mine.txt").write_text(
        plain_lab.typed(plain_lab.train(start, X, T, 2, **options)[0], ".6f")
    )
    _, result = lab(f"{arguments} --weights start.txt --check mine.txt --epochs 2")
    assert (result["check"]["matches"], result["check"]["mistake"]) == (True, None)


def test_the_verdict_comes_first_and_no_other_start_is_trained(monkeypatch):
    monkeypatch.setattr("backpass.lab.experiment.train_many", None)
    mine, _ = plain_lab.train(begin(*XOR), *XOR, 1, mean=True)
    Path("mine.txt").write_text(plain_lab.typed(mine, ".4f"))
    for exercise in ("xor", ""):
        key, result = lab(f"{exercise} --weights start.txt --check mine.txt")
        assert (key, result["check"]["mistake"]) == ("xor", "mean-for-sum")
    shown = backpass("lab xor --weights start.txt --check mine.txt").output
    assert shown.index("not right") < shown.index("Compared with XOR") < shown.index("unit's bias")
    page = Path("lab-report/check-report.html").read_text("utf-8")
    assert page.index("mean-for-sum") < page.index("The first epoch, worked out")
    assert not Path("lab-report/lab-report.html").exists()


@pytest.mark.parametrize(("data", "scale"), [(PAIR, "none"), (STANDARD, "standard")])
def test_any_variant_of_wine_is_right_unless_the_options_name_one(data, scale):
    start = begin(*data)
    Path("mine.txt").write_text(plain_lab.typed(plain_lab.train(start, *data, 1)[0], ".6f"))
    key, result = lab("--weights start.txt --check mine.txt")
    assert (key, result["check"]["matches"]) == ("wine", True)
    assert (result["settings"]["scale"], result["settings"]["criterion"]) == (scale, "sum")
    _, result = lab(f"wine --weights start.txt --check mine.txt --scale {scale} --criterion mean")
    assert (result["check"]["matches"], result["check"]["mistake"]) == (False, "sum-for-mean")


def test_a_saturated_variant_does_not_pass_the_starting_weights():
    Path("start.txt").write_text("W1 = [0 2 1; 0 3 1]\nW2 = [0 5 5]")
    _, result = lab("wine --weights start.txt --check start.txt")
    assert not result["check"]["matches"]
    assert result["check"]["explanations"][0]["name"] == "not-updated"


def test_a_class_is_checked_into_one_table():
    start, folder = begin(*XOR), Path("class")
    folder.mkdir()
    for name, options in {"ann": {}, "bo": {"mean": True}}.items():
        (folder / name).write_text(plain_lab.typed(plain_lab.train(start, *XOR, 1, **options)[0]))
    (folder / "cy").write_text("I ran out of time")
    _, result = lab("xor --weights start.txt --check class --out .")
    assert [each["matches"] for each in result["check"]["students"]] == [True, False, False]
    rows = list(csv.reader(Path("check-class.csv").read_text("utf-8-sig").splitlines()))
    assert [row[1] for row in rows[1:]] == ["right", "wrong", "unreadable"]


def test_the_labs_own_start_can_be_checked_by_its_seed():
    _, run = lab("xor --seed 3 --epochs 1")
    Path("mine.json").write_text(json.dumps(run["layers"]))
    assert lab("xor --seed 3 --check mine.json")[1]["check"]["matches"]


def test_three_classes_are_scored_by_the_largest_output():
    key, result = lab(f"{TABLE} --features pw,sl --classes Virginica,setosa,versicolor --epochs 30")
    assert (key, result["features"]) == ("data", ["pw", "sl"])
    assert result["classes"] == ["virginica", "setosa", "versicolor"]
    z = preprocessing.scale(FLOWERS[0][:, [3, 0]])
    for W, b in result["layers"]:
        z = np.tanh(z @ np.transpose(W) + b)
    true = (IRIS.target[::5] + 1) % 3
    assert result["confusion"] == metrics.confusion_matrix(true, z.argmax(1)).tolist()
    assert result["accuracy"] == metrics.accuracy_score(true, z.argmax(1))
    assert np.sum(result["cross_validation"]["confusion"], 1).tolist() == [10, 10, 10]


def test_zero_one_xor_is_solved_and_drawn_with_two_classes():
    _, result = lab("xor --activation logistic --eta 0.5 --momentum 0.9 --batch-size 1 --out .")
    assert result["solved"]
    assert result["outputs"] == pytest.approx([0, 1, 1, 0], abs=0.05)
    assert "z = 0.5" in Path("xor-regions.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("no", "yes"), [("0", "1"), ("-1", "1"), ("No", "Yes"), ("false", "true"), ("b", "a")]
)
def test_a_truth_table_gives_yes_the_higher_target(no, yes):
    Path("and.csv").write_text(f"p,q,y\n0,0,{no}\n0,1,{no}\n1,0,{no}\n1,1,{yes}\n")
    _, result = lab("--data and.csv --target y --epochs 500")
    assert [str(label) for label in result["classes"]] == [yes, no]
    assert result["confusion"] == [[1, 0], [0, 3]]


@pytest.mark.parametrize("classes", [2, 12])
def test_one_input_many_classes_and_markup_still_give_a_report(classes, unrendered):
    rows = [f"{n + 1},<b>{chr(97 + n % classes)}" for n in range(36)]
    Path("t.csv").write_text("\n".join(["id,y", *rows]))
    shown = backpass("lab --data t.csv -t y --epochs 3 --hidden 3 --out .").stdout
    assert "id is an input, though it is a row number" in shown
    page = Path("lab-report.html").read_text("utf-8")
    assert "&lt;b&gt;a" in page
    assert "<b>" not in page


ROWS = [f"{n % 7}.5,{n % 5},{'ab'[n % 2]}" for n in range(20)]


@pytest.mark.parametrize(
    ("last_row", "arguments", "cause"),
    [
        (",1,a", "-t y", "'u' has 1 missing value (line 22)"),
        ("1,1,", "-t y", "'y' has 1 missing value (line 22)"),
        ("1,-999,a", "-t y --missing -999", "'v' has 1 missing value"),
        ("1O,1,a", "-t y", "line 22, column 'u' has '1O'"),
        ("1e40,1,a", "-t y", "beyond 1e+30"),
        ("", "-t v", "'y' holds text, such as 'a'"),
        ("", "-t u", "looks like a quantity"),
        ("", "-t why", "no column 'why'"),
        ("", "-t y --features u,y", "is the target"),
        ("", "-t y --classes a,c", "'c' is not a class"),
        ("", "-t y --classes a,a", "different classes"),
        ("", "", "name its column of classes with --target"),
    ],
)
def test_an_unusable_table_is_refused_with_the_cause(last_row, arguments, cause):
    Path("t.csv").write_text("\n".join(["u,v,y", *ROWS, last_row]))
    assert cause in backpass(f"lab --data t.csv {arguments}", 2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--activation logistic --coding pm1", "cannot reach the target -1"),
        ("--activation logistic --a 2", "no unit here is tanh"),
        ("--momentum 1", "--momentum must be"),
        ("--batch-size 0", "--batch-size must be"),
        ("xor --scale minmax", "--scale applies only"),
        ("--target y", "need --data"),
        ("xor --check start.txt", "--check needs the weights that the program started from"),
        ("xor --weights start.txt --check absent.txt", "absent.txt: No such file"),
        ("wine --classes 1,2,3 --weights start.txt", "for 1 output, but Wine needs a 2-3-3"),
    ],
)
def test_options_that_cannot_work_are_refused_with_the_cause(arguments, cause):
    begin(*XOR)
    assert cause in backpass(f"lab {arguments}", 2).stderr


def test_a_run_that_underfits_is_not_said_to_learn_nothing(unrendered):
    a, b = np.random.default_rng(0).uniform(-1, 1, (120, 2)).T
    pd.DataFrame({"a": a, "b": b, "c": 1 * (abs(a - 0.3) < 0.55)}).to_csv("band.csv", index=False)
    shown = backpass("lab --data band.csv --target c --hidden 1 --theta 0.01 --epochs 2000").stdout
    assert "the run underfits" in " ".join(shown.split())

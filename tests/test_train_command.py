"""`backpass train` and `backpass evaluate`, as someone with a table runs them."""

import base64
import html
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from commands import QUICK, backpass
from sklearn import datasets, metrics

import backpass as bp
from backpass.evaluation import cross_validation, fitter
from backpass.model import file

pytestmark = pytest.mark.usefixtures("empty_folder")


def train(columns, options=QUICK, target="y"):
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    return json.loads(backpass(f"train t.csv --target {target} --json {options}").stdout)


def curve(rows=120, seed=0):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return {"a": a, "b": b, "y": a**2 + 0.1 * noise}


def signs(rows=120, seed=0, labels=("no", "yes")):
    table = curve(rows, seed)
    return table | {"y": np.where(table["a"] > 0, labels[1], labels[0])}


def test_a_headerless_table_needs_only_its_target():
    X, y = datasets.load_wine(return_X_y=True)
    np.savetxt("wine.data", np.c_[y + 1, X], "%g", ",")
    result = backpass("train wine.data --target 1")
    assert "Classification of column 1 on 178 rows" in result.stdout
    assert float(re.search(r"\n network +([\d.]+)%", result.stdout)[1]) > 95
    assert re.search(r"commonest class +39\.9%", result.stdout)
    assert "Model: wine-1.model.json" in result.stderr
    scored = json.loads(backpass("evaluate wine-1.model.json wine.data --json").stdout)
    assert list(scored["classes"]) == ["1", "2", "3"]
    assert scored["score"] > 0.98


def test_fitnet_beats_the_linear_model_on_a_curve():
    told = train(curve(), "--hidden 10 --solver lm --members 1")
    assert told["members"] == [[2, 10, 1]]
    assert told["scores"]["network"]["r2"] > 0.8 > 0.2 > told["scores"]["linear"]["r2"]


def test_a_calibration_keeps_its_ends_and_knows_its_range():
    adc = np.linspace(200, 3900, 40)
    table = {"adc": adc, "y": 30 * np.log(4095 / adc - 1)}
    for seed in range(3):
        told = train(table, f"--hidden 10 --solver lm --members 1 --seed {seed} --out m.json")
        assert any("at the ends" in note for note in told["notes"])
        assert bp.load("m.json").predict(pd.DataFrame(table)) == pytest.approx(table["y"], abs=0.2)
    result = backpass("predict m.json -", input="adc\n3900\n3950\n")
    assert "1 of 2 cells held a value outside" in result.stderr


def test_a_misspelt_target_gets_a_suggestion():
    pd.DataFrame(curve()).to_csv("t.csv", index=False)
    assert "did you mean 'y'" in backpass("train t.csv --target yy", code=2).stderr


def test_the_linear_model_is_exact_on_a_line_with_long_tails():
    a = np.random.default_rng(0).lognormal(size=100)
    assert train({"a": a, "y": 3 * a - 7})["scores"]["linear"]["r2"] > 0.99999


def test_noise_and_its_copies_are_not_scored_from_memory():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(60, 12))).add_prefix("x")
    noise["y"] = random.choice(["a", "b"], 60)
    told = train(pd.concat([noise] * 4), "--members 1 --hidden 32 --no-early-stopping")
    assert told["duplicate_rows"] == 180
    assert told["score"] < 0.7
    assert json.loads(backpass(f"evaluate {told['model']} t.csv --json").stdout)["score"] > 0.9


def test_the_default_name_does_not_replace_a_model_of_another_target():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["x", "y%", "y$"])
    table.to_csv("t.csv", index=False)
    backpass("train t.csv --members 1 --target y%")
    backpass("train t.csv --members 1 --target y%")
    assert "not a model of 'y$'" in backpass("train t.csv --members 1 --target y$", 2).stderr


def test_xor_in_four_rows_is_learned_though_it_cannot_be_scored():
    told = train({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]}, "--members 2")
    assert "only 4 rows" in told["notes"][0]
    assert json.loads(backpass(f"evaluate {told['model']} t.csv --json").stdout)["score"] == 1


@pytest.mark.parametrize("labels", [("007", "010"), ("1.50", "2.00"), ("2", "10"), ("N", "Y")])
def test_labels_keep_their_spelling(labels):
    assert train(signs(labels=labels))["classes"] == list(labels)


def test_gaps_identifiers_and_a_class_of_one():
    table = signs() | {"CustomerId": range(500, 620), "name": [f"n{n}" for n in range(120)]}
    table["y"] = ["odd", None, None, *table["y"][3:]]
    told = train(table | {"same": 1})
    assert (told["rows"], told["rows_without_target"]) == (118, 2)
    assert list(told["left_out"]) == ["CustomerId", "name", "same"]
    assert told["classes"] == ["no", "odd", "yes"]
    chosen = train(table, f"{QUICK} --columns a,customerid --categorical CustomerId")["columns"]
    assert [(c["name"], c["kind"]) for c in chosen] == [("a", "number"), ("CustomerId", "category")]
    assert [c["name"] for c in train(table, f"{QUICK} --drop b")["columns"]] == ["a"]


def test_the_task_can_be_overridden():
    assert train(signs(labels=(0, 1)), f"{QUICK} --task regression")["metric"] == "rmse"


def test_a_large_table_carries_the_scored_fit_on(monkeypatch):
    monkeypatch.setattr(cross_validation, "MOST_TO_REFIT", 1000)
    told = train(curve(3000), "--members 2 --hidden 16 --epochs 30")
    assert told["held_out"] == {"folds": 1, "rows": 600, "split": "random", "by": None}
    pd.DataFrame(curve(3000, seed=1)).to_csv("new.csv", index=False)
    fresh = json.loads(backpass(f"evaluate {told['model']} new.csv --json").stdout)
    assert fresh["scores"]["network"]["r2"] > 0.95


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([5] * 120, "", "same in every row"),
        (pd.date_range("2020-01-01", periods=120), "", "holds dates"),
        ([f"n{n}" for n in range(120)], "", "120 classes in 120 rows"),
        ([1, 2, 3] + [None] * 117, "", "at least 4 rows"),
        (["u", "v"] * 60, "--task regression", "'u'"),
        (None, "--drop a,b", "no column to predict"),
        (None, "--drop aa", "did you mean 'a'"),
        (None, "--target a --task classification", "must all be quantities"),
        (None, "--hidden 3.5", "--hidden"),
        (None, "--hidden 9000,9000", "limit"),
        (None, "--rate nan", "--rate"),
        (None, "--solver sgd --rate 1e6 --members 1", "diverged"),
        (None, "--out t.csv", "is an input"),
        (None, "--report ./t.csv", "is an input"),
        (None, "--out m --report ./m", "both"),
        (None, "--report nowhere/page.html", "no folder"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(y, options, cause):
    pd.DataFrame(curve() | ({} if y is None else {"y": y})).to_csv("t.csv", index=False)
    before = Path("t.csv").read_bytes()
    result = backpass(f"train t.csv --target y {options}", code=2)
    assert cause in result.stderr
    assert not result.stdout
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"t.csv": before}


def test_the_default_path_replaces_only_a_model():
    path = Path(train(curve())["model"])
    first = path.read_bytes()
    train(curve(), f"{QUICK} --threads 1")
    assert path.read_bytes() == first
    train(curve(), f"{QUICK} --seed 1")
    assert path.read_bytes() != first
    path.write_text("my notes")
    assert "--out" in backpass("train t.csv --target y", code=2).stderr
    assert path.read_text() == "my notes"


def test_an_interrupt_leaves_the_earlier_model(monkeypatch):
    path = Path(train(curve())["model"])
    before = path.read_bytes()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(fitter, "fit_with_teacher", interrupt)
    backpass("train t.csv --target y --seed 1", code=130)
    assert path.read_bytes() == before


@pytest.mark.parametrize("make", [curve, signs])
def test_the_report_stands_alone_keeps_names_as_text_and_reproduces_the_model(make):
    name = "<b>$\\x$ it's 価格"
    table = make(labels=("$\\a$", "<i>")) if make is signs else make()
    table[name] = table.pop("a")
    table |= {"day": pd.date_range("2020-01-01", periods=120), "kind": ["$p$", "q", None] * 40}
    told = train(table, "--members 1 --hidden 3 --solver lm --report 'my page.html' --drop b")
    page = Path("my page.html").read_text("utf-8")
    assert not re.search("<[bi]>|http", page)
    pictures = [
        list(ElementTree.fromstring(base64.b64decode(svg)).itertext())
        for svg in re.findall('base64,([^"]+)', page)
    ]
    assert len(pictures) == (7 if make is signs else 6)
    assert next(text for text in pictures[-3] if text in (name, "day", "kind")) == name

    model = Path(told["model"])
    first = model.read_bytes()
    model.unlink()
    command = html.unescape(re.search("<code>backpass (.*)</code>", page)[1])
    backpass(command.replace("--report 'my page.html'", ""))
    assert model.read_bytes() == first


def test_the_worst_row_is_the_planted_one():
    table = curve()
    table["y"][40] = 50
    train(table, f"{QUICK} --report page.html")
    worst = re.search(
        r'residual.*?"row">(\d+)<',
        Path("page.html").read_text("utf-8").split("Check them")[1],
        re.S,
    )
    assert worst[1] == "42"


def test_evaluate_agrees_with_scikit_learn():
    model = train(signs())["model"]
    new = pd.DataFrame(signs(seed=1))
    new.loc[:20, "y"] = "yes"
    new[["y", "b", "a"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    told = json.loads(backpass(f"evaluate {model} new.csv --json").stdout)
    chances = bp.load(model).predict_proba(new[["a", "b"]])
    guesses = file.load(Path(model)).task.decode(chances)
    k = ["no", "yes"].index(told["positive"])
    sought, flagged = new.y == told["positive"], guesses == told["positive"]
    assert told["scores"]["network"] == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(new.y, guesses),
            "balanced_accuracy": metrics.balanced_accuracy_score(new.y, guesses),
            "log_loss": metrics.log_loss(new.y, chances),
            "roc_auc": metrics.roc_auc_score(new.y, chances[:, 1]),
            "average_precision": metrics.average_precision_score(sought, chances[:, k]),
            "recall": metrics.recall_score(sought, flagged),
            "precision": metrics.precision_score(sought, flagged),
            "f1": metrics.f1_score(sought, flagged),
        }
    )


def test_evaluate_counts_a_new_label_as_a_mistake():
    model = train(signs())["model"]
    rows = "a,b,answer\n2,0,YES\n-2,0,no\n2,0,maybe\n1,1,\n"
    told = json.loads(backpass(f"evaluate {model} - -t answer --json", input=rows).stdout)
    assert (told["rows"], told["rows_without_target"]) == (3, 1)
    assert told["score"] == pytest.approx(2 / 3)
    assert "never saw maybe" in backpass(f"evaluate {model} - -t answer", input=rows).stdout
    assert "no column 'y'" in backpass(f"evaluate {model} -", code=2, input=rows).stderr


def test_evaluate_takes_an_estimators_model_and_a_single_row():
    table = pd.DataFrame(curve())
    estimator = bp.MLPRegressor(members=1, max_iter=5).fit(table[["a", "b"]], table.y)
    estimator.save("m.json")
    table[:1].to_csv("one.csv", index=False)
    told = json.loads(backpass("evaluate m.json one.csv --json").stdout)["scores"]["network"]
    assert told["mae"] == pytest.approx(abs(estimator.predict(table[["a", "b"]])[0] - table.y[0]))
    assert told["r2"] is None

"""Several targets, rare classes, weights, intervals and ranges, on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import QUICK, backpass, train
from sklearn import metrics

from backpass.evaluation import thresholds
from backpass.evaluation.scoring import Scored
from backpass.model import file
from backpass.model.tasks import Classification


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def beams(seed, rows=300):
    a, b, noise, other = np.random.default_rng(seed).normal(size=(4, rows))
    return pd.DataFrame({"a": a, "b": b, "y": a + noise / 5, "load, kN": 1000 * (b + other)})


def loans(seed, rows=800):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    bad = a + random.logistic(size=rows) > 3
    return pd.DataFrame(
        {"a": a, "b": b, "w": random.uniform(1, 9, rows), "y": np.where(bad, "bad", "good")}
    )


def run(command, table, options="", code=0):
    return backpass(f"{command} {options}", code, input=table.to_csv(index=False))


def predicted(table, options=""):
    return pd.read_csv(io.StringIO(run("predict m.json -", table, options).stdout))


def evaluated(table, options=""):
    return json.loads(run("evaluate m.json - --json", table, options).stdout)


def test_several_targets_keep_their_names_scores_and_intervals():
    trained = train(beams(0), f"-t 'load, kN' {QUICK}")
    assert trained["targets"]["y"]["score"] == pytest.approx(0.2, rel=0.2)
    assert trained["targets"]["load, kN"]["scores"]["linear"]["rmse"] == pytest.approx(1000, 0.15)
    assert trained["targets"]["y"]["interval"]["coverage"] == pytest.approx(0.9, abs=0.06)
    new = beams(1)
    answers, scored = predicted(new, "--interval 0.9"), evaluated(new)
    for name, each in scored["targets"].items():
        z = answers[f"prediction_{name}"]
        inside = new[name].between(answers[f"lower_{name}"], answers[f"upper_{name}"])
        assert each["score"] == pytest.approx(metrics.root_mean_squared_error(new[name], z))
        assert each["interval"]["coverage"] == pytest.approx(inside.mean())
    both = new[["y", "load, kN"]], answers.filter(like="prediction")
    assert scored["score"] == pytest.approx(metrics.r2_score(*both))
    assert evaluated(new, "-t 'load, kN' -t y")["score"] == scored["score"]
    assert "takes 2 columns" in run("evaluate m.json - -t y", new, code=2).stderr


def test_a_comma_parts_targets_unless_it_is_in_a_name():
    table = beams(0, 60)
    table.loc[0, "b"] = np.nan
    trained = train(table, f"{QUICK} --folds 1", "y,b")
    assert (list(trained["targets"]), trained["rows_without_target"]) == (["y", "b"], 1)
    trained = train(table.rename(columns={"a": "y,b"}), f"{QUICK} --folds 1", "y,b")
    assert (trained["target"], "targets" in trained) == ("y,b", False)


def test_one_target_gets_lower_upper_and_importances():
    trained = train(beams(0), f"{QUICK} --folds 1")
    assert next(iter(trained["importances"])) == "a"
    answers = predicted(new := beams(1), "--interval 0.8")
    assert list(answers) == ["prediction", "lower", "upper"]
    assert new.y.between(answers.lower, answers.upper).mean() == pytest.approx(0.8, abs=0.12)
    assert "between 0 and 1" in run("predict m.json - --interval 90", new, code=2).stderr
    assert "two classes" in run("predict m.json - --threshold 0.1", new, code=2).stderr


def test_counts_are_not_predicted_negative():
    table = beams(0)[["a", "b"]]
    table["y"] = np.random.default_rng(0).poisson(np.exp(table.a))
    trained = train(table, "--loss poisson --task regression --members 1 --folds 1")
    assert trained["scores"]["network"]["r2"] > 0.3
    assert predicted(table * 3, "--interval 0.9").min().min() >= 0


def test_a_rare_class_leads_and_a_listed_threshold_gives_its_recall():
    said = " ".join(run("train - -t y -o m.json", loans(0), QUICK).stdout.split())
    assert said.index("recall") < said.index("accuracy")
    assert "most rows of 'bad' are missed" in said
    new = loans(1)
    for option in evaluated(new)["thresholds"][::3]:
        chosen = predicted(new, f"--threshold {option['threshold']}").prediction == "bad"
        assert option["recall"] == pytest.approx(metrics.recall_score(new.y == "bad", chosen))
        assert option["false_alarms"] == np.sum(chosen & (new.y == "good"))


def test_the_model_keeps_its_threshold_and_scores_are_weighted():
    trained = train(loans(0), f"{QUICK} --threshold balanced --weight w")
    assert [column["name"] for column in trained["columns"]] == ["a", "b"]
    assert trained["scores"]["network"]["recall"] > 0.5
    task = file.load(Path("m.json")).task
    assert (task.classes[task.positive], task.threshold) == ("bad", trained["threshold"])
    answers, ours = predicted(new := loans(1)), evaluated(new, "--weight w")["scores"]["network"]
    bad, chosen, chance = new.y == "bad", answers.prediction == "bad", answers.probability_bad
    assert (chosen == (chance >= task.threshold)).all()
    for name in "accuracy", "balanced_accuracy", "recall", "precision", "f1":
        theirs = getattr(metrics, f"{name}_score")(bad, chosen, sample_weight=new.w)
        assert ours[name] == pytest.approx(theirs)
    for name, theirs in {
        "average_precision": metrics.average_precision_score,
        "roc_auc": metrics.roc_auc_score,
        "log_loss": metrics.log_loss,
    }.items():
        assert ours[name] == pytest.approx(theirs(bad, chance, sample_weight=new.w), rel=1e-5)


def test_class_weights_find_the_rare_class():
    trained = train(loans(0), f"{QUICK} --class-weight balanced")
    assert trained["scores"]["network"]["recall"] > 0.5
    assert trained["scores"]["baseline"]["accuracy"] == (loans(0).y == "good").mean()
    assert not any("no better" in note for note in trained["notes"])


def test_weights_steer_a_regression_and_its_scores():
    table = beams(0)[["a", "y"]].assign(w=np.tile([1, 0.001], 150))
    table.loc[1::2, "y"] += 5
    scores = train(table, f"{QUICK} --weight w")["scores"]
    assert max(scores["network"]["rmse"], scores["linear"]["rmse"]) < 0.4
    theirs = metrics.r2_score(table.y, predicted(table).prediction, sample_weight=table.w)
    assert evaluated(table, "--weight w")["scores"]["network"]["r2"] == pytest.approx(theirs)


def test_choosing_a_threshold_does_not_flatter_pure_noise():
    random, task = np.random.default_rng(0), Classification.of(np.arange(2), "y")
    honest, flattered = [], []
    for _ in range(30):
        y, chance = random.permutation(100) < 15, random.random(100)
        scored = Scored(task, y.astype(int), np.c_[1 - chance, chance], positive=1)
        honest.append(thresholds.applied(scored, "balanced", 0).chosen)
        honest[-1] = metrics.balanced_accuracy_score(y, honest[-1])
        best = chance >= thresholds.choose(scored, "balanced")
        flattered.append(metrics.balanced_accuracy_score(y, best))
    assert np.mean(honest) < 0.53 < 0.56 < np.mean(flattered)
    precision, recall, _ = metrics.precision_recall_curve(y, chance)
    best = np.max(2 * precision * recall / (precision + recall + 1e-12))
    assert metrics.f1_score(y, chance >= thresholds.choose(scored, "f1")) == pytest.approx(best)


def test_predict_and_evaluate_count_rows_out_of_range_alike():
    table = loans(0, 100).assign(kind=np.tile(["u", "v"], 50))
    train(table, f"{QUICK} --folds 1")
    table.loc[0, ["a", "b"]] = table.a.max() + 0.01, np.nan
    table.loc[1, "kind"] = "new"
    told, scored = run("predict m.json -", table).stderr.splitlines(), evaluated(table)
    assert (scored["rows_out_of_range"], len(told)) == (2, 4)
    assert told == scored["notes"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t a,y", "must all be quantities"),
        ("-t y --positive ugly", "one of bad, good"),
        ("-t y --threshold 20", "from 0 to 1"),
        ("-t y --threshold nan", "from 0 to 1"),
        ("-t a --threshold 0", "needs two classes"),
        ("-t a --class-weight balanced", "needs classes"),
        ("-t y --weight a", "'a' is negative on line 3"),
        ("-t w --weight w", "cannot be the target"),
        ("-t y --weight w --columns a,w", "cannot be both"),
        ("-t a --loss poisson", "is for counts"),
    ],
)
def test_what_does_not_apply_is_refused(options, message):
    assert message in run("train -", loans(0, 100), options, code=2).stderr


def test_no_target_is_taken_for_an_input_when_columns_are_matched_by_position():
    table = beams(0)

    def headerless(*columns):
        return table[list(columns)].to_csv(index=False, header=False)

    train(headerless("a", "b", "y", "load, kN"), QUICK, target="3,4")
    as_trained, moved = (
        json.loads(backpass(f"evaluate m.json - --json -t {targets}", input=text).stdout)["score"]
        for targets, text in [
            ("3,4", headerless("a", "b", "y", "load, kN")),
            ("1,2", headerless("y", "load, kN", "a", "b")),
        ]
    )
    assert moved == as_trained > 0.5
    one_more = headerless("y", "load, kN", "a", "b", "b")
    refusal = backpass("evaluate m.json - -t 1,2", 2, input=one_more).stderr
    assert "3 columns besides the targets" in refusal

"""Models that are made to a size budget."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from test_export import assert_agrees, run_c, run_onnx
from threadpoolctl import threadpool_limits

import backpass as bp
from backpass.model.budget import pruning
from backpass.model.size import constant_bytes


def thermistor(rows, seed, noise=0.0):
    random = np.random.default_rng(seed)
    kelvin = random.uniform(250, 370, rows)
    ratio = np.exp(3950 * (1 / kelvin - 1 / 298.15))
    return (1023 * ratio / (1 + ratio))[:, None], kelvin + random.normal(0, noise, rows)


def mixed(rows, seed=0):
    """Only `a`, `b` and two levels of `kind` matter."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 10)), columns=[*"cdefghijab"])
    X["kind"] = random.choice([f"level {n}" for n in range(12)], rows)
    X["colour"] = random.choice(["red", "green", "blue", None], rows)
    y = X.a + np.abs(X.b) + 3 * (X.kind == "level 7") - 3 * (X.kind == "level 2")
    return X, y.to_numpy() + random.normal(0, 0.2, rows)


@pytest.fixture(scope="module")
def small():
    return bp.MLPRegressor(max_bytes=330, random_state=0, n_jobs=2).fit(*mixed(600))


def test_a_calibration_has_the_default_error_in_256_bytes():
    (X, y), (new, truth) = thermistor(150, 0, noise=0.02), thermistor(1000, 1)
    models = [bp.MLPRegressor(max_bytes=n, random_state=0).fit(X, y) for n in (256, None)]
    ours, default = (np.std((m.predict(new) - truth)[m.in_range(new)]) for m in models)
    assert constant_bytes(models[0].model_) <= 256
    assert ours < 1.15 * default


def test_the_bytes_go_to_the_inputs_and_levels_that_matter(small):
    encoding, (X, y) = small.model_.encoding, mixed(2000, 1)
    used = {encoding.inputs[n].name: encoding.inputs[n] for n in encoding.used}
    assert constant_bytes(small.model_) <= 330
    assert set(used) == {"a", "b", "kind"}
    assert {"level 2", "level 7"} <= set(used["kind"].levels)
    assert len(used["kind"].levels) < 12
    assert np.std(small.predict(X) - y) < 0.25
    assert small.in_range(mixed(600)[0]).all()  # a forgotten level is nothing new


def test_its_intervals_hold_their_share_of_new_rows(small):
    X, y = mixed(2000, 1)
    low, high = small.predict_interval(X).T
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.96


def test_it_is_saved_with_its_budget_and_is_not_trained_further(small, tmp_path):
    X, y = mixed(50, 1)
    small.save(tmp_path / "m.json")
    loaded = bp.load(tmp_path / "m.json")
    assert loaded.max_bytes == 330
    assert np.array_equal(loaded.predict_interval(X), small.predict_interval(X))
    loaded.set_params(max_bytes=None, warm_start=True)
    for further in (loaded.fit, loaded.partial_fit, bp.MLPRegressor(max_bytes=330).partial_fit):
        with pytest.raises(bp.InputError, match="partial_fit and warm_start do not apply"):
            further(X, y)


@pytest.mark.parametrize("run", [run_onnx, run_c])
def test_its_exports_take_the_same_columns_and_agree(run, small, tmp_path):
    X = mixed(40, 1)[0]
    X.loc[:1, "kind"], X.loc[2, "a"] = ["new", None], np.nan
    assert_agrees(run, small.model_, X, tmp_path)


def test_threads_do_not_change_it(small):
    with threadpool_limits(1):
        alone = bp.MLPRegressor(max_bytes=330, random_state=0, n_jobs=1).fit(*mixed(600))
    assert np.array_equal(alone.model_.members[0].weights, small.model_.members[0].weights)


def test_a_refusal_names_the_least_budget_that_does():
    X, y = thermistor(30, 0)
    with pytest.raises(bp.InputError, match="least that would do") as refusal:
        bp.MLPClassifier(max_bytes=5).fit(X, y > 300)
    least = int(re.findall(r"\d+", str(refusal.value))[-1])
    with pytest.raises(bp.InputError, match=f"is {least}$"):
        bp.MLPClassifier(max_bytes=least - 1).fit(X, y > 300)
    model = bp.MLPClassifier(max_bytes=least, threshold=0.2, random_state=0).fit(X, y > 300)
    assert constant_bytes(model.model_) == least
    assert model.model_.task.threshold == 0.2
    assert model.score(X, y > 300) > 0.85


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_logarithms_are_kept(loss):
    x = np.random.default_rng(0).uniform(0, 7, (300, 1))
    y = np.exp(x[:, 0] + np.random.default_rng(1).normal(0, 0.05, 300))
    model = bp.MLPRegressor(max_bytes=150, loss=loss, random_state=0).fit(x, y)
    assert model.model_.link.logs == (True,)
    assert model.predict([[3], [6]]) == pytest.approx(np.exp([3, 6]), rel=0.1)


def test_several_labels_each_keep_their_input():
    X = np.random.default_rng(0).normal(size=(200, 5))
    model = bp.MLPClassifier(max_bytes=400, random_state=0).fit(X, X[:, :3] > 0)
    assert model.score(X, X[:, :3] > 0) > 0.9


def test_the_surgeon_keeps_one_of_two_twins_and_makes_up_for_the_other():
    X = np.random.default_rng(0).normal(size=(500, 3))
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    network = bp.Network([([[5.0, 4.0, 1.0]], [2.0])], output="identity")
    assert pruning.ranked(network, 0, X) == [0, 2, 1]  # by their size, the third would go
    ((W, b),) = pruning.pruned(network, X, X[:, [0, 2]], []).layers
    exact = np.linalg.lstsq(np.c_[X[:, [0, 2]], np.ones(500)], network.predict(X))[0]
    assert np.append(W, b) == pytest.approx(exact.ravel(), rel=1e-4)


def test_train_scores_both_models_on_rows_that_neither_saw(tmp_path):
    X, _ = mixed(200)
    X.assign(y=np.random.default_rng(5).normal(size=200)).to_csv(tmp_path / "t.csv", index=False)

    def train(*options):
        command = [sys.executable, "-m", "backpass", "train", "t.csv", "-t", "y", "--json"]
        done = subprocess.run(
            [*command, "--folds", "2", "--members", "2", *options],
            cwd=tmp_path,
            capture_output=True,
            check=True,
        )
        return json.loads(done.stdout)

    ours, default = train("--max-bytes", "600", "--report", "r.html"), train()
    assert ours["scores"]["full"] == default["scores"]["network"]
    assert ours["scores"]["linear"] == default["scores"]["linear"]
    assert ours["scores"]["network"]["r2"] < 0.02  # the target is noise
    assert ours["size"]["bytes"] <= 600 < ours["size"]["full_bytes"]
    assert default["size"] is None
    assert "Error against size" in (tmp_path / "r.html").read_text()

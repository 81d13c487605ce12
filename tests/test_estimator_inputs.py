"""The estimators take data and settings as they are meant, and keep them through saving."""

import inspect
import os
import pickle
import pickletools
import re
import threading
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_validate

import backpass as bp

X = np.random.default_rng(0).uniform(-2, 2, (200, 2))
Y = np.exp(X[:, 0]) + X[:, 1]
DATA = Path(__file__).parent / "data"  # written by backpass 0.1.0, and never to be written again
ROWS = pd.read_csv(DATA / "0.1.0-rows.csv")
OLD_X = ROWS[["size", "colour", "day"]]


def regressor(**settings):
    return bp.MLPRegressor(**{"random_state": 0} | settings)


def test_masked_means_missing():
    hidden = np.where(X > 1.5, -9999, X)
    masked, gappy = np.ma.masked_equal(hidden, -9999), np.where(X > 1.5, np.nan, X)
    fits = (regressor(members=1).fit(table, Y).predict(table) for table in (masked, gappy))
    assert_array_equal(*fits)
    with pytest.raises(ValueError, match="NaN"):
        regressor().fit(X, masked[:, 0])


@pytest.mark.parametrize("form", [list, lambda y: np.array(y, object), pd.Series])
def test_labels_that_mix_numbers_and_their_texts_are_refused(form):
    with pytest.raises(ValueError, match="mixes labels"):
        bp.MLPClassifier().fit(X, form([1, "1", 2, "2"] * 50))


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b")])
def test_nullable_labels_come_back_as_given(dtype, kind):
    y = pd.Series(X[:, 0] > 0).astype(dtype)
    assert bp.MLPClassifier(members=1, max_iter=2).fit(X, y).predict(X).dtype.kind == kind


@pytest.mark.parametrize(
    "levels",
    [
        ["RrYy", "RRYY", "rryy"],
        ["yes", "Yes", "yes."],
        ["NA", "na", " NA"],
        [2**53, 2**53 + 1, 2**53 + 2],
    ],
)
def test_a_frames_categories_are_taken_as_they_are(levels):
    frame, y = pd.DataFrame({"x": pd.Categorical(levels * 30)}), np.arange(90) % 3
    model = regressor().fit(frame, y)
    assert_allclose(model.predict(frame), y, atol=0.05)
    with_gap = pd.DataFrame(
        {"x": pd.Categorical.from_codes([-1, *frame.x.cat.codes[1:]], dtype=frame.x.dtype)}
    )
    assert_allclose(model.predict(with_gap)[1:], model.predict(frame)[1:])


def test_a_column_that_was_empty_is_ignored():
    frame = pd.DataFrame({"x": X[:, 0], "remark": np.nan})
    model = regressor(members=1).fit(frame, Y)
    assert_allclose(model.predict(frame.assign(remark="late")), model.predict(frame))


def test_reordered_integer_names_are_refused():
    frame = pd.DataFrame(X)
    with pytest.raises(ValueError, match="same order"):
        regressor(members=1, max_iter=1).fit(frame, Y).predict(frame[[1, 0]])


@pytest.mark.parametrize("setting", [{"tol": 1e-4}, {"momentum": 0.8}, {"max_iter": 5000}])
def test_a_setting_that_does_not_bind_changes_nothing(setting):
    assert_array_equal(regressor(**setting).fit(X, Y).predict(X), regressor().fit(X, Y).predict(X))


def test_one_job_starts_no_thread(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(40_000, 3))
    monkeypatch.setattr(
        threading.Thread,
        "start",
        lambda thread: pytest.fail(thread.name) if "Monitor" not in repr(thread) else None,
    )
    assert len(regressor(n_jobs=1, max_iter=1).fit(rows, rows[:, 0]).predict(rows)) == len(rows)


def test_progress_is_shown_under_loky(capsys):
    with joblib.parallel_config(backend="loky", n_jobs=2):
        regressor(verbose=True, members=2, max_iter=3).fit(X, Y)
    assert "100%" in capsys.readouterr().err


def test_edited_weights_take_effect_and_last():
    model = regressor(members=1, hidden_layer_sizes=4).fit(X, Y)
    model.coefs_[1] = np.zeros((4, 1))
    model.intercepts_[1][:] = 50
    assert_allclose(model.predict(X), 50)
    assert_allclose(model.partial_fit(X[:5], Y[:5]).predict(X), 50, atol=0.5)
    with pytest.raises(ValueError, match="shape"):
        model.coefs_[0] = np.zeros(3)


def test_groups_keep_early_stopping_from_rewarding_memory():
    random, subject = np.random.default_rng(0), np.repeat(np.arange(80), 5)
    confidences = []
    for _ in range(3):  # one table of 80 coin flips can show a pattern by chance
        rows = random.normal(size=(80, 6))[subject] + random.normal(0, 0.03, (400, 6))
        y, new = random.integers(0, 2, 80)[subject], random.normal(size=(500, 6))
        for groups in (None, [f"s{n}" for n in subject]):
            model = bp.MLPClassifier(random_state=0).fit(rows, y, groups=groups)
            confidences.append(model.predict_proba(new).max(1).mean())
    plain, grouped = np.reshape(confidences, (3, 2)).mean(0)
    assert grouped < 0.7 < plain


def test_an_order_holds_out_stretches_of_time():
    days = pd.Series(pd.date_range("2022-01-01", periods=300))
    walk, frame = np.random.default_rng(0).normal(size=300).cumsum(), pd.DataFrame({"day": days})
    plain, ordered = (
        np.mean(
            [run.validation_losses.min() for run in regressor().fit(frame, walk, order=order).runs_]
        )
        for order in (None, days)
    )
    assert ordered > 2 * plain


def test_groups_and_order_pass_through_metadata_routing():
    extras = {"groups": np.arange(200) // 10, "order": np.arange(200)}
    with sklearn.config_context(enable_metadata_routing=True):
        model = regressor(members=2).set_fit_request(groups=True, order=True)
        found = cross_validate(
            model, X, Y, cv=GroupKFold(2), params=extras, return_estimator=True, return_indices=True
        )
    rows = found["indices"]["train"][0]
    direct = regressor(members=2).fit(X[rows], Y[rows], **{k: v[rows] for k, v in extras.items()})
    assert_array_equal(found["estimator"][0].predict(X), direct.predict(X))


def test_a_loaded_model_trains_further(tmp_path):
    regressor(max_iter=3, members=2, hidden_layer_sizes=8).fit(X, Y).save(tmp_path / "m")
    model = bp.load(tmp_path / "m")
    before = model.score(X, Y)
    assert before < model.partial_fit(X, Y).score(X, Y)
    assert model.set_params(warm_start=True, max_iter=300).fit(X, Y).score(X, Y) > 0.98


@pytest.mark.parametrize("weights", ["balanced", {False: 1.0, True: 3.0}])
def test_a_loaded_classifier_keeps_its_class_weights(weights, tmp_path):
    bp.MLPClassifier(members=1, max_iter=1, class_weight=weights).fit(X, Y > 2).save(tmp_path / "m")
    assert bp.load(tmp_path / "m").class_weight == weights


def test_the_old_pickle_names_its_way_in():
    with pytest.raises(ValueError, match=r"backpass\.load"):
        pickle.loads((DATA / "0.1.0-regressor.pickle").read_bytes())


def test_a_pickle_names_no_class_of_ours_but_the_estimator():
    content = pickle.dumps(regressor(max_iter=2).fit(X, Y))
    texts = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str)}
    assert [text for text in texts if text.startswith("backpass")] == [
        "backpass.estimators.regressor"
    ]


@pytest.mark.parametrize("name", ["regressor.pickle", "regressor.json"])
def test_a_regressor_of_0_1_0_predicts_the_same_and_trains_further(name):
    model = bp.load(DATA / f"0.1.0-{name}")
    assert_allclose(model.predict(OLD_X), ROWS.regressor, rtol=1e-12)
    before = model.score(OLD_X, ROWS.y)
    assert model.partial_fit(OLD_X, ROWS.y).score(OLD_X, ROWS.y) == pytest.approx(before, abs=0.02)


def test_a_classifier_pickled_by_0_1_0_opens_whole():
    model = bp.load(DATA / "0.1.0-classifier.pickle")
    assert_allclose(model.predict_proba(OLD_X)[:, 0], ROWS.classifier, atol=1e-12)
    assert (model.class_weight, model.n_iter_, len(model.loss_curve_)) == ({"low": 2.0}, 200, 200)
    assert {"mean", "variance"} <= model.runs_[0].memory.keys()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(OLD_X), model.predict(OLD_X))


def test_load_runs_no_code_from_a_pickle(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "m").write_bytes(pickle.dumps([regressor(), MakesAFolder()]))
    with pytest.raises(ValueError, match="mkdir"):
        bp.load(tmp_path / "m")
    assert not (tmp_path / "made").exists()


def public_calls():
    from backpass import figures

    for each in [
        *(getattr(bp, n) for n in bp.__all__),
        *(getattr(figures, n) for n in figures.__all__),
    ]:
        members = inspect.getmembers(each, callable) if inspect.isclass(each) else []
        for call in [each, *(member for name, member in members if not name.startswith("_"))]:
            generated = getattr(call, "__name__", "").endswith("_request")
            if str(getattr(call, "__module__", "")).startswith("backpass") and not generated:
                yield call


@pytest.mark.parametrize("call", list(public_calls()), ids=lambda call: call.__qualname__)
def test_help_explains_every_parameter(call):
    text = inspect.getdoc(call)
    assert text
    if not (inspect.isclass(call) and issubclass(call, str | Exception)):
        for name in inspect.signature(call).parameters.keys() - {"self"}:
            assert re.search(rf"(?m)^(\w+, )*\**{name}\b", text), name

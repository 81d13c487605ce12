"""Target means and crosses: they find what is there, and never show a row its own target."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import TargetEncoder
from test_export import CPP, C, run_c, run_onnx

import backpass as bp
from backpass.evaluation.inspection import shuffled_outputs
from backpass.model import crosses, means
from backpass.model.blocks import Axis, Cross, Means
from backpass.tables.frames import columns_of


def sales(rows, seed):
    """Each of 600 shops has its own level, and so has each day of the year."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    shop, month, day = (random.integers(count, size=rows) for count in (600, 12, 28))
    X = pd.DataFrame({"shop": [f"s{n}" for n in shop], "month": month * 1.0, "day": day * 1.0})
    X["price"] = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows))
    y = fixed.normal(size=600)[shop] + fixed.normal(size=(12, 28))[month, day] + X.price.fillna(0)
    return X, y.to_numpy() + random.normal(0, 0.3, rows)


TRAINING, NEW = sales(8_000, 1), sales(2_000, 2)


@pytest.fixture(scope="module")
def model():
    return bp.MLPRegressor(random_state=0).fit(*TRAINING)


def crossed(model):
    grids = [grid for grid, _ in model.model_.encoding.grids if isinstance(grid, Cross)]
    return [{axis.column for axis in grid.axes} for grid in grids]


def test_every_level_is_used_and_columns_that_act_together_are_found(model):
    assert any({1, 2} <= columns for columns in crossed(model))
    assert model.score(*NEW) > 0.9
    assert not model.model_.encoding.unfamiliar(columns_of(NEW[0]))


def test_a_single_network_uses_every_level_too():
    X, y = TRAINING
    single = bp.MLPRegressor(members=1, random_state=0).fit(X[["shop"]], y)
    best = y.var() - pd.Series(y).groupby(X.shop).var().mean()
    assert single.score(NEW[0][["shop"]], NEW[1]) > 0.75 * best / y.var()


def test_noise_gives_no_crosses_and_no_skill():
    X, _ = TRAINING
    noise = np.random.default_rng(3).normal(size=len(X) + len(NEW[0]))
    model = bp.MLPRegressor(random_state=0).fit(X, noise[: len(X)])
    assert not crossed(model)
    assert model.score(NEW[0], noise[len(X) :]) > -0.01


def test_a_groups_own_rows_teach_it_nothing():
    X, y = TRAINING
    model = bp.MLPRegressor(random_state=0).fit(X, y, groups=X.shop)
    assert all(axis.column for grid, _ in model.model_.encoding.grids for axis in grid.axes)


def test_further_training_does_not_learn_to_read_the_stored_means(model, tmp_path):
    model.save(tmp_path / "m.json")
    loaded = bp.load(tmp_path / "m.json")
    assert_array_equal(loaded.predict(NEW[0]), model.predict(NEW[0]))
    for _ in range(3):
        loaded.partial_fit(*TRAINING)
    again = pickle.loads(pickle.dumps(model)).set_params(warm_start=True).fit(*TRAINING)
    assert min(loaded.score(*NEW), again.score(*NEW)) > model.score(*NEW) - 0.02


def test_threads_change_nothing(model):
    alone = bp.MLPRegressor(random_state=0, n_jobs=1).fit(*TRAINING)
    assert_array_equal(alone.predict(NEW[0]), model.predict(NEW[0]))


@pytest.mark.parametrize("compiler", [C, CPP, None])
def test_exports_agree(model, compiler, tmp_path):
    X = NEW[0][:80].copy()
    X.loc[:1, "shop"], X.loc[2:4, "day"] = ["new", None], [np.nan, -5, 1e9]
    saved = model.model_
    got = run_c(saved, X, tmp_path, compiler) if compiler else run_onnx(saved, X, tmp_path)
    assert_allclose(got[0][:, 0], model.predict(X), atol=1e-5 * TRAINING[1].std(), rtol=0)


def test_importances_shuffle_the_crosses_too(model):
    X, order = NEW[0][:50], np.random.default_rng(0).permutation(50)
    _, *each = shuffled_outputs(model.model_, columns_of(X), order)
    for name, outputs in zip(X, each, strict=True):
        shuffled = X.assign(**{name: X[name].to_numpy()[order]})
        assert_allclose(outputs[:, 0], model.predict(shuffled), atol=1e-5)


def cells_and_targets(seed):
    random = np.random.default_rng(seed)
    cells = random.integers(random.integers(2, 40), size=120)
    return cells, random.normal(size=40)[cells] + random.normal(size=120), random


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_means_agree_with_scikit_learn_and_ignore_their_own_fold(seed):
    cells, t, random = cells_and_targets(seed)
    t, folds = t - t.mean(), means.Folds(random.integers(5, size=120), np.ones(120))
    grid = means.empty(Means, [Axis(0, levels=40)], [0], 3.0)
    filled, out_of_fold = means.filled(grid, cells, folds, t[None])
    expected = TargetEncoder(smooth=3.0, target_type="continuous").fit(cells[:, None], t)
    assert_allclose(filled.features[:, 0], expected.encodings_[0], atol=1e-6)
    _, changed = means.filled(grid, cells, folds, (t + 9 * (folds.fold == 2))[None])
    assert_allclose(changed[folds.fold == 2], out_of_fold[folds.fold == 2], atol=1e-12)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_gain_is_that_of_leaving_each_row_out(seed):
    cells, r, _ = cells_and_targets(seed)
    fellows = (cells == cells[:, None]) & ~np.eye(120, dtype=bool)
    left = [np.sum((r - fellows @ r / (fellows.sum(1) + prior)) ** 2) for prior in means.PRIORS]
    assert crosses._gain(cells, r[None]) == pytest.approx(1 - min(left) / np.sum(r**2))

"""Predicting in float32, from compiled features."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_array_equal

import backpass as bp
from backpass.engine.formulas import Formula, padded
from backpass.model import blocks, file

ROWS = 1_500


def mixed(random):
    X = pd.DataFrame(random.lognormal(size=(ROWS, 4)), columns=list("abcd"))
    X["shop"] = pd.Categorical(random.integers(400, size=ROWS))
    y = np.sin(X.a) * X.b + X.shop.cat.codes % 3
    return X.assign(c=X.c.mask(X.d > 2)), y


def offset(random):
    X, y = mixed(random)
    return X, y + 1e9


def classes(random):
    X, y = mixed(random)
    return X, np.array(list("pqr"))[np.digitize(y, [1, 2])]


def times(random):
    start, taken = random.uniform(1.6e9, 1.7e9, ROWS), random.uniform(0, 600, ROWS)
    return pd.DataFrame({"start": start, "end": start + taken}), taken


def near_twins(random):
    first, gap = random.normal(size=(2, ROWS))
    return pd.DataFrame({"first": 15 * first, "second": 15 * first + gap}), gap


def spectra(random):
    X = random.normal(size=(ROWS, 1)) + 0.01 * random.normal(size=(ROWS, 100)).cumsum(1)
    return pd.DataFrame(X), X[:, 40] - X[:, 45]


@pytest.fixture(scope="module", params=[mixed, offset, classes, times, near_twins, spectra])
def fitted(request):
    """A model, and columns that range from ordinary to wild."""
    random = np.random.default_rng(0)
    X, y = request.param(random)
    kind = bp.MLPClassifier if request.param is classes else bp.MLPRegressor
    estimator = kind(random_state=0, max_iter=30).fit(X, y)
    wild = X.copy()
    for name in X.select_dtypes("number"):
        wild[name] *= np.where(random.random(ROWS) < 0.3, 10 ** random.exponential(1, ROWS), 1)
    return estimator.model_, estimator._known_columns(pd.concat([X, wild] * 4))


def test_float32_is_used_only_where_it_is_close_to_float64(fitted):
    model, columns = fitted
    errors = model.outputs(columns) - replace(model, float32_limit=0.0).outputs(columns)
    assert np.abs(errors / model.task.scaling[1]).max() < 4e-6


def test_a_row_does_not_depend_on_the_others(fitted):
    model, columns = fitted
    whole = model.outputs(columns, threads=1)
    assert_array_equal(model.outputs(columns, threads=3), whole)
    rounded = whole != replace(model, float32_limit=0.0).outputs(columns, threads=1)
    for rows in [slice(0, 1), slice(5, 8), slice(7, 90), slice(1_490, 1_700)]:
        part = model.outputs([column[rows] for column in columns])
        np.testing.assert_allclose(part, whole[rows], rtol=1e-9, atol=1e-9)
        if np.abs(whole).max() < 1e3:
            assert_array_equal(part[rounded[rows]], whole[rows][rounded[rows]])


def test_a_loaded_model_predicts_the_same_bits(fitted):
    model, columns = fitted
    outputs = model.outputs(columns)
    assert_array_equal(file.from_plain(file.to_plain(model)).outputs(columns), outputs)
    if model.task.decision:
        assert np.abs(outputs.sum(1) - 1).max() < 1e-15


def test_a_single_network_stays_in_float64():
    X, y = mixed(np.random.default_rng(0))
    assert not bp.MLPRegressor(members=1, max_iter=1).fit(X, y).model_.float32_limit


@pytest.mark.parametrize(
    ("formula", "constants"),
    [
        (blocks.Scale.formula, [1 / 9]),
        (blocks.Line.formula, [-1, 2]),
        (blocks.Gap.formula, []),
        (blocks.Flag.formula, [2]),
        (blocks.Category.formula, [2, 0.3]),
        (blocks.Piecewise.formula, [-0.3, 1.7]),
        (blocks.standardised, [0.1, 0.7]),
        (blocks.binned, [-1, 0.5, 2, np.inf]),
    ],
)
def test_a_compiled_formula_gives_the_bits_of_numpy(formula, constants):
    source, target = padded(1, 500, float), padded(1, 500, float)
    source[:] = np.random.default_rng(0).normal(size=source.shape)
    source[0, :5] = np.nan, -1, 2, 0, 1e100
    Formula(formula, [0], [0], np.array(constants, float)[:, None])(target, source)
    assert_array_equal(target, formula(np, source, *constants))


@pytest.mark.parametrize(("table", "is_used"), [(mixed, True), (classes, True), (times, False)])
def test_the_training_rows_decide_whether_float32_is_used(table, is_used):
    kind = bp.MLPClassifier if table is classes else bp.MLPRegressor
    estimator = kind(random_state=0, max_iter=30).fit(*table(np.random.default_rng(0)))
    assert bool(estimator.model_.float32_limit) == is_used

"""Intervals, counts, logarithms and range checks: in the model, in its file, in ONNX and in C."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from test_export import NEW, TRAINING, columns, fitted, raw, run_c, run_onnx, run_program

import backpass as bp
from backpass import export


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fit(X, y, groups=None, **options):
    return bp.MLPRegressor(random_state=0, **options).fit(X, y, groups=groups)


def interval(estimator, X, coverage=0.9):
    return estimator.model_.interval(columns(estimator.model_, X), coverage)


def covered(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


def test_intervals_are_wide_where_the_noise_is_and_lean_with_it(random):
    X = random.uniform(-1, 1, (9_000, 3))
    size = np.where(X[:, 1] > 0, 1, 0.2)
    y = np.sin(3 * X[:, 0]) + size * (random.exponential(size=len(X)) - 1)
    model, X, y, size = fit(X[:4_000], y[:4_000]), X[4_000:], y[4_000:], size[4_000:]
    ends = interval(model, X)[:, 0]
    for part in (size == 1, size < 1):
        assert covered(ends[part], y[part]).mean() == pytest.approx(0.9, abs=0.05)
    expected = stats.expon.ppf([0.05, 0.95]) - 1
    assert np.median((ends - model.predict(X)[:, None])[size == 1], 0) == pytest.approx(
        expected, abs=0.2
    )
    assert covered(interval(model, X, 0.5)[:, 0], y).mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("options", [{}, {"members": 1}, {"solver": "bayesian", "members": 1}])
def test_small_fits_cover_too(options):
    shares = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        X = random.normal(size=(1_080, 2))
        y = X[:, 0] * X[:, 1] + random.normal(size=len(X))
        model = fit(X[:80], y[:80], **options)
        shares.append(covered(interval(model, X[80:])[:, 0], y[80:]).mean())
    assert 0.86 < np.mean(shares) < 0.95


def test_intervals_hold_for_new_groups(random):
    def patients(count):
        X, group = random.normal(size=(count, 4)), np.repeat(np.arange(count), 8)
        y = X[:, 0] + random.normal(size=count)
        return X[group] + random.normal(0, 0.01, (len(group), 4)), y[group], group

    model, (X, y, _) = fit(*patients(150)), patients(500)
    assert covered(interval(model, X)[:, 0], y).mean() > 0.84


def test_what_cannot_be_promised_is_refused(random):
    X = random.normal(size=(30, 1))
    with pytest.raises(bp.InputError, match="takes 199 held-out rows"):
        interval(fit(X, X[:, 0] + random.normal(size=30)), X, 0.99)
    with pytest.raises(bp.InputError, match="coverage"):
        interval(fit(X, X[:, 0]), X, 90)
    for model in (fit(X, X[:, 0], early_stopping=False), fit(X, X[:, 0]).partial_fit(X, X[:, 0])):
        with pytest.raises(bp.InputError, match="no intervals"):
            interval(model, X)


def test_the_poisson_loss_is_as_good_as_the_true_family(random):
    X = random.normal(size=(6_000, 3))
    y = random.poisson(np.exp(X @ [0.8, -0.5, 0] - 0.5))
    ours, theirs = (
        mean_poisson_deviance(y[3_000:], each.fit(X[:3_000], y[:3_000]).predict(X[3_000:]))
        for each in (bp.MLPRegressor(loss="poisson", random_state=0), PoissonRegressor(alpha=0))
    )
    assert ours < 1.03 * theirs
    with pytest.raises(bp.InputError, match="for counts"):
        fit(X, y - 1, loss="poisson")


def test_counts_stop_at_zero_and_temperatures_do_not(random):
    x = random.uniform(0, 10, (300, 1))
    counts = fit(x, random.poisson(x[:, 0]))
    assert counts.predict([[-5]]) >= 0
    assert interval(counts, x).min() == 0
    assert fit(x, 2 * x[:, 0] + 1).predict([[-5]]) == pytest.approx(-9)
    assert counts.partial_fit(x, -x[:, 0]).model_.link.floors == (False,)


def beams(random, rows):
    X = pd.DataFrame(random.uniform(1, 4, (rows, 3)), columns=["force", "length", "height"])
    deflection = X.force * X.length**3 / X.height**3
    return X, pd.DataFrame({"deflection (mm)": deflection, "tilt": X.force - X.length})


def test_intervals_narrow_as_far_as_finishing_helps(random):
    X = random.uniform(1, 4, (3_000, 4))
    y = np.column_stack(
        [X[:, 0] * X[:, 1], X[:, 2] / X[:, 3], X[:, 0] + random.normal(size=len(X))]
    )
    shares = covered(interval(fit(X[:800], y[:800]), X[800:]), y[800:]).mean(0)
    assert ((shares > 0.86) & (shares < 0.95)).all()


def test_logarithms_are_learned_where_they_help(random):
    (X, y), (new, truth) = beams(random, 500), beams(random, 500)
    model = fit(X, y)
    assert model.model_.link.logs == (True, False)
    assert np.median(abs(model.predict(new)[:, 0] / truth.iloc[:, 0] - 1)) < 0.002
    assert (
        model.predict(new.assign(length=1e3, height=1e-3))[:, 0].max() < 4.001 * y.iloc[:, 0].max()
    )
    amounts = random.lognormal(0, 2, (500, 2))
    assert fit(amounts, amounts.sum(1)).model_.link.logs == (False,)


def test_a_mean_learned_in_logarithms_is_not_biased(random):
    X = random.normal(size=(4_000, 1))
    model = fit(X, np.exp(2 * X[:, 0] + random.normal(0, 0.7, len(X))))
    assert model.model_.link.logs == (True,)
    assert model.predict([[0]]) == pytest.approx(np.exp(0.7**2 / 2), rel=0.06)


def test_intervals_stop_at_the_ends_of_a_scale_but_follow_a_line_past_them(random):
    X = random.normal(size=(3_000, 1))
    stars = np.round(4 + X[:, 0] + random.normal(size=len(X))).clip(1, 5)
    model = fit(X[:1_000], stars[:1_000])
    ends = model.predict_interval(X[1_000:])
    assert ends[model.predict(X[1_000:]) <= 5].max() == 5
    assert covered(ends, stars[1_000:]).mean() > 0.87

    set_points = np.arange(10.0, 31).repeat(5)
    readings = set_points[:, None] + random.normal(0, 0.3, (105, 1))
    line = fit(readings, set_points)
    ((low, high),) = line.predict_interval([[33.0]])
    assert line.model_.intervals.bounds == ((10, 30),)
    assert low < 33 < high


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_the_file_and_the_exports_give_the_same_intervals(random, loss, tmp_path):
    (X, y), (new, _) = beams(random, 300), beams(random, 20)
    y = y * random.lognormal(0, 0.1, y.shape)
    y["tilt"] = y["tilt"].clip(*y["tilt"].quantile([0.3, 0.7]))
    fit(X, y.abs() if loss == "poisson" else y, loss=loss).save(tmp_path / "m.json")
    model = bp.load(tmp_path / "m.json")
    expected = np.dstack([model.predict(new), interval(model, new, 0.8)])
    assert_allclose(run_onnx(model.model_, new, tmp_path, 0.8), expected, rtol=1e-6, atol=1e-5)

    export.write(model.model_, tmp_path / "m.h", interval=0.8)
    rows = "},{".join(",".join(map(repr, row)) for row in new.to_numpy().tolist())
    printed = run_program(
        tmp_path,
        f"""#include <stdio.h>
        #include "m.h"
        int main(void) {{
            double in[][M_INPUTS] = {{ {{ {rows} }} }}, out[2], lower[2], upper[2];
            for (int row = 0; row < 20; row++) {{
                m_predict_interval(in[row], out, lower, upper);
                for (int k = M_OUT_DEFLECTION_MM; k <= M_OUT_TILT; k++)
                    printf("%.17g %.17g %.17g ", out[k], lower[k], upper[k]);
            }}
        }}\n""",
    )
    assert_allclose(np.array(printed.split(), float), expected.ravel(), rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("run", [run_onnx, run_c])
@pytest.mark.parametrize("positive", [0, 1])
def test_exports_follow_the_threshold(run, positive, tmp_path):
    model = fitted("truth").model_
    model = replace(model, task=replace(model.task, positive=positive, threshold=0.1))
    outputs, labels = run(model, NEW, tmp_path)
    sought = np.array([str(label) == str(bool(positive)) for label in labels])
    assert_array_equal(sought, outputs[:, positive] >= 0.1)
    assert sought.sum() > (outputs[:, positive] >= 0.5).sum()


def test_in_range_is_the_same_in_python_and_c(tmp_path):
    model, X = fitted("value").model_, TRAINING[:12].copy()
    X.loc[1, "plain"], X.loc[2, "plain"] = np.nan, TRAINING.plain.min() - 0.01
    X.loc[3, "colour"], X.loc[4, "cased"], X.loc[5, "gappy"] = "mauve", None, np.nan
    expected = [True, False, False, False, False] + [True] * 7
    assert model.in_range(columns(model, X)).tolist() == expected
    assert model.in_range(columns(model, TRAINING)).all()

    def cell(n, value):
        if isinstance(value, str):
            return f'm_category({n}, "{value}")'
        return "NAN" if np.isnan(value) else repr(float(value))

    export.write(model, tmp_path / "m.h")
    rows = [
        ",".join(map(cell, range(7), row, strict=True)) for row in zip(*raw(model, X), strict=True)
    ]
    printed = run_program(
        tmp_path,
        f"""#include <stdio.h>
        #include "m.h"
        int main(void) {{
            double in[][M_INPUTS] = {{ {{ {"},{".join(rows)} }} }};
            for (int row = 0; row < 12; row++) printf("%d", m_in_range(in[row]));
        }}\n""",
    )
    assert [digit == "1" for digit in printed] == expected


def test_noise_that_differs_by_segment_does_not_bias_the_totals(random):
    X = np.column_stack([random.normal(size=5_000), random.integers(0, 2, 5_000)])
    spread, mean = np.where(X[:, 1], 1.3, 0.3), np.exp(5 + X[:, 0])
    predicted = fit(X, mean * random.lognormal(-(spread**2) / 2, spread)).predict(X)
    for segment in (X[:, 1] == 0, X[:, 1] == 1):
        assert predicted[segment].sum() == pytest.approx(mean[segment].sum(), rel=0.2)


@pytest.mark.parametrize("solver", ["lm", "bayesian"])
def test_one_closely_fitted_network_learns_logarithms_too(random, solver):
    (X, y), (new, truth) = beams(random, 300), beams(random, 300)
    model = fit(X, y.iloc[:, 0], solver=solver, members=1)
    assert np.median(abs(model.predict(new) / truth.iloc[:, 0] - 1)) < 0.002


def test_one_stretchs_drift_does_not_shift_the_intervals(random):
    day = np.linspace(0, 3, 400)
    X = np.column_stack([day, random.uniform(size=len(day))])
    y = 5 * np.sin(day) + X[:, 1] + random.normal(0, 0.02, len(day))
    model = bp.MLPRegressor(max_bytes=256, random_state=0).fit(X, y, order=day)
    assert covered(model.predict_interval(X), y).mean() > 0.87

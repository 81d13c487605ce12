"""The integer header, run on the host and on simulated chips, against `predict`."""

import functools
import re
import subprocess

import chips
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import backpass as bp
from backpass.common.errors import InputError
from backpass.export import fixed_inputs, integer
from backpass.export.integer import integer_header
from backpass.export.trial_rows import trial_rows
from backpass.model.size import pruned

MISSING, MOST = -(2**31), 2**31 - 1


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "hPa": random.uniform(950, 1050, rows),
            "ohms */": np.exp(random.normal(11, 1, rows)),
            "amps": np.where(random.random(rows) < 0.1, np.nan, random.normal(0, 1e-3, rows)),
            "depth": np.where(random.random(rows) < 0.1, -999, random.uniform(0, 5, rows)),
            "colour": random.choice(["red", "green", "Red?", None], rows),
        }
    )
    y = np.sin(X["hPa"] / 25) + np.log(X["ohms */"]) / 2 + 300 * X["amps"].fillna(0.002)
    y += X["depth"].clip(0) / 5 + (X["colour"] == "red") + random.normal(0, 0.05, rows)
    return X, ((y - y.mean()) / y.std()).to_numpy()


def regressor(activation, hidden=(6,), members=1, **options):
    return bp.MLPRegressor(
        hidden, activation=activation, members=members, random_state=0, **options
    )


def classifier(members=1, **options):
    return bp.MLPClassifier((6,), members=members, random_state=0, **options)


CASES = {
    "tanh": lambda y: (regressor("tanh"), 1e5 + 30 * y),
    "relu": lambda y: (regressor("relu", (8, 5, 4)), np.c_[y * 1e-6, abs(y) * 1e12]),
    "silu": lambda y: (regressor("silu", (8, 6)), (y * 3).clip(0)),
    "logistic": lambda y: (regressor("logistic"), y),
    "logarithms": lambda y: (regressor("tanh"), np.exp(2 * y)),
    "counts": lambda y: (regressor("tanh", loss="poisson"), np.exp(y + 1).round()),
    "threshold": lambda y: (classifier(threshold=0.2), np.where(y > 0.5, "on", "off")),
    "classes": lambda y: (classifier(), np.digitize(y, [-0.5, 0.5])),
    "three members": lambda y: (regressor("tanh", members=3), y),
    "two voters": lambda y: (classifier(members=2, threshold=0.3), y > 0.5),
    "labels": lambda y: (classifier(), np.c_[y > 0, y > 1].astype(int)),
}


@functools.cache
def fitted(case):
    X, y = table(300, 0)
    estimator, target = CASES[case](y)
    if case != "logarithms":
        return estimator.fit(X, target)
    model = estimator.fit(X, np.log(target)).model_  # a lone member does not try them by itself
    link = replace(model.link, logs=(True,), floors=(True,), shifts=(0.1,), ceilings=(20.0,))
    estimator.model_ = replace(model, link=link, task=model.task.rescaled(target))
    return estimator


def scales(header, side):
    found = re.findall(rf"#define M_(SCALE|DIVISOR)_{side}\w* (\S+?)L?\n", header)
    return np.array([float(value) ** (1 if kind == "SCALE" else -1) for kind, value in found])


def as_integers(X, header):
    """As a caller would make them, from what the header says."""
    numbers = np.rint(X.select_dtypes("number").to_numpy() * scales(header, "IN"))
    levels = {
        text: int(n) for n, text in re.findall(r'M_IN_COLOUR_\w+ = (\d+), /\* "(.*)"', header)
    }
    columns = [np.nan_to_num(numbers, nan=MISSING)]
    if "colour" in X:
        columns.append([MISSING if pd.isna(c) else levels.get(c, -1) for c in X["colour"]])
    return np.column_stack(columns).astype(np.int64)


def run(chip, header, rows, folder):
    """For each row: whether it is in range, the class or 0, and the outputs."""
    (folder / "m.h").write_text(header, encoding="utf-8")
    listed = ", ".join(map(str, rows.ravel())).replace(str(MISSING), "M_MISSING")
    call = "m_predict(in, out)" if "int m_predict" in header else "(m_predict(in, out), 0)"
    source = f"""#include "m.h"
    static const int32_t rows[] ROM = {{{listed}}};
    int main(void) {{
        for (int n = 0; n < {len(rows)}; n++) {{
            int32_t in[M_INPUTS], out[M_OUTPUTS];
            rom_copy(in, rows + n * M_INPUTS, sizeof in);
            put_int(m_in_range(in));
            put_int({call});
            for (int k = 0; k < M_OUTPUTS; k++) put_int(out[k]);
        }}
        return 0;
    }}"""
    done = chips.run(chip, source, folder, [*chips.STRICT, "-pedantic", "-Wshadow"])
    return np.reshape(done.numbers, (len(rows), -1)), done


def extremes(rows, count):
    random = np.random.default_rng(0)
    ends = random.choice([MISSING, -MOST, MOST, -1, 0, 65536], (count, rows.shape[1]))
    anything = random.integers(-MOST, MOST, ends.shape) >> random.integers(0, 31, ends.shape)
    return np.choose(random.integers(0, 3, ends.shape), [ends, anything, rows[0]])


@functools.cache
def header_of(estimator):
    return integer_header(estimator.model_, "m.h", None).content.decode()


@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_predict(case, tmp_path):
    estimator, (X, _) = fitted(case), table(400, 1)
    X.loc[:3, "colour"] = "blue"
    header = header_of(estimator)
    found, _ = run(chips.HOST, header, as_integers(X, header), tmp_path)
    familiar = estimator.in_range(X)
    assert np.array_equal(found[:, 0], familiar)
    familiar[:4] = estimator.in_range(X[:4].assign(colour="red"))
    X, found = X[familiar], found[familiar]
    if hasattr(estimator, "predict_proba"):
        exact = estimator.predict_proba(X)
        error = np.abs(found[:, 2:] / 10_000 - exact).max()
        stated = float(re.search(r"(\S+) in a probability", header)[1])
        if case != "labels":
            assert np.array_equal(estimator.classes_[found[:, 1]], estimator.predict(X))
    else:
        exact = estimator.predict(X).reshape(len(X), -1)
        unit = np.std(CASES[case](table(300, 0)[1])[1], axis=0)
        if case in ("logarithms", "counts"):
            assert "m_power" in header
            unit = np.maximum(unit, exact)
        error = (np.abs(found[:, 2:] / scales(header, "OUT") - exact) / unit).max()
        stated = max(map(float, re.findall(r"(\S+)% of its deviation", header))) / 100
    assert stated / 10 < error < min(1.2 * stated, 0.005)


@pytest.mark.parametrize("case", CASES)
def test_chips_give_the_bits_of_the_host_and_nothing_overflows(case, tmp_path):
    header = header_of(fitted(case))
    rows = as_integers(table(20, 1)[0], header)
    rows = np.vstack([rows, extremes(rows, 3000)])
    expected, _ = run(chips.HOST, header, rows, tmp_path)  # any overflow stops it
    for chip in chips.CHIPS:
        found, done = run(chip, header, rows[:50], tmp_path)
        assert np.array_equal(found, expected[:50])
        assert not [name for name in done.symbols if re.search("__.*[sd]f|__aeabi_[fd]", name)]
        assert done.sections[".data"] == 0
        linked = [n for name, n in done.symbols.items() if re.match(r"m_(net|.*_table)", name)]
        stated = re.search(r"Constants take (\S+)", header)[1].replace(",", "")
        assert sum(linked) == pytest.approx(int(stated), rel=0.1)
    assert not re.search(r"\b(float|double|math\.h)\b", header)


@pytest.mark.parametrize("case", CASES)
def test_the_error_is_measured_on_the_bits_that_c_gives(case, tmp_path):
    model = pruned(fitted(case).model_, False)
    inputs, columns = model.encoding.inputs, trial_rows(model.encoding, integer.ROWS)
    readings = [fixed_inputs.reading(model.encoding, n) for n in range(len(inputs))]
    each = zip(inputs, readings, columns, strict=True)
    rows = np.column_stack([read.whole(one.values(column)) for one, read, column in each])
    found, _ = run(chips.HOST, header_of(fitted(case)), rows[:2000], tmp_path)
    assert np.array_equal(found[:, 2:], integer.smallest(model, readings, columns).outputs[:2000])


@pytest.mark.parametrize("activation", ["relu", "silu", "identity"])
def test_a_rising_line_saturates_and_never_turns_back(activation, tmp_path):
    x = np.linspace(0, 100, 200)
    header = header_of(regressor(activation, (2,)).fit(x[:, None], 3 * x - 50))
    rows = np.r_[-MOST, -(2 ** np.arange(30, 0, -1)), 2 ** np.arange(31), MOST][:, None]
    found = run(chips.AVR, header, rows, tmp_path)[0][:, 2] / scales(header, "OUT")
    assert np.diff(found).min() > -1
    assert found[0] == found[1] < -50
    assert found[-1] == found[-2] > 250


def test_a_thermistor_made_to_a_budget_runs_on_the_chip(tmp_path):
    celsius = np.linspace(-20, 100, 300)
    ratio = np.exp(3950 * (1 / (celsius + 273.15) - 1 / 298.15))
    X = pd.DataFrame({"adc": 1023 * ratio / (1 + ratio)})
    estimator = bp.MLPRegressor(max_bytes=256, random_state=0).fit(X, celsius)
    header = header_of(estimator)
    found = run(chips.AVR, header, as_integers(X, header), tmp_path)[0][:, 2]
    error = np.abs(found / scales(header, "OUT") - estimator.predict(X)).max()
    assert error < 0.005 * celsius.std()


def test_it_is_also_cpp(tmp_path):
    chips.require(chips.AVR)
    (tmp_path / "m.cpp").write_text(header_of(fitted("classes")), encoding="utf-8")
    flags = ["-mmcu=atmega328p", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    subprocess.run(["avr-g++", *flags, tmp_path / "m.cpp"], check=True)


def test_what_it_cannot_serve_is_refused():
    model = fitted("tanh").model_
    with pytest.raises(InputError, match="the prefix must"):
        integer_header(model, "m.h", "2 m")

    dates = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60)})
    with pytest.raises(InputError, match="cycles of the date 'day'"):
        header_of(regressor("tanh").fit(dates, np.arange(60.0) % 7))

    x = np.linspace(0, 1, 60)
    with pytest.raises(InputError, match=r"would spoil this model.*values of 'time'"):
        header_of(regressor("tanh").fit(pd.DataFrame({"time": 1e12 + x}), x))
    with pytest.raises(InputError, match=r"would spoil this model.*values of 'y'"):
        header_of(regressor("tanh").fit(x[:, None], 1e9 + x))

    shop = np.arange(3000) % 600
    shops = pd.DataFrame({"shop": [f"shop {n}" for n in shop]})
    with pytest.raises(InputError, match="no table of means for 'shop'"):
        header_of(regressor("tanh", max_iter=2).fit(shops, np.sin(shop)))

    # Two units that all but cancel, each with a huge weight.
    (W, b), (V, c) = model.members[0].layers
    W, b = np.vstack([W, W[0], W[0] * 1.0001]), np.r_[b, b[0], b[0]]
    network = bp.Network([(W, b), (np.c_[V, 3e4, -3e4], c)], hidden="tanh", output="identity")
    with pytest.raises(InputError, match=r"would spoil this model.*weights need more"):
        integer_header(replace(model, members=(network,)), "m.h", None)


@pytest.mark.parametrize(("start", "macro"), [(1_790_000_000, "SCALE"), (5 * 10**10, "DIVISOR")])
def test_a_large_offset_keeps_its_digits_and_needs_no_float(start, macro, tmp_path):
    steps = np.arange(600.0)
    X = pd.DataFrame({"clock": start + steps * (100 if macro == "DIVISOR" else 1)})
    estimator = regressor("tanh").fit(X, np.sin(steps / 200))
    header = header_of(estimator)
    assert re.search(rf"#define M_{macro}_IN_CLOCK 10*L\n", header)
    rows = as_integers(X, header)
    found, _ = run(chips.HOST, header, np.vstack([rows, extremes(rows, 200)]), tmp_path)
    assert np.abs(found[:600, 2] / scales(header, "OUT") - estimator.predict(X)).max() < 0.003


def test_an_input_that_is_never_read_is_never_out_of_range(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (200, 4)))
    estimator = bp.MLPRegressor(max_bytes=40, random_state=0).fit(X, X[2])
    header, new = header_of(estimator), pd.DataFrame([[0, 0, 1.5, 0], [1.5, 1.5, 0, 1.5]])
    found, _ = run(chips.HOST, header, as_integers(new, header), tmp_path)
    assert found[:, 0].tolist() == estimator.in_range(new).tolist() == [True, False]

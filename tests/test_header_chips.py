"""Headers are built for an ATmega328P and a Cortex-M4F, simulated, and compared with `predict`."""

import functools
import re
import shlex
import subprocess
from pathlib import Path

import chips
import commands
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from test_export import CPP, C, by_hand, columns, fitted, number, raw, run_program

import backpass as bp
from backpass import export
from backpass.model import blocks
from backpass.model.encoding import Encoding
from backpass.model.inputs import CategoryInput, NumberInput
from backpass.model.size import constant_bytes

ARDUINO = ("-std=gnu++11", "-Wall", "-Wextra", "-Werror")
SOFT_DOUBLE = r"__aeabi_(c?d|\w+2d$)|__\w+df[23]$"  # libgcc's routines
TABLES = r"m_(float|char|int\d+_t)_"
on_both = pytest.mark.parametrize("chip", chips.CHIPS)


def weather(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "hPa": random.uniform(950, 1050, rows),
            "humidity": np.where(random.random(rows) < 0.2, np.nan, random.uniform(0, 1, rows)),
            "site": random.choice(["Coast", "hill", "forêt", None], rows),
            "day": pd.to_datetime(random.integers(19_000, 20_000, rows), unit="D"),
        }
    )
    y = np.sin(X.hPa / 20) + X.humidity.fillna(2) + (X.site == "hill") + random.normal(0, 0.1, rows)
    return X, y


@functools.cache
def case(kind):
    """A model, and new rows, some of them unlike any in training."""
    (X, y), (new, _) = weather(300, 0), weather(16, 1)
    new.loc[0, "hPa"], new.loc[1, "hPa"] = 1060, np.nan
    new.loc[2:5, "site"] = ["COAST", "moor", "hil", "NA"]
    names = {"categories": ["hPa", "humidity", "site"], "dates": ["hPa", "day"]}
    names = names.get(kind, ["hPa", "humidity"])
    options = {"hidden_layer_sizes": 6, "members": 2, "max_iter": 60, "random_state": 0}
    if kind == "classifier":
        labels = np.array(["fair", "orage à venir", "rain"])[np.digitize(y, [0.5, 1.5])]
        return bp.MLPClassifier(**options).fit(X[names], labels).model_, new[names]
    return bp.MLPRegressor(**options).fit(X[names], 1000 + 30 * y).model_, new[names]


def program(model, X, ctype, call):
    """It runs `call` on each row, whose categories it looks up by their text."""
    suffix, steps = "_float" * (ctype == "float"), []
    for row in zip(*raw(model, X), strict=True):
        for n, value in enumerate(row):
            if isinstance(value, str):
                steps.append(
                    f'{{ static const char t[] ROM = "{value}"; rom_copy(text, t, sizeof t); }}'
                    f"in[{n}] = m_category{suffix}({n}, text);"
                )
            else:
                steps.append(f"in[{n}] = ({ctype}){'NAN' if np.isnan(value) else value};")
        steps.append("step(in);")
    return f"""#include "m.h"
    __attribute__((noinline, noclone)) static void step(const {ctype} *in) {{
        {ctype} out[M_OUTPUTS];
        {call.replace("$", suffix)}
        for (int k = 0; k < M_OUTPUTS; k++) put_{ctype}(out[k]);
    }}
    int main(void) {{
        {ctype} in[M_INPUTS];
        char text[16];
        (void)text;
        {" ".join(steps)}
        return 0;
    }}\n"""


def stated(usage, pattern):
    """The figure for the call in float, which comes last."""
    return float(re.findall(pattern, usage)[-1].replace(",", ""))


def check(chip, model, X, folder, ctype="float"):
    usage = export.write(model, folder / "m.h")
    call = "put_int(m_in_range$(in)); m_predict$(in, out);"
    if is_class := model.task.decision == "argmax":
        call = """put_int(m_in_range$(in));
        int32_t sum = 0;
        for (const char *c = m_class_name(m_predict$(in, out)); *c; c++) sum += (uint8_t)*c;
        put_int(sum);"""
    run = chips.run(chip, program(model, X, ctype, call), folder)
    found, given = np.reshape(run.numbers, (len(X), -1)), columns(model, X)
    errors = (found[:, 1 + is_class :] - model.outputs(given)) / model.task.scaling[1]
    assert np.abs(errors).max() <= stated(usage, r"within (\S+)")
    assert_array_equal(found[:, 0], model.in_range(given))
    if is_class:
        assert found[:, 1].tolist() == [sum(name.encode()) for name in model.predict(given)]
    return run, usage


@on_both
@pytest.mark.parametrize("kind", ["regression", "classifier", "categories", "dates"])
def test_float_matches_predict_in_the_memory_stated(chip, kind, tmp_path):
    model, X = case(kind)
    run, usage = check(chip, model, X, tmp_path)
    assert stated(usage, r"within (\S+)") < (5e-3 if kind == "dates" else 1e-4)
    linked = sum(size for name, size in run.symbols.items() if re.match(TABLES, name))
    assert stated(usage, r"take (\S+) bytes of flash") == constant_bytes(model)
    assert constant_bytes(model) == pytest.approx(linked, rel=0.1)
    if chip == chips.AVR:
        bare = chips.run(chip, "int main(void) { start_clock(); return 0; }", tmp_path)
        name = re.search(r"except (\d+) bytes", usage)
        assert run.ram - bare.ram == (int(name[1]) if name else 0)
        arrays = stated(usage, r"take (\S+) bytes of stack")
        assert arrays < run.stack < arrays + 200  # with the test's own arrays and calls
    else:
        assert not [name for name in run.symbols if re.match(SOFT_DOUBLE, name)]


@on_both
def test_the_call_in_double_still_runs(chip, tmp_path):
    run, _ = check(chip, *case("categories"), tmp_path, "double")
    if chip == chips.CORTEX:
        assert any(re.match(SOFT_DOUBLE, name) for name in run.symbols)


@on_both
def test_grids_and_logarithms_match_predict(chip, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"part": random.choice(["a", "b", "c"], 400), "x": random.random(400)})
    model = bp.MLPRegressor(3, members=1, max_iter=20, random_state=0)
    model = model.fit(X, np.exp(8 * X.x + random.normal(0, 0.1, 400))).model_
    axes = (blocks.Axis(0, levels=3), blocks.Axis(1, cuts=(0.3, 0.6)))
    grid = blocks.Means(axes, (0,), (1.0,), np.array([5, 7, 10, 13, 15]), random.random((5, 2)))
    encoding = Encoding(model.encoding.inputs, (blocks.Scale(1), grid))
    network = bp.Network.random([3, 4, 1], output="identity", seed=0)
    link = replace(model.link, logs=(True,), centre=(0.0,), scale=(1.0,))
    task = replace(model.task, scale=(1.0,))
    changes = {"encoding": encoding, "members": (network,), "link": link, "intervals": None}
    check(chip, replace(model, task=task, **changes), X[:16], tmp_path)


@on_both
def test_intervals_in_float_match(chip, tmp_path):
    model, X = case("regression")
    usage = export.write(model, tmp_path / "m.h", interval=0.8)
    call = "float a, b; m_predict_interval_float(in, out, &a, &b); put_float(a); put_float(b);"
    run = chips.run(chip, program(model, X, "float", call), tmp_path)
    expected = model.interval(columns(model, X), 0.8)[:, 0]
    assert_allclose(np.reshape(run.numbers, (-1, 3))[:, :2], expected, rtol=1e-6)
    linked = sum(size for name, size in run.symbols.items() if re.match(TABLES, name))
    extra = stated(usage, r"take (\S+) more bytes")
    assert constant_bytes(model) + extra == pytest.approx(linked, rel=0.1)
    assert not [name for name in run.symbols if re.match(SOFT_DOUBLE, name)]


@pytest.mark.parametrize("kind", ["classifier", "categories"])
def test_as_arduino_builds_it(kind, tmp_path):
    """The model is compiled as C++, and gives the bits that it gives as C."""
    model, X = case(kind)
    as_c, _ = check(chips.AVR, model, X, tmp_path)
    source = (tmp_path / "program.c").read_text("utf-8")
    (tmp_path / "sketch.cpp").write_text(
        'extern "C" {\n'
        + source.replace('#include "m.h"', '}\n#include "m.h"').replace(
            "int main(", 'extern "C" int sketch('
        ),
        "utf-8",
    )
    build = ["avr-g++", "-mmcu=atmega328p", "-Os", "-fdata-sections", *ARDUINO, "-c", "sketch.cpp"]
    subprocess.run(build, cwd=tmp_path, check=True)
    main = "int sketch(void);\nint main(void) { return sketch(); }"
    as_cpp = chips.run(chips.AVR, main, tmp_path, ["sketch.o"])
    assert (as_cpp.numbers, as_cpp.ram) == (as_c.numbers, as_c.ram)


def test_an_input_that_no_block_uses_costs_next_to_nothing(tmp_path):
    small = by_hand([number("x", 1.0, 2.0)])
    idle = [NumberInput(f"n{n}", 1e12, 1e-200, extent=(0.0, 1.0)) for n in range(50)]
    inputs = (*idle, CategoryInput("town", ("Leeds", "York")), *small.encoding.inputs)
    model = replace(small, encoding=Encoding(inputs, (blocks.Scale(51),)))
    assert constant_bytes(model) == constant_bytes(small) + 1
    X = pd.DataFrame({each.name: [0.5, 0.1] for each in inputs}).assign(town="York", x=[-1, 3])
    check(chips.AVR, model, X, tmp_path)


@pytest.mark.parametrize("compiler", [C, CPP])
def test_where_float_cannot_serve_it_says_so(compiler, tmp_path):
    usage = fitted("value", ("plain", "offset")).export(tmp_path / "m.h", always_float=True)
    assert "There is no m_predict_float" in usage
    assert 'The values of "offset" fit it worst' in usage
    source = (
        '#include "m.h"\nint main(void) { float x[2] = {0}; m_predict_float(x, x); return 0; }\n'
    )
    with pytest.raises(AssertionError, match="m_cannot_be_computed_in_float"):
        run_program(tmp_path, source, compiler)
    with pytest.raises(AssertionError, match="needs a 64-bit double"):
        chips.run(chips.AVR, '#include "m.h"\nint main(void) { return 0; }', tmp_path)


@pytest.mark.parametrize(
    ("target", "name"), [("offset", "plain"), ("beyond float", "plain"), ("value", "tiny")]
)
def test_numbers_beyond_float_get_no_call_in_it(target, name, tmp_path):
    assert "There is no m_predict_float" in fitted(target, (name,)).export(tmp_path / "m.h")


def test_the_manual_takes_a_thermistor_to_a_running_program(tmp_path, monkeypatch):
    chips.require(chips.AVR)
    page = (Path(__file__).parents[1] / "docs/chips.md").read_text("utf-8")
    table, ours, source, theirs = re.findall(r"(?ms)^```\w+\n(.*?)^```", page)
    monkeypatch.chdir(tmp_path)
    exec(table, {})
    train, write = (line.removeprefix("backpass ") for line in ours.splitlines())
    commands.backpass(train)
    usage = commands.backpass(write).stderr
    assert "thermistor_predict_float(in, out);" in usage
    assert "work in double" not in usage
    Path("main.c").write_text(source)
    for line in theirs.splitlines():
        printed = subprocess.check_output(shlex.split(line), stderr=subprocess.STDOUT, timeout=60)
    found = np.array(re.findall(rb"(-?\d+\.\d\d) C", printed), float)
    adc = np.array([200, 500, 800])
    assert_allclose(found, 1 / (1 / 298.15 + np.log(adc / (1023 - adc)) / 3950) - 273.15, atol=0.05)
    assert_allclose(
        found, bp.load("thermistor.model.json").predict(pd.DataFrame({"adc": adc})), atol=0.006
    )
    listed = subprocess.check_output(["avr-nm", "-S", "main.elf"], text=True)
    tables = re.findall(r"(\w+) (\w) thermistor_(?:float|int8_t)_", listed)
    linked = sum(int(size, 16) for size, _ in tables)
    assert {section for _, section in tables} == {"t"}
    assert linked <= stated(usage, r"take (\S+) bytes of flash") <= min(256, 1.1 * linked)

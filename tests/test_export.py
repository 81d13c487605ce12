"""Exports are run by onnxruntime and by a C compiler, and must agree with `predict`."""

import functools
import json
import re
import shutil
import subprocess
import sys

import commands
import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import backpass as bp
from backpass import activations, export
from backpass.cli import app
from backpass.model import blocks
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.inputs import CategoryInput, NumberInput
from backpass.model.tasks import Classification, Regression
from backpass.tables.columns import ColumnKind
from backpass.tables.frames import columns_of

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow"]
C, CPP = ["cc", "-std=c99", *STRICT], ["c++", "-std=c++11", *STRICT, "-x", "c++"]
AWKWARD = ["*/ x /*", 'a"b', "c:\\", "??/", "two\nlines", "température", "温度", "int", "a b"]
AWKWARD += ["a_b", "A-B", "label", "%s{{ 1 }}", "\u202eup", "9", "*//*"]


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "plain": random.normal(size=rows),
            "offset": 1e9 + 1e-3 * random.normal(size=rows),
            "tiny": 1e-200 * random.lognormal(size=rows),
            "colour": random.choice(["red", "Dark Blue", "ÉCRU", "007", None], rows),
            "gappy": np.where(random.random(rows) < 0.2, np.nan, random.poisson(3, rows)),
            "when": pd.to_datetime(1.7e9 + random.uniform(0, 9e7, rows), unit="s"),
            "cased": random.choice(["ab", "AB"], rows),
        }
    )
    X.loc[::11, "when"] = pd.NaT
    return X, X.plain + 1e3 * (X.offset - 1e9) + (X.colour == "red") + X.gappy.isna()


TRAINING, Y = table(200, 0)
NEW, _ = table(60, 1)
NEW.loc[:5, "colour"] = ["RED", "dark blue", "écru", "mauve", "re", "redder"]
NEW.loc[6:10, "colour"] = ["7", "007.0", "NA", "n/a", "None"]
NEW.loc[:2, "cased"] = ["Ab", None, "abc"]
NEW.loc[6:9, "plain"] = [np.nan, 1e300, -1e300, 40.0]
NUMBERS = ["plain", "offset", "tiny", "gappy"]
TARGETS = {
    "value": Y,
    "offset": 1e9 + Y,
    "minute": 1e-30 * Y,
    "vast": 1e30 * Y,
    "beyond float": np.column_stack([1e200 * Y, 1e-200 * TRAINING.plain]),
    "class": np.array(["low", "mid", "high"])[np.digitize(Y, [0, 1])],
    "whole": 10 * np.digitize(Y, [0, 1]),
    "truth": Y > 0,
    "labels": 1 * np.column_stack([Y > 0, TRAINING.plain > 0, Y > 1]),
}


@functools.cache
def fitted(target, columns=tuple(TRAINING), **options):
    is_class = target in ("class", "whole", "truth", "labels")
    options = {"hidden_layer_sizes": (7, 5), "members": 3, "max_iter": 20} | options
    estimator = (bp.MLPClassifier if is_class else bp.MLPRegressor)(random_state=0, **options)
    return estimator.fit(TRAINING[list(columns)], TARGETS[target])


def raw(model, X):
    """Each column as its user would pass it."""
    for code, (_, values) in zip(model.encoding.inputs, X.items(), strict=True):
        if code.kind == ColumnKind.DATE:
            values = (values - pd.Timestamp(0)) / pd.Timedelta(days=1)
        yield np.array(values.fillna(""), object) if code.kind == "category" else np.array(values)


def run_onnx(model, X, folder, interval=None):
    export.write(model, folder / "m.onnx", interval=interval)
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    session = pytest.importorskip("onnxruntime").InferenceSession(str(folder / "m.onnx"))
    names, values = [each.name for each in session.get_inputs()], list(raw(model, X))
    feed = {"X": np.column_stack(values)} if names == ["X"] else zip(names, values, strict=True)
    results = session.run(None, dict(feed))
    assert results[0].shape == model.predict(columns(model, X)).shape
    if interval:
        return np.dstack([each.reshape(len(X), -1) for each in results])
    return results[-1].reshape(len(X), -1), results[0] if len(results) == 2 else None


def run_program(folder, source, compiler=C):
    if not shutil.which(compiler[0]):
        pytest.skip(f"there is no {compiler[0]}")
    (folder / "main.c").write_text(source, "utf-8")
    files = sorted(path.name for path in folder.glob("*.c"))
    built = subprocess.run([*compiler, *files, "-o", "main", "-lm"], cwd=folder, stderr=-1)
    assert built.returncode == 0, built.stderr.decode()
    return subprocess.check_output(folder / "main").decode()


def run_c(model, X, folder, compiler=C):
    def cell(n, value):
        if isinstance(value, str):
            return f'm_category({n}, "' + "".join(f"\\x{b:02x}" for b in value.encode()) + '")'
        return "NAN" if np.isnan(value) else repr(float(value))

    export.write(model, folder / "m.h")
    is_class = str(model.task) == "classification"
    rows = [
        ", ".join(map(cell, range(X.shape[1]), row, strict=True))
        for row in zip(*raw(model, X), strict=True)
    ]
    cells = "},\n{".join(rows)
    call = "m_class_name(m_predict(in[row], out))" if is_class else '(m_predict(in[row], out), "")'
    printed = run_program(
        folder,
        f"""#include <stdio.h>
        #include "m.h"
        int main(void) {{
            double in[][M_INPUTS] = {{ {{ {cells} }} }}, out[M_OUTPUTS];
            for (int row = 0; row < {len(X)}; row++) {{
                const char *label = {call};
                for (; *label; label++) printf("%02x", (unsigned char)*label);
                for (int k = 0; k < M_OUTPUTS; k++) printf(" %.17g", out[k]);
                puts("");
            }}
        }}\n""",
        compiler,
    )
    lines = [line.split(" ") for line in printed.splitlines()]
    labels = [bytes.fromhex(line[0]).decode() for line in lines]
    return np.array([line[1:] for line in lines], float), labels if is_class else None


def columns(model, X):
    return columns_of(X, model.encoding.inputs)


def assert_agrees(run, model, X, folder):
    outputs, labels = run(model, X, folder)
    errors = (outputs - model.outputs(columns(model, X))) / model.task.scaling[1]
    assert np.abs(errors).max() < 1e-5
    if labels is not None:
        expected = model.predict(columns(model, X))
        assert_array_equal(labels, list(map(str, expected)) if run != run_onnx else expected)


both = pytest.mark.parametrize("run", [run_onnx, run_c])


@both
@pytest.mark.parametrize("target", TARGETS)
def test_every_task_matches_predict(run, target, tmp_path):
    assert_agrees(run, fitted(target).model_, NEW, tmp_path)


@both
@pytest.mark.parametrize("activation", activations.HIDDEN)
def test_every_activation_matches_predict(run, activation, tmp_path):
    assert_agrees(run, fitted("class", activation=activation).model_, NEW, tmp_path)


@both
@pytest.mark.parametrize("hidden", [(), (3, 9, 2, 4)])
@pytest.mark.parametrize("names", [NUMBERS, ["colour"], ["when"]])
def test_every_shape_matches_predict(run, names, hidden, tmp_path):
    model = fitted("value", tuple(names), hidden_layer_sizes=hidden).model_
    assert_agrees(run, model, NEW[names], tmp_path)


def number(name, centre, scale, clipped=False):
    return NumberInput(name, centre, scale), blocks.Scale(0, clipped)


def category(name, levels, shares):
    return CategoryInput(name, levels), blocks.Category(0, shares)


def by_hand(codes, hidden="tanh", labels=("no", "yes"), name="y"):
    own = [replace(block, column=n) for n, (_, block) in enumerate(codes)]
    encoding = Encoding.of([each for each, _ in codes], own)
    task = Classification.of(np.array(sorted(labels), object), name)
    network = bp.Network.random([encoding.width, 3, len(labels)], hidden, "softmax", seed=0)
    return Model(encoding, task, (network,), (1.0,), (blocks.BASIC,))


@both
@pytest.mark.parametrize(
    "code",
    [
        number("plain", 1.0, 2.0),
        category("colour", (), ()),
        category("colour", ("",), (0.7,)),
        category("colour", ("None", "NA", "red"), (0.2, 0.3, 0.4)),
    ],
)
def test_bare_columns_match_predict(run, code, tmp_path):
    assert_agrees(run, by_hand([code]), NEW[[code[0].name]], tmp_path)


@both
def test_what_training_saw_in_a_file_matches_predict(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    towns = np.resize(
        ["Port Ash", "Port Ash", "Port Ash.", "port  ash", "Leeds", "LEEDS", "gone"], 140
    )
    x = np.resize([*np.linspace(1, 2, 17), -99, 5000, 5000], 140)
    X = pd.DataFrame({"town": towns, "x": x})
    commands.train(
        X.assign(y=Y[:140] + 9 * X.town.str.contains("or")),
        f"{commands.QUICK} --missing -99 --missing gone",
    )
    model = bp.load("m.json").model_
    assert (model.encoding.inputs[0].levels, model.encoding.inputs[1].sentinels) == (
        ("", "LEEDS", "Port Ash"),
        (5000,),
    )
    assert_agrees(run, model, X, tmp_path)


@both
def test_a_frames_spaces_and_case_are_kept(run, tmp_path):
    X = pd.DataFrame({"x": ["a", " a", "a ", "A", " "] * 8})
    assert_agrees(run, bp.MLPRegressor(3, members=1).fit(X, np.arange(40) % 5).model_, X, tmp_path)


@both
def test_names_and_labels_stay_text(run, tmp_path):
    texts = [*AWKWARD, "long" * 2000]
    codes = [category(name, tuple(texts), (0.05,) * len(texts)) for name in ["", *AWKWARD]]
    X = pd.DataFrame({code.name: np.roll(texts, n) for n, (code, _) in enumerate(codes)})
    model = by_hand(codes, labels=texts, name="*/ y")
    assert_agrees(run, model, X[:4].map(lambda text: text[:900]), tmp_path)


@settings(max_examples=10)
@given(st.lists(st.text(st.sampled_from('*/\\?"\n\r é0a%'), max_size=6), min_size=2, unique=True))
def test_any_text_comes_back_from_c(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("text")
    model = by_hand([number(text, 0.0, 1.0) for text in texts], labels=texts)
    export.write(model, folder / "m.h")
    source = """#include <stdio.h>
    #include "m.h"
    int main(void) { for (int k = 0; m_class_name(k); k++) printf("%s|", m_class_name(k)); }\n"""
    assert run_program(folder, source).split("|")[:-1] == sorted(texts)


@pytest.mark.parametrize("compiler", [[*C, "-O3"], [*C, "-Os", "-Wdouble-promotion"], CPP])
def test_two_models_in_two_files(compiler, tmp_path):
    fitted("class").export(tmp_path / "first.h")
    usage = fitted("value").export(tmp_path / "other.h", prefix="second")
    includes = '#include "first.h"\n#include "other.h"\n#include "first.h"\n'
    (tmp_path / "unused.c").write_text(includes)
    example = "\n".join(line for line in usage.splitlines()[1:] if line.startswith("    "))
    source = f"""{includes}#include <stdio.h>
    int main(void) {{
        {example}
        printf("%g %g %g", first_category(FIRST_IN_COLOUR, " rEd\\r\\n"),
               first_category(FIRST_IN_CASED, "red"), first_category(FIRST_IN_COLOUR, NULL));
        return !isfinite(out[0]) || first_predict(in, in) < 0;
    }}\n"""
    red = fitted("class").model_.encoding.inputs[3].levels.index("red")
    assert run_program(tmp_path, source, compiler) == f"{red} -1 nan"


def test_a_calibration_curve_is_a_small_header_in_float(tmp_path):
    X = pd.DataFrame({"adc": np.linspace(0, 4095, 200)})
    y = 20 + 30 * np.log1p(X.adc / 500) + np.random.default_rng(0).normal(0, 0.05, 200)
    model = bp.MLPRegressor(10, solver="lm", members=1, random_state=0).fit(X, y).model_
    assert_agrees(run_c, model, X, tmp_path)
    header = (tmp_path / "m.h").read_text()
    assert header.count("\n") < 220  # with the calls in both types, and the reading of flash
    assert "tanhf" in header
    assert not re.search("category|ramp|period|flagged|softmax|malloc|stdlib|string", header)


@both
@pytest.mark.parametrize("target", ["value", "class"])
def test_the_default_recipe_matches_predict(run, target, tmp_path):
    model = fitted(target, hidden_layer_sizes=None, members=None).model_
    even = (1 / len(model.members),) * len(model.members)
    assert any(isinstance(block, blocks.Line) for block in model.encoding.blocks)
    assert_agrees(run, replace(model, shares=even, float32_limit=0.0), NEW, tmp_path)


def test_weights_that_cancel_are_kept_in_double(tmp_path):
    layers = [([[1.0], [1.0001]], [0.0, 0.0]), ([[1e4, -1e4]], [0.0])]
    network, task = bp.Network(layers, output="identity"), Regression(("y",), (0.0,), (1.0,))
    model = replace(by_hand([number("plain", 0.0, 1.0, True)]), task=task, members=(network,))
    assert_agrees(run_c, model, NEW[["plain"]], tmp_path)


def test_a_sharp_boundary_is_kept_in_double(tmp_path):
    model = by_hand([number("plain", 0.0, 1.0)])
    network = bp.Network([([[1e5], [0.0]], [-7e4, 0.0])], output="softmax")
    X = pd.DataFrame({"plain": 0.7 + np.linspace(-2e-5, 2e-5, 20)})
    assert_agrees(run_c, replace(model, members=(network,)), X, tmp_path)


@both
def test_members_without_a_share_are_left_out(run, tmp_path):
    model = replace(fitted("value").model_, shares=(0.25, 0.0, 0.75))
    assert_agrees(run, model, NEW, tmp_path)
    whole = replace(model, shares=(0.25, 0.25, 0.5))
    sizes = [len(export.exported(m, "c", "m.h").content) for m in (model, whole)]
    assert sizes[0] < 0.6 * sizes[1]


def test_onnx_describes_itself_and_keeps_the_labels_type(tmp_path):
    for target, kind in [("class", "O"), ("whole", "i"), ("truth", "b")]:
        assert run_onnx(fitted(target).model_, NEW, tmp_path)[1].dtype.kind == kind
    session = pytest.importorskip("onnxruntime").InferenceSession(str(tmp_path / "m.onnx"))
    facts = session.get_modelmeta().custom_metadata_map
    assert [each.name for each in session.get_inputs()] == json.loads(facts["columns"]) == list(NEW)
    assert [each.name for each in session.get_outputs()] == ["label", "probabilities"]
    assert json.loads(facts["classes"]) == [False, True]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted("value", tuple(NUMBERS)).save("model.json")
    return lambda arguments: CliRunner().invoke(app, ["export", *arguments.split()])


def test_the_printed_call_works(command):
    result = command("model.json --out model.ONNX")
    assert (result.exit_code, result.stdout) == (0, "")
    scope = {"onnxruntime": pytest.importorskip("onnxruntime"), "X": NEW[NUMBERS].to_numpy()}
    exec("\n".join(re.findall("(?m)^    (.*session.*)", result.stderr)), scope)
    assert_allclose(scope["prediction"], bp.load("model.json").predict(NEW[NUMBERS]), atol=1e-5)
    assert "model_2nd_try_predict(" in command("model.json --format C --out 2nd-try.txt").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.json --format c --out model.json", "is an input"),
        ("model.json --format c --out .", "is a folder"),
        ("model.json --out absent/m.h", "no folder"),
        ("model.json --out m.txt", "give the format"),
        ("model.json --format c --out m.onnx", "is named as"),
        ("model.json --out m.h --prefix 9;", "prefix must be"),
        ("model.json --out m.onnx --prefix m", "takes none"),
    ],
)
def test_mistakes_are_refused(command, tmp_path, arguments, message):
    result = command(arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
    bp.load("model.json")


def test_float_can_be_insisted_on(tmp_path):
    x = np.linspace(0, 1, 50)[:, None]
    model = bp.MLPRegressor((), solver="lm", members=1).fit(x, 2 * x[:, 0])
    assert "work in double" in model.export(tmp_path / "m.h")
    assert "work in float" in model.export(tmp_path / "m.h", always_float=True)


def test_without_onnx_it_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "backpass.export.graph", raising=False)
    result = command("model.json --out m.onnx")
    assert result.exit_code == 2
    assert 'pip install ".[onnx]"' in result.stderr
    assert command("model.json --out m.h").exit_code == 0

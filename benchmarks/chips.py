"""Error, flash, RAM and cycles on a simulated ATmega328P, against emlearn and FANN's fixed point.

All run the same tanh network. The peers are handed its features, while backpass also pays for
making them from raw values. Flash and RAM are what a program gains over one with no model, and
RAM includes the whole stack.
FANN needs its source: `apt-get source libfann`, and then FANN_SOURCE=fann-2.2.0/src.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1

import backpass as bp
from backpass.export.integer import integer_header
from backpass.model.size import standard_layers
from backpass.tables.columns import Column, ColumnKind
from benchmarks.timing import heading, row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import chips

ROWS = 100  # held out, and run on the chip
FLAGS = ["-std=gnu99", "-w"]


def thermistor():
    celsius = np.random.default_rng(0).uniform(-20, 100, 600)
    ratio = np.exp(3950 * (1 / (celsius + 273.15) - 1 / 298.15))
    return (1023 * ratio / (1 + ratio)).round()[:, None], celsius


CASES = {  # the table, and the hidden units
    "thermistor 1-4-1": (thermistor, 4),
    "Friedman 5-12-1": (lambda: make_friedman1(1500, 5, noise=0.5, random_state=0), 12),
    "diabetes 10-8-1": (lambda: load_diabetes(return_X_y=True), 8),
}


class Entry(NamedTuple):
    code: str
    call: str  # from `in` to `out`
    rows: np.ndarray
    gain: float = 1.0  # from `out` to the target's units
    offset: float = 0.0


class Case(NamedTuple):
    estimator: bp.MLPRegressor
    X: np.ndarray
    y: np.ndarray
    features: np.ndarray
    layers: list
    centre: float
    scale: float


def listed(values):
    return ", ".join(map(str, np.ravel(values).tolist()))


def ours_in_integers(case, folder):
    code = integer_header(case.estimator.model_, "m.h", None).content.decode()
    *scales, out = map(float, re.findall(r"#define M_SCALE_\w+ (\S+?)L?\n", code))
    return Entry(code, "m_predict(in, out)", np.rint(case.X * scales).astype(int), 1 / out)


def ours_in_float(case, folder):
    case.estimator.export(folder / "m.h")
    return Entry('#include "m.h"', "m_predict(in, out)", case.X)  # a double is a float on AVR


def emlearn_float(case, folder):
    """Its fixed-point networks are not implemented in 0.23."""
    import emlearn.net

    weights, biases = zip(*((W.T, b) for W, b in case.layers), strict=True)
    code = emlearn.net.c_generate_net_loadable(["tanh", "identity"], weights, biases, "m")
    for header in Path(emlearn.includedir).glob("*.h"):
        shutil.copy(header, folder)
    call = f"m_regress(in, {case.features.shape[1]}, out, 1)"
    return Entry(code, call, case.features, case.scale, case.centre)


def fann_fixed(case, folder, epochs=0):
    """FANN's own conversion and `fann_run`, with its structures laid out ahead of time.

    As published it does not suit the chip: it loads from a file, and takes an int for 32 bits.
    """
    shutil.copytree(os.environ["FANN_SOURCE"], folder, dirs_exist_ok=True)
    shutil.copytree(folder / "include", folder, dirs_exist_ok=True)
    (folder / "config.h").touch()
    (W, b), (V, c) = case.layers
    (units, inputs), reach = W.shape, np.abs(case.features).max(0)  # it wants inputs within ±1
    X, T = case.features / reach, (case.y - case.centre) / case.scale
    host = [*FLAGS, "-fno-sanitize=all"]
    save = f"""#include "floatfann.c"
    float w[] = {{{listed(np.c_[W * reach, b])}, {listed(np.c_[V, c])}}};
    float X[] = {{{listed(X[ROWS:])}}}, T[] = {{{listed(T[ROWS:])}}};
    int main(void) {{
        struct fann *net = fann_create_standard(3, {inputs}, {units}, 1);
        struct fann_train_data *data = fann_create_train({len(X) - ROWS}, {inputs}, 1);
        memcpy(net->weights, w, sizeof w);
        memcpy(data->input[0], X, sizeof X), memcpy(data->output[0], T, sizeof T);
        fann_set_activation_function_hidden(net, FANN_SIGMOID_SYMMETRIC_STEPWISE);
        fann_set_activation_function_output(net, FANN_LINEAR);
        fann_set_activation_steepness_hidden(net, 1), fann_set_activation_steepness_output(net, 1);
        fann_set_train_error_function(net, FANN_ERRORFUNC_LINEAR);
        fann_set_rprop_delta_zero(net, 0.001);
        fann_train_on_data(net, data, {epochs}, 0, 0);
        fann_save_to_fixed(net, "fixed.net");
    }}"""
    load = """#include "fixedfann.c"
    int main(void) {
        struct fann *net = fann_create_from_file("fixed.net");
        put_int(net->decimal_point);
        for (int n = 0; n < 6; n++) put_int(net->sigmoid_symmetric_results[n]);
        for (int n = 0; n < 6; n++) put_int(net->sigmoid_symmetric_values[n]);
        for (int n = 0; n < net->total_connections; n++) put_int(net->weights[n]);
    }"""
    chips.run(chips.HOST, save, folder, host)
    point, *numbers = chips.run(chips.HOST, load, folder, host).numbers
    one, ends = 2**point, np.cumsum([0, *[inputs + 1] * units, 0, units + 1, 0])
    kinds = [*["FANN_SIGMOID_SYMMETRIC_STEPWISE"] * (units + 1), *["FANN_LINEAR"] * 2]
    neurons = ["{0}"] * (inputs + 1)
    neurons += [f"{{{ends[n]}, {ends[n + 1]}, 0, 0, {one}, {k}}}" for n, k in enumerate(kinds)]
    a, z = inputs + 1, inputs + units + 2
    run = re.search(r"(?ms)^[^\n]* fann_run\(.*?^}", (folder / "fann.c").read_text())[0]
    (folder / "sys").mkdir()
    (folder / "sys/time.h").touch()
    types = folder / "fixedfann.h"
    types.write_text(types.read_text().replace("typedef int ", "typedef int32_t "))
    code = f"""#include "fixedfann.h"
    #define printf(...)
    #define fann_error(...)
    {run}
    fann_type weights[] = {{{listed(numbers[12:])}}}, result[1];
    struct fann_neuron n[] = {{{", ".join(neurons)}}};
    struct fann_layer layers[] = {{{{n, n + {a}}}, {{n + {a}, n + {z}}}, {{n + {z}, n + {z + 2}}}}};
    struct fann net = {{.connection_rate = 1, .first_layer = layers, .last_layer = layers + 3,
        .num_input = {inputs}, .num_output = 1, .weights = weights, .output = result,
        .decimal_point = {point}, .multiplier = {one},
        .sigmoid_symmetric_results = {{{listed(numbers[:6])}}},
        .sigmoid_symmetric_values = {{{listed(numbers[6:12])}}}}};"""
    rows = np.rint(X * one).astype(int)
    return Entry(code, "out[0] = *fann_run(&net, in)", rows, case.scale / one, case.centre)


ENTRIES = {
    "backpass, integers": ours_in_integers,
    "backpass, float": ours_in_float,
    "emlearn, float": emlearn_float,
    "FANN, fixed": fann_fixed,
    "FANN, fixed, trained on": lambda case, folder: fann_fixed(case, folder, epochs=3000),
}


def on_the_chip(entry, folder):
    kind, put = ("int32_t", "put_int") if entry.rows.dtype.kind == "i" else ("float", "put_float")
    source = f"""{entry.code}
    static const {kind} rows[] ROM = {{{listed(entry.rows[:ROWS])}}};
    {kind} in[{entry.rows.shape[1]}], out[1];
    int main(void) {{
        for (int p = 0; p < {ROWS}; p++) {{
            rom_copy(in, rows + p * {entry.rows.shape[1]}, sizeof in);
            start_clock(); {entry.call}; stop_clock();
            {put}(out[0]);
        }}
    }}"""
    return chips.run(chips.AVR, source, folder, [*FLAGS, "-I."])


def prepared(table, units):
    X, y = table()
    estimator = bp.MLPRegressor((units,), activation="tanh", solver="lm", members=1, random_state=0)
    model = estimator.fit(X[ROWS:], y[ROWS:]).model_
    layers = standard_layers(model, 0)
    features = model.encoding.encode([Column("", ColumnKind.NUMBER, x) for x in X.T])
    (centre,), (scale,) = model.learned_task.scaling
    return Case(estimator, X, y, features[:, : layers[0][0].shape[1]], layers, centre, scale)


def main(wanted):
    heading("Case", "Code", "RMSE", "Worst change, % of deviation", "Flash", "RAM", "Cycles")
    for name in filter(wanted, CASES):
        case = prepared(*CASES[name])
        exact = case.estimator.predict(case.X[:ROWS])
        for label, make in ENTRIES.items():
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary)
                try:
                    entry = make(case, folder)
                    run = on_the_chip(entry, folder)
                except (ImportError, KeyError, AssertionError) as error:
                    row(name, label, f"did not run: {str(error).strip()[-200:]!r}")
                    continue
                bare = on_the_chip(entry._replace(code="", call=""), folder)
            found = np.array(run.numbers) * entry.gain + entry.offset
            row(
                name,
                label,
                float(np.sqrt(np.mean((found - case.y[:ROWS]) ** 2))),
                float(100 * np.abs(found - exact).max() / case.y.std()),
                run.flash - bare.flash,
                run.ram + run.stack - bare.ram,
                round(np.mean(run.cycles) - np.mean(bare.cycles)),
            )

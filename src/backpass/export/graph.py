"""The ONNX graph. By default it is float64, so that no offset or scale costs it any digits.

The float32 graph is for runtimes that know only the commonest operators. It takes one matrix, and
has no text, labels or reshaping.
"""

import functools
import json
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from backpass import __version__
from backpass.common.errors import InputError
from backpass.engine.activations import ACTIVATIONS
from backpass.export.parts import MOST_LISTED, Export, Names, Symbol
from backpass.export.precision import MOST_FLOAT_ERROR, made_up_rows
from backpass.model import blocks
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.inputs import CategoryInput, Input
from backpass.model.size import pruned, spellings
from backpass.model.tasks import Classification
from backpass.network import Network
from backpass.tables.columns import ColumnKind

IR_VERSION, OPSETS = 7, {"": 14, "ai.onnx.ml": 2}  # of 2021, which every runtime has by now
MOST_BYTES = 2**31 - 2**26  # a Protocol Buffers message ends at 2 GiB
LARGEST_FLOAT = float(np.finfo("f").max)
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_MEANINGS = {
    ColumnKind.NUMBER: "float64, NaN if missing",
    ColumnKind.DATE: "float64 days since 1970-01-01 UTC, NaN if missing",
    ColumnKind.CATEGORY: 'string, "" if missing',
}
_IN_A_MATRIX = {
    ColumnKind.NUMBER: "",
    ColumnKind.DATE: ": days since 1970-01-01 UTC",
    ColumnKind.CATEGORY: ': the place of its level in the metadata\'s "levels", or -1',
}


class _Graph:
    """Collects nodes. It has the functions of NumPy that the feature blocks' formulas use."""

    def __init__(self, float32: bool) -> None:
        self.float32, self.real = float32, TensorProto.FLOAT if float32 else TensorProto.DOUBLE
        self.names = Names({""})
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, op: str, *inputs: Any, out: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a name is a constant."""
        names = list(map(self._name, inputs))
        out = out or self.names.claim(f"{op}_{len(self.nodes)}")
        domain = "ai.onnx.ml" if op == "LabelEncoder" else ""
        self.nodes.append(helper.make_node(op, names, [out], domain=domain, **attributes))
        return out

    def _name(self, given: Symbol | str | ArrayLike) -> str:
        if isinstance(given, Symbol | str):
            return given.name if isinstance(given, Symbol) else given
        name = self.names.claim(f"constant_{len(self.constants)}")
        values = np.asarray(given)
        if self.float32 and values.dtype == float:
            values = values.clip(-LARGEST_FLOAT, LARGEST_FLOAT).astype("f")
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def arithmetic(self, a: Symbol, operator: str, b: Any) -> str:
        return self(_OPERATORS[operator], a, float(b) if isinstance(b, int) else b)

    def __getattr__(self, function: str) -> Callable[..., Symbol]:
        """where, equal, exp, sqrt and sin are operators of the same names."""
        return lambda *inputs: Symbol(self, self(function.capitalize(), *inputs))

    def isnan(self, x: Symbol) -> Symbol:
        return Symbol(self, self("Not", self("Equal", x, x)))

    def clip(self, x: Symbol, low: Any, high: Any) -> Symbol:
        if np.ndim(low):  # Clip takes only one pair of limits
            return Symbol(self, self("Min", self("Max", x, low), high))
        return Symbol(self, self("Clip", x, low, high))

    def searchsorted(self, cuts: Sequence[float], x: Symbol) -> Symbol:
        """How many cuts lie below each value of a column."""
        below = self("Cast", self("Greater", x, np.array(cuts, float)), to=self.real)
        return Symbol(self, self("MatMul", below, np.ones((len(cuts), 1))))

    def cos(self, x: Symbol) -> Symbol:
        return self.sin(x + math.pi / 2)  # not every runtime has Cos in float64


def graph(model: Model, file_name: str, coverage: float | None, float32: bool) -> Export:
    model, node = pruned(model, intervals=coverage is not None), _Graph(float32)
    if sum(member.weights.nbytes for member in model.members) > MOST_BYTES:
        raise InputError("the model is too large for an ONNX file, which holds 2 GB")
    encoding, outputs = model.encoding, _outputs(node, model)
    node.names.update(output.name for output in outputs)
    inputs, values = _inputs(node, encoding.inputs)
    features = _features(node, encoding, values, {*model.blocks, *[blocks.BASIC] * bool(coverage)})
    votes = [
        node("Mul", _network(node, member, features[names]), float(share))
        for member, share, names in zip(model.members, model.shares, model.blocks, strict=True)
    ]
    mean = functools.reduce(functools.partial(node, "Add"), votes)
    if not model.task.decision:
        _regression_outputs(node, model, Symbol(node, mean), features, coverage)
    else:
        node("Identity", mean, out="probabilities")
        if not float32:
            _label_output(node, model, mean)

    usage = _usage(model, file_name, inputs, outputs, float32)
    domains = {"", *(each.domain for each in node.nodes)}
    whole = helper.make_model(
        helper.make_graph(node.nodes, "backpass", inputs, outputs, node.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(name, OPSETS[name]) for name in sorted(domains)],
        producer_name="backpass",
        producer_version=__version__,
        doc_string=usage,
    )
    facts = {"task": str(model.task), "target": model.task.name}
    facts["targets"] = json.dumps(model.task.names)
    if coverage:
        facts["coverage"] = str(coverage)
    facts["columns"] = json.dumps([each.name for each in encoding.inputs])
    facts["kinds"] = json.dumps([each.kind for each in encoding.inputs])
    if model.task.decision == "argmax":
        facts["classes"] = json.dumps(_labels(model).tolist())
    if float32:
        facts["levels"] = json.dumps([getattr(each, "levels", None) for each in encoding.inputs])
        usage += f"\n\nIn float32, predictions move by up to {_rounding(model, whole):.0e}."
    helper.set_model_props(whole, facts)
    return Export(whole.SerializeToString(), usage)


def _rounding(model: Model, whole: onnx.ModelProto) -> float:
    """The float32 graph's largest error on made-up rows. Refuses a model that it would spoil."""
    encoding, columns = model.encoding, made_up_rows(model, wild=False)
    X = np.column_stack([encoding.values(columns, n) for n in range(len(columns))])
    with np.errstate(all="ignore"):
        got = ReferenceEvaluator(whole).run(None, {"X": X.astype("f")})[0]  # type: ignore[index]
        exact, unit = model.outputs(columns), model.task.scaling[1]
        if model.link:  # an error in a logarithm grows with the prediction
            unit = np.maximum(model.link.error_unit(exact), unit)
        errors = np.abs(got - exact)
    if not np.quantile(errors / unit, 0.99) < MOST_FLOAT_ERROR:  # a row may lie on a grid's cut
        raise InputError(
            "float32 has too few digits for this model's columns or target; export it without "
            "--float, or subtract their offsets before training"
        )
    return float(errors.max())


def _inputs(node: _Graph, columns: Sequence[Input]) -> tuple[list[onnx.ValueInfoProto], str]:
    """One matrix for a table of numbers, or else a vector for each column; and their values."""
    if node.float32 or all(column.kind == ColumnKind.NUMBER for column in columns):
        name = node.names.claim("X")
        return [helper.make_tensor_value_info(name, node.real, ["rows", len(columns)])], name
    inputs, values = [], []
    for column, name in [(column, node.names.claim(column.name)) for column in columns]:
        kind, vector = TensorProto.DOUBLE, name
        if isinstance(column, CategoryInput):
            places = {"": -1} | spellings(column)
            table = {"keys_strings": list(places), "values_int64s": list(places.values())}
            position = node("LabelEncoder", name, default_int64=-1, **table)  # type: ignore[arg-type]
            kind, vector = TensorProto.STRING, node("Cast", position, to=TensorProto.DOUBLE)
        inputs.append(helper.make_tensor_value_info(name, kind, ["rows"], _MEANINGS[column.kind]))
        values.append(node("Unsqueeze", vector, [1]))
    return inputs, node("Concat", *values, axis=1)


def _outputs(node: _Graph, model: Model) -> list[onnx.ValueInfoProto]:
    each: list[str | int] = ["rows", model.task.outputs]
    shape = each[:1] if model.task.is_flat and not node.float32 else each
    if not model.task.decision:
        names = ["prediction", *(["lower", "upper"] if model.intervals else [])]
        return [helper.make_tensor_value_info(name, node.real, shape) for name in names]
    kind = helper.np_dtype_to_tensor_dtype(_labels(model).dtype)
    labels = [] if node.float32 else [helper.make_tensor_value_info("label", kind, shape)]
    return [*labels, helper.make_tensor_value_info("probabilities", node.real, each)]


def _labels(model: Model) -> NDArray[Any]:
    classes = model.task.classes
    for kind, dtype in [(bool, "bool"), (int, "int64"), (float, "float64")]:
        if classes.dtype.kind in "biufO" and {*map(type, classes.tolist())} == {kind}:
            labels = np.array(classes.tolist())
            if labels.dtype == dtype:
                return labels
    return np.array([str(label) for label in classes], object)


def _features(
    node: _Graph, encoding: Encoding, values: str, wanted: Collection[tuple[str, ...]]
) -> dict[tuple[str, ...], str]:
    """The features of each wanted set of blocks. The graph does not grow with the columns."""
    missing, centre, scale, sentinels = encoding.scaling
    value = blocks.known(node, Symbol(node, values), list(missing))
    sources = {
        "value": value,
        "z": blocks.standardised(node, value, centre, scale, list(sentinels)),
    }
    computed = [
        block.formula(
            node, Symbol(node, node("Gather", sources[block.reads], columns, axis=1)), *constants
        )
        for block, _, columns, constants in encoding.groups
    ]
    computed += [_looked_up(node, grid, value) for grid, _ in encoding.grids]
    everything = node("Concat", *computed, axis=1)
    places = [group.places for group in encoding.groups]
    order = np.argsort(np.r_[*places, *(part for _, part in encoding.grids)])
    return {
        names: node("Gather", everything, order[encoding.features_of(names)], axis=1)
        for names in sorted(wanted)
    }


def _looked_up(node: _Graph, grid: blocks.Means, values: Symbol) -> Symbol:
    columns = [Symbol(node, node("Gather", values, [axis.column], axis=1)) for axis in grid.axes]
    cell = blocks.cell(
        grid.axes, [a.place(node, x) for a, x in zip(grid.axes, columns, strict=True)]
    )
    position = node("Reshape", node("Cast", cell, to=TensorProto.INT64), [-1])
    features = node("Gather", grid.padded, node("Gather", grid.rows, position))
    return Symbol(node, node("Cast", features, to=node.real))


def _network(node: _Graph, member: Network, y: str) -> str:
    layers = member.layers
    for n, (W, b) in enumerate(layers, start=1):
        # With the bias inside, older runtimes fuse Gemm into an operator that has no float64.
        net = node("Add", node("Gemm", y, W, transB=1), b)
        y = ACTIVATIONS[str(member.output if n == len(layers) else member.hidden)].onnx(node, net)
    return y


def _regression_outputs(
    node: _Graph,
    model: Model,
    mean: Symbol,
    features: dict[tuple[str, ...], str],
    coverage: float | None,
) -> None:
    """As `Model.outputs` and `Model.interval` do."""
    link, predicted = model.link, mean
    logs = np.array(link.logs if link else False, float)  # not every runtime has boolean constants
    if link and any(link.logs):
        power = node.exp(
            node.min(mean * logs + np.array(link.shifts), np.array(link.ceilings) * logs)
        )
        predicted = power * logs + mean * (1 - logs)

    def floored(x: Symbol) -> Symbol:
        if not (link and any(link.floors)):
            return x
        return node.where(node.less(x, link.lowest), link.lowest, x)

    results = {"prediction": floored(predicted)}
    if link and model.intervals and coverage:
        unit = predicted * logs + np.array(link.scale) * (1 - logs)
        if noise := model.intervals.noise:
            z = (mean - np.array(link.centre)) / np.array(link.scale)
            unit *= node.exp(
                _network(node, noise, node("Concat", features[blocks.BASIC], z, axis=1))
            )
        for name, end in zip(["lower", "upper"], model.intervals.ends(coverage), strict=True):
            predicted = results["prediction"]
            results[name] = floored(
                model.intervals.held_within(predicted + unit * end, predicted, node)
            )
    for name, values in results.items():
        if model.task.is_flat and not node.float32:
            node("Reshape", values, [-1], out=name)
        else:
            node("Identity", values, out=name)


def _label_output(node: _Graph, model: Model, probabilities: str) -> None:
    task = model.task
    if isinstance(task, Classification) and task.threshold is not None:
        below = node(
            "Less", node("Gather", probabilities, task.positive, axis=1), float(task.threshold)
        )
        chosen = node("Where", below, 1 - (task.positive or 0), task.positive)
    elif task.decision == "argmax":
        chosen = node("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        chosen = node("Cast", node("Greater", probabilities, 0.5), to=TensorProto.INT64)
    node("Gather", _labels(model), chosen, out="label")


def _usage(
    model: Model,
    file_name: str,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    float32: bool,
) -> str:
    columns = model.encoding.inputs
    if float32 or all(column.kind == ColumnKind.NUMBER for column in columns):
        feed, real = '{"X": X}', "float32" if float32 else "float64"
        title = f"X is a matrix of {real}, NaN if missing, with these columns in this order:"
        lines = [repr(column.name) + _IN_A_MATRIX[column.kind] for column in columns]
    else:
        feed, title = "inputs", "inputs is a dict with a 1-D array for each column:"
        lines = [
            f"{given.name!r}: {given.doc_string}"
            + (f" (the column {column.name!r})" if given.name != column.name else "")
            for given, column in zip(inputs, columns, strict=True)
        ]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"and {len(lines) - MOST_LISTED:,} more, listed in the metadata"]
    results = ", ".join(each.name for each in outputs)
    results += "" if "," in results else ","
    if len(model.task.names) > 1:
        lines.append(f"The outputs' columns are {', '.join(map(repr, model.task.names))}.")
    if float32 and isinstance(task := model.task, Classification) and task.threshold is not None:
        lines.append(
            f"Choose class {task.positive} where its probability reaches {task.threshold:g}."
        )
    call = [
        f"session = onnxruntime.InferenceSession({file_name!r})",
        f"{results} = session.run(None, {feed})",
    ]
    return "\n    ".join(["", *call])[1:] + "\n\n" + "\n    ".join([title, *lines])

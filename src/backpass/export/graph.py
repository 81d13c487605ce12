"""The ONNX graph. It is float64 throughout, so that no offset or scale costs it any digits."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from backpass import __version__
from backpass.common.errors import InputError
from backpass.export.parts import Export, Names, pruned, spellings
from backpass.model.encoding import CategoryCode, Code, Encoding, NumberCode
from backpass.model.ensemble import Model
from backpass.model.features import CLIP, FARTHEST
from backpass.model.targets import Task
from backpass.network import Network
from backpass.tables.columns import Kind

IR_VERSION, OPSETS = 7, {"": 14, "ai.onnx.ml": 2}  # of 2021, which every runtime has by now
MOST_BYTES = 2**31 - 2**26  # a Protocol Buffers message ends at 2 GiB
MOST_LISTED = 40
_OPERATORS = {"tanh": "Tanh", "logistic": "Sigmoid", "relu": "Relu", "softmax": "Softmax"}
_MEANINGS = {
    Kind.NUMBER: "float64, NaN if missing",
    Kind.DATE: "float64 days since 1970-01-01 UTC, NaN if missing",
    Kind.CATEGORY: 'string, "" if missing',
}


class _Graph:
    def __init__(self) -> None:
        self.names = Names({""})
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, op: str, *inputs: str | ArrayLike, out: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a name is a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        out = out or self.names.claim(f"{op}_{len(self.nodes)}")
        domain = "ai.onnx.ml" if op == "LabelEncoder" else ""
        self.nodes.append(helper.make_node(op, names, [out], domain=domain, **attributes))
        return out

    def _constant(self, values: ArrayLike) -> str:
        name = self.names.claim(f"constant_{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def graph(model: Model, file_name: str) -> Export:
    model, node = pruned(model), _Graph()
    if sum(member.weights.nbytes for member in model.members) > MOST_BYTES:
        raise InputError("the model is too large for an ONNX file, which holds 2 GB")
    codes, outputs = model.encoding.codes, _outputs(model)
    node.names.update(output.name for output in outputs)
    inputs, numbers = _inputs(node, codes)
    features, order = _features(node, model.encoding, numbers, [given.name for given in inputs])
    opinions = [
        node("Mul", _network(node, member, features[member.sizes[0]], order), float(share))
        for member, share in zip(model.members, model.shares, strict=True)
    ]
    _conclude(node, model, opinions)

    usage = _usage(model, file_name, inputs, outputs)
    domains = {"", *(each.domain for each in node.nodes)}
    whole = helper.make_model(
        helper.make_graph(node.nodes, "backpass", inputs, outputs, node.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(name, OPSETS[name]) for name in sorted(domains)],
        producer_name="backpass",
        producer_version=__version__,
        doc_string=usage,
    )
    facts = {"task": model.target.task.value, "target": model.target.name}
    facts["columns"] = json.dumps([code.name for code in codes])
    facts["kinds"] = json.dumps([code.kind for code in codes])
    if model.target.task == Task.CLASSIFICATION:
        facts["classes"] = json.dumps(_labels(model).tolist())
    helper.set_model_props(whole, facts)
    return Export(whole.SerializeToString(), usage)


def _inputs(node: _Graph, codes: Sequence[Code]) -> tuple[list[onnx.ValueInfoProto], str]:
    """One matrix for a table of numbers, or else a vector for each column; and the numbers."""
    if all(code.kind == Kind.NUMBER for code in codes):
        name = node.names.claim("X")
        return [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", len(codes)])], name
    inputs = [
        helper.make_tensor_value_info(
            node.names.claim(code.name),
            TensorProto.STRING if code.kind == Kind.CATEGORY else TensorProto.DOUBLE,
            ["rows"],
            _MEANINGS[code.kind],
        )
        for code in codes
    ]
    numbers = [
        node("Unsqueeze", given.name, [1])
        for given, code in zip(inputs, codes, strict=True)
        if isinstance(code, NumberCode)
    ]
    return inputs, node("Concat", *numbers, axis=1) if numbers else ""


def _outputs(model: Model) -> list[onnx.ValueInfoProto]:
    each: list[str | int] = ["rows", model.members[0].sizes[-1]]
    shape = each[:1] if model.target.flat else each
    if model.target.task == Task.REGRESSION:
        return [helper.make_tensor_value_info("prediction", TensorProto.DOUBLE, shape)]
    kind = helper.np_dtype_to_tensor_dtype(_labels(model).dtype)
    return [
        helper.make_tensor_value_info("label", kind, shape),
        helper.make_tensor_value_info("probabilities", TensorProto.DOUBLE, each),
    ]


def _labels(model: Model) -> NDArray[Any]:
    classes = model.target.classes
    for kind, dtype in [(bool, "bool"), (int, "int64"), (float, "float64")]:
        if classes.dtype.kind in "biufO" and {*map(type, classes.tolist())} == {kind}:
            labels = np.array(classes.tolist())
            if labels.dtype == dtype:
                return labels
    return np.array([str(label) for label in classes], object)


def _features(
    node: _Graph, encoding: Encoding, numbers: str, inputs: Sequence[str]
) -> tuple[dict[int, str], list[int]]:
    """The plain features and all of them, by their count; and each one's place in the encoding.

    Features of a sort are made together, so that the graph does not grow with the columns.
    """
    starts = np.cumsum([0] + [code.width for code in encoding.codes]).tolist()
    placed = list(zip(starts, encoding.codes, strict=False))
    numeric = [(start, code) for start, code in placed if isinstance(code, NumberCode)]
    blocks, order, ramps = _numbers(node, numbers, numeric) if numeric else ([], [], "")
    for n, (start, code) in enumerate(placed):
        if isinstance(code, CategoryCode) and code.levels:
            blocks.append(_category(node, inputs[n], code))
            order += range(start, start + code.width)
    if not blocks:  # no column has anything to say, and the one feature is 0
        nothing = CategoryCode("", ("",), (0.0,))
        blocks, order = [node("Mul", _category(node, inputs[0], nothing), 0.0)], [0]
    features = {encoding.plain_width: node("Concat", *blocks, axis=1)}
    if ramps:
        features[encoding.width] = node("Concat", *features.values(), ramps, axis=1)
    return features, [*order, *range(encoding.plain_width, encoding.width)]


def _numbers(
    node: _Graph, values: str, placed: Sequence[tuple[int, NumberCode]]
) -> tuple[list[str], list[int], str]:
    """Blocks of plain features, their places in the encoding, and the ramps."""
    order, codes = [start for start, _ in placed], [code for _, code in placed]
    known = node("Equal", values, values)
    z = node("Div", node("Sub", values, [c.centre for c in codes]), [c.scale for c in codes])
    z = node("Clip", node("Where", known, z, 0.0), -FARTHEST, FARTHEST)
    far = node("Mul", z, [code.clipped / CLIP for code in codes])
    blocks = [node("Div", z, node("Sqrt", node("Add", node("Mul", far, far), 1.0)))]

    if flagged := [n for n, code in enumerate(codes) if code.flagged]:
        blocks.append(node("Where", node("Gather", known, flagged, axis=1), 0.0, 1.0))
        order += [order[n] + 1 for n in flagged]
    if waves := [(n, k) for n, code in enumerate(codes) for k in range(2 * len(code.periods))]:
        days = node("Gather", values, [n for n, _ in waves], axis=1)
        angle = node("Mul", days, [2 * math.pi / codes[n].periods[k // 2] for n, k in waves])
        # The cosine is a shifted sine, since not every runtime has Cos in float64.
        wave = node("Sin", node("Add", angle, [k % 2 * math.pi / 2 for _, k in waves]))
        blocks.append(node("Where", node("Equal", days, days), wave, 0.0))
        order += [order[n] + 1 + codes[n].flagged + k for n, k in waves]
    if steps := [(n, *c.knots[k : k + 2]) for n, c in enumerate(codes) for k in range(c.ramps)]:
        sources, low, high = map(np.array, zip(*steps, strict=True))
        rise = node("Div", node("Sub", node("Gather", z, sources, axis=1), low), high - low)
        return blocks, order, node("Clip", rise, 0.0, 1.0)
    return blocks, order, ""


def _category(node: _Graph, texts: str, code: CategoryCode) -> str:
    places = spellings(code)
    keys, values = list(places), list(places.values())
    place = node("LabelEncoder", texts, keys_strings=keys, values_int64s=values, default_int64=-1)
    place = node("Unsqueeze", place, [1])
    one_hot = node("Cast", node("Equal", place, np.arange(code.width)), to=TensorProto.DOUBLE)
    return node("Where", node("Equal", place, -1), [code.shares], one_hot)


def _network(node: _Graph, member: Network, y: str, order: list[int]) -> str:
    layers = member.layers
    for n, (W, b) in enumerate(layers, start=1):
        # With the bias inside, older runtimes fuse Gemm into an operator that has no float64.
        y = node("Add", node("Gemm", y, W[:, order[: W.shape[1]]] if n == 1 else W, transB=1), b)
        activation = member.output if n == len(layers) else member.hidden
        if activation == "silu":
            y = node("Div", y, node("Add", node("Exp", node("Neg", y)), 1.0))
        elif activation != "identity":
            y = node(_OPERATORS[str(activation)], y)
    return y


def _conclude(node: _Graph, model: Model, opinions: list[str]) -> None:
    if model.target.task == Task.REGRESSION:
        shape = [-1] if model.target.flat else [-1, model.members[0].sizes[-1]]
        node("Reshape", node("Sum", *opinions), shape, out="prediction")
        return
    probabilities = node("Sum", *opinions, out="probabilities")
    if model.target.task == Task.CLASSIFICATION:
        chosen = node("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        chosen = node("Cast", node("Greater", probabilities, 0.5), to=TensorProto.INT64)
    node("Gather", _labels(model), chosen, out="label")


def _usage(
    model: Model,
    file_name: str,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
) -> str:
    codes = model.encoding.codes
    if all(code.kind == Kind.NUMBER for code in codes):
        feed = '{"X": X}'
        title = f"X is a matrix of {_MEANINGS[Kind.NUMBER]}, with these columns in this order:"
        lines = [repr(code.name) for code in codes]
    else:
        feed, title = "inputs", "inputs is a dict with a 1-D array for each column:"
        lines = [
            f"{given.name!r}: {given.doc_string}"
            + (f" (the column {code.name!r})" if given.name != code.name else "")
            for given, code in zip(inputs, codes, strict=True)
        ]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"and {len(lines) - MOST_LISTED:,} more, listed in the metadata"]
    results = ", ".join(output.name for output in outputs) + "," * (len(outputs) == 1)
    call = [
        f"session = onnxruntime.InferenceSession({file_name!r})",
        f"{results} = session.run(None, {feed})",
    ]
    return "\n    ".join(["", *call])[1:] + "\n\n" + "\n    ".join([title, *lines])

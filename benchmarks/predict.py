"""Microseconds per call of `Network.predict`, against NumPy and onnxruntime."""

from functools import partial

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.epochs import problem
from benchmarks.timing import heading, per_unit, row

SHAPES = ["2-2-1", "13-16-3", "20-64-64-1", "101-67-3"]


def with_numpy(network):
    layers = [(W.T.copy(), b) for W, b in network.layers]

    def predict(y):
        for W, b in layers:
            y = y @ W
            y += b
            np.tanh(y, out=y)
        return y

    return predict


def with_onnxruntime(network):
    nodes, weights = [], []
    for n, (W, b) in enumerate(network.layers):
        weights += [numpy_helper.from_array(W.T, f"W{n}"), numpy_helper.from_array(b, f"b{n}")]
        nodes.append(helper.make_node("Gemm", [f"y{n}", f"W{n}", f"b{n}"], [f"net{n}"]))
        nodes.append(helper.make_node("Tanh", [f"net{n}"], [f"y{n + 1}"]))
    x, z = (
        helper.make_tensor_value_info(f"y{k}", TensorProto.FLOAT, [None, None]) for k in (0, n + 1)
    )
    graph = helper.make_graph(nodes, "network", [x], [z], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda X: session.run(None, {"y0": X})[0]


def calls(predict, X, count):
    for _ in range(count):
        predict(X)


def main(wanted):
    heading("Shape", "Rows", "NumPy", "onnxruntime", "backpass", "Lead")
    for shape in filter(wanted, SHAPES):
        network, X, _ = problem(shape, 1_000_000, "float32")
        contestants = with_numpy(network), with_onnxruntime(network), network.predict
        for predict in contestants:
            np.testing.assert_allclose(predict(X[:999]), network.predict(X[:999]), atol=1e-5)
        for rows in (1, 1000, len(X)):
            works = [partial(calls, predict, X[:rows]) for predict in contestants]
            *times, time = (1e6 * t for t in per_unit(works))
            row(shape, f"{rows:,}", *times, time, f"{min(times) / time:.1f}×")

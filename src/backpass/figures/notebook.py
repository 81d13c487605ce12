"""What a notebook shows for a network, a run and a trace."""

import base64
from html import escape

import numpy as np
from matplotlib.figure import Figure

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.figures.curves import learning_curves
from backpass.figures.diagram import network_diagram
from backpass.network import Network
from backpass.training.runs import Run
from backpass.training.tracing import Trace

MOST = 12  # units or patterns shown, so that a large network is quick and readable


def network_html(network: Network) -> str:
    shown = Network([(W[:MOST, :MOST], b[:MOST]) for W, b in network.layers])
    inputs, outputs = _numbered("x", shown.sizes[0]), _numbered("z", shown.sizes[-1])
    text = repr(network)[1:-1]
    if max(network.sizes) > MOST:
        text += f". Only the first {MOST} units of a layer are drawn."
    return _paragraph(text) + _image(network_diagram(shown, inputs, outputs), "Network diagram")


def run_html(run: Run) -> str:
    summary = "".join(map(_paragraph, str(run).splitlines()))
    return summary + (_image(learning_curves(run), "Learning curves") if run.epochs else "")


def trace_html(trace: Trace) -> str:
    parts = [_paragraph(f"J = {trace.J:.9g}, ‖∇J‖ = {trace.gradient_norm:.9g}")]
    for n, layer in enumerate(trace.layers, start=1):
        output = "z" if n == len(trace.layers) else "y"
        values = {"net": layer.net, output: layer.y, "δ": layer.delta}
        changes = {"Δw from ": layer.delta_W, "Δb": layer.delta_b}
        parts += [_table(f"Layer {n}", "pattern", values)]
        parts += [_table(f"Layer {n}: the changes", "unit", changes)]
    return "".join(parts)


def _table(caption: str, row_name: str, groups: dict[str, Floats]) -> str:
    header, columns = [row_name], []
    for name, values in groups.items():
        columns.append(values[:MOST].reshape(min(len(values), MOST), -1)[:, :MOST])
        header += _numbered(name, columns[-1].shape[1]) if values.ndim == 2 else [name]
    if any(max(values.shape) > MOST for values in groups.values()):
        caption += f" (at most {MOST} patterns and units are shown)"
    rows = ["".join(f"<th>{name}</th>" for name in header)]
    for n, row in enumerate(np.hstack(columns), start=1):
        rows.append(f"<th>{n}</th>" + "".join(f"<td>{value:.6g}</td>" for value in row))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><caption>{caption}</caption>{body}</table>"


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}{n}" for n in range(1, count + 1)]


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _image(figure: Figure, description: str) -> str:
    png = base64.b64encode(style.render(figure, "png")).decode()
    return f'<img alt="{description}" width="760" src="data:image/png;base64,{png}">'

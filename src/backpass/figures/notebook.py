"""What a notebook shows for a network, a run and a trace.

Text and tables set no colours and pictures are opaque, so both suit a light or a dark theme.
"""

import base64
from collections.abc import Iterable
from functools import singledispatch
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.text import count
from backpass.figures import style
from backpass.figures.curves import learning_curves
from backpass.figures.diagram import network_diagram
from backpass.network import Network
from backpass.training.runs import Run
from backpass.training.tracing import Steps, Trace

# Limits that keep a display quick, small and readable, whatever the object's size.
MOST_LAYERS, MOST_DRAWN, MOST_ROWS, MOST_COLUMNS = 8, 16, 12, 6
_OPEN = ' open=""'


@singledispatch
def html(shown: object) -> str:
    raise NotImplementedError  # which tells IPython to show plain text


@html.register
def _network(network: Network) -> str:
    sizes, layers = network.sizes, network.layers
    about = f"{count(sizes[0], 'input')}, {count(len(network.weights), 'weight')} with the biases"
    rows = [
        (n, f"{len(b):,}", f, _span(W), _span(b))
        for n, ((W, b), f) in enumerate(
            zip(layers[:MOST_ROWS], network.activations, strict=False), 1
        )
    ]
    caption = f"Network of {about}, in {network.dtype}{_first(MOST_ROWS, len(layers), 'layers')}"
    table = _table(caption, ["layer", "units", "activation", "weights", "biases"], rows)
    if len(layers) > MOST_LAYERS or not np.isfinite(network.weights).all():
        return table
    most = MOST_DRAWN if len(layers) <= 3 else MOST_DRAWN // 2
    part = Network([(W[:most, :most], b[:most]) for W, b in layers])
    figure = network_diagram(part, _numbered("x", part.sizes[0]), _numbered("z", part.sizes[-1]))
    if max(sizes) > most:
        table = _paragraph(f"Only the first {most} units of each layer are drawn.") + table
    return _image(figure, "The network's units and weights") + table


@html.register
def _run(run: Run) -> str:
    summary = "".join(map(_paragraph, str(run).splitlines()))
    return summary + (_image(learning_curves(run), "Learning curves") if run.epochs else "")


@html.register
def _trace(trace: Trace) -> str:
    patterns = trace.rows
    parts = [
        _paragraph(f"J = {trace.J:.9g} and ‖∇J‖ = {trace.gradient_norm:.9g} before the update.")
    ]
    parts.append(
        _numbers("The patterns", "pattern", patterns, x=trace.layers[0].x, t=trace.targets)
    )
    numbered = [*enumerate(zip(trace.layers, trace.network.layers, strict=True), start=1)]
    if len(numbered) > MOST_LAYERS:
        parts.append(
            _paragraph(f"Only the last {MOST_LAYERS} of {len(numbered)} layers are shown.")
        )
    for n, (layer, (W, b)) in numbered[-MOST_LAYERS:]:
        name, output = ("Output layer", "z") if n == len(numbered) else (f"Hidden layer {n}", "y")
        values = {"net": layer.net, output: layer.y, "δ": layer.delta}
        changes = {"Δw": layer.delta_W, "Δb": layer.delta_b, "new w": W, "new b": b}
        parts.append(_numbers(f"{name}: the passes", "pattern", patterns, **values))
        parts.append(_numbers(f"{name}: the update", "unit", np.arange(len(b)), **changes))
    return "".join(parts)


@html.register
def _steps(steps: Steps) -> str:
    rows = [
        (n, _listed(step.rows + 1), f"{step.J:.9g}", f"{step.gradient_norm:.9g}")
        for n, step in enumerate(steps[:MOST_ROWS], start=1)
    ]
    caption = f"Before each update{_first(MOST_ROWS, len(steps), 'steps')}"
    details = [
        f"<details{_OPEN * (n == 1)}><summary>Step {n}</summary>{_trace(step)}</details>"
        for n, step in enumerate(steps[:MOST_ROWS], start=1)
    ]
    return _table(caption, ["step", "patterns", "J", "‖∇J‖"], rows) + "".join(details)


def _span(values: Floats) -> str:
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in (values.min(), values.max())))


def _listed(patterns: NDArray[Any]) -> str:
    if len(patterns) > MOST_COLUMNS:
        return count(len(patterns), "pattern")
    return ", ".join(map(str, patterns))


def _numbers(caption: str, row_name: str, indices: NDArray[Any], **groups: Floats) -> str:
    """A table with a column for each vector, and for each of a matrix's first columns."""
    header, columns = [row_name], []
    for name, values in groups.items():
        columns.append(
            values[:MOST_ROWS, :MOST_COLUMNS] if values.ndim == 2 else values[:MOST_ROWS]
        )
        header += _numbered(name, columns[-1].shape[1]) if values.ndim == 2 else [name]
    widest = max(values[0].size for values in groups.values())
    caption += _first(MOST_ROWS, len(indices), f"{row_name}s")
    caption += _first(MOST_COLUMNS, widest, "columns of each kind")
    rows = [
        [index + 1, *(f"{value + 0:.6g}" for value in row)]
        for index, row in zip(indices, np.column_stack(columns), strict=False)
    ]
    return _table(caption, header, rows)


def _first(most: int, total: int, things: str) -> str:
    return f"; the first {most} of {total:,} {things}" if total > most else ""


def _table(caption: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(c))}</{tag}>" for c in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return (
        f'<div style="overflow-x: auto"><p><b>{escape(caption)}</b></p>'
        '<table style="white-space: nowrap; text-align: right; margin-left: 0">'
        f"<thead>{line('th', header)}</thead><tbody>{body}</tbody></table></div>"
    )


def _numbered(name: str, total: int) -> list[str]:
    """Such as x₁ and x₂, or just x if there is only one."""
    subscripts = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    return [name + str(n + 1).translate(subscripts) for n in range(total)] if total > 1 else [name]


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _image(figure: Figure, description: str) -> str:
    svg = base64.b64encode(style.render(figure, "svg")).decode()
    look = 'width="760" style="max-width: 100%; height: auto"'
    return f'<img alt="{escape(description)}" {look} src="data:image/svg+xml;base64,{svg}"/>'

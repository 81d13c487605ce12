"""The first epoch worked out in full, from `trace`, for checking another program against."""

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.experiment import Experiment
from backpass.lab.text_tables import decimal
from backpass.reports.blocks import Block, TextTable
from backpass.training.tracing import trace

PLACES = 8
NOTATION = (
    "w(y1←x2) is the weight from input 2 to hidden unit 1, and b(y1) is that unit's bias. "
    "Compare a column with your own program's numbers: the first that differs locates the bug."
)


class FirstEpoch:
    def __init__(self, experiment: Experiment) -> None:
        settings, T = experiment.settings, experiment.T
        self._start, self._average = experiment.start, settings.average
        self._trace = trace(self._start, experiment.X, T, settings.rate, average=self._average)
        hidden, output = self._trace.layers
        xs = [f"x{i + 1}" for i in range(hidden.x.shape[1])]
        ys = [f"y{j + 1}" for j in range(hidden.y.shape[1])]

        # Each quantity has a value for each pattern. They are in the order they are computed.
        self._passes = {
            **_named("{}", xs, hidden.x),
            "t": T,
            **_named("net({})", ys, hidden.net),
            **_named("{}", ys, hidden.y),
            "net(z)": output.net[:, 0],
            "z": output.y[:, 0],
            "δ(z)": output.delta[:, 0],
            **_named("δ({})", ys, hidden.delta),
        }
        # In the order of `Network.weights`: every W, row by row, then every b.
        self._weights = [f"w({y}←{x})" for y in ys for x in xs] + [f"w(z←{y})" for y in ys]
        self._weights += [f"b({unit})" for unit in (*ys, "z")]
        changes = [layer.delta_W_by_pattern.reshape(len(T), -1) for layer in (hidden, output)]
        changes += [hidden.delta_b_by_pattern, output.delta_b_by_pattern]
        self._changes = _named("Δ{}", self._weights, np.hstack(changes))

    @property
    def columns(self) -> dict[str, Floats]:
        return self._passes | self._changes

    def blocks(self) -> list[Block]:
        """Tables with a column for each of the first two and the last two patterns."""
        epoch, rows = self._trace, len(self._trace.targets)
        shown = sorted({0, 1, rows - 2, rows - 1})
        header = ["", *(f"pattern {n + 1}" for n in shown)]
        passes, changes = (
            [[name, *(decimal(v, PLACES) for v in values[shown])] for name, values in part.items()]
            for part in (self._passes, self._changes)
        )
        before, after = self._start.weights, epoch.network.weights
        sums = [values.sum() for values in self._changes.values()]
        update = [
            [name, *(decimal(value, PLACES) for value in values)]
            for name, *values in zip(self._weights, before, sums, after, strict=True)
        ]
        step = f"η δ x / {rows}" if self._average else "η δ x"
        return [
            f"Before the update, J = {epoch.J:.10g} and ‖∇J‖ = {epoch.gradient_norm:.10g}.",
            TextTable("The forward pass, then the sensitivities", header, passes),
            TextTable(f"Each pattern's share of the update, {step}", header, changes),
            TextTable(
                "The update", ["", "start", f"Δ, summed over all {rows}", "after epoch 1"], update
            ),
        ]


def _named(form: str, names: list[str], values: Floats) -> dict[str, Floats]:
    return {form.format(name): column for name, column in zip(names, values.T, strict=True)}

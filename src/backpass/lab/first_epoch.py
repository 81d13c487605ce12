"""The first epoch worked out in full, from `trace`, for checking another program against."""

from collections.abc import Mapping, Sequence

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.experiment import Experiment
from backpass.lab.notation import unit_names, weight_names
from backpass.lab.text_tables import decimal
from backpass.reports.blocks import Block, TextTable
from backpass.training.tracing import Trace, trace

PLACES = 8
MOST_CELLS = 2_000_000  # in `columns`
NOTATION = (
    "w(y1←x2) is the weight from input 2 to hidden unit 1, and b(y1) is that unit's bias. "
    "Compare a column with your own program's numbers: the first that differs locates the bug."
)


class FirstEpoch:
    """`network` has the weights after the epoch. `kept` is how many patterns `columns` holds."""

    def __init__(self, experiment: Experiment) -> None:
        settings, X, T = experiment.settings, experiment.X, experiment.T
        self._start, self._settings, self.rows = experiment.start, settings, len(T)
        self._batch = min(settings.batch_size or len(T), len(T))
        updates = -(-len(T) // self._batch)
        steps = max(updates, 2)  # momentum first shows in the second update
        traces = trace(self._start, X, T, experiment.solver, steps=steps, average=settings.average)
        self._first_two, self._updates = traces[:2], traces[:updates]
        self.network = self._updates[-1].network
        self.kept = min(len(T), max(MOST_CELLS // len(self._start.weights), 1))
        self._weights = weight_names(self._start.sizes)

    @property
    def columns(self) -> dict[str, Floats]:
        """Each quantity's value for each pattern."""
        passes, shares = self._quantities(range(self.kept))
        return passes | shares

    def blocks(self) -> list[Block]:
        """Tables with a column for each of the first two and the last two patterns."""
        rows, momentum = self.rows, self._settings.momentum
        shown = sorted({0, 1, rows - 2, rows - 1})
        header = [f"pattern {n + 1}" for n in shown]
        passes, shares = self._quantities(shown)
        step, first = "η δ x", self._updates[0]
        if self._settings.average:
            step += f" / {rows}" if self._batch == rows else " / the size of its batch"
        numbers = f"J = {first.J:.10g} and ‖∇J‖ = {first.gradient_norm:.10g}"
        about = f"Before the update, {numbers}."
        if self._batch < rows:
            about = (
                f"The epoch has {len(self._updates):,} updates, and each pattern meets the weights "
                f"that the updates before its own have left. For the first batch, {numbers}."
            )
        blocks: list[Block] = [
            about,
            _table("The forward pass, then the sensitivities", header, passes),
            _table(f"Each pattern's share of the update, {step}", header, shares),
        ]
        start, after = self._start.weights, self.network.weights
        total = np.sum([_summed_shares(update) for update in self._updates], axis=0)
        epoch = {"start": start, f"Δ, summed over all {rows}": total}
        if momentum and self._batch < rows:
            earlier = self._updates[-2].network.weights - start  # all the updates but the last
            epoch["added by momentum"] = momentum * earlier
        caption = "The update" if self._batch == rows else "The epoch's updates, added up"
        blocks.append(self._by_weight(caption, epoch | {"after epoch 1": after}))
        if (momentum or self._batch < rows) and len(self._first_two) == 2:
            blocks.append(self._second_update())
        return blocks

    def _second_update(self) -> TextTable:
        (first, second), momentum = self._first_two, self._settings.momentum
        columns = {"after update 1": first.network.weights, "Σ shares": _summed_shares(second)}
        if momentum:
            columns["α × update 1"] = momentum * _summed_shares(first)
        caption = "The second update"
        if self._batch == self.rows:
            caption += ", which is in epoch 2. Momentum adds nothing to the first"
        return self._by_weight(caption, columns | {"after update 2": second.network.weights})

    def _by_weight(self, caption: str, columns: Mapping[str, Floats]) -> TextTable:
        rows = _named("{}", self._weights, np.array(list(columns.values())))
        return _table(caption, list(columns), rows)

    def _quantities(self, patterns: Sequence[int]) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """These patterns' passes, in the order they are computed, and their shares of Δw."""
        places = [(self._updates[n // self._batch], n % self._batch) for n in patterns]

        def values(layer: int, name: str) -> Floats:
            return np.array([getattr(update.layers[layer], name)[row] for update, row in places])

        xs, ys, zs = unit_names(self._start.sizes)
        targets = np.array([update.targets[row] for update, row in places])
        passes = {
            **_named("{}", xs, values(0, "x")),
            **_named("{}", [z.replace("z", "t") for z in zs], targets),
            **_named("net({})", ys, values(0, "net")),
            **_named("{}", ys, values(0, "y")),
            **_named("net({})", zs, values(1, "net")),
            **_named("{}", zs, values(1, "y")),
            **_named("δ({})", zs, values(1, "delta")),
            **_named("δ({})", ys, values(0, "delta")),
        }
        steps = np.array([[update.layers[0].step] for update, _ in places])
        biases = [steps * values(layer, "delta") for layer in (0, 1)]
        weights = [
            (bias[:, :, None] * values(layer, "x")[:, None, :]).reshape(len(places), -1)
            for layer, bias in enumerate(biases)
        ]
        return passes, _named("Δ{}", self._weights, np.hstack(weights + biases))


def _summed_shares(update: Trace) -> Floats:
    """Σ η δ x over the batch, in the order of `Network.weights`."""
    weights = [(layer.delta_b_by_pattern.T @ layer.x).ravel() for layer in update.layers]
    return np.concatenate(weights + [layer.delta_b_by_pattern.sum(0) for layer in update.layers])


def _table(caption: str, header: list[str], rows: Mapping[str, Floats]) -> TextTable:
    cells = [[name, *(decimal(value, PLACES) for value in row)] for name, row in rows.items()]
    return TextTable(caption, ["", *header], cells)


def _named(form: str, names: list[str], values: Floats) -> dict[str, Floats]:
    return {form.format(name): column for name, column in zip(names, values.T, strict=True)}

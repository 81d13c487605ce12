"""The widgets for the data and for the settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bokeh.layouts import column, row
from bokeh.models import CategoricalSlider, Checkbox, Select, Spinner

from backpass.lab.dataset import Dataset
from backpass.lab.settings import SOLVERS, Settings
from backpass.playground.datasets import LoadedTable

MOST_LAYERS, UNITS, SEEDS = 4, range(1, 13), range(2**32)
NO_INPUT = "(none)"
_FULL: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": (2, 4), "min_width": 0}
COMPACT = """
.bk-input { font: inherit; min-height: 1.8rem; padding-left: 0.5em }
.bk-spin-wrapper input.bk-input { padding-right: 1.2em }
.bk-spin-wrapper > .bk-spin-btn { width: 1.5em }
input[type="checkbox"] { width: 1em; height: 1em; font: inherit }
.bk-input-group > label { white-space: nowrap }
"""
_RATES = [float(f"{digit}e{power}") for power in range(-3, 1) for digit in (1, 2, 5)]
_MOMENTA = [*(n / 10 for n in range(10)), 0.95, 0.99]
_THETAS = {"0": 0.0} | {f"{10**-n:.{n}f}": 1 / 10**n for n in range(6, 0, -1)}
_DECAYS = [0.0, *(float(f"{digit}e{power}") for power in range(-5, 0) for digit in (1, 3)), 1.0]
_SLIDERS = "rate", "momentum", "weight_decay", "theta"

#: The settings that are picked from a list: the control's title, and each value by its label.
_CHOICES: dict[str, tuple[str, dict[str, Any]]] = {
    "activation": ("Activation", {name: name for name in ("tanh", "logistic", "relu")}),
    "solver": ("Solver", {name: name for name in SOLVERS}),
    "rate": ("Learning rate η", {f"{x:g}": x for x in _RATES}),
    "momentum": ("Momentum", {f"{x:g}": x for x in _MOMENTA}),
    "batch_size": ("Batch size", {"all rows": None} | {str(2**n): 2**n for n in range(9)}),
    "theta": ("Stop at ‖∇J‖ < θ", _THETAS),
    "epochs": ("Epoch limit", {f"{n:,}": n for n in (100, 500, 2000, 10**4, 10**5, 10**6)}),
    "average": ("J over rows", {"summed": False, "averaged": True}),
    "weight_decay": ("Weight decay λ", {f"{x:.5f}".rstrip("0").rstrip("."): x for x in _DECAYS}),
    "held_out": ("Held out", {f"{n / 10:.0%}": n / 10 for n in range(6)}),
}


class Controls:
    """The callbacks are called for the user's changes, but not for those by the `show_` methods."""

    def __init__(
        self,
        on_settings: Callable[[], None],
        on_data: Callable[[], None],
        on_columns: Callable[[], None],
    ) -> None:
        self._quiet = False
        self.data = Select(title="Data", name="data", **_FULL)
        self.target = Select(title="Target", name="target", **_FULL)
        self.inputs = [Select(title=f"Input {n}", name=f"input{n}", **_FULL) for n in (1, 2)]
        self._columns = column(self.target, *self.inputs, sizing_mode="stretch_width")
        self._layers = Select(title="Hidden layers", name="layers", **_FULL)
        self._layers.options = [str(n) for n in range(MOST_LAYERS + 1)]
        # These have no bounds of their own: Bokeh would ignore a number beyond them, yet show it.
        self._units = [
            Spinner(title=f"Units {n}", name=f"units{n}", value=2, **_FULL)
            for n in range(1, MOST_LAYERS + 1)
        ]
        self._seed = Spinner(title="Seed", name="seed", **_FULL)
        self._standardise = Checkbox(label="Standardise", name="standardise", margin=(4, 4))
        self._choices = chosen = {name: _choice_widget(name) for name in _CHOICES}

        self._listen(on_data, "value", self.data)
        self._listen(on_columns, "value", self.target, *self.inputs)
        self._listen(on_settings, "value", self._layers, *self._units, self._seed, *chosen.values())
        self._listen(on_settings, "active", self._standardise)
        groups = {
            "data_controls": [self.data],
            "row_controls": [self._columns, _pair(chosen["held_out"], self._standardise)],
            "network_controls": [_pair(self._layers, chosen["activation"]), _pair(*self._units)],
            "training_controls": [
                chosen["solver"],
                chosen["rate"],
                chosen["momentum"],
                chosen["weight_decay"],
                chosen["theta"],
                _pair(chosen["average"], chosen["batch_size"]),
                _pair(chosen["epochs"], self._seed),
            ],
        }
        self._standardise.update(align="end", sizing_mode="stretch_width")
        self.roots = [column(*g, name=n, sizing_mode="stretch_width") for n, g in groups.items()]

    def settings(self) -> Settings:
        """A box that is empty, or holds a fraction, counts as the nearest whole number allowed."""
        chosen = {name: _CHOICES[name][1][widget.value] for name, widget in self._choices.items()}
        units = self._units[: int(self._layers.value)]
        return Settings(
            hidden=tuple(_nearest(box.value, UNITS) for box in units),
            seed=_nearest(self._seed.value, SEEDS),
            standardise=self._standardise.active,
            **chosen,
        )

    def corrections(self) -> str:
        """A sentence for each box whose number `settings` had to change."""
        boxes = [*((box, UNITS) for box in self._units), (self._seed, SEEDS)]
        return " ".join(
            f"{box.title} takes a whole number from {allowed[0]} to {allowed[-1]:,}, "
            f"so it is now {_nearest(box.value, allowed):,}."
            for box, allowed in boxes
            if box.value != _nearest(box.value, allowed)
        )

    def show_settings(self, settings: Settings) -> None:
        with self._quietly():
            for name, widget in self._choices.items():
                labels = {value: label for label, value in _CHOICES[name][1].items()}
                widget.value = labels[getattr(settings, name)]
            for name in ("rate", "momentum", "batch_size"):
                self._choices[name].visible = name in settings.solver_arguments
            for box, units in zip(self._units, settings.hidden, strict=False):
                box.value = units
            for n, box in enumerate(self._units):
                box.visible = n < len(settings.hidden)
            self._layers.value, self._seed.value = str(len(settings.hidden)), settings.seed
            self._standardise.active = settings.standardise

    def show_data(
        self, names: list[str], name: str, dataset: Dataset, table: LoadedTable | None
    ) -> None:
        with self._quietly():
            self.data.update(options=names, value=name)
            self._columns.visible = table is not None
            if table:
                first, second, *_ = [*dataset.inputs, ""]
                numeric = [(name, table.labels[name]) for name in table.numeric]
                targets = [(name, table.labels[name]) for name in table.targets]
                self.target.update(options=targets, value=dataset.target)
                self.inputs[0].update(options=numeric, value=first)
                self.inputs[1].update(options=[("", NO_INPUT), *numeric], value=second)

    def _listen(self, callback: Callable[[], None], attribute: str, *widgets: Any) -> None:
        for widget in widgets:
            widget.update(stylesheets=[COMPACT], css_classes=[widget.name])
            widget.on_change(attribute, lambda attr, old, new: None if self._quiet else callback())

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        self._quiet = True
        try:
            yield
        finally:
            self._quiet = False


def _nearest(typed: float | None, allowed: range) -> int:
    return round(min(max(typed or 0, allowed[0]), allowed[-1]))


def _choice_widget(name: str) -> Any:
    title, values = _CHOICES[name]
    common = {"title": title, "name": name, "value": next(iter(values)), **_FULL}
    if name in _SLIDERS:
        return CategoricalSlider(categories=[*values], **common)
    return Select(options=[*values], **common)


def _pair(*widgets: Any) -> Any:
    return row(*widgets, sizing_mode="stretch_width")

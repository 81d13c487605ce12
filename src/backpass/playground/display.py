"""Everything on the page that shows a run: the plots, the captions and the epoch slider."""

from html import escape
from typing import Any

from bokeh.layouts import row
from bokeh.models import Button, Div, Select, Slider

from backpass.figures import style
from backpass.network import Network
from backpass.playground import words
from backpass.playground.controls import COMPACT
from backpass.playground.experiment import Curves, Experiment, Result
from backpass.playground.plots import HELD_OUT, PINNED, CurvePlots, NetworkPlot, RegionsPlot
from backpass.playground.scene import SHAPES, Scene

_GLYPHS = dict(zip(SHAPES, "●▲■◆▼", strict=True))
_LOOK = """
p { margin: 0 0 0.45em }
.key { margin-right: 0.8em; white-space: nowrap }
.finding { padding-left: 0.55em; border-left: 3px solid #e69f00 }
.problem { padding: 0.6em 1em; background: #fdeee3; border: 1px solid #d55e00; border-radius: 6px }
"""


class Display:
    """Text from a table reaches the page through `_tag`, which escapes it, or on a canvas."""

    scene: Scene

    def __init__(self) -> None:
        self.regions, self._network, self._curves = RegionsPlot(), NetworkPlot(), CurvePlots()
        names = ("notice", "about", "key", "score", "epoch", "verdict", "curve_key")
        self._texts = {
            name: Div(name=name, disable_math=True, margin=0, stylesheets=[_LOOK]) for name in names
        }
        self.play, self.back, self.forward, self.pin = (
            Button(label=label, name=label, margin=(0, 3), min_width=72)
            for label in ("Play", "− 1", "+ 1", "Pin run")
        )
        self.pin.name = "pin"
        self.play.button_type, self.back.min_width, self.forward.min_width = "primary", 0, 0
        self.slider = Slider(start=0, end=1, value=0, show_value=False, tooltips=False)
        self.slider.update(name="slider", sizing_mode="stretch_width", align="center")
        self.slider.update(margin=(0, 14), bar_color=style.BLUE)
        self.brush = Select(name="brush", align="center", margin=(0, 3), max_width=170)
        self.brush.update(stylesheets=[COMPACT], css_classes=["brush"])
        self.undo = Button(label="Undo", name="Undo", align="center", margin=(0, 3))
        transport = self.play, self.back, self.forward, self.slider
        self.roots: list[Any] = [
            *(view.plot for view in (self.regions, self._network, *self._curves.both)),
            *self._texts.values(),
            self.pin,
            row(*transport, name="transport", sizing_mode="stretch_width"),
            row(self.brush, self.undo, name="clicks"),
        ]

    def notice(self, problem: str) -> None:
        text = problem and _tag("p", problem, 'class="problem" role="alert"')
        self._texts["notice"].update(text=text, visible=bool(problem))

    def show_data(self, experiment: Experiment) -> None:
        self.scene, dataset = Scene(experiment), experiment.dataset
        self.regions.show_data(self.scene)
        key = words.key(self.scene)
        entries = [_key(_GLYPHS[shape], colour, label) for label, colour, shape in key]
        entries += [_key("○", style.INK, "held out")] * bool(experiment.held_count)
        self._texts["key"].text = " ".join(entries)
        self._texts["about"].text = _tag("span", dataset.about + words.sampling(self.scene))

        values = range(len(key)) if dataset.classes else self.scene.quantities[::-1]
        brushes = [(str(value), label) for value, (label, *_) in zip(values, key, strict=False)]
        brushes = [("0", "a point")] if self.scene.flat else brushes
        if self.brush.options != brushes:
            self.brush.update(options=brushes, value=brushes[0][0])
        self.undo.disabled = not dataset.added

    def show_network(self, network: Network, epoch: int, last: int | None) -> None:
        self.regions.show(self.scene, network)
        self._network.show(self.scene, network)
        for plot in self._curves.both:
            plot.mark(epoch)
        self._texts["score"].text = _tag("span", words.score(self.scene.experiment, network))
        total = "" if last is None else f" of {last:,}"
        self._texts["epoch"].text = f"Epoch <b>{epoch:,}</b>{total}"

    def show_curves(self, curves: Curves, pinned: Result | None) -> None:
        experiment = self.scene.experiment
        self._curves.show(experiment, curves, pinned.curves if pinned else None)
        entries = [_key("━", style.BLUE, "training")]
        entries += [_key("╍", HELD_OUT, "held out")] * bool(experiment.held_count)
        entries += [_key("┈", style.INK, "θ")] * bool(experiment.settings.theta)
        entries += [_key("━", PINNED, words.contrast(pinned, experiment))] if pinned else []
        self._texts["curve_key"].text = " ".join(entries)

    def say(self, headline: str, *findings: str) -> None:
        paragraphs = [_tag("p", finding, 'class="finding"') for finding in findings]
        self._texts["verdict"].text = "".join([f"<p>{_tag('b', headline)}</p>", *paragraphs])


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name} {attributes}>{escape(text)}</{name}>"


def _key(glyph: str, colour: str, label: str) -> str:
    mark = _tag("span", glyph, f'style="color: {colour}"')
    return f'<span class="key">{mark} {escape(label)}</span>'

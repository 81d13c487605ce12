"""Everything on the page that shows a run: the plots, the captions and the epoch slider."""

from html import escape
from typing import Any

from bokeh.layouts import row
from bokeh.models import Button, Div, Select, Slider

from backpass.figures import style
from backpass.lab.experiment import Experiment
from backpass.network import Network
from backpass.playground import captions
from backpass.playground.controls import COMPACT
from backpass.playground.curves import LOOKS, learning_curves
from backpass.playground.plots import CurvePlot, NetworkPlot, RegionsPlot
from backpass.playground.recording import AnyRun
from backpass.playground.scene import Scene

_GLYPHS = {"circle": "●", "triangle": "▲", "square": "■", "diamond": "◆", "inverted_triangle": "▼"}
_LOOK = """
p { margin: 0 0 0.45em }
.key { display: inline-block; margin-right: 0.8em }
.finding { padding-left: 0.55em; border-left: 3px solid #e69f00 }
.problem { padding: 0.6em 1em; background: #fdeee3; border: 1px solid #d55e00; border-radius: 6px }
"""


class Display:
    """Text from a user's table is always either escaped or drawn on a canvas."""

    scene: Scene

    def __init__(self) -> None:
        self.regions, self._network = RegionsPlot(), NetworkPlot()
        self._losses = CurvePlot("losses", "criterion J")
        self._norms = CurvePlot("norms", "gradient ‖∇J‖")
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
        self.brush = Select(name="brush", align="center", margin=(0, 3), max_width=210)
        self.brush.update(stylesheets=[COMPACT], css_classes=["brush"])
        self.undo = Button(label="Undo", name="Undo", align="center", margin=(0, 3))
        self.clear = Button(label="Clear", name="Clear", align="center", margin=(0, 3))
        transport = self.play, self.back, self.forward, self.slider
        self.roots: list[Any] = [
            *(view.plot for view in (self.regions, self._network, self._losses, self._norms)),
            *self._texts.values(),
            self.pin,
            row(*transport, name="transport", sizing_mode="stretch_width"),
            row(self.brush, self.undo, self.clear, name="clicks"),
        ]

    def notice(self, problem: str) -> None:
        text = _tag("p", problem, 'class="problem" role="alert"') if problem else ""
        self._texts["notice"].update(text=text, visible=bool(problem))

    def show_data(self, experiment: Experiment) -> None:
        self.scene = scene = Scene(experiment)
        dataset, key = experiment.dataset, scene.key
        self.regions.show_data(scene)
        names = [name for name, *_ in key]
        entries = [
            _key(_GLYPHS[shape], colour, label, name)
            for label, (name, colour, shape) in zip(style.fitted(names, 40), key, strict=True)
        ]
        if experiment.held.any():
            entries.append(_key("○", style.INK, "held out"))
        self._texts["key"].text = " ".join(entries)
        about = dataset.about
        if len(scene.points) < len(dataset.y):
            about += f" {len(scene.points):,} are drawn."
        self._texts["about"].text = _tag("span", about)

        # The brush is the target that a clicked point gets.
        targets = range(len(key)) if dataset.classes else scene.target_range[::-1]
        brushes = [
            (str(y), label) for y, label in zip(targets, style.fitted(names, 22), strict=False)
        ]
        if scene.one_input:
            brushes = [("0", "a point")]
        if self.brush.options != brushes:
            self.brush.update(options=brushes, value=brushes[0][0])
        self.undo.disabled = self.clear.disabled = not dataset.added

    def show_network(self, network: Network, epoch: int, last: int | None) -> None:
        self.regions.show(self.scene, network)
        self._network.show(self.scene, network)
        self._losses.mark(epoch)
        self._norms.mark(epoch)
        self._texts["score"].text = _tag("span", captions.score(self.scene.experiment, network))
        total = "" if last is None else f" of {last:,}"
        self._texts["epoch"].text = f"Epoch <b>{epoch:,}</b>{total}"

    def show_curves(self, run: AnyRun, pinned: AnyRun | None) -> None:
        labels, losses, norms = learning_curves(run, pinned)
        theta = run.experiment.settings.theta
        self._losses.show(losses)
        self._norms.show(norms, theta)
        entries = [
            _key("╍" if LOOKS[role].dashed else "━", LOOKS[role].colour, label)
            for role, label in labels.items()
        ]
        if theta:
            entries.append(_key("┈", style.INK, "θ"))
        self._texts["curve_key"].text = " ".join(entries)

    def show_status(self, headline: str, *findings: str) -> None:
        paragraphs = [_tag("p", finding, 'class="finding"') for finding in findings]
        self._texts["verdict"].text = "".join([f"<p>{_tag('b', headline)}</p>", *paragraphs])


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name} {attributes}>{escape(text)}</{name}>"


def _key(glyph: str, colour: str, label: str, in_full: str = "") -> str:
    mark = _tag("span", glyph, f'style="color: {colour}"')
    return f'<span class="key" title="{escape(in_full)}">{mark} {escape(label)}</span>'

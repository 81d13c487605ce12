"""What all figures share. Labels go through here, so that a `$` in one is not read as TeX."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

from backpass.common.names import shortened as shortened
from backpass.figures import fonts
from backpass.figures.labels import fitted as fitted

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = BLUE, VERMILION, GREEN, PURPLE, ORANGE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
)
INK, GREY, GRID = "#1b1f23", "#6a737d", "#e6e9ec"
WIDE, HALF = (8.4, 3.3), (4.2, 4.0)  # inches
_MARK = 7.3  # the room, in letters, that a legend entry needs beside its label


class _Figure(Figure):
    """Finds fonts for its text however it is drawn, and shows in a notebook without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        fonts.add_fallbacks(self)
        super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        missing = fonts.add_fallbacks(self)
        if not missing:
            super().savefig(fname, **options)
        elif (options.get("format") or str(fname)).lower().endswith("svg"):
            with _text_as_text():
                super().savefig(fname, **options)
        else:
            Figure.savefig(fonts.with_stand_ins(self, missing), fname, **options)

    def _repr_png_(self) -> bytes:
        return render(self, "png")


@contextmanager
def _text_as_text() -> Iterator[None]:
    """Leave an SVG's text for its viewer to draw, which may have fonts that this machine lacks."""
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_figure(size: tuple[float, float]) -> Figure:
    return _Figure(figsize=size, layout="constrained")


def new_plot(size: tuple[float, float]) -> tuple[Figure, Axes]:
    figure = new_figure(size)
    return figure, figure.subplots()


def label_axes(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.tick_params(labelsize=9, color=GREY)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)


def name_ticks(axis: Axis, names: Sequence[str], slanted: bool = False) -> None:
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    )
    axis.set_ticks(range(len(names)), names, parse_math=False, **slant)


def add_legend(
    figure: Figure, marks: Iterable[Artist], labels: Sequence[str], across: int = 10
) -> None:
    """A legend above the axes, where it hides no data, with at most `across` entries to a row."""
    room, rows = _room(figure) - _MARK, [row for label in labels for row in str(label).split("\n")]
    if not all(row.isprintable() and fonts.width(row) <= room for row in rows):
        labels = fitted(labels, room, lines=2 if len(labels) <= 3 else 1)
    legend = figure.legend(
        marks,
        [""] * len(labels),  # set below, since Matplotlib may drop a label that starts with _
        loc="outside upper center",
        ncols=_fitting_across(figure, labels, across),
        frameon=False,
        fontsize=9,
        columnspacing=1.4,
        handletextpad=0.5,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def _fitting_across(figure: Figure, labels: Sequence[str], most: int) -> int:
    """How many of a legend's entries fit side by side."""
    widths = np.array([fonts.width(str(label)) + _MARK for label in labels])
    for across in range(min(most, len(labels)), 1, -1):
        if sum(column.max() for column in np.array_split(widths, across)) <= _room(figure):
            return across
    return 1


def _room(figure: Figure) -> float:
    """The figure's width, in letters of a legend's text."""
    return figure.get_figwidth() * 72 / 9 / fonts.LETTER


def render(figure: Figure, format: Literal["png", "svg"]) -> bytes:
    """Save a figure as the bytes of a file. The same figure always gives the same bytes.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure to save. Its layout is fixed from then on.
    format : {"png", "svg"}
        The file format. An SVG holds its text as outlines, so it needs no fonts. If no installed
        font has a name's letters, an SVG keeps its text as text, and a PNG shows [name 1] instead.

    Returns
    -------
    bytes

    Examples
    --------
    >>> render(Figure(), "png")[1:4]
    b'PNG'
    """
    file = io.BytesIO()
    # With letters missing, each format has its own text, and so its own layout.
    if not fonts.add_fallbacks(figure) and (engine := figure.get_layout_engine()):
        engine.execute(figure)
        figure.set_layout_engine(None)  # or each save would draw it twice
    with matplotlib.rc_context({"svg.hashsalt": "backpass"}):
        if format == "png":
            figure.savefig(file, format=format, dpi=180, pil_kwargs={"compress_level": 3})
        else:
            figure.savefig(file, format=format, metadata={"Date": None})
    return file.getvalue()


def render_for_browser(figure: Figure) -> bytes:
    """Save a figure as an SVG that keeps its text as text.

    The browser then draws the text, and it has fonts for scripts that Matplotlib lacks.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure to save. Its layout is fixed from then on.

    Returns
    -------
    bytes
        The SVG file.
    """
    with _text_as_text(), matplotlib.rc_context({"savefig.dpi": 180}):
        return render(figure, "svg")

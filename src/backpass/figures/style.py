"""What all figures share. Labels go through here, so that a `$` in one is not read as TeX."""

import io
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from backpass.common.names import shortened as shortened
from backpass.common.names import shortened_together
from backpass.figures import fonts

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


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        return render(self, "png")  # so that a notebook shows it without pyplot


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


def add_legend(figure: Figure, marks: Iterable[Artist], labels: Sequence[str], across: int) -> None:
    """A legend above the axes, where it hides no data."""
    legend = figure.legend(
        marks,
        [""] * len(labels),  # set below, since Matplotlib may drop a label that starts with _
        loc="outside upper center",
        ncols=across,
        frameon=False,
        fontsize=9,
        columnspacing=1.4,
        handletextpad=0.5,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def fitted(names: Sequence[str], most: int) -> list[str]:
    """Names that stay distinct, cut to about the width of `most` Latin letters."""
    widest = max((_width(name) / len(name) for name in names if _width(name) > most), default=1)
    return shortened_together(names, int(most / widest))


def _width(text: str) -> int:
    """In Latin letters. A Japanese or Chinese character is as wide as two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def fitting_across(figure: Figure, labels: Sequence[str]) -> int:
    """How many of a legend's entries fit side by side."""
    inches = 0.55 + 0.072 * max(map(_width, labels), default=0)
    return max(int(figure.get_figwidth() / inches), 1)


def render(figure: Figure, format: Literal["png", "svg"]) -> bytes:
    """Save a figure as the bytes of a file. The same figure always gives the same bytes.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure to save. Its layout is fixed from then on.
    format : {"png", "svg"}
        The file format. An SVG holds its text as outlines, so it needs no fonts.

    Returns
    -------
    bytes

    Examples
    --------
    >>> render(Figure(), "png")[1:4]
    b'PNG'
    """
    file = io.BytesIO()
    fonts.add_fallbacks(figure)
    if engine := figure.get_layout_engine():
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
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "savefig.dpi": 180}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return render(figure, "svg")

"""One function per plot, each returning a figure. Only this package imports Matplotlib."""

from matplotlib.figure import Figure

from backpass.figures.curves import histogram, learning_curves, member_curves
from backpass.figures.diagram import network_diagram
from backpass.figures.spaces import decision_regions, hidden_space
from backpass.figures.style import HALF, render

__all__ = [
    "HALF",
    "Figure",
    "decision_regions",
    "hidden_space",
    "histogram",
    "learning_curves",
    "member_curves",
    "network_diagram",
    "render",
]

"""One function per plot, each returning a figure. Only this package imports Matplotlib."""

from matplotlib.figure import Figure

from backpass.figures.curves import histogram, learning_curves, member_curves
from backpass.figures.diagram import network_diagram
from backpass.figures.inputs import bars, responses
from backpass.figures.predictions import confusion, predicted_against_actual, residuals, roc
from backpass.figures.regions import decision_regions, hidden_space, painted_plane, unit_pictures
from backpass.figures.style import HALF, render, render_for_browser, shortened

__all__ = [
    "HALF",
    "Figure",
    "bars",
    "confusion",
    "decision_regions",
    "hidden_space",
    "histogram",
    "learning_curves",
    "member_curves",
    "network_diagram",
    "painted_plane",
    "predicted_against_actual",
    "render",
    "render_for_browser",
    "residuals",
    "responses",
    "roc",
    "shortened",
    "unit_pictures",
]

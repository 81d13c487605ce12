"""One function per plot, each returning a figure. Only this package imports Matplotlib."""

from matplotlib.figure import Figure

from backpass.figures.classes import calibration, confusion, precision_recall, roc
from backpass.figures.curves import histogram, learning_curves, member_curves
from backpass.figures.diagram import network_diagram
from backpass.figures.inputs import bars, responses
from backpass.figures.predictions import intervals, predicted_against_actual, residuals
from backpass.figures.regions import decision_regions, hidden_space, painted_plane, unit_pictures
from backpass.figures.sizes import error_against_size
from backpass.figures.style import HALF, render, render_for_browser, shortened

__all__ = [
    "HALF",
    "Figure",
    "bars",
    "calibration",
    "confusion",
    "decision_regions",
    "error_against_size",
    "hidden_space",
    "histogram",
    "intervals",
    "learning_curves",
    "member_curves",
    "network_diagram",
    "painted_plane",
    "precision_recall",
    "predicted_against_actual",
    "render",
    "render_for_browser",
    "residuals",
    "responses",
    "roc",
    "shortened",
    "unit_pictures",
]

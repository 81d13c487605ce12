"""A model's error against its size."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from backpass.figures import style


def error_against_size(errors: Mapping[int, float], full: float, budget: int, label: str) -> Figure:
    """Plot small models' errors against their bytes, with lines for the full one and the budget.

    Parameters
    ----------
    errors : mapping of int to float
        Each small model's error, by its bytes in rising order.
    full : float
        The full model's error.
    budget : int
        The bytes allowed.
    label : str
        The label of the y axis.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = error_against_size({250: 3.0, 1000: 2.2}, 2.0, 1024, "RMSE")
    >>> figure.axes[0].get_xscale()
    'log'
    """
    figure, axes = style.new_plot(style.WIDE)
    marks = [
        *axes.plot([*errors], [*errors.values()], "o-", color=style.BLUE),
        axes.axhline(full, color=style.INK, linewidth=1, linestyle="dashed"),
        axes.axvline(budget, color=style.GREY, linewidth=1, linestyle="dotted"),
    ]
    every = [full, *errors.values()]
    axes.set_yscale("log" if max(every) > 20 * min(every) > 0 else "linear")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_locator(NullLocator())
    style.label_axes(axes, "bytes of constants", label)
    style.add_legend(figure, marks, ["small models", "full model", "budget"], across=3)
    return figure

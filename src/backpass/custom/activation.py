"""An activation of the user's."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from backpass.common.errors import InputError
from backpass.custom.base import FAR_POINTS, POINTS, Custom
from backpass.custom.derivatives import Differences
from backpass.custom.recording import record
from backpass.engine.activations import ACTIVATIONS
from backpass.engine.machine.expressions import Differentiable


class Activation(Custom):
    """Your own activation, for a `Network`'s hidden or output layers. It runs as compiled code.

    Both functions are recorded now, so later changes to the variables that they use have no
    effect. It can be pickled, even if they are lambdas.

    Parameters
    ----------
    f : callable
        f(net), as an elementwise NumPy expression. Write `np.where` for `if`.
    derivative : callable
        f′(net), likewise. Its argument is net, and not y = f(net).
    name : str, optional
        What to call it in messages. By default the name of `f`, or "custom" for a lambda.
    check : bool, default True
        Whether to check the derivative against finite differences. Turn it off for one that is
        wrong on purpose, such as a straight-through estimator.

    Attributes
    ----------
    f, derivative : callable
        The functions as recorded. They take an array of any shape, and return one of that shape.

    Raises
    ------
    InputError
        If a function cannot be compiled, or the derivative is wrong. The message says where.

    Examples
    --------
    >>> import backpass as bp
    >>> softsign = bp.Activation(
    ...     lambda net: net / (1 + abs(net)), lambda net: 1 / (1 + abs(net)) ** 2, name="softsign"
    ... )
    >>> bp.Network([([[1.0]], [0.0])], output=softsign).predict([1, -3]).tolist()
    [[0.5], [-0.75]]
    """

    def __init__(
        self,
        f: Callable[[Any], Any],
        derivative: Callable[[Any], Any],
        name: str | None = None,
        *,
        check: bool = True,
    ) -> None:
        self.f = record("f", f, ["net"], [POINTS])
        self.derivative = record("derivative", derivative, ["net"], [POINTS])
        super().__init__(Differentiable(self.f, self.derivative), name, f, ACTIVATIONS)
        if check:
            self._check()

    def _check(self) -> None:
        claimed = self.derivative(POINTS)
        in_y = "It fits if its argument is y = f(net), but it is given net: write f(net) for y"
        mistakes = {"It has the wrong sign": -claimed, in_y: self.derivative(self.f(POINTS))}
        if complaint := Differences(self.f, POINTS).complaint(claimed, {"net": POINTS}, mistakes):
            raise InputError(
                f"the derivative of the {self} activation is wrong: {complaint}. "
                "If that is on purpose, pass check=False"
            )

    @cached_property
    def range(self) -> tuple[float, float]:
        """(float, float): The limits of f if it only rises or only falls, and otherwise ±∞."""
        y = self.f(FAR_POINTS)
        y = y[~np.isnan(y)]
        with np.errstate(all="ignore"):
            rises = np.diff(y)
            if len(y) < 2 or ((rises > 1e-12).any() and (rises < -1e-12).any()):
                return -math.inf, math.inf
            low, high = np.sort(y)[[0, 1]], np.sort(y)[[-1, -2]]
            floor = round(float(low[0]), 12) if np.ptp(low) < 1e-12 else -math.inf
            return floor + 0, round(float(high[0]), 12) if np.ptp(high) < 1e-12 else math.inf

    def gap(self, dtype: np.dtype[Any]) -> str | None:
        """Say where the activation or its derivative is not finite.

        Parameters
        ----------
        dtype : numpy.dtype
            The precision to compute in.

        Returns
        -------
        str or None
            A clause for a message, or None if both are finite at every point tried.
        """
        return self._gap(dtype, {"net": FAR_POINTS})

"""A loss of the user's."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.custom.base import FAR_POINTS, POINTS, Custom
from backpass.custom.derivatives import Differences
from backpass.custom.recording import record
from backpass.engine.losses import LOSSES
from backpass.engine.machine.expressions import Differentiable

#: A formula may be meant for only one kind of target: quantities, 0/1 or ±1.
_KINDS_OF_TARGET = (-2.5, -0.75, 0.25, 0.75, 3.0), (0.0, 1.0), (-1.0, 1.0)
_ANY_TARGET = sum(_KINDS_OF_TARGET, ())


class Loss(Custom):
    """Your own loss, for `train`, `train_many`, `gradient` and `trace`. It runs as compiled code.

    J is the sum of its terms over the outputs and the patterns. Every solver takes it except
    Levenberg–Marquardt. Both functions are recorded now, so later changes to the variables that
    they use have no effect. It can be pickled, even if they are lambdas.

    Parameters
    ----------
    term : callable
        term(z, t): the loss of one output z with the target t, as an elementwise NumPy expression.
        Write `np.where` for `if`, and leave out the sum.
    slope : callable
        slope(z, t): the derivative of the term by z, likewise.
    name : str, optional
        What to call it in messages. By default the name of `term`, or "custom" for a lambda.
    check : bool, default True
        Whether to check the slope against finite differences: now, and again on the targets
        that it is used with.

    Attributes
    ----------
    term, slope : callable
        The functions as recorded. They take two arrays, and return one of their common shape.

    Raises
    ------
    InputError
        If a function cannot be compiled, or the slope is wrong. The message says where.

    Examples
    --------
    >>> import backpass as bp
    >>> quartic = bp.Loss(lambda z, t: (z - t) ** 4 / 4, lambda z, t: (z - t) ** 3)
    >>> net = bp.Network([([[2.0]], [0.0])], output="identity")
    >>> bp.gradient(net, [[3.0]], [4.0], quartic)
    (4.0, [(array([[24.]]), array([8.]))])
    """

    def __init__(
        self,
        term: Callable[[Any, Any], Any],
        slope: Callable[[Any, Any], Any],
        name: str | None = None,
        *,
        check: bool = True,
    ) -> None:
        examples = _pairs(POINTS, _ANY_TARGET)
        self.term = record("term", term, ["z", "t"], examples)
        self.slope = record("slope", slope, ["z", "t"], examples)
        super().__init__(Differentiable(self.term, self.slope), name, term, LOSSES)
        self._is_checked = check
        if check:
            complaints = [_complaint(self.functions, kind) for kind in _KINDS_OF_TARGET]
            self._refuse(complaints[0] if all(complaints) else None)

    def check_on(self, T: Floats, low: float, high: float) -> None:
        """Check the slope on real targets, and raise InputError if it is wrong.

        Parameters
        ----------
        T : ndarray of shape (n_rows, n_outputs)
            The targets.
        low, high : float
            The range of the outputs.
        """
        if self._is_checked:
            self._refuse(_complaint(self.functions, _typical(T), low, high))

    def _refuse(self, complaint: str | None) -> None:
        if complaint:
            raise InputError(
                f"the slope of the {self} loss is wrong, as the derivative of its term by z: "
                f"{complaint}. If that is on purpose, pass check=False"
            )

    def gap(self, dtype: np.dtype[Any], T: Floats, low: float, high: float) -> str | None:
        """Say where the loss or its slope is not finite.

        Parameters
        ----------
        dtype : numpy.dtype
            The precision to compute in.
        T : ndarray of shape (n_rows, n_outputs)
            The targets.
        low, high : float
            The range of the outputs.

        Returns
        -------
        str or None
            A clause for a message, or None if both are finite at every point tried.
        """
        z, t = _pairs(np.clip(FAR_POINTS, low, high), _typical(T))
        return self._gap(dtype, {"z": z, "t": t})

    def unexplained(self, z: Floats, T: Floats, shares: Floats) -> float:
        """Tell how much of the loss is left.

        Parameters
        ----------
        z : ndarray of shape (n_rows, n_outputs)
            The outputs.
        T : ndarray of shape (n_rows, n_outputs)
            The targets.
        shares : ndarray of shape (n_rows, 1)
            Each row's weight. They sum to 1.

        Returns
        -------
        float
            0 for the best outputs, and 1 for the best constant.
        """
        levels = np.linspace(0, 1, 33)
        constants = np.vstack([np.quantile(T, levels, axis=0), np.quantile(z, levels, axis=0)])
        terms = np.nan_to_num(shares * self.term(constants[:, None], T), nan=np.inf)
        own = shares * self.term(z, T)
        least = np.fmin(np.fmin(terms.min(0), own), shares * self.term(T, T)).sum()
        # With constant targets there is nothing to gain, so the loss's own size is the measure.
        gain, size = terms.sum(1).min(0).sum() - least, max(abs(least), 1)
        return float((own.sum() - least) / (gain if gain > 1e-12 * size else size))


def _pairs(z: Floats, targets: Sequence[float]) -> tuple[Floats, Floats]:
    return np.tile(z, len(targets)), np.repeat(targets, len(z))


def _typical(T: Floats) -> tuple[float, ...]:
    """A few of the targets, from the lowest to the highest."""
    some = np.unique(np.r_[T[:: len(T) // 1000 + 1].ravel(), T.min(), T.max()])
    return tuple(np.unique(some[np.linspace(0, len(some) - 1, 5).astype(int)]).tolist())


@functools.lru_cache(maxsize=64)  # `train_many` asks for every network
def _complaint(
    loss: Differentiable, targets: tuple[float, ...], low: float = -math.inf, high: float = math.inf
) -> str | None:
    # A term that clips z, to keep a logarithm finite, is not meant for what lies beyond.
    for floor in (-1, 0):
        if _is_flat(loss, POINTS[POINTS < floor]):
            low = max(low, floor)
    if _is_flat(loss, POINTS[POINTS > 1]):
        high = min(high, 1)
    z, t = _pairs(POINTS, targets)
    z, t = np.r_[z, t + z, t * (1 + z)], np.tile(t, 3)
    inside = (low + 1e-3 < z) & (z < high - 1e-3) & (np.abs(z) > 1e-3)
    z, t = z[inside], t[inside]
    claimed = loss.slope(z, t)
    mistakes = {
        "It has the wrong sign: for ½ (t − z)² the slope is z − t": -claimed,
        "It fits if its arguments are swapped: z comes first, then t": loss.slope(t, z),
    }
    return Differences(loss.value, z, t).complaint(claimed, {"z": z, "t": t}, mistakes)


def _is_flat(loss: Differentiable, z: Floats) -> bool:
    terms = loss.value(z[:, None], _ANY_TARGET)
    return bool((terms == terms[0]).all())

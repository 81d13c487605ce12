"""What an activation and a loss of the user's have in common."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.machine.expressions import Differentiable


def _mirrored(sizes: Floats) -> Floats:
    return np.concatenate([-sizes[::-1], sizes])


#: Where derivatives are checked. None is a round number, since that is where kinks are.
POINTS = _mirrored(np.r_[0.0023, 0.0061, 0.017, np.arange(0.037, 8, 0.1), 9.37, 12.7, 17.3, 27.7])
#: Where a function's range is looked for, and the places at which it is not finite.
FAR_POINTS = np.sort(np.r_[0, _mirrored(np.r_[np.geomspace(1e-3, 1e3, 601), 10.0 ** np.r_[4:16]])])


class Custom:
    """A recorded function and its derivative. Two are equal if their steps are."""

    def __init__(
        self, functions: Differentiable, name: str | None, given: Any, taken: Collection[str]
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be text, not {name!r}")
        name = name or getattr(given, "__name__", "custom").replace("<lambda>", "custom")
        self._functions, self.name = functions, f"custom {name}" if name in taken else name

    @property
    def functions(self) -> Differentiable:
        """The function and its derivative, as the engine takes them."""
        return self._functions

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.functions == self.functions

    def __hash__(self) -> int:
        return hash(self.functions)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _gap(self, dtype: np.dtype[Any], points: Mapping[str, Floats]) -> str | None:
        """A clause on the point nearest to 0 where the function or its slope is not finite."""
        arguments = [values.astype(dtype) for values in points.values()]
        finite = np.isfinite([function(*arguments) for function in self.functions])
        sizes = np.where(finite.all(0), np.inf, np.abs(arguments[0]))
        if sizes[n := sizes.argmin()] > 1e6:  # only a run that diverged anyway gets so far
            return None
        where = ", ".join(f"{name} = {values[n]:.3g}" for name, values in points.items())
        subject = f"the {self.name} {type(self).__name__.lower()}"
        subject += "'s derivative" if finite[0, n] else ""
        return f"{subject} is not finite at {where} in {dtype}"

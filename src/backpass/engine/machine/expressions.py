"""An elementwise function as plain data, which runs as NumPy or becomes vector code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from backpass.common.checks import Floats
from backpass.engine.machine.elementary import FUNCTIONS, Constant
from backpass.engine.machine.vectors import Value

#: A constant as `float.hex` writes it, or a name in `FUNCTIONS` and its operands' positions.
Step = str | tuple[str, tuple[int, ...]]


@dataclass(frozen=True)
class Expression:
    """The positions count the arguments first, and then the steps. Pickles hold these fields."""

    steps: tuple[Step, ...]
    result: int

    def __call__(self, *arguments: ArrayLike) -> Floats:
        """Evaluate it with NumPy: in float32 if the arguments are, and otherwise in float64."""
        arrays = np.broadcast_arrays(*arguments)
        real = np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64

        def apply(name: str, *operands: Floats) -> Floats:
            return np.asarray(numpy_function(name)(*operands), real)

        with np.errstate(all="ignore"):
            result = self._run([array.astype(real) for array in arrays], real, apply)
        return np.array(np.broadcast_to(result, arrays[0].shape))

    def emit(self, *arguments: Value) -> Value:
        """Emit its instructions. As in NumPy, each step's result is rounded."""

        def apply(name: str, *operands: Value) -> Value:
            return FUNCTIONS[name](*operands).rounded()

        result: Value = self._run(arguments, partial(Constant, arguments[0]), apply)
        return result

    def _run(
        self, arguments: Sequence[Any], constant: Callable[[float], Any], apply: Callable[..., Any]
    ) -> Any:
        values = list(arguments)
        for step in self.steps:
            if isinstance(step, str):
                values.append(constant(float.fromhex(step)))
            else:
                values.append(apply(step[0], *(values[n] for n in step[1])))
        return values[self.result]


class Differentiable(NamedTuple):
    """A function, and its derivative by its first argument."""

    value: Expression
    slope: Expression


def numpy_function(name: str) -> Any:
    """What a name in `FUNCTIONS` stands for."""
    return getattr(np if hasattr(np, name) else import_module("scipy.special"), name)

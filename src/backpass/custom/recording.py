"""Turning a NumPy function into an `Expression`, by calling it on stand-ins for its arrays."""

import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.engine.machine.elementary import FUNCTIONS
from backpass.engine.machine.expressions import Expression, Step

MOST_STEPS = 500

_ALONE = (
    "It is computed for one unit and one pattern at a time, so leave out sums, means and "
    "indexing: backpass adds up a loss's terms itself. For the larger of two numbers write "
    "np.maximum(a, b), and for a softmax use output='softmax'"
)
_OF_TRUTHS = {
    "add": "logical_or",
    "multiply": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_and": "logical_and",
    "bitwise_xor": "not_equal",
    "invert": "logical_not",
}
_TESTS = ("less", "greater", "equal", "not_equal", "is", "logical")  # how their names begin


class _Unsupported(Exception):
    """What the function did, and what to write instead. NumPy would swallow a TypeError."""


def record(
    role: str, function: Any, names: Sequence[str], examples: Sequence[Floats]
) -> Expression:
    """The function of the arguments `names`. It must give the same numbers on the examples."""
    call = f"{role}({', '.join(names)})"
    if not callable(function):
        example = f"lambda {', '.join(names)}: ..."
        raise TypeError(f"{role} must be a function, such as {example}, not {function!r}")
    tape = _Tape(len(names))
    try:
        with np.errstate(all="ignore"):
            result = function(*(_Recorded(tape, n) for n in range(len(names))))
            if result is None or isinstance(result, tuple | list):
                raise _Unsupported(f"it must return one array, not {type(result).__name__}")
            position = tape.position(result)
            direct = np.asarray(function(*(example.copy() for example in examples)), float)
    except _Unsupported as error:
        raise InputError(f"{call} cannot be compiled: {error}") from None
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"{call} must be an elementwise NumPy expression of {' and '.join(names)}, "
            f"but calling it raised {type(error).__name__}: {error}"
        ) from error
    expression = Expression(tuple(tape.steps), position)
    recorded = expression(*examples)
    same_shape = direct.size == 1 or direct.shape == recorded.shape
    if not (same_shape and np.allclose(direct, recorded, 1e-5, 1e-6, equal_nan=True)):
        raise InputError(
            f"{call} cannot be compiled: its result does not follow from {' and '.join(names)} "
            "alone, element by element. It may not use random numbers, earlier calls, other "
            "elements or arrays of integers"
        )
    return expression


class _Tape:
    """The steps so far. One that is repeated is kept once."""

    def __init__(self, arguments: int) -> None:
        self._arguments = arguments
        self.steps: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        if len(self.steps) > MOST_STEPS:
            raise _Unsupported(f"it has more than {MOST_STEPS} operations")
        return self.steps.setdefault(step, self._arguments + len(self.steps))

    def position(self, operand: Any) -> int:
        if isinstance(operand, _Recorded):
            if operand.tape is not self:
                raise _Unsupported("it uses an array from an earlier call. Compute it again")
            return operand.position
        if isinstance(operand, np.ndarray | list | tuple):
            if np.size(operand) != 1:
                raise _Unsupported(
                    "it uses an array of constants. Each constant must be one number, the same "
                    "for every unit; to weigh patterns, give train a sample_weight"
                )
            return self.position(np.ravel(np.array(operand, object))[0])
        if not isinstance(operand, numbers.Real | np.bool_):
            raise _Unsupported(f"it uses {operand!r}, which is not a real number")
        return self.add(float(operand).hex())

    def apply(self, name: str, *operands: Any) -> _Recorded:
        if all(map(_is_truth, operands)):
            name = _OF_TRUTHS.get(name, name)
        if name not in FUNCTIONS:
            raise _Unsupported(_unknown(name))
        position = self.add((name, tuple(map(self.position, operands))))
        return _Recorded(self, position, name.startswith(_TESTS))


def _is_truth(operand: Any) -> bool:
    return operand.is_truth if isinstance(operand, _Recorded) else isinstance(operand, bool)


def _unknown(name: str) -> str:
    if name.startswith("bitwise"):
        return "it uses & or | on numbers, or ^. Write (a > 0) & (a < 1), and a ** 2 for a power"
    if name in ("matmul", "dot", "norm", "average") or hasattr(np.ndarray, name.lstrip("a")):
        return f"it uses {name}, which works across an array. {_ALONE}"
    known = ", ".join(sorted({*FUNCTIONS, *_ARRAY_FUNCTIONS}))
    return f"it uses {name}. Write it with operators and these of NumPy and scipy.special: {known}"


def _refusal(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise _Unsupported(reason)

    return refuse


class _Recorded(NDArrayOperatorsMixin):
    """Stands in for an array. Each operation on it adds a step to the tape."""

    shape = ()  # so that np.ones(net.shape) is one number

    def __init__(self, tape: _Tape, position: int, is_truth: bool = False) -> None:
        self.tape, self.position, self.is_truth = tape, position, is_truth

    __bool__ = _refusal(
        "it uses Python's if, and, or, max or min on an array. Write np.where(condition, a, b), "
        "(a > 0) & (a < 1), np.maximum(a, b) or np.minimum(a, b)"
    )
    __float__ = __int__ = __round__ = __trunc__ = _refusal(
        "it needs a plain number, as float() and the math module do. Use NumPy's functions, "
        "such as np.exp for math.exp, scipy.special.erf for math.erf, and (a > 0) * 1.0"
    )
    __array__ = _refusal(
        "it makes a new NumPy array of its argument. Leave out np.array, np.asarray and "
        "np.vectorize. Write np.zeros_like(a) for np.zeros, a.copy() for a copy, a.astype(float) "
        "for np.float64(a), and scipy.special.ndtr for norm.cdf"
    )
    __len__ = __iter__ = _refusal(f"it counts or loops over the elements. {_ALONE}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise _Unsupported(_unknown(name))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any
    ) -> _Recorded:
        name = ufunc.__name__
        if method != "__call__":
            raise _Unsupported(f"it uses {name}.{method}, which works across an array. {_ALONE}")
        if ufunc not in (getattr(home, name, None) for home in _homes()):
            raise _Unsupported(_unknown(name))
        result, mask = self.tape.apply(name, *operands), options.pop("where", True)
        if options or (out and not isinstance(out[0], _Recorded)) or (mask is not True and not out):
            raise _Unsupported(f"it gives {name} options. Leave them out")
        if not out:
            return result
        target: _Recorded = out[0]
        target[... if mask is True else mask] = result
        return target

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function.__name__ not in _ARRAY_FUNCTIONS:
            raise _Unsupported(_unknown(function.__name__))
        return _ARRAY_FUNCTIONS[function.__name__](self.tape, *arguments, **options)

    def __getitem__(self, mask: Any) -> _Recorded:
        """`a[mask]` keeps every element. Those outside the mask are dropped on assignment."""
        if not (isinstance(mask, _Recorded) and mask.is_truth):
            raise _Unsupported(f"it picks elements by their position. {_ALONE}")
        return self.copy()

    def __setitem__(self, mask: Any, value: Any) -> None:
        if mask is not ... and not isinstance(mask, slice):
            value = self.tape.apply("where", mask, value, self[mask])
        self.position = self.tape.position(value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self.is_truth else float)

    def copy(self) -> _Recorded:
        return _Recorded(self.tape, self.position, self.is_truth)

    def astype(self, dtype: Any, copy: bool = True) -> _Recorded:
        """Every kind of float means the network's."""
        if np.dtype(dtype).kind == "b":
            return self.tape.apply("not_equal", self, 0)
        if np.dtype(dtype).kind == "f" or self.is_truth:
            return _Recorded(self.tape, self.position)
        return self.tape.apply("trunc", self)

    def clip(self, min: Any = None, max: Any = None) -> _Recorded:
        return _clip(self.tape, self, min, max)


def _homes() -> list[Any]:
    """Where the supported ufuncs live. A function that uses SciPy has imported it."""
    return [np, sys.modules.get("scipy.special")]


def _clip(tape: _Tape, a: Any, a_min: Any = None, a_max: Any = None, **ends: Any) -> _Recorded:
    low, high = ends.get("min", a_min), ends.get("max", a_max)
    above = tape.apply("maximum", a, -np.inf if low is None else low)
    return tape.apply("minimum", above, np.inf if high is None else high)


def _full(tape: _Tape, a: _Recorded, fill_value: Any, dtype: Any = None) -> _Recorded:
    return _Recorded(tape, tape.position(fill_value)).astype(dtype or a.dtype)


def _select(tape: _Tape, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = tape.apply("where", condition, choice, default)
    return default


def _piecewise(tape: _Tape, x: Any, condlist: Any, funclist: Any) -> Any:
    """The last condition that holds decides, and one piece more is for where none does."""
    pieces = [piece(x) if callable(piece) else piece for piece in funclist]
    otherwise = pieces.pop() if len(pieces) > len(condlist) else 0
    return _select(tape, condlist[::-1], pieces[::-1], otherwise)


_ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": lambda tape, condition, x, y: tape.apply("where", condition, x, y),
    "clip": _clip,
    "select": _select,
    "piecewise": _piecewise,
    "copy": lambda tape, a: a.copy(),
    "round": lambda tape, a: tape.apply("rint", a),
    "full_like": _full,
    "ones_like": lambda tape, a, dtype=None: _full(tape, a, 1, dtype),
    "zeros_like": lambda tape, a, dtype=None: _full(tape, a, 0, dtype),
    "empty_like": lambda tape, a, dtype=None: _full(tape, a, 0, dtype),
}

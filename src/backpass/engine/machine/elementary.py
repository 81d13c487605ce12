"""NumPy's elementwise functions on vectors, for any finite argument, overflowing as NumPy does.

The built-in activations use `functions`, which is quicker because it knows their arguments.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from backpass.engine.machine import functions
from backpass.engine.machine.functions import at_least, at_most, polynomial, sqrt
from backpass.engine.machine.vectors import Value, where

# π/2 in three parts, the first two so short that their products with a count of turns are exact.
_HALF_PI = {
    32: (1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8),
    64: (1.57079632673412561417, 6.07710050630396597660e-11, 2.02226624879595063154e-21),
}
MOST_MULTIPLIED = 32  # the highest power that is computed by multiplying


class Constant(Value):
    """A number that is known while compiling."""

    def __init__(self, template: Value, number: float) -> None:
        with np.errstate(over="ignore"):
            rounded = float(np.float32(number)) if template.bits == 32 else number
        super().__init__(template.builder, template.like(rounded).ir)
        self.number = number


def _terms(x: Value, single: int, double: int) -> range:
    """The indices of as many terms of a series as the precision needs."""
    return range(single if x.bits == 32 else double)


def _limits(x: Value) -> np.finfo[np.floating]:
    return np.finfo(np.dtype(f"float{x.bits}"))


def _floor(x: Value) -> Value:
    return x.intrinsic("floor")


def _copysign(size: Value, sign: Value) -> Value:
    return where(sign.reinterpret() < 0, -abs(size), abs(size))


def _maximum(x: Value, y: Value) -> Value:
    return where(y.is_nan(), y, at_least(x, y))


def _minimum(x: Value, y: Value) -> Value:
    return where(y.is_nan(), y, at_most(x, y))


def _exp(x: Value) -> Value:
    """Results too small to be normal numbers, which are slow, become 0."""
    low, high = -functions.exp_limit(x), math.ceil(math.log(_limits(x).max))
    scale, even, odd = functions.exp_parts(at_most(at_least(x, low), high))
    # The last power of two is infinite, though its product with the ratio need not be.
    half = (scale.reinterpret() - (1 << _limits(x).nmant)).reinterpret()
    return where(x < low, 0, half * (2 * ((even + odd) / (even - odd))))


def _expm1(x: Value) -> Value:
    scale, even, odd = functions.exp_parts(at_most(at_least(x, -40), 40))
    return where(x > 40, _exp(x), ((scale - 1) * even + (scale + 1) * odd) / (even - odd))


def _with_ends(x: Value, logarithm: Value) -> Value:
    """The logarithm of x, also where x is not positive and finite."""
    return where(x > 0, where(x < math.inf, logarithm, x), where(x.equals(0), -math.inf, x.nan()))


def _log(x: Value) -> Value:
    subnormal, shift = x < float(_limits(x).tiny), _limits(x).nmant
    undo = where(subnormal, x.like(-shift * math.log(2)), 0)
    return _with_ends(x, functions.log_plus(where(subnormal, x * 2.0**shift, x), undo))


def _log1p(u: Value) -> Value:
    return _with_ends(1 + u, functions.log1p(u))


def _logaddexp(x: Value, y: Value) -> Value:
    gap = where(x.equals(y), 0, -abs(x - y))  # also if both are infinite
    return at_least(x, y) + _log1p(_exp(gap))


def _expit(x: Value) -> Value:
    return where(x < -functions.exp_limit(x), 0, functions.logistic(x))


def _power(x: Value, y: Value) -> Value:
    if isinstance(y, Constant) and abs(y.number) <= MOST_MULTIPLIED and y.number % 0.5 == 0:
        whole, half = divmod(abs(y.number), 1)
        result, square = sqrt(x) if half else x.like(1), x
        for digit in reversed(f"{int(whole):b}"):
            result, square = result * square if digit == "1" else result, square * square
        return 1 / result if y.number < 0 else result
    size = where(y.equals(0), 1, where(abs(x).equals(1), 1, _exp(y * _log(abs(x)))))
    signed = where(_floor(y / 2).equals(y / 2), size, where(_floor(y).equals(y), -size, x.nan()))
    return where(x < 0, signed, size)


def _cbrt(x: Value) -> Value:
    guess = _exp(_log(abs(x)) / 3)
    better = guess + (abs(x) / (guess * guess) - guess) / 3  # a step of Newton's
    return _copysign(where(better.is_nan(), guess, better), x)


def _hypot(x: Value, y: Value) -> Value:
    large, small = _maximum(abs(x), abs(y)), _minimum(abs(x), abs(y))
    ratio = where(large.equals(small), 1, small / large)
    return large * sqrt(1 + ratio * ratio)


def _sine(x: Value, quarter_turns: int = 0) -> Value:
    """sin(x + quarter_turns · π/2). For a large x it is as if x were rounded once more."""
    n, r = (x * (2 / math.pi)).intrinsic("rint"), x
    for part in _HALF_PI[x.bits]:
        r = r - n * part
    r = where(abs(x) < 0.25 / float(_limits(x).eps), r, x.nan())  # beyond, x has no phase left
    series = [(-1) ** (k // 2) / math.factorial(k) for k in _terms(x, 10, 18)]
    sine, cosine = r * polynomial(r * r, series[1::2]), polynomial(r * r, series[::2])
    n = n + quarter_turns
    quadrant = n - 4 * _floor(n / 4)
    size = where(abs(quadrant - 2).equals(1), cosine, sine)
    return where(quadrant < 2, size, -size)


def _arctan(x: Value) -> Value:
    size = abs(x)
    far, near = size > math.tan(3 * math.pi / 8), size < math.tan(math.pi / 8)
    top = where(far, -1, where(near, size, size - 1))
    r = top / where(far, size, where(near, 1, size + 1))
    start = where(far, math.pi / 2, where(near, 0, x.like(math.pi / 4)))
    series = polynomial(r * r, [(-1) ** k / (2 * k + 1) for k in _terms(x, 9, 20)])
    return _copysign(start + r * series, x)


def _sinh(x: Value) -> Value:
    rise = _expm1(abs(x))
    return _copysign(rise * (0.5 + 0.5 / (rise + 1)), x)


def _arcsinh(x: Value) -> Value:
    size = abs(x)
    return _copysign(_log1p(size + size / (1 / size + _hypot(x.like(1), 1 / size))), x)


@functools.cache
def _tail_series(degree: int) -> list[float]:
    """erfc(x) exp(x²) / t as a polynomial in 2t − 1, where t = 3 / (3 + x)."""
    from scipy.special import erfcx  # slow to import, and seldom needed

    def shortfall(u: Any, series: Any) -> Any:
        return erfcx(6 / (u + 1) - 3) * 2 / (u + 1) - chebyshev.chebval(u, series)

    series = chebyshev.chebinterpolate(shortfall, degree, ([0],))
    series += chebyshev.chebinterpolate(shortfall, degree, (series,))  # mends the first's rounding
    return list(chebyshev.cheb2poly(series))


def _erfc(x: Value) -> Value:
    t = 3 / (3 + abs(x))
    tail = _exp(-x * x) * t * polynomial(2 * t - 1, _tail_series(len(_terms(x, 10, 22))))
    return where(x < 0, 2 - tail, tail)


def _erf(x: Value) -> Value:
    factor = 2 / math.sqrt(math.pi)
    series = [factor * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in _terms(x, 7, 14)]
    return where(abs(x) < 0.6, x * polynomial(x * x, series), _copysign(1 - _erfc(abs(x)), x))


def _huber(delta: Value, r: Value) -> Value:
    size = _minimum(abs(r), delta)
    return where(delta < 0, math.inf, size * (abs(r) - 0.5 * size))


def _truth(test: Callable[..., Value], if_true: float = 1) -> Callable[..., Value]:
    """A comparison that gives 1 or 0. LLVM removes the numbers if they only feed a `where`."""
    return lambda *operands: where(test(*operands), operands[0].like(if_true), 1 - if_true)


#: By their names in NumPy, and then in `scipy.special`. True and false are 1 and 0.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda x: x,
    "absolute": abs,
    "fabs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": _power,
    "float_power": _power,
    "sqrt": sqrt,
    "cbrt": _cbrt,
    "hypot": _hypot,
    "sign": functions.sign,
    "copysign": _copysign,
    "heaviside": lambda x, middle: where(x > 0, 1, where(x < 0, 0, where(x.is_nan(), x, middle))),
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": lambda x, y: where(x.is_nan(), y, at_least(x, y)),
    "fmin": lambda x, y: where(x.is_nan(), y, at_most(x, y)),
    "floor": _floor,
    "ceil": lambda x: x.intrinsic("ceil"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "rint": lambda x: x.intrinsic("rint"),
    "exp": _exp,
    "exp2": lambda x: _exp(x * math.log(2)),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda x: _log(x) / math.log(2),
    "log10": lambda x: _log(x) / math.log(10),
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "sin": _sine,
    "cos": lambda x: _sine(x, 1),
    "tan": lambda x: _sine(x) / _sine(x, 1),
    "arctan": _arctan,
    "sinh": _sinh,
    "cosh": lambda x: 0.5 * _exp(abs(x)) + 0.5 / _exp(abs(x)),
    "tanh": functions.tanh,
    "arcsinh": _arcsinh,
    "arctanh": lambda x: _copysign(0.5 * _log1p(2 * abs(x) / (1 - abs(x))), x),
    "less": _truth(operator.lt),
    "less_equal": _truth(operator.le),
    "greater": _truth(operator.gt),
    "greater_equal": _truth(lambda x, y: y <= x),
    "equal": _truth(Value.equals),
    "not_equal": _truth(Value.equals, 0),
    "isnan": _truth(Value.is_nan),
    "isinf": _truth(lambda x: abs(x).equals(math.inf)),
    "isfinite": _truth(lambda x: abs(x) < math.inf),
    "logical_not": _truth(lambda x: x.equals(0)),
    "logical_and": lambda x, y: where(x.equals(0), 0, where(y.equals(0), 0, x.like(1))),
    "logical_or": lambda x, y: where(x.equals(0), where(y.equals(0), 0, x.like(1)), 1),
    "where": lambda condition, chosen, otherwise: where(condition.equals(0), otherwise, chosen),
    "expit": _expit,
    "log_expit": lambda x: -_logaddexp(x.like(0), -x),
    "erf": _erf,
    "erfc": _erfc,
    "ndtr": lambda x: 0.5 * _erfc(x * -math.sqrt(0.5)),
    "xlogy": lambda x, y: where(x.equals(0), where(y.is_nan(), y, 0), x * _log(y)),
    "huber": _huber,
}

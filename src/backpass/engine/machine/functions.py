"""exp, tanh, logistic and log on vectors, good to a few ulp. NaN in gives NaN out."""

import math
from collections.abc import Sequence

from backpass.engine.machine.vectors import Operand, Value, where

# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4
# tanh(x) / x as a ratio of polynomials in x²: the minimax fit up to x = 9, to a relative 2.2e-8.
_TANH_TOP = 1.0, 0.133839804, 3.4989962e-3, 2.06612647e-5, 1.3419825e-8
_TANH_BOTTOM = 1.0, 0.467173019, 2.58902068e-2, 3.29103858e-4, 7.8047306e-7


def at_least(x: Value, low: Operand) -> Value:
    return where(x < low, low, x)


def at_most(x: Value, high: Operand) -> Value:
    return where(x > high, high, x)


def _within(x: Value, limit: float) -> Value:
    return at_most(at_least(x, -limit), limit)


def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, x))


def sqrt(x: Value) -> Value:
    return x.intrinsic("sqrt")


def exp(x: Value) -> Value:
    """For x ≤ 0. The result never falls into the slow subnormal range: x is clipped first."""
    scale, even, odd = exp_parts(at_least(x, -exp_limit(x)))
    return scale * ((even + odd) / (even - odd))


def tanh(x: Value) -> Value:
    """A ratio of polynomials in float32, which takes a third fewer instructions than exp."""
    if x.bits == 32:
        x = _within(x, 10)  # by there the ratio has passed 1
        square = x * x
        return _within(x * polynomial(square, _TANH_TOP) / polynomial(square, _TANH_BOTTOM), 1)
    # (e²ˣ − 1) / (e²ˣ + 1) by `exp_parts`' ratio, so arranged that nothing cancels near 0.
    n, scale = _nearest_power(x * (2 / math.log(2)))
    r = x - n * (math.log(2) / 2)  # tanh is too flat to need a longer ln 2
    pade, square = [2**k * coefficient for k, coefficient in enumerate(_pade(x))], r * r
    even = polynomial(square, pade[:4:2]) + square * square * polynomial(square, pade[4::2])
    odd, less, more = polynomial(square, pade[1::2]), scale - 1, scale + 1
    ratio = (more * r * odd + less * even) / (less * r * odd + more * even)
    # Up to 18, rounding cannot take the ratio past 1. Clipping instead would delay every step.
    return where(x > 18, 1, where(x < -18, -1, ratio))


def logistic(x: Value) -> Value:
    scale, even, odd = exp_parts(at_most(at_least(x, -exp_limit(x)), 40))
    top = scale * (even + odd)
    return top / (top + (even - odd))


def log1p(u: Value) -> Value:
    """log(1 + u) for a finite u > −1."""
    x = 1 + u
    lost_in_rounding = (u - (x - 1)) / x
    return log_plus(x, lost_in_rounding)


def log_plus(x: Value, extra: Value) -> Value:
    """log x + extra for a normal x > 0, from log m = 2 artanh((m − 1) / (m + 1)) with m near 1."""
    mantissa = _mantissa_bits(x)
    exponent = (x.reinterpret() - x.like(math.sqrt(0.5)).reinterpret()) >> mantissa
    m = (x.reinterpret() - (exponent << mantissa)).reinterpret()
    s = (m - 1) / (m + 1)
    series = polynomial(s * s, [2 / (2 * k + 1) for k in range(5 if x.bits == 32 else 11)])
    return exponent.to(x.scalar) * math.log(2) + (s * series + extra)


def exp_parts(x: Value) -> tuple[Value, Value, Value]:
    """2ⁿ, E and O such that eˣ = 2ⁿ (E + O) / (E − O): a Padé approximant on x − n ln 2."""
    n, scale = _nearest_power(x * math.log2(math.e))
    r, pade = x - n * _LN2_HIGH - n * _LN2_LOW, _pade(x)
    return scale, polynomial(r * r, pade[::2]), r * polynomial(r * r, pade[1::2])


def _nearest_power(x: Value) -> tuple[Value, Value]:
    """The integer n that is nearest to x, and 2ⁿ."""
    mantissa = _mantissa_bits(x)
    # Adding this rounds to an integer, and leaves the biased exponent of 2ⁿ in the low bits.
    rounder = 1.5 * 2**mantissa + (127 if x.bits == 32 else 1023)
    shifted = x + rounder
    return shifted - rounder, (shifted.reinterpret() << mantissa).reinterpret()


def _pade(x: Value) -> list[float]:
    """The coefficients of E + O, as many as the precision needs."""
    degree = 3 if x.bits == 32 else 6
    return [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _mantissa_bits(x: Value) -> int:
    return 23 if x.bits == 32 else 52


def exp_limit(x: Value) -> float:
    return 86 if x.bits == 32 else 707

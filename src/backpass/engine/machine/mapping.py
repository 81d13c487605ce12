"""Compiling a formula that is written against NumPy's names."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from backpass.engine.machine.functions import at_least, at_most, sqrt
from backpass.engine.machine.jit import compile_function
from backpass.engine.machine.loops import spans
from backpass.engine.machine.vectors import INT64, Operand, Value, where

LANES = 16
_NUMBERS = itertools.count()  # functions are found by name, so each needs its own


class _Unfused(Value):
    """Its products are rounded before they are added, as in NumPy."""

    def wrap(self, value: ir.Value) -> Value:
        return _Unfused(self.builder, Value(self.builder, value).rounded().ir)


class _Functions:
    """The `xp` of a formula."""

    sqrt, equal, isnan = staticmethod(sqrt), staticmethod(Value.equals), staticmethod(Value.is_nan)

    def __init__(self, template: Value) -> None:
        self._like = template.like

    def where(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        return where(condition, self._like(chosen), otherwise)

    def clip(self, x: Value, low: Operand, high: Operand) -> Value:
        return at_most(at_least(x, low), high)

    def searchsorted(self, cuts: Sequence[Value], x: Value) -> Value:
        below = x.like(0)
        for n, cut in enumerate(cuts, 1):
            below = where(x > cut, x.like(n), below)
        return below


def compile_map(formula: Callable[..., Any], constants: int, bits: int) -> int:
    """The address of the loop that `formulas.Formula` describes, for a target of that precision."""
    double = ir.DoubleType()
    real = ir.FloatType() if bits == 32 else double
    name = f"backpass.map_{next(_NUMBERS)}"
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [INT64] * 7), name)
    builder = ir.IRBuilder(function.append_basic_block())
    *addresses, count, step = (Value(builder, argument) for argument in function.args)
    scalars = real, double, INT64, INT64, double
    target, source, places, origins, table = map(Value.as_address, addresses, scalars, strict=True)
    for n, _, _ in spans(count, [1]):
        own = [(table + n * constants + k).read().broadcast(LANES) for k in range(constants)]
        row, result = source + (origins + n).read() * step, target + (places + n).read() * step
        for at, _, _ in spans(step, [LANES]):
            x, *rest = (_Unfused(builder, each.ir) for each in ((row + at).load(LANES), *own))
            (result + at).store(formula(_Functions(x), x, *rest).to(real))
    builder.ret_void()
    return compile_function(function)

"""Decorators that turn functions of `Value`s into something compiled code can call."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global, signature

from backpass.engine.machine.vectors import Address, Value, spans, sum_each, variable


def primitive(result: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make `emit(context, builder, argument types, arguments)` callable from compiled code."""

    def function(*arguments: Any) -> Any:
        raise TypeError("only compiled code can call this")

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature(result, *map(types.unliteral, arguments))

    def lower(context: Any, builder: ir.IRBuilder, called: Any, arguments: Any) -> Any:
        value = emit(context, builder, called.args, arguments)
        return context.get_dummy_value() if result == types.none else value

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def _wrap(builder: ir.IRBuilder, value: ir.Value) -> Any:
    return (Address if value.type.is_pointer else Value)(builder, value)


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """A function of its own, emitted once however often it is called.

    Pointers reach `body` as `Address`es and numbers as `Value`s.
    """

    def emit(context: Any, builder: ir.IRBuilder, kinds: Any, arguments: Any) -> None:
        name = context.mangler(f"backpass.{body.__name__}", kinds)
        shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, shape, name)
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            function.attributes.add("noinline")
            inner = ir.IRBuilder(function.append_basic_block())
            body(*(_wrap(inner, argument) for argument in function.args))
            inner.ret_void()
        builder.call(function, arguments)

    return primitive(types.none, emit)


class Cell(Value):
    """An array's current element in an `elementwise` function: a value that can also be set."""

    def __init__(self, address: Address) -> None:
        super().__init__(address.builder, address.load(address.lanes).ir)
        self._address = address

    def set(self, value: Value | float) -> None:
        self._address.store(self.like(value))


def elementwise(body: Callable[..., Value | None]) -> Callable[..., float]:
    """Apply `body` along arrays: `f(count, *arguments)` returns the sum of what it returns.

    Arrays reach `body` as `Cell`s, holding what they held before any was set. The count is
    rounded up to whole vectors, so arrays need that much room (see `aligned_zeros`).
    """

    def emit(context: Any, builder: ir.IRBuilder, kinds: Any, arguments: Any) -> Any:
        count, *operands = (_wrap(builder, argument) for argument in arguments)
        array = next(operand for operand in operands if isinstance(operand, Address))
        for n, operand in enumerate(operands):
            if isinstance(operand, Value):
                operands[n] = operand.to(array.scalar).broadcast(array.lanes)
        total = variable(Value(builder, array.scalar(0.0)).broadcast(array.lanes))
        for at, _, _ in spans(count + (array.lanes - 1), [array.lanes]):
            term = body(*(Cell(x + at) if isinstance(x, Address) else x for x in operands))
            if term is not None:
                total.write(total.read() + term)
        return sum_each([total.read()]).first_lane().to(ir.DoubleType()).ir

    return cast(Callable[..., float], primitive(types.float64, emit))


@elementwise
def copy(target: Cell, source: Value) -> None:
    """Copy an array, or fill it with a number."""
    target.set(source)


@elementwise
def add_scaled(target: Cell, scale: Value, source: Cell) -> None:
    target.set(target + scale * source)


@elementwise
def multiply_by(target: Cell, factor: Value) -> None:
    target.set(target * factor)


@elementwise
def dot(a: Cell, b: Cell) -> Value:
    return a * b

"""Decorators that turn functions of `Value`s into something compiled code can call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from llvmlite import ir
from numba import types

from backpass.engine.machine import registers
from backpass.engine.machine.internals import allocate_on_stack, declare_function, primitive
from backpass.engine.machine.memory import CACHE_LINE, Reals
from backpass.engine.machine.vectors import Address, Value, spans, sum_each, variable


def _wrap(builder: ir.IRBuilder, value: ir.Value) -> Any:
    return (Address if value.type.is_pointer else Value)(builder, value)


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Emit `body` as a separate LLVM function, once however many places call it.

    Pointers reach `body` as `Address`es and numbers as `Value`s. Called from Python, it runs the
    function of the same name in `registers`.
    """

    def emit(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> None:
        name = context.mangler(f"backpass.{body.__name__}", argument_types)
        shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = declare_function(builder.module, shape, name)
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            function.attributes.add("noinline")
            inner = ir.IRBuilder(function.append_basic_block())
            body(*(_wrap(inner, argument) for argument in function.args))
            inner.ret_void()
        builder.call(function, arguments)

    return primitive(types.none, emit, getattr(registers, body.__name__.lstrip("_"), None))


def scratch(count: int) -> Callable[[Reals], Reals]:
    """`f(array)` gives room for `count` numbers of the array's type, until its caller returns."""

    def emit(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
        room = allocate_on_stack(builder, arguments[0].type.pointee, count)
        room.align = CACHE_LINE
        return room

    return primitive(None, emit)


class Cell(Value):
    """An array's current element in an `elementwise` function: a value that can also be set."""

    def __init__(self, address: Address) -> None:
        super().__init__(address.builder, address.load(address.lanes).ir)
        self._address = address

    def set(self, value: Value | float) -> None:
        self._address.store(self.like(value))


def elementwise(body: Callable[..., Value | None]) -> Callable[..., float]:
    """Apply `body` along arrays: `f(count, *arguments)` returns the sum of what it returns.

    Arrays reach `body` as `Cell`s, which are all read before any is set. The count is
    rounded up to whole vectors, so arrays need that much room (see `aligned_zeros`).
    """

    def emit(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
        return _emit_loop(builder, body, arguments).ir

    unrolled = partial(registers.elementwise, body)
    return cast(Callable[..., float], primitive(types.float64, emit, unrolled))


def elementwise_switch(
    body: Callable[..., Value | None], cases: Sequence[Callable[..., Any] | None]
) -> Callable[..., float]:
    """Like `elementwise`, with a loop for each case: `f(n, count, *arguments)` runs the nth.

    That loop applies `body(cases[n], *arguments)`. A case that is None does nothing.
    """

    def emit(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
        chosen, *rest = arguments
        total = variable(Value(builder, ir.DoubleType()(0.0)))
        end = builder.append_basic_block("end")
        switch = builder.switch(chosen, end)
        for n, case in enumerate(cases):
            if case is not None:
                builder.position_at_end(builder.append_basic_block("case"))
                switch.add_case(n, builder.block)
                total.write(_emit_loop(builder, partial(body, case), rest))
                builder.branch(end)
        builder.position_at_end(end)
        return total.read().ir

    def unrolled(chosen: int, *arguments: Any) -> Any:
        return registers.elementwise(partial(body, cases[chosen]), *arguments)

    return cast(Callable[..., float], primitive(types.float64, emit, unrolled))


def _emit_loop(builder: ir.IRBuilder, body: Callable[..., Value | None], arguments: Any) -> Value:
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
    return sum_each([total.read()]).first_lane().to(ir.DoubleType())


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

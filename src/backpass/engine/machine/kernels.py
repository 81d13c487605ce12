"""Decorators that turn functions of `Value`s into something compiled code can call."""

import uuid
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from inspect import signature
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types

from backpass.engine.machine import registers
from backpass.engine.machine.internals import allocate_on_stack, declare_function, primitive
from backpass.engine.machine.jit import compile_function
from backpass.engine.machine.loops import spans, variable
from backpass.engine.machine.memory import CACHE_LINE, Reals
from backpass.engine.machine.shuffles import sum_each
from backpass.engine.machine.vectors import INT64, Address, Value

DOUBLE = ir.DoubleType()


def _wrap(builder: ir.IRBuilder, value: ir.Value) -> Any:
    return (Address if value.type.is_pointer else Value)(builder, value)


def _to_ir(arguments: Sequence[Any]) -> tuple[ir.IRBuilder, list[ir.Value]]:
    """What an engine function passes when it runs in Python: `Address`es, `Value`s and numbers."""
    builder = next(each.builder for each in arguments if isinstance(each, Address))
    constant = {int: INT64, float: DOUBLE}
    return builder, [constant[type(x)](x) if type(x) in constant else x.ir for x in arguments]


def _in_registers(arguments: Sequence[Any]) -> bool:
    return any(isinstance(argument, registers.Place) for argument in arguments)


def _emit_from_python(
    body: Callable[..., Value | None], *arguments: Any, at_once: int = 1
) -> Value | None:
    if _in_registers(arguments):
        return registers.elementwise(body, *arguments)
    builder, operands = _to_ir(arguments)
    return _emit_loop(builder, body, operands, at_once)


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Emit `body` as a separate LLVM function, once however many places call it.

    Pointers reach `body` as `Address`es and numbers as `Value`s. Called from Python, it is
    emitted in place for the sizes given, or on `Place`s runs its namesake in `registers`.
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

    def from_python(*arguments: Any) -> None:
        if _in_registers(arguments):
            getattr(registers, body.__name__.lstrip("_"))(*arguments)
        else:
            builder, operands = _to_ir(arguments)
            body(*(_wrap(builder, operand) for operand in operands))

    return primitive(types.none, emit, from_python)


def scratch(count: int) -> Callable[[Reals], Reals]:
    """`f(array)` gives room for `count` numbers of the array's type, until its caller returns."""

    def emit(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
        room = allocate_on_stack(builder, arguments[0].type.pointee, count)
        room.align = CACHE_LINE
        return room

    def from_python(array: Address) -> Address:
        return Address(array.builder, emit(None, array.builder, None, [array.ir]))

    return primitive(None, emit, from_python)


class Cell(Value):
    """An array's current element in an `elementwise` function: a value that can also be set."""

    def __init__(self, address: Address, lanes: int) -> None:
        super().__init__(address.builder, address.load(lanes).ir)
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

    from_python = partial(_emit_from_python, body)
    return cast(Callable[..., float], primitive(types.float64, emit, from_python))


def elementwise_switch(
    body: Callable[..., Value | None], cases: Sequence[Callable[..., Any] | None], at_once: int = 1
) -> Callable[..., float]:
    """Like `elementwise`, with a loop for each case: `f(n, count, *arguments)` runs the nth.

    That loop applies `body(cases[n], *arguments)`. A case that is None does nothing.
    A body that returns nothing can take several vectors `at_once`.
    """

    def emit(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
        chosen, *rest = arguments
        total = variable(Value(builder, DOUBLE(0.0)))
        end = builder.append_basic_block("end")
        switch = builder.switch(chosen, end)
        for n, case in enumerate(cases):
            if case is not None:
                builder.position_at_end(builder.append_basic_block("case"))
                switch.add_case(n, builder.block)
                total.write(_emit_loop(builder, partial(body, case), rest, at_once))
                builder.branch(end)
        builder.position_at_end(end)
        return total.read().ir

    def from_python(chosen: int, *arguments: Any) -> Any:
        return _emit_from_python(partial(body, cases[chosen]), *arguments, at_once=at_once)

    return cast(Callable[..., float], primitive(types.float64, emit, from_python))


class LateElementwise:
    """Like `elementwise_switch`, for cases that are known only when the program runs.

    `address(case, dtype)` compiles a loop that applies `body(case, *arguments)`, in milliseconds.
    Compiled code runs it with `call(address, count, *arguments)`. It must read the address from a
    struct, so that none gets into the cache on disk. LLVM keeps the loop until the process ends.
    """

    def __init__(self, body: Callable[..., Value | None]) -> None:
        self._body = body
        self._addresses: dict[Hashable, int] = {}
        self._cases: dict[int, Hashable] = {}
        self.instructions: dict[int, int] = {}  # of the loop at each address
        self.call = cast(Callable[..., float], primitive(types.float64, _call, self._from_python))

    def address(self, case: Hashable, dtype: np.dtype[Any]) -> int:
        if (case, dtype) not in self._addresses:
            real = ir.FloatType() if dtype.itemsize == 4 else DOUBLE
            _, *hints = (p.annotation for p in signature(self._body).parameters.values())
            operands = [real.as_pointer() if hint is Cell else DOUBLE for hint in hints]
            shape = ir.FunctionType(DOUBLE, [INT64, *operands])
            function = ir.Function(ir.Module(), shape, f"backpass_{uuid.uuid4().hex}")
            builder = ir.IRBuilder(function.append_basic_block())
            builder.ret(_emit_loop(builder, partial(self._body, case), function.args).ir)
            address = compile_function(function)
            self._cases[address] = case
            self.instructions[address] = sum(len(block.instructions) for block in function.blocks)
            self._addresses.setdefault((case, dtype), address)  # another thread may have been first
        return self._addresses[case, dtype]

    def _from_python(self, address: int, *arguments: Any) -> Any:
        return _emit_from_python(partial(self._body, self._cases[address]), *arguments)


def _call(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
    address, *rest = arguments
    shape = ir.FunctionType(DOUBLE, [argument.type for argument in rest])
    return builder.call(builder.inttoptr(address, shape.as_pointer()), rest)


def _operand(x: Address | Value, at: Value, lanes: int, real: ir.Type) -> Value:
    return Cell(x + at, lanes) if isinstance(x, Address) else x.to(real).broadcast(lanes)


def _emit_loop(
    builder: ir.IRBuilder, body: Callable[..., Value | None], arguments: Any, at_once: int = 1
) -> Value:
    count, *operands = (_wrap(builder, argument) for argument in arguments)
    array = next(operand for operand in operands if isinstance(operand, Address))
    total = variable(Value(builder, array.scalar(0.0)).broadcast(array.lanes))
    widths = sorted({at_once * array.lanes, array.lanes}, reverse=True)
    for at, lanes, _ in spans(count + (array.lanes - 1), widths):
        term = body(*(_operand(x, at, lanes, array.scalar) for x in operands))
        if term is not None:
            total.write(total.read() + term)
    return sum_each([total.read()]).first_lane().to(DOUBLE)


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

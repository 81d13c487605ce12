"""Atomic operations and calls by address, for compiled code."""

from typing import Any

from llvmlite import ir
from numba import types

from backpass.engine.machine.internals import primitive


def _call(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> None:
    address, *rest = arguments
    shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in rest])
    builder.call(builder.inttoptr(address, shape.as_pointer()), rest)


def _atomic_load(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
    return builder.load_atomic(arguments[0], "acquire", 8)


def _atomic_store(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> None:
    builder.store_atomic(arguments[1], arguments[0], "release", 8)


def _compare_and_swap(
    context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any
) -> Any:
    return builder.extract_value(builder.cmpxchg(*arguments, "acq_rel", "acquire"), 1)


#: `call(address, *arguments)` runs an `Entry` or a function of the system.
call = primitive(types.none, _call)
#: `atomic_load(flag)` reads `flag[0]`, and sees all that was written before it was stored.
atomic_load = primitive(types.int64, _atomic_load)
#: `atomic_store(flag, value)` sets `flag[0]`.
atomic_store = primitive(types.none, _atomic_store)
#: `compare_and_swap(flag, old, new)` sets `flag[0]` if it holds `old`, and says whether it did.
compare_and_swap = primitive(types.boolean, _compare_and_swap)

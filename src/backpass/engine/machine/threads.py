"""What compiled threads need to hand work to each other, and to call through an address."""

import ctypes
import sys
from typing import Any

from llvmlite import ir
from numba import types

from backpass.engine.machine.kernels import primitive

_system_yield = (
    ctypes.windll.kernel32.SwitchToThread  # type: ignore[attr-defined,unused-ignore]
    if sys.platform == "win32"
    else ctypes.CDLL(None).sched_yield
)
#: The address of the system's call that lets another thread have this core.
GIVE_WAY = ctypes.cast(_system_yield, ctypes.c_void_p).value


def _call(context: Any, builder: ir.IRBuilder, kinds: Any, arguments: Any) -> None:
    address, *rest = arguments
    shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in rest])
    builder.call(builder.inttoptr(address, shape.as_pointer()), rest)


def _observe(context: Any, builder: ir.IRBuilder, kinds: Any, arguments: Any) -> Any:
    return builder.load_atomic(arguments[0], "acquire", 8)


def _publish(context: Any, builder: ir.IRBuilder, kinds: Any, arguments: Any) -> None:
    builder.store_atomic(arguments[1], arguments[0], "release", 8)


def _exchange(context: Any, builder: ir.IRBuilder, kinds: Any, arguments: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(*arguments, "acq_rel", "acquire"), 1)


#: `call(address, *arguments)` runs an `Entry` or a function of the system.
call = primitive(types.none, _call)
#: `observe(flag)` reads `flag[0]`, and sees all that its publisher wrote before.
observe = primitive(types.int64, _observe)
#: `publish(flag, value)` sets `flag[0]`.
publish = primitive(types.none, _publish)
#: `exchange(flag, old, new)` sets `flag[0]` only if it holds `old`, and says whether it did.
exchange = primitive(types.boolean, _exchange)

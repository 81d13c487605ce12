"""What compiled threads need to hand work to each other, and to call through an address."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from backpass.engine.machine.kernels import primitive

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system = ctypes.PyDLL(None)
    _system_yield = _system.sched_yield
#: The address of the system's call that lets another thread have this core.
GIVE_WAY = ctypes.cast(_system_yield, ctypes.c_void_p).value


def start_beside(work: Callable[[], None]) -> threading.Thread:
    """Start a thread on another core than the caller's.

    Linux likes to put a new thread with the one that woke it, and leaves two that give way to
    each other there for many milliseconds.
    """
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    if sys.platform == "linux" and thread.native_id:
        with contextlib.suppress(OSError):  # there is no other core, or it has finished
            others = os.sched_getaffinity(0) - {_system.sched_getcpu()}
            os.sched_setaffinity(thread.native_id, others)
    return thread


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

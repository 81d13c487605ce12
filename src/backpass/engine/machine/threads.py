"""Atomic operations and calls by address for compiled code, and starting a worker thread."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from backpass.engine.machine.internals import primitive

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system = ctypes.PyDLL(None)
    _system_yield = _system.sched_yield
#: The address of the system's call that lets another thread have this core.
YIELD_CORE = ctypes.cast(_system_yield, ctypes.c_void_p).value


def start_on_other_core(work: Callable[[], None]) -> threading.Thread:
    """Start a thread on another core than the caller's.

    Linux tends to put a new thread on the core of the thread that woke it. If the two keep
    yielding to each other, it leaves them there for many milliseconds.
    """
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    if sys.platform == "linux" and thread.native_id:
        with contextlib.suppress(OSError):  # there is no other core, or the thread has ended
            others = os.sched_getaffinity(0) - {_system.sched_getcpu()}
            os.sched_setaffinity(thread.native_id, others)
    return thread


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

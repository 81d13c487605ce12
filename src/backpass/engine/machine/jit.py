"""How engine functions are compiled and cached."""

import ctypes
import hashlib
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_type_hints

import numba
import numpy as np
from llvmlite import ir

from backpass.engine.machine import internals
from backpass.engine.machine.memory import Pointer

# Numba's cache misses edits to callees in other files, so cache names depend on the whole engine.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()

CORES: int = numba.config.NUMBA_NUM_THREADS


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    internals.make_callable(function, inline=False)
    return function


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for a function so small that a call would cost more than its body."""
    internals.make_callable(function, inline=True)
    return function


class Entry[State]:
    """An entry point to compiled code: a function of one struct, compiled per dtype on first use.

    Python calls it without the GIL. Compiled code calls it through its address, so a
    program compiles only the entries that it uses.
    """

    def __init__(self, function: Callable[[State], None]) -> None:
        self.state_type: type[State] = next(iter(get_type_hints(function).values()))
        self._function = function
        self._native: dict[np.dtype[Any], tuple[Any, Callable[[int], None]]] = {}
        self._lock = threading.Lock()

    def address(self, dtype: np.dtype[Any]) -> int:
        return int(self._load(dtype)[0].address)

    def bind(self, dtype: np.dtype[Any]) -> Callable[[int], None]:
        """The compiled function, which takes its struct's address."""
        return self._load(dtype)[1]

    def _load(self, dtype: np.dtype[Any]) -> tuple[Any, Callable[[int], None]]:
        if dtype not in self._native:
            with self._lock:
                if dtype not in self._native:
                    native = self._compile(dtype)
                    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(native.address)
                    self._native[dtype] = native, call
        return self._native[dtype]

    def is_missing_from_cache(self, dtype: np.dtype[Any]) -> bool:
        with self._lock:
            return internals.is_missing_from_cache(self._named_for(dtype))

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        argument_type = Pointer(self.state_type, numba.from_dtype(dtype))
        with _interrupting_between_passes():
            return internals.compile_cached(self._named_for(dtype), argument_type)

    def _named_for(self, dtype: np.dtype[Any]) -> Callable[[State], None]:
        # Each dtype and processor has its own cache files. If they shared an index, two processes
        # that saved at once could leave it pointing at the wrong one's code.
        build = hashlib.sha256((_SOURCE_HASH + internals.compiler_target()).encode()).hexdigest()
        self._function.__qualname__ = f"{self._function.__name__}_{dtype.name}_{build[:12]}"
        return self._function


def compile_function(function: ir.Function) -> int:
    """Compile LLVM code that needs nothing from Numba's front end, and return its address."""
    with _interrupting_between_passes():
        return internals.compile_function(function)


@contextmanager
def cancel_compiling_on(halt: threading.Event) -> Iterator[None]:
    """Once `halt` is set, raise KeyboardInterrupt at this thread's next compiler pass."""
    thread = threading.current_thread()

    def check() -> None:
        if halt.is_set() and threading.current_thread() is thread:
            raise KeyboardInterrupt

    with internals.on_event(internals.PASS, check), internals.on_event(internals.OPTIMISED, check):
        yield


@contextmanager
def _interrupting_between_passes() -> Iterator[None]:
    """Delay Ctrl-C a little. LLVM calls back into Python, and an exception raised there is lost."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        with cancel_compiling_on(pressed):
            yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed.is_set():
        raise KeyboardInterrupt


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if anything has to be compiled, as opposed to read from the cache."""
    pending = [announce]

    def announce_once() -> None:
        if pending:
            pending.pop()()

    with internals.on_event(internals.PASS, announce_once):
        yield

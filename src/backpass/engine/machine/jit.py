"""How engine functions are compiled and cached. Every Numba option is set here."""

import ctypes
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba.core import caching, ccallback, event

from backpass.engine.machine.memory import Pointer

Function = TypeVar("Function", bound=Callable[..., Any])
State = TypeVar("State")

# No `nnan` or `ninf`, or divergence would go unseen. Compiled code allocates nothing (`_nrt`).
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Numba's cache misses edits to callees in other files, so its key includes the whole engine.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:10]

CORES: int = numba.config.NUMBA_NUM_THREADS


def compiled(function: Function) -> Function:
    """A function that only other compiled functions call."""
    return cast(Function, numba.njit(**_INTERNAL)(function))


def inlined(function: Function) -> Function:
    """The same, for one so small that a call would cost more than its body."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))


class Entry(Generic[State]):
    """A way into compiled code: a function of one struct, compiled per dtype on first use.

    Python calls it without the GIL. Compiled code calls it through its address, so a
    program compiles only the entries that it uses.
    """

    def __init__(self, function: Callable[[State], None]) -> None:
        function.__qualname__ += f"_{_VERSION}"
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

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        state, _ = get_type_hints(self._function).values()
        signature = (Pointer(state, numba.from_dtype(dtype)),), numba.void
        native = ccallback.CFunc(self._function, signature, locals={}, options=_OPTIONS)
        with suppress(RuntimeError):  # no cache folder can be written to
            native._cache = _Cache(self._function)
        native.compile()
        return native


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it can compile, which adds 0.4 s to every process."""
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # the disk is full
            super().save_overload(signature, result)


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if anything has to be compiled, as opposed to read from the cache."""
    pending = [announce]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:run_pass", Listener()):
        yield

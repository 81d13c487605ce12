"""Every use of Numba's private names. If a new Numba release breaks backpass, look here."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import caching, ccallback, cgutils, event, registry, serialize
from numba.core.typing import templates
from numba.extending import lower_builtin

# No `fastmath`, which would hide NaN and so divergence. Compiled code allocates nothing (`_nrt`).
_ENTRY_OPTIONS = {"error_model": "numpy", "_nrt": False}
INTERNAL_OPTIONS = {**_ENTRY_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

AttributeTemplate = templates.AttributeTemplate
allocate_on_stack = cgutils.alloca_once
declare_function = cgutils.get_or_insert_function


def primitive(result: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make `emit(context, builder, argument_types, arguments)` callable from compiled code."""

    def function(*arguments: Any) -> Any:
        raise TypeError("only compiled code can call this")

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return templates.signature(result, *map(types.unliteral, arguments))

    def lower(context: Any, builder: ir.IRBuilder, called: Any, arguments: Any) -> Any:
        value = emit(context, builder, called.args, arguments)
        return context.get_dummy_value() if result == types.none else value

    templates.infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def compiler_target() -> str:
    """Numba's version, and the system, name and features of the processor it compiles for."""
    return repr((numba.__version__, registry.cpu_target.target_context.codegen().magic_tuple()))


def compile_cached(function: Callable[..., None], argument_type: Any) -> Any:
    """Compile a C function of one argument, or load it from files named by its `__qualname__`."""
    signature = (argument_type,), types.void
    native = ccallback.CFunc(function, signature, locals={}, options=_ENTRY_OPTIONS)
    with suppress(RuntimeError):  # no cache folder can be written to
        native._cache = _Cache(function)
    native.compile()
    return native


class _Checksummed(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores a checksum with the machine code, since running damaged code could do anything."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        data = serialize.dumps(super().reduce(result))
        return hashlib.sha256(data).digest(), data

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        checksum, data = stored
        if hashlib.sha256(data).digest() != checksum:
            return None
        return super().rebuild(context, pickle.loads(data))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A cache of one compiled function. A damaged file counts as missing, and is replaced."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's `load_overload` first imports all that it can compile, which takes 0.4 s.
        with suppress(Exception):  # unpickling a damaged file can raise any error
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # the disk is full
            self.flush()  # saving reads the old index, which may be damaged
            super().save_overload(signature, result)


@contextmanager
def on_compiler_pass(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` as each of Numba's compiler passes starts. Loading from the cache runs none."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:run_pass", Listener()):
        yield

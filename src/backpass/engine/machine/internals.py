"""Every use of Numba's private names. If a new Numba release breaks backpass, look here."""

import functools
import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import (
    caching,
    ccallback,
    cgutils,
    codegen,
    compiler,
    compiler_lock,
    event,
    registry,
    serialize,
)
from numba.core.typing import templates
from numba.extending import lower_builtin

# No `fastmath`, which would hide NaN and so divergence. Compiled code allocates nothing (`_nrt`).
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}

#: Events: one of Numba's passes starts; LLVM has optimised, and is about to make machine code.
PASS, OPTIMISED = "numba:run_pass", "backpass:optimised"

AttributeTemplate = templates.AttributeTemplate
allocate_on_stack = cgutils.alloca_once
declare_function = cgutils.get_or_insert_function


class _EntryLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """An entry and all that it calls. One pass of LLVM optimises them together."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        # The loops that matter are unrolled by hand. The rest are mostly too short to gain by it.
        tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
        tuning.loop_vectorization = True
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)
        event.broadcast(event.Event(OPTIMISED, event.EventStatus.START))


class _CalleeLibrary(_EntryLibrary):
    """A function that is only linked into entries.

    Numba would optimise it and make machine code of it, and again for each function above it.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _pipeline(library: type[_EntryLibrary]) -> Any:
    class Pipeline(compiler.Compiler):  # type: ignore[misc]
        def define_pipelines(self) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), "backpass")
            self.state.library.enable_object_caching()
            return super().define_pipelines()

    return Pipeline


def make_callable(function: Callable[..., Any], inline: bool) -> None:
    """Let compiled code call a Python function. It is compiled once for each set of types."""

    @functools.cache
    def compile_for(argument_types: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), registry.cpu_target
        target.options.parse_as_flags(flags, {**_OPTIONS, "nopython": True, "forceinline": inline})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        contexts = target.typing_context, target.target_context
        pipeline = _pipeline(_CalleeLibrary)(*contexts, None, argument_types, None, flags, {})
        return pipeline.compile_extra(function)

    def emit(context: Any, builder: ir.IRBuilder, argument_types: Any, arguments: Any) -> Any:
        callee = compile_for(argument_types)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, callee.signature, arguments)

    _register(function, lambda given: compile_for(given).signature.return_type, emit)


def primitive(
    result: Any, emit: Callable[..., Any], in_python: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    """Make `emit(context, builder, argument_types, arguments)` callable from compiled code.

    A `result` of None stands for the type of the first argument.
    """

    def function(*arguments: Any) -> Any:
        if in_python is None:
            raise TypeError("only compiled code can call this")
        return in_python(*arguments)

    _register(function, lambda given: given[0] if result is None else result, emit)
    return function


def _register(
    function: Callable[..., Any], result_for: Callable[[Any], Any], emit: Callable[..., Any]
) -> None:
    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            argument_types = tuple(map(types.unliteral, arguments))
            return templates.signature(result_for(argument_types), *argument_types)

    def lower(context: Any, builder: ir.IRBuilder, called: Any, arguments: Any) -> Any:
        value = emit(context, builder, called.args, arguments)
        return context.get_dummy_value() if called.return_type == types.none else value

    templates.infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)


def compiler_target() -> str:
    """Numba's version, and the system, name and features of the processor it compiles for."""
    return repr((numba.__version__, registry.cpu_target.target_context.codegen().magic_tuple()))


def compile_cached(function: Callable[..., None], argument_type: Any) -> Any:
    """Compile a C function of one argument, or load it from files named by its `__qualname__`."""
    signature = (argument_type,), types.void
    native = ccallback.CFunc(function, signature, {}, _OPTIONS, _pipeline(_EntryLibrary))
    with suppress(RuntimeError):  # no cache folder can be written to
        native._cache = _Cache(function)
    native.compile()
    return native


def is_missing_from_cache(function: Callable[..., None]) -> bool:
    """Whether there is a cache, and it has no file for this `__qualname__`."""
    with suppress(RuntimeError):
        return not Path(_Cache(function)._cache_file._index_path).exists()
    return False


def compile_function(function: ir.Function) -> int:
    """Make machine code of an LLVM function's module, and return the function's address."""
    with compiler_lock.global_compiler_lock:
        library = _EntryLibrary(registry.cpu_target.target_context.codegen(), function.name)
        function.module.triple = binding.get_process_triple()
        library.add_ir_module(function.module)
        return int(library.get_pointer_to_function(function.name))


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


class _Listener(event.Listener):  # type: ignore[misc]
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify = notify

    def on_start(self, _: object) -> None:
        self._notify()

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def on_event(kind: str, notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` at each such event. Loading from the cache has none."""
    with event.install_listener(kind, _Listener(notify)):
        yield

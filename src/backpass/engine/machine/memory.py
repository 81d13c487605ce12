"""Structs and pointers that Python fills in and compiled code reads.

Passing a NumPy array to compiled code takes a dozen machine words, and each layout is compiled
separately. A pointer takes one word, so an epoch of XOR takes a fraction of a microsecond.
"""

import ctypes
import functools
import operator
from typing import Any, Self, get_type_hints

import numpy as np
from llvmlite import ir
from numba import extending, types
from numpy.typing import DTypeLike, NDArray

from backpass.engine.machine.internals import AttributeTemplate

CACHE_LINE = 64
_NUMBERS = {int, float, bool}

_annotations = functools.cache(get_type_hints)  # including those of parent classes


class Array[Item]:
    """A pointer, as compiled code sees it: `p[i]` reads, `p[i] = x` writes, `p + i` offsets."""

    def __getitem__(self, index: int) -> Item:
        raise TypeError("only compiled code can follow a pointer")

    def __setitem__(self, index: int, value: Item) -> None:
        raise TypeError("only compiled code can follow a pointer")

    def __add__(self, offset: int) -> Self:
        raise TypeError("only compiled code can move a pointer")


class Reals(Array[float]):
    """Numbers of the dtype being trained in."""


class OtherReals(Array[float]):
    """Numbers of the other dtype: float64 when training in float32, and the reverse."""


class Doubles(Array[float]):
    """float64 numbers."""


class Integers(Array[int]):
    """int64 numbers."""


class Indices(Array[int]):
    """uint32 numbers."""


def address_of(array: NDArray[Any]) -> int:
    try:  # several times quicker than `array.ctypes`, and a short run takes a hundred addresses
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except TypeError, ValueError:  # read-only, strided or empty
        return array.ctypes.data


class Struct(ctypes.Structure):
    """A record of 8-byte fields: int, float, bool, or a pointer to numbers or to structs."""

    def __init__(self, **fields: Any) -> None:
        self._targets: dict[str, Any] = {}
        self.address = ctypes.addressof(self)
        self.set(**fields)

    def set(self, **fields: Any) -> None:
        """Set fields from Python. Whatever a pointer points to is kept alive."""
        for name, value in fields.items():
            if type(value) in _NUMBERS:  # the commonest case, and the quickest to test for
                pass
            elif isinstance(value, np.ndarray):
                self._targets[name], value = value, address_of(value)
            elif isinstance(value, Struct):
                self._targets[name], value = value, value.address
            elif isinstance(value, list):
                table = (ctypes.c_void_p * len(value))(*[item.address for item in value])
                self._targets[name], value = (value, table), ctypes.addressof(table)
            setattr(self, name, value)

    def target(self, name: str) -> Any:
        """The object that a pointer field was set from."""
        return self._targets[name]


def struct[StructType: type](cls: StructType) -> StructType:
    """Lay out a `Struct` from its annotations. A subclass's fields follow its parent's."""
    storage = {int: ctypes.c_int64, bool: ctypes.c_int64, float: ctypes.c_double}
    fields = [(name, storage.get(of, ctypes.c_void_p)) for name, of in cls.__annotations__.items()]
    cls._fields_ = fields  # type: ignore[attr-defined]
    return cls


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, with spare zeros after them for a last whole vector."""
    itemsize = np.dtype(dtype).itemsize
    block = np.zeros(size + 2 * CACHE_LINE // itemsize, dtype)
    skip = -address_of(block) % CACHE_LINE // itemsize
    return block[skip : skip + size]


class Pointer(types.Type):  # type: ignore[misc]
    """Numba's type for the address of `target`, in code compiled for the dtype `real`."""

    def __init__(self, target: Any, real: Any) -> None:
        self.target, self.real = target, real
        named = (target, *getattr(target, "__args__", ()))
        super().__init__("_".join([*(part.__name__ for part in named), str(real)]))

    @property
    def is_struct(self) -> bool:
        return hasattr(self.target, "_fields_")

    @property
    def item(self) -> Any:
        if self.is_struct:
            return types.int64
        if hasattr(self.target, "__args__"):
            return Pointer(self.target.__args__[0], self.real)
        other = types.float32 if self.real == types.float64 else types.float64
        numbers = {Reals: self.real, OtherReals: other, Doubles: types.float64}
        return (numbers | {Integers: types.int64, Indices: types.uint32})[self.target]

    def field(self, name: str) -> Any:
        """The type of one of the struct's fields, or None if it has no such field."""
        annotation = _annotations(self.target).get(name)
        if annotation is None:
            return None
        scalars = {int: types.int64, bool: types.int64, float: types.float64}
        return scalars.get(annotation) or Pointer(annotation, self.real)


@extending.register_model(Pointer)
class _PointerModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: Pointer) -> None:
        super().__init__(
            manager, pointer, manager.lookup(pointer.item).get_data_type().as_pointer()
        )


@extending.infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Pointer

    def generic_resolve(self, pointer: Pointer, name: str) -> Any:
        return pointer.field(name)


def _field_address(context: Any, builder: Any, pointer: Pointer, value: Any, name: str) -> Any:
    index = ir.IntType(32)(getattr(pointer.target, name).offset // 8)
    slot = builder.gep(value, [index], inbounds=True)
    return builder.bitcast(slot, context.get_data_type(pointer.field(name)).as_pointer())


@extending.lower_getattr_generic(Pointer)
def _get_field(context: Any, builder: Any, pointer: Pointer, value: Any, name: str) -> Any:
    return builder.load(_field_address(context, builder, pointer, value, name))


@extending.lower_setattr_generic(Pointer)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    pointer, given = signature.args
    value = context.cast(builder, arguments[1], given, pointer.field(name))
    builder.store(value, _field_address(context, builder, pointer, arguments[0], name))


def _is_indexing(pointer: Any, index: Any) -> bool:
    return isinstance(pointer, Pointer) and isinstance(index, types.Integer)


@extending.type_callable(operator.add)
def _type_move(context: Any) -> Any:
    return lambda pointer, index: pointer if _is_indexing(pointer, index) else None


@extending.type_callable(operator.getitem)
def _type_read(context: Any) -> Any:
    return lambda pointer, index: pointer.item if _is_indexing(pointer, index) else None


@extending.type_callable(operator.setitem)
def _type_write(context: Any) -> Any:
    return lambda pointer, index, value: types.none if _is_indexing(pointer, index) else None


@extending.lower_builtin(operator.add, Pointer, types.Integer)
def _move(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(arguments[0], [index])


@extending.lower_builtin(operator.getitem, Pointer, types.Integer)
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_move(context, builder, signature, arguments))


@extending.lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].item)
    builder.store(value, _move(context, builder, signature, arguments))
    return context.get_dummy_value()

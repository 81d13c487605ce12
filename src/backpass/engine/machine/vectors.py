"""Vector instructions, written as Python arithmetic.

Numba leaves short loops and `exp` scalar. So the innermost loops are functions of `Value`s,
run once at compile time: each operator emits one LLVM instruction.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Union

import numba
from llvmlite import binding, ir

from backpass.engine.machine.internals import allocate_on_stack, declare_function

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTERS = 16 if binding.get_process_triple().startswith("x86") and VECTOR_BYTES < 64 else 32

INT32, INT64 = ir.IntType(32), ir.IntType(64)
Operand = Union["Value", float]


def _bits(scalar: ir.Type) -> int:
    return int(getattr(scalar, "width", 32 if isinstance(scalar, ir.FloatType) else 64))


def _operator(real: str, integer: str, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        operands = [self.ir, self.like(other).ir]
        if swap:
            operands.reverse()
        if not self.is_real:
            return self.wrap(getattr(self.builder, integer)(*operands))
        if real in ("fadd", "fsub") and any(map(_is_product, operands)):
            return self.wrap(_fuse(self.builder, operands[0], operands[1], real == "fsub"))
        return self.wrap(getattr(self.builder, real)(*operands))

    return apply


def _is_product(value: ir.Value) -> bool:
    return getattr(value, "opname", "") == "fmul"


def _fuse(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, subtract: bool) -> ir.Value:
    """a × b ± c as one instruction. Left to LLVM, the rounding would depend on the code nearby."""
    if _is_product(right):
        (a, b), c = right.operands, left
        a = builder.fneg(a) if subtract else a
    else:
        (a, b), c = left.operands, builder.fneg(right) if subtract else right
    return _call(builder, f"fmuladd.{_suffix(c.type)}", c.type, a, b, c)


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        compare = self.builder.fcmp_ordered if self.is_real else self.builder.icmp_signed
        return self.wrap(compare(symbol, self.ir, self.like(other).ir))

    return apply


class Value:
    """A number, or a vector of numbers, in the code being compiled."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value
        self.lanes: int = getattr(value.type, "count", 0)
        self.scalar: ir.Type = value.type.element if self.lanes else value.type
        self.is_real = not isinstance(self.scalar, ir.IntType)
        self.bits = _bits(self.scalar)

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swap=True)
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __and__ = _operator("", "and_")
    __lt__, __le__, __gt__ = _comparison("<"), _comparison("<="), _comparison(">")
    equals = _comparison("==")

    def __neg__(self) -> Value:
        return self.wrap(self.builder.fneg(self.ir))

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    def wrap(self, value: ir.Value) -> Value:
        return Value(self.builder, value)

    def like(self, other: Operand) -> Value:
        """`other` as a `Value`. A Python number takes this value's type and width."""
        if isinstance(other, Value):
            return other
        number = self.scalar(float(other) if self.is_real else int(other))
        return self.wrap(self.ir.type([number] * self.lanes) if self.lanes else number)

    def nan(self) -> Value:
        return self.like(math.nan)

    def is_nan(self) -> Value:
        return self.wrap(self.builder.fcmp_unordered("uno", self.ir, self.ir))

    def rounded(self) -> Value:
        """The same value, but never fused into a later sum. LLVM drops the signs that hide it."""
        if not _is_product(self.ir):
            return self
        return self.wrap(self.builder.fneg(self.builder.fneg(self.ir)))

    def intrinsic(self, name: str) -> Value:
        return self.wrap(
            _call(self.builder, f"{name}.{_suffix(self.ir.type)}", self.ir.type, self.ir)
        )

    def _typed(self, scalar: ir.Type) -> ir.Type:
        return ir.VectorType(scalar, self.lanes) if self.lanes else scalar

    def to(self, scalar: ir.Type) -> Value:
        """Convert to a floating-point type."""
        if scalar == self.scalar:
            return self
        resize = self.builder.fpext if _bits(scalar) > self.bits else self.builder.fptrunc
        convert = resize if self.is_real else self.builder.sitofp
        return self.wrap(convert(self.ir, self._typed(scalar)))

    def factors(self) -> list[Value]:
        """Two values whose product this is. Adding it to something multiplies them afresh."""
        if _is_product(self.ir):
            return [self.wrap(operand) for operand in self.ir.operands]
        return [self, self.like(1)]

    def widened(self) -> Value:
        """An unsigned integer as an int64."""
        return self.wrap(self.builder.zext(self.ir, INT64))

    def as_address(self, scalar: ir.Type) -> Address:
        return Address(self.builder, self.builder.inttoptr(self.ir, scalar.as_pointer()))

    def reinterpret(self) -> Value:
        """The same bits as integers if they were reals, and as reals if they were integers."""
        real = ir.FloatType() if self.bits == 32 else ir.DoubleType()
        scalar = ir.IntType(self.bits) if self.is_real else real
        return self.wrap(self.builder.bitcast(self.ir, self._typed(scalar)))

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """A vector of the given lanes. Those of `other` are numbered after this vector's."""
        order = ir.VectorType(INT32, len(lanes))([INT32(lane) for lane in lanes])
        return self.wrap(self.builder.shuffle_vector(self.ir, (other or self).ir, order))

    def broadcast(self, lanes: int) -> Value:
        vector = ir.VectorType(self.scalar, lanes)(ir.Undefined)
        return self.wrap(self.builder.insert_element(vector, self.ir, INT32(0))).shuffle(
            [0] * lanes
        )

    def first_lane(self) -> Value:
        return self.wrap(self.builder.extract_element(self.ir, INT32(0)))


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    template = chosen if isinstance(chosen, Value) else otherwise
    assert isinstance(template, Value)
    return template.wrap(
        template.builder.select(condition.ir, template.like(chosen).ir, template.like(otherwise).ir)
    )


def sum_each(vectors: Sequence[Value]) -> Value:
    """One vector whose lane n is the sum of `vectors[n]`. Their count is a power of two."""
    parts = list(vectors)
    run = parts[0].lanes  # how many neighbouring lanes hold pieces of the same sum
    while run > 1:
        pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
        lanes = range(parts[0].lanes * min(len(parts), 2))
        low = [lane for lane in lanes if lane % run < run // 2]
        high = [lane + run // 2 for lane in low]
        parts, run = [a.shuffle(low, b) + a.shuffle(high, b) for a, b in pairs], run // 2
    return parts[0]


class Address:
    """A place in memory, in the code being compiled."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value) -> None:
        self.builder, self.ir = builder, pointer
        self.scalar: ir.Type = pointer.type.pointee
        self.size = _bits(self.scalar) // 8
        self.lanes = VECTOR_BYTES // self.size

    def __add__(self, offset: Value | int) -> Address:
        index = offset.ir if isinstance(offset, Value) else INT64(offset)
        return Address(self.builder, self.builder.gep(self.ir, [index]))

    def read(self) -> Value:
        return Value(self.builder, self.builder.load(self.ir))

    def write(self, value: Value) -> None:
        self.builder.store(value.ir, self.ir)

    def load(self, lanes: int, active: Value | None = None) -> Value:
        """A vector. If `active` is given, later lanes are zero and are not read."""
        vector = ir.VectorType(self.scalar, lanes)
        pointer = self.builder.bitcast(self.ir, vector.as_pointer())
        if active is None:
            return Value(self.builder, self.builder.load(pointer, align=self.size))
        arguments = pointer, INT32(self.size), _mask_of_first(active, lanes), vector(None)
        name = f"masked.load.{_suffix(vector)}.p0"
        return Value(self.builder, _call(self.builder, name, vector, *arguments))

    def store(self, value: Value, active: Value | None = None) -> None:
        pointer = self.builder.bitcast(self.ir, value.ir.type.as_pointer())
        if active is None:
            self.builder.store(value.ir, pointer, align=self.size)
        else:
            arguments = value.ir, pointer, INT32(self.size), _mask_of_first(active, value.lanes)
            _call(
                self.builder, f"masked.store.{_suffix(value.ir.type)}.p0", ir.VoidType(), *arguments
            )

    def prefetch(self) -> None:
        byte = self.builder.bitcast(self.ir, ir.IntType(8).as_pointer())
        _call(self.builder, "prefetch.p0", ir.VoidType(), byte, INT32(0), INT32(3), INT32(1))


def variable(initial: Value) -> Address:
    """A mutable variable, such as a loop's running sum. LLVM keeps it in a register."""
    place = Address(initial.builder, allocate_on_stack(initial.builder, initial.ir.type))
    place.write(initial)
    return place


def spans(
    total: Value, sizes: Sequence[int], rest: bool = False
) -> Iterator[tuple[Value, int, Any]]:
    """Loop over `range(total)` in spans of each size in turn, as many as fit of each.

    Yields (start, size, None) once per size; what the caller emits is that loop's body.
    With `rest`, what is left over comes last, as (start, the smallest size, how many).
    """
    builder, position = total.builder, variable(total.like(0))
    for size in sizes:
        with _while(builder, lambda size=size: position.read() + size <= total):  # type: ignore[misc]
            start = position.read()
            yield start, size, None
            position.write(start + size)
    if rest:
        start = position.read()
        with builder.if_then((start < total).ir):
            yield start, sizes[-1], total - start


@contextmanager
def _while(builder: ir.IRBuilder, condition: Callable[[], Value]) -> Iterator[None]:
    test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().ir, body, end)
    builder.position_at_end(body)
    yield
    # These loops are unrolled by hand; more would only slow compiling and the shortest runs.
    module = builder.module
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
    builder.branch(test).set_metadata("llvm.loop", loop)
    builder.position_at_end(end)


def _mask_of_first(count: Value, lanes: int) -> ir.Value:
    numbers = count.wrap(ir.VectorType(INT32, lanes)([INT32(lane) for lane in range(lanes)]))
    return (numbers < count.wrap(count.builder.trunc(count.ir, INT32)).broadcast(lanes)).ir


def _suffix(real: ir.Type) -> str:
    if isinstance(real, ir.VectorType):
        return f"v{real.count}f{_bits(real.element)}"
    return f"f{_bits(real)}"


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = declare_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments)

"""Vector instructions, written as Python arithmetic.

Numba leaves short loops and `exp` scalar. So the innermost loops are functions of `Value`s,
run once at compile time: each operator emits one LLVM instruction.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Union

import numba
from llvmlite import binding, ir

from backpass.engine.machine.internals import declare_function

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTERS = 16 if binding.get_process_triple().startswith("x86") and VECTOR_BYTES < 64 else 32
HAS_MASKS = VECTOR_BYTES == 64  # elsewhere a masked load or store can cost ten ordinary ones

INT32, INT64 = ir.IntType(32), ir.IntType(64)
Operand = Union["Value", float]


def _bits(scalar: ir.Type) -> int:
    return int(getattr(scalar, "width", 32 if isinstance(scalar, ir.FloatType) else 64))


_FOLDED: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and_": operator.and_,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, "==": operator.eq,
}  # fmt: skip


def _fold(name: str, left: ir.Value, right: ir.Value) -> int | None:
    """The result, if both operands are integers that are known while compiling."""
    a, b = _known(left), _known(right)
    return None if a is None or b is None or name not in _FOLDED else int(_FOLDED[name](a, b))


def _known(value: ir.Value) -> int | None:
    is_number = isinstance(value, ir.Constant) and isinstance(value.type, ir.IntType)
    return int(value.constant) if is_number else None


def _operator(real: str, integer: str, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        operands = [self.ir, self.like(other).ir]
        if swap:
            operands.reverse()
        if (result := _fold(integer, *operands)) is not None:
            return self.like(result)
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
        if (result := _fold(symbol, self.ir, self.like(other).ir)) is not None:
            return self.wrap(ir.IntType(1)(result))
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
        self.known = _known(value)  # an integer's value, if the code is for one shape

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

    def first(self, active: Value | None) -> Value:
        """The same vector with zeros after its `active` lanes."""
        if active is None:
            return self
        return where(self.wrap(_mask_of_first(active, self.lanes)), self, 0)

    def first_lane(self) -> Value:
        return self.wrap(self.builder.extract_element(self.ir, INT32(0)))


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    template = chosen if isinstance(chosen, Value) else otherwise
    assert isinstance(template, Value)
    if condition.known is not None:
        return template.like(chosen if condition.known else otherwise)
    return template.wrap(
        template.builder.select(condition.ir, template.like(chosen).ir, template.like(otherwise).ir)
    )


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

    def __getitem__(self, index: Value | int) -> Value:
        value = (self + index).read()
        return value.widened() if self.scalar == INT32 else value

    def __setitem__(self, index: Value | int, value: Value) -> None:
        (self + index).write(value.to(self.scalar))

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
        """Write a vector, or only its `active` lanes: without masks, fewer than all."""
        pointer = self.builder.bitcast(self.ir, value.ir.type.as_pointer())
        if active is None or active.known == value.lanes:
            self.builder.store(value.ir, pointer, align=self.size)
        elif HAS_MASKS and active.known is None:
            arguments = value.ir, pointer, INT32(self.size), _mask_of_first(active, value.lanes)
            _call(
                self.builder, f"masked.store.{_suffix(value.ir.type)}.p0", ir.VoidType(), *arguments
            )
        elif half := value.lanes // 2:  # a piece for each binary digit of the count
            low, high = value.shuffle(range(half)), value.shuffle(range(half, 2 * half))
            for _ in when((active & half) > 0):
                self.store(low)
            rest = where((active & half) > 0, high, low)
            (self + (active & half)).store(rest, active & (half - 1))

    def in_register(self) -> Address:
        """The same address, but LLVM no longer knows how to work it out from another."""
        shape = ir.FunctionType(self.ir.type, [self.ir.type])
        return Address(self.builder, self.builder.asm(shape, "", "=r,0", [self.ir], False))

    def prefetch(self) -> None:
        byte = self.builder.bitcast(self.ir, ir.IntType(8).as_pointer())
        _call(self.builder, "prefetch.p0", ir.VoidType(), byte, INT32(0), INT32(3), INT32(1))


def when(condition: Value) -> Iterator[None]:
    """`for _ in when(condition)` is an `if`. It emits nothing for a case known to be false."""
    if condition.known is None:
        with condition.builder.if_then(condition.ir):
            yield
    elif condition.known:
        yield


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

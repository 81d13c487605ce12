"""Loops and their variables, in the code being compiled."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from backpass.engine.machine.internals import allocate_on_stack
from backpass.engine.machine.vectors import Address, Value, when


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
    A known total gets only the loops that it needs.
    """
    done = total.like(0)
    for size in sizes:
        left = (total - done).known
        if left is None or left >= 2 * size:
            position = variable(done)
            with _while(total.builder, lambda: position.read() + size <= total):  # noqa: B023
                start = position.read()
                yield start, size, None
                position.write(start + size)
        elif left >= size:
            yield done, size, None
        done = position.read() if left is None else done + left // size * size
    if rest:
        for _ in when(done < total):
            yield done, sizes[-1], total - done


@contextmanager
def _while(builder: ir.IRBuilder, condition: Callable[[], Value]) -> Iterator[None]:
    test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().ir, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(end)

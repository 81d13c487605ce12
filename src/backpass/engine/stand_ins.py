"""Shards to run the passes on in Python, which emits their code for one case.

A stand-in has a real shard's sizes as plain numbers. Its arrays are in registers or in memory.
"""

import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, get_type_hints

from llvmlite import ir

from backpass.engine import tiles
from backpass.engine.architecture import Architecture
from backpass.engine.machine.memory import Integers, Reals, Struct
from backpass.engine.machine.registers import Place, Registers
from backpass.engine.machine.vectors import INT32, INT64, Address, Value, when
from backpass.engine.state import Goal, Layer, Patterns, StridedArray
from backpass.engine.workspace import Workspace

ARRAYS = "X", "T", "sample_weight"
_REAL = {4: ir.FloatType(), 8: ir.DoubleType()}


class Case(NamedTuple):
    """All that the code is specialised for."""

    architecture: Architecture
    batch: int
    loss: tuple[int, int]  # its code, and the address of a user's
    in_place: bool
    shuffled: bool
    is_other: tuple[bool, ...]  # for X, T and any sample weights
    contiguous: tuple[bool, ...]  # whether their rows are

    @property
    def products(self) -> int:
        """The multiplications in a pass."""
        return self.architecture.size * self.batch


class Fields:
    """A struct that the generated code reads and writes as it runs."""

    def __init__(self, layout: type[Struct], address: Value) -> None:
        self._layout, self._address = layout, address

    def at(self, name: str, scalar: ir.Type = INT64) -> Address:
        offset: int = getattr(self._layout, name).offset
        return (self._address + offset).as_address(scalar)

    def __getitem__(self, name: str) -> Value:
        return self.at(name).read()


def in_registers(
    space: Workspace, case: Case, running: Fields, start: Value, registers: Registers
) -> Any:
    """A shard that holds the batch at `start`, and that still needs its weights."""

    def copy(struct: Struct) -> Any:
        return _copy(struct, lambda name, _: Place(registers, getattr(struct, name) or 0))

    shard = _arranged(copy(space.shards[0]), list(map(copy, space.layers[0])), case, running)
    for layer in shard.layers:
        units, batch = range(layer.units), range(case.batch)
        used = {j * layer.unit_step + p * layer.pattern_step for j in units for p in batch}
        for n in set(range(layer.size)) - used:
            layer.y[n] = layer.net[n] = None
    tiles.mark_padding(shard)

    patterns, rows = shard.patterns, [start + p for p in range(case.batch)]
    rows = [patterns.order[row] for row in rows] if case.shuffled else rows
    inputs, out = shard.layers[0], shard.layers[-1]
    targets = [(inputs, inputs.y), (out, shard.targets), (out, shard.sample_weight)]
    for name, is_other, (layer, place) in zip(ARRAYS, case.is_other, targets, strict=False):
        array = getattr(patterns, name)
        values = array.other_values if is_other else array.values
        for (p, row), j in itertools.product(enumerate(rows), range(layer.units)):
            value = values[row * array.row_step + array.column_step * j]
            place[j * layer.unit_step + p * layer.pattern_step] = value
    for p in range(case.batch):
        shard.ones[p] = 1.0
    return shard


def in_memory(space: Workspace, case: Case, running: Fields, start: Any) -> Any:
    """A shard that holds the batch in the running one's tile, which must be arranged for it."""
    real, addresses = _REAL[space.dtype.itemsize], running["layers"].as_address(INT64)

    def copy(struct: Struct, own: Fields) -> Any:
        return _copy(struct, lambda name, of: own[name].as_address(real if of is Reals else INT64))

    layers = [copy(layer, Fields(Layer, addresses[n])) for n, layer in enumerate(space.layers[0])]
    shard = _arranged(copy(space.shards[0], running), layers, case, running)
    for _ in when(running["loaded_start"].equals(start).equals(0)):
        tiles.fetch(shard, start)
        running.at("loaded_start").write(start.like(shard.loaded_start))
    return shard


def _copy(struct: Struct, array: Callable[[str, type], Any]) -> Any:
    """A struct's numbers, with `array(name, annotation)` for each of its arrays."""
    hints = get_type_hints(type(struct)).items()
    arrays = {name: array(name, of) for name, of in hints if of in (Reals, Integers)}
    return SimpleNamespace({name: getattr(struct, name) for name, _ in hints} | arrays)


def _arranged(shard: Any, layers: list[Any], case: Case, running: Fields) -> Any:
    shard.layers, shard.patterns = layers, _patterns(case, Fields(Patterns, running["patterns"]))
    shard.goal, shard.overwrite = Goal.GRADIENT, not case.in_place
    shard.delta_scale = running.at("delta_scale", ir.DoubleType()).read()
    tiles.arrange(shard, case.batch)
    return shard


def _patterns(case: Case, running: Fields) -> Any:
    itemsize = case.architecture.dtype.itemsize
    patterns = SimpleNamespace(shuffled=case.shuffled, weighted=len(case.is_other) == len(ARRAYS))
    patterns.order = running["order"].as_address(INT32)
    for name, is_other, contiguous in zip(ARRAYS, case.is_other, case.contiguous, strict=False):
        own = Fields(StridedArray, running[name])
        array = SimpleNamespace(
            values=own["values"].as_address(_REAL[itemsize]),
            other_values=own["values"].as_address(_REAL[8 if itemsize == 4 else 4]),
            is_other=is_other,
            row_step=own["row_step"],
            column_step=1 if contiguous else own["column_step"],
        )
        setattr(patterns, name, array)
    return patterns

"""A model's inputs in fixed point: their scales, and each feature as C and as numbers."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backpass.common.checks import Floats
from backpass.export.fixed import INT16, INT32, ONE, ROOM, Arithmetic, Ints, Signals, decimals
from backpass.export.trial_rows import extent
from backpass.model import blocks
from backpass.model.encoding import Encoding
from backpass.model.inputs import CategoryInput, Input, NumberInput

MISSING = -INT32 - 1
FLAG = 2**14  # stands for 1 in a flag or a one-hot feature
MARGIN = 0.5  # how far a straight feature goes on past the training range, in widths of that range


class Reading(NamedTuple):
    """How the caller gives an input: as round(value × 10 ** decimals), or as a level's place."""

    decimals: int
    centre: int  # stands in for a missing value. For a category it is that value's level, or −1
    low: int  # of the familiar values
    high: int
    gaps: tuple[int, ...] = (MISSING,)
    sentinels: tuple[int, ...] = ()

    def whole(self, values: Floats | float) -> Ints:
        scaled = np.rint(np.multiply(values, 10.0**self.decimals)).clip(-INT32, INT32)
        return np.where(np.isnan(scaled), MISSING, scaled).astype(np.int64)


class Feature(NamedTuple):
    """One of the template's formulas with its constants, and its results on the trial rows."""

    column: int
    formula: str
    constants: tuple[int, ...]
    values: Ints
    gain: float = 1 / FLAG
    offset: float = 0.0
    bound: int = FLAG


def farthest(encoding: Encoding) -> float:
    """The largest argument of soft clipping, up to twice as far out as any value in training."""
    soft = [b.column for b in encoding.blocks if isinstance(b, blocks.Scale) and b.clipped]
    numbers = [each for n in soft if isinstance(each := encoding.inputs[n], NumberInput)]
    reaches = [abs(end - each.centre) / each.scale for each in numbers for end in extent(each)]
    return 2 * max(reaches, default=0) / blocks.CLIP


def reading(encoding: Encoding, n: int) -> Reading:
    each = encoding.inputs[n]
    if isinstance(each, CategoryInput):
        return Reading(0, each.position(""), 0, len(each.levels) - 1)
    low, high = extent(each)
    bends = [b for b in encoding.blocks if isinstance(b, blocks.Piecewise) and b.column == n]
    detail = each.scale * min([1.0, *(8 * np.diff(block.knots).min() for block in bends)])
    largest = max(abs(low), abs(high)) + MARGIN * (high - low)
    # Values of one sign, such as Unix times, can be subtracted even if they fill all 32 bits.
    room = INT32 - 1 if high - low < min(abs(low), abs(high)) / 4 else ROOM
    scale = Reading(decimals(detail, max([largest, *map(abs, each.sentinels)]), room), 0, 0, 0)

    def whole(*values: float) -> tuple[int, ...]:
        return tuple(v for v in scale.whole(np.array(values)).tolist() if abs(v) < INT32)

    centre, lowest, highest = whole(each.centre, low, high)
    gaps = (MISSING, *whole(*each.missing))
    return Reading(scale.decimals, centre, lowest, highest, gaps, whole(*each.sentinels))


def features(
    encoding: Encoding, readings: list[Reading], rows: Ints, arithmetic: Arithmetic
) -> list[Feature]:
    found: list[Feature] = []
    for block in encoding.blocks:
        assert isinstance(block, blocks.Block)
        n = block.column
        found += _features(block, encoding.inputs[n], readings[n], rows[:, n], arithmetic)
    return found


def signals(found: list[Feature]) -> Signals:
    gain, offset, bound = np.array([(f.gain, f.offset, f.bound) for f in found]).T
    return Signals(np.column_stack([f.values for f in found]), gain, offset, bound)


def _features(
    block: blocks.Block, each: Input, read: Reading, given: Ints, arithmetic: Arithmetic
) -> Iterator[Feature]:
    n, unit = block.column, each.scale * 10.0**read.decimals
    v = np.where(np.isin(given, read.gaps + read.sentinels), read.centre, given)

    def at(z: float) -> int:
        middle = read.centre if max(-read.low, read.high) > ROOM / 2 else 0
        return int(read.whole(each.centre + z * each.scale).clip(middle - ROOM, middle + ROOM))

    if isinstance(block, blocks.Gap):
        yield Feature(n, "gap", (), FLAG * np.isin(given, read.gaps))
    elif isinstance(block, blocks.Flag):
        for value in map(int, map(read.whole, block.values)):
            yield Feature(n, "flag", (value,), FLAG * (given == value))
    elif isinstance(block, blocks.Category):
        unseen = (v < 0) | (v > read.high)
        for level, share in enumerate(round(FLAG * share) for share in block.shares):
            yield Feature(n, "level", (level, share), np.where(unseen, share, FLAG * (v == level)))
    elif isinstance(block, blocks.Piecewise):
        for low, high in itertools.pairwise(map(at, block.knots)):
            yield _ramp(n, v, low, max(high, low + 1), low, max(high - low, 1))
    elif isinstance(block, blocks.Scale) and block.clipped:
        # The curve's argument is the distance from the centre × factor / 2 ** 16 × 2 ** −shift.
        mantissa, exponent = np.frexp(ONE / (blocks.CLIP * unit))
        factor, shift = min(round(mantissa * 2**16), 2**16 - 1), int(np.clip(-exponent, -15, 31))
        far = np.abs(v - read.centre)
        far = far >> shift if shift >= 0 else np.minimum(far, INT32 >> -shift) << -shift
        y = np.sign(v - read.centre) * arithmetic.curve("clip", far * factor + 2**15 >> 16)
        yield Feature(n, "soft", (read.centre, factor, shift), y, blocks.CLIP / ONE, 0, INT16)
    else:
        reach = block.reach if isinstance(block, blocks.Line) else blocks.FARTHEST
        margin = max(int(MARGIN * (read.high - read.low)), 1)
        low, high = max(read.low - margin, at(-reach)), min(read.high + margin, at(reach))
        yield _ramp(n, v, low, high, each.centre * 10.0**read.decimals, unit)


def _ramp(n: int, v: Ints, low: int, high: int, zero: float, unit: float) -> Feature:
    """(v − zero) / unit, with v held between low and high. A shift makes it fill 16 bits."""
    middle = low + (high - low) // 2
    shift = max((high - middle).bit_length(), 1) - 15

    def shifted(u: Ints) -> Ints:
        return u >> shift if shift >= 0 else u << -shift

    lost = (2.0 ** max(shift, 0) - 1) / 2  # on average, in the bits that are shifted out
    bound = int(shifted(np.array(high - middle))) + 1
    x, offset = shifted(v.clip(low, high) - middle), (middle + lost - zero) / unit
    return Feature(n, "ramp", (low, high, shift), x, 2.0**shift / unit, offset, bound)

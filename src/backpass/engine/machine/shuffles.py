"""Moving numbers between the lanes of vectors, by the shuffles that are quick everywhere."""

from collections.abc import Sequence

from backpass.engine.machine.vectors import Value

BLOCK_BYTES = 16  # shuffles within such a block of a vector are the quickest


def joined(vectors: Sequence[Value]) -> Value:
    """The vectors end to end. Their count is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    low, high = joined(vectors[: len(vectors) // 2]), joined(vectors[len(vectors) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def distances(lanes: int, bits: int) -> list[int]:
    """How far apart the lanes are that each step of `sum_each` adds. Blocks are crossed last."""
    steps = [1 << n for n in range(lanes.bit_length() - 1)]
    return [2, 1, *steps[2:]] if bits == 32 else steps


def sum_each(vectors: Sequence[Value]) -> Value:
    """One vector whose lane n is the sum of `vectors[n]`. Their count is a power of two."""
    parts, lanes = list(vectors), vectors[0].lanes
    for step in range(lanes.bit_length() - 1):
        side = 1 << step  # lanes with this bit get b's partial sums, and the others get a's
        low = [n + lanes * bool(n & side) for n in range(lanes)]
        if side == 1 and parts[0].bits == 32:  # no one instruction swaps neighbours, so interleave
            low = interleaving(lanes, 32)
            high = [n + 2 for n in low]
        else:
            high = [n ^ side for n in low]
        pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
        parts = [a.shuffle(low, b) + a.shuffle(high, b) for a, b in pairs]
    return parts[0]


def interleaving(lanes: int, bits: int) -> list[int]:
    """The shuffle that takes turns between two vectors, over the lower half of each block."""
    block = 8 * BLOCK_BYTES // bits
    return [(n & -block) + n % block // 2 + n % 2 * lanes for n in range(lanes)]

"""The names of the units and weights of a network with one hidden layer, as the book has them."""

from collections.abc import Sequence


def output_names(outputs: int) -> list[str]:
    return ["z"] if outputs == 1 else [f"z{k + 1}" for k in range(outputs)]


def unit_names(sizes: Sequence[int]) -> tuple[list[str], list[str], list[str]]:
    """Of the inputs, the hidden units and the outputs."""
    inputs, hidden, outputs = sizes
    xs, ys = [f"x{i + 1}" for i in range(inputs)], [f"y{j + 1}" for j in range(hidden)]
    return xs, ys, output_names(outputs)


def weight_names(sizes: Sequence[int]) -> list[str]:
    """In the order of `Network.weights`: every W, row by row, and then every b."""
    xs, ys, zs = unit_names(sizes)
    names = [f"w({y}←{x})" for y in ys for x in xs] + [f"w({z}←{y})" for z in zs for y in ys]
    return names + [f"b({unit})" for unit in ys + zs]

"""Names, cut and wrapped to fit a figure. Widths count ordinary Latin letters, in any script."""

import math
import textwrap
from collections.abc import Sequence

from backpass.common.names import shortened, shortened_together
from backpass.figures.fonts import width

SHORTEST = 6  # letters


def fitted(
    names: Sequence[str], room: float, lines: int = 1, among: Sequence[str] = ()
) -> list[str]:
    """Labels of at most so many lines, each `room` wide. Different names stay different."""
    names = [str(name) for name in names]
    most = int(lines * room)
    while True:
        labels = [_wrapped(label, room, lines) for label in _cut(names, most, among)]
        if most <= SHORTEST or all(width(label) <= room for label in labels):
            # Wrapping drops spaces, which may be all that tells two names apart.
            return labels if len({*labels}) == len({*names}) else fitted(names, room, 1, among)
        most -= 1 + most // 16


def _cut(names: Sequence[str], most: int, among: Sequence[str]) -> list[str]:
    """Keep both ends if the last tells the names apart, since it often holds a unit or a number."""
    every = {*names, *among}
    cut = [shortened(name, most) for name in names]
    if len({name[-(most // 3) :] for name in every}) == len(every) and len({*cut}) == len({*names}):
        return cut
    return shortened_together(names, most, among)


def _wrapped(label: str, room: float, lines: int) -> str:
    """The label on at most so many lines, if that makes it narrow enough."""
    if lines == 1 or width(label) <= room:
        return label
    for letters in range(int(room), math.ceil(len(label) / lines) - 1, -1):
        parts = textwrap.wrap(label, letters)
        if len(parts) <= lines and width("\n".join(parts)) <= room:
            return "\n".join(parts)
    return label

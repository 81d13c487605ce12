"""Long names, cut to fit a label. A shortened name is only ever shown, and is never a key."""

import itertools
import re
from collections.abc import Sequence

_WORD = re.compile(r"\d+|[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
AROUND_A_FORK = 10  # characters to keep on either side, within the word


def shortened(name: str, most: int) -> str:
    """Fit a name on one line, by cutting out its middle: long names often differ at the end.

    Parameters
    ----------
    name : str
        Any text. Line breaks and other unprintable characters become spaces.
    most : int
        The greatest length to return, in characters.

    Returns
    -------
    str

    Examples
    --------
    >>> shortened("Length of the petal (mm)", 13)
    'Length…l (mm)'
    """
    name = _printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - (most + 1) // 2 :]}"


def shortened_together(names: Sequence[str], most: int, among: Sequence[str] = ()) -> list[str]:
    """Shorten names that are shown side by side. Each keeps the words that tell it from the rest.

    Different names always stay different, if need be by a number at the end. If the names are a few
    `among` many, they keep what tells them from those too.

    >>> shortened_together(["Two_Story_Finished_All_Ages", "Two_Story_Planned_All_Ages"], 16)
    ['Two_St…Finished…', 'Two_Sto…Planned…']
    """
    texts = {name: _printable(name) for name in names}
    labels = {name: name for name, text in texts.items() if text == name and len(name) <= most}
    for name in [name for name in texts if name not in labels]:
        label = cut = _cut(texts[name], [*texts.values(), *among], most)
        for number in itertools.count(2):
            if label not in labels.values():
                break
            label = f"{shortened(cut, most - len(str(number)) - 2)} #{number}"
        labels[name] = label
    return [labels[name] for name in names]


def _cut(name: str, others: Sequence[str], most: int) -> str:
    """Keep the words at which it parts from the others, the latest first, and then its start."""
    forks = {_fork(name, other) for other in others if other != name}
    telling = [n for fork in sorted(forks, reverse=True) for n in _word_at(name, fork)]
    if len(name) <= most or max(telling, default=0) < most // 2:
        return shortened(name, most)
    kept: set[int] = set()
    for n in [*telling, *range(most)]:
        if len(_with_gaps(name, kept | {n})) > most:
            break
        kept.add(n)
    return _with_gaps(name, kept)


def _fork(name: str, other: str) -> int:
    """The first place at which two names differ."""
    return sum(itertools.takewhile(bool, map(str.__eq__, name, other, strict=False)))


def _word_at(name: str, place: int) -> list[int]:
    """The places of a word's characters, from that place outwards."""
    place = min(place, len(name) - 1)
    spans = (word.span() for word in _WORD.finditer(name) if word.end() > place)
    start, end = next(spans, (place, place + 1))
    near = range(min(start, place), end)
    return sorted(
        (n for n in near if abs(n - place) <= AROUND_A_FORK), key=lambda n: abs(n - place)
    )


def _with_gaps(name: str, kept: set[int]) -> str:
    places = [-1, *sorted(kept), len(name)]
    return "".join(
        (name[before + 1 : n] if n - before <= 2 else "…") + name[n : n + 1]
        for before, n in itertools.pairwise(places)
    )


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name)

"""Letters that Matplotlib's own font lacks, such as Japanese ones.

An installed font draws them if one can. Otherwise a numbered stand-in takes the name's place.
"""

import contextlib
import copy
import re
from collections.abc import Iterator
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

LETTER = 0.55  # ems, on average
BOX = 1.15  # ems: the box that Matplotlib draws for a missing letter, which few letters exceed
NOTE = "[name 1] stands for a name that no installed font can draw.\nAn SVG of this figure has it."
_UNREADABLE = (OSError, RuntimeError, ValueError)  # a font file that is gone, damaged or a bitmap


def _font(properties: FontProperties) -> FT2Font:
    return font_manager.get_font(font_manager.findfont(properties))


def width(text: str) -> float:
    """The widest line's width in ordinary letters. One from another font counts as a box."""
    return max(sum(map(_letter_width, line)) for line in text.split("\n")) / LETTER


@cache
def _letter_width(letter: str) -> float:
    """In ems."""
    font = _font(FontProperties())
    if not font.get_char_index(ord(letter)):
        return BOX
    font.set_size(100, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 2**16 / 100


def add_fallbacks(figure: Figure) -> set[str]:
    """Give each text the fonts that it needs, and return the letters that no font has."""
    lacking = {}
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            own = _font(text.get_fontproperties())
            shown = filter(str.isprintable, text.get_text())
            lacking[text] = {letter for letter in shown if not own.get_char_index(ord(letter))}
    families, missing = _families_for(frozenset().union(*lacking.values()))
    for text, letters in lacking.items():
        if letters:
            text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *families])])
    return set(missing)


@cache
def _families_for(letters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Font families that have these letters between them, and the letters that are left."""
    families, installed = [], _installed()
    while letters and (entry := next(installed, None)):
        with contextlib.suppress(*_UNREADABLE):
            font = font_manager.get_font(entry.fname)
            if found := {letter for letter in letters if font.get_char_index(ord(letter))}:
                families.append(entry.name)
                letters -= found
    return families, letters


def _installed() -> Iterator[FontEntry]:
    """Upright fonts, those most like Matplotlib's own first."""
    manager = font_manager.fontManager
    # Matplotlib lists the fonts only once, so it misses any that were installed since.
    for path in sorted({*font_manager.findSystemFonts()} - {f.fname for f in manager.ttflist}):
        with contextlib.suppress(*_UNREADABLE):
            manager.addfont(path)

    def unlikeness(font: FontEntry) -> tuple[bool, bool, bool, str]:
        return font.weight != 400, "Sans" not in font.name, "Mono" in font.name, font.fname

    for font in sorted(manager.ttflist, key=unlikeness):
        if font.style == "normal" and not font.name.startswith("Last Resort"):  # it has only boxes
            yield font


def with_stand_ins(figure: Figure, missing: set[str]) -> Figure:
    """A copy in which [name 1], [name 2] and so on replace what would be rows of boxes."""
    figure, numbers = copy.deepcopy(figure), dict[str, int]()
    letter = f"[{re.escape(''.join(missing))}]"

    def stand_in(name: re.Match[str]) -> str:
        return f"[name {numbers.setdefault(name[0], len(numbers) + 1)}]"

    def legible(text: str) -> str:
        return re.sub(f"{letter}(.*{letter})?…?", stand_in, text, flags=re.DOTALL)

    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):  # ticks take their text anew at each drawing
            names = [label.get_text() for label in axis.get_ticklabels()]
            if missing & {*"".join(names)}:
                axis.set_ticklabels([legible(name) for name in names])
    for text in figure.findobj(Text):
        text.set_text(legible(text.get_text()))
    figure.supxlabel(f"{figure.get_supxlabel()}\n{NOTE}".strip(), fontsize=7.5, weight="normal")
    return figure

"""Installed fonts for the characters that Matplotlib's own font lacks, such as Japanese ones."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


def add_fallbacks(figure: Figure) -> None:
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        missing = [c for c in text.get_text() if c.isprintable() and not own.get_char_index(ord(c))]
        families = [family for family in map(_family_with, missing) if family]
        text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *families])])


@cache
def _family_with(letter: str) -> str | None:
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        # Last Resort has every character, but only as a box.
        if font.style != "normal" or font.name.startswith("Last Resort"):
            continue
        try:
            if font_manager.get_font(font.fname).get_char_index(ord(letter)):
                return font.name
        except (OSError, RuntimeError):  # removed or damaged since Matplotlib listed it
            continue
    return None

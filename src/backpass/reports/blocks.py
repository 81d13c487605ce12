"""The parts of a report, as plain text. A page shows them all; a terminal shows the words."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Caution:
    """A paragraph that stands out."""

    text: str


@dataclass(frozen=True)
class Command:
    """Text to copy into a shell."""

    text: str


@dataclass(frozen=True)
class TextTable:
    """The first column names the rows."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: bool = False  # its cells are sentences, not numbers


@dataclass(frozen=True)
class Picture:
    caption: str
    svg: bytes
    half: bool = False  # two such stand side by side


Block = str | Heading | Caution | Command | TextTable | Picture  # a string is a paragraph

"""Results go to stdout and messages to stderr. Text is never read as markup or control codes."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

import rich.box
import rich.console
import rich.table
import rich.text

from backpass.reports.blocks import Block, Caution, Heading, TextTable

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SPELLINGS = {"η": "eta", "θ": "theta", "Δ": "d", "∇": "grad ", "‖": "|", "−": "-", "·": "*"}
_SPELLINGS |= {"α": "alpha", "–": "-", "δ": "delta", "Σ": "sum", "←": "<-", "′": "'"}
_SPELLINGS |= {"½": "1/2", "²": "^2", "…": "..."}
WIDEST = 100


def tell(message: str) -> None:
    print(_printable(message), file=sys.stderr)


def show(blocks: Iterable[Block]) -> None:
    """Print headings, paragraphs and tables. Pictures are for pages only."""
    console = rich.console.Console()
    console.width = min(console.width, WIDEST)
    with console.capture() as captured:
        for block in blocks:
            match block:
                case Heading():
                    console.print(_text(block.text, "bold underline"), end="\n\n")
                case Caution():
                    console.print(_text(block.text, "yellow"), end="\n\n")
                case TextTable():
                    console.print(_text(block.caption, "italic"), _table(block), "")
                case str():
                    console.print(_text(block), end="\n\n")
    sys.stdout.write(re.sub(r" +\n", "\n", captured.get()))
    sys.stdout.flush()


def show_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def announcing_compilation() -> AbstractContextManager[None]:
    from backpass.engine.machine.jit import on_first_compile

    return on_first_compile(lambda: tell("Compiling for this machine. This happens only once..."))


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], object]]:
    """Gives a function to call with the share done. A terminal shows a bar if work lasts."""
    from tqdm import tqdm

    look = {"bar_format": "{l_bar}{bar}| {elapsed}, {remaining} left", "ncols": 60}
    with tqdm(desc=label, total=1000, disable=None, leave=False, delay=1, **look) as bar:
        yield lambda done: bar.update(max(int(1000 * done) - bar.n, 0))


def _table(table: TextTable) -> rich.table.Table:
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    for n, name in enumerate(table.header):
        side: Literal["left", "right"] = "right" if n and not table.prose else "left"
        drawn.add_column(_text(name), justify=side, overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_text, row))
    return drawn


def _text(text: str, style: str = "") -> rich.text.Text:
    return rich.text.Text(_printable(text), style)


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(str.maketrans(_SPELLINGS))
    return _CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding)

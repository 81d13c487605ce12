"""`backpass play`."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backpass.cli.reading import Assume, Encoding, Missing, Sheet, hints
from backpass.common.errors import InputError

EXAMPLES = """\b
Examples:
  backpass play
  backpass play penguins.csv
  backpass play --port 8000 --no-browser
"""


def play(
    table: Annotated[
        Path | None, Argument(metavar="[TABLE]", help="A table to open.  [default: the lab's XOR]")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="[default: 5006, or a free one]")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
    sheet: Sheet = "",
    assume: Assume = None,
    encoding: Encoding = "",
    missing: Missing = None,
) -> None:
    """Watch a network learn, on a live page that is served to this computer only."""
    if not find_spec("bokeh"):
        raise InputError(
            'the playground needs the extra [play]. In a clone of backpass: pip install ".[play]"'
        )
    import asyncio
    import contextlib
    import threading
    import webbrowser

    from backpass.cli import terminal
    from backpass.playground import server, uploads

    def ready(url: str) -> None:
        print(f"The playground is at {url} (Ctrl-C stops it)", flush=True)
        if browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    given = None
    if table:
        # Standard input can be read only once, and a choice on the page reads the table again.
        source = sys.stdin.buffer.read() if str(table) == "-" else table
        name = "standard input" if str(table) == "-" else table.name
        given = uploads.read(
            uploads.Upload(name, source, hints([], sheet, assume, encoding, missing))
        )
        if given.error:
            raise given.error
    sockets = server.listen(port)
    with terminal.announcing_compilation():
        server.warm_up()
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(server.serve(sockets, given, ready))

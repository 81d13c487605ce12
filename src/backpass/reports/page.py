"""One self-contained HTML page, for the screen and for print."""

import base64
from collections.abc import Iterable

import jinja2

from backpass import __version__
from backpass.reports.blocks import Block

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("backpass.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["base64"] = lambda content: base64.b64encode(content).decode()
_TEMPLATES.filters["kind"] = lambda block: type(block).__name__


def render_page(title: str, blocks: Iterable[Block]) -> str:
    template = _TEMPLATES.get_template("page.html")
    return template.render(title=title, blocks=blocks, version=__version__)

"""A folder of a report's files."""

from collections.abc import Sequence
from pathlib import Path

from backpass import figures
from backpass.common import files
from backpass.reports.blocks import Picture


class Folder:
    """Writes files by name, but never over one of the user's `inputs`."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self._path, self._inputs = path, inputs

    def write(self, name: str, content: bytes | str) -> Path:
        path = self._path / name
        while files.is_among(path, self._inputs):
            path = path.with_stem(f"{path.stem}-new")
        files.write_atomically(path, content)
        return path

    def picture(self, name: str, figure: figures.Figure, caption: str) -> Picture:
        """Save a figure as PNG and SVG, and return it as a block for the page."""
        self.write(f"{name}.png", figures.render(figure, "png"))
        self.write(f"{name}.svg", svg := figures.render(figure, "svg"))
        return Picture(caption, svg, half=figure.get_figwidth() <= figures.HALF[0])

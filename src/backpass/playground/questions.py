"""The widgets that ask how to read a file."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bokeh.layouts import row
from bokeh.models import Select

from backpass.playground.controls import COMPACT
from backpass.playground.uploads import Upload


class Questions:
    """`on_answer` gets the upload with the user's new answer in it."""

    def __init__(self, on_answer: Callable[[Upload], None]) -> None:
        self._on_answer = on_answer
        self._upload: Upload | None = None
        self.root = row(self._box(0), name="questions", sizing_mode="stretch_width", visible=False)
        self.root.styles = {"flex-wrap": "wrap"}

    def show(self, upload: Upload | None) -> None:
        self._upload = None  # so that the changes below are not taken for answers
        questions, boxes = upload.questions if upload else (), self.root.children
        # Boxes are kept and filled again, since a new one would not have the keyboard's focus.
        for position in range(len(boxes), len(questions)):
            boxes.append(self._box(position))
        for box, question in zip(boxes, questions, strict=False):
            options = [*question.answers.items()]
            box.update(title=question.title, options=options, value=question.answer)
        for position, box in enumerate(boxes):
            box.visible = position < len(questions)
        self.root.visible, self._upload = bool(questions), upload

    def _box(self, position: int) -> Any:
        box = Select(stylesheets=[COMPACT], margin=(0, 10, 6, 0), max_width=260)
        box.on_change("value", partial(self._answered, position))
        return box

    def _answered(self, position: int, attr: str, old: str, new: str) -> None:
        if self._upload and position < len(self._upload.questions):
            self._upload = self._upload.answered(position, new)
            self._on_answer(self._upload)

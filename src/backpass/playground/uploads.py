"""Reading a user's file, and the questions that the page asks in place of command-line flags."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from backpass.common.errors import InputError, OptionError
from backpass.common.names import shortened
from backpass.lab.dataset import Dataset
from backpass.playground.datasets import LoadedTable
from backpass.tables import workbooks
from backpass.tables.layout import Hints, Layout
from backpass.tables.reading import read_table

MOST_PROBLEMS = 3  # unreadable columns to tell of at a time
_ENCODINGS = {  # by Python's own name for each
    "utf-8": "Unicode (UTF-8)",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese, simplified",
    "cp950": "Chinese, traditional",
    "cp949": "Korean",
}


class Question(NamedTuple):
    option: str  # the field of `Hints` that the answer goes to
    title: str
    answers: dict[str, str]  # each one's label
    answer: str = ""


@dataclass(frozen=True, eq=False)
class Upload:
    """A file from the browser or the command line, and what has been asked about it."""

    name: str
    source: Path | bytes
    given: Hints = Hints()  # on the command line
    questions: tuple[Question, ...] = ()

    def answered(self, position: int, answer: str) -> Self:
        questions = list(self.questions)
        questions[position] = question = questions[position]._replace(answer=answer)
        if question.option in ("sheet", "encoding"):  # the other questions were about other cells
            questions = [question]
        return replace(self, questions=tuple(questions))

    @property
    def hints(self) -> Hints:
        def answers(option: str) -> list[str]:
            return [q.answer for q in self.questions if q.option == option and q.answer]

        return replace(
            self.given,
            sheet=next(iter(answers("sheet")), self.given.sheet),
            encoding=next(iter(answers("encoding")), self.given.encoding),
            assume=[*answers("assume"), *self.given.assume],
            missing=[*answers("missing"), *self.given.missing],
        )


class Reading(NamedTuple):
    """What came of reading a file. Without a table, `error` says why."""

    upload: Upload  # with the questions to show
    table: LoadedTable | None
    dataset: Dataset | None
    error: InputError | None
    notice: str  # what the page says, which names no flag


def read(upload: Upload) -> Reading:
    hints, sheets = upload.hints, workbooks.sheet_names(upload.source)
    layout = Layout([], sheet=hints.sheet, encoding=hints.encoding)
    table = dataset = failure = None
    problems: list[InputError] = []
    try:
        cells = read_table(upload.source, hints, upload.name)
        layout = cells.layout
        loaded = LoadedTable.of(cells, layout.sheet if len(sheets) > 1 else "")
        problems = loaded.problems[:MOST_PROBLEMS]
        table, dataset = loaded, loaded.first_choice()
    except InputError as error:
        failure = error

    lead = "" if failure else "A column is left out: "
    sentences = [f"{lead}{_cause(problem)}." for problem in problems]
    errors = [error for error in (failure, *problems) if isinstance(error, OptionError)]
    if failure:
        if not any(error.option == "assume" for error in errors):  # which says it better
            sentences.insert(0, f"{_cause(failure).removesuffix('.')}.")
        advice = [f"A column is left out: {problem}." for problem in problems]
        failure = InputError(" ".join([str(failure), *advice, layout.advice]).strip())
    questions = _questions(upload, layout, sheets, errors)
    if sentences and questions:
        sentences.append("Choose above how to read the file.")
    upload = replace(upload, questions=questions)
    return Reading(upload, table, dataset, failure, " ".join(sentences))


def _cause(error: InputError) -> str:
    return error.cause if isinstance(error, OptionError) else str(error)


def _questions(
    upload: Upload, layout: Layout, sheets: list[str], errors: list[OptionError]
) -> tuple[Question, ...]:
    """An earlier question stays, so that its answer can be changed."""
    earlier = [q for q in upload.questions if q.option in ("assume", "missing")]
    distinct: dict[tuple[str, ...], Question] = {}
    for question in [*earlier, *(_about_a_cell(error) for error in errors if error.values)]:
        distinct.setdefault(tuple(question.answers), question)
    undecodable = any(error.option == "encoding" for error in errors)
    return (*_about_the_file(upload, layout, sheets, undecodable), *distinct.values())


def _about_the_file(
    upload: Upload, layout: Layout, sheets: list[str], undecodable: bool
) -> Iterator[Question]:
    if len(sheets) > 1:
        yield _question("sheet", "Sheet", {name: name for name in sheets}, layout.sheet)
    asked = any(question.option == "encoding" for question in upload.questions)
    guessed = layout.encoding and layout.advice and not layout.encoding.lower().startswith("utf")
    if asked or guessed or undecodable:
        used = layout.encoding and codecs.lookup(layout.encoding).name
        yield _question("encoding", "Text encoding", _ENCODINGS, used)


def _about_a_cell(error: OptionError) -> Question:
    cell = shortened(error.cell, 24)
    if error.option == "missing":
        answers = {"": "leave its column out", error.cell: "a missing value"}
        return Question("missing", f"The text {cell!r}", answers)
    if "day-first" in error.values:
        answers = {"day-first": "day first", "month-first": "month first"}
        return _question("assume", f"Dates such as {cell}", answers, "")
    mark = "comma" if "," in cell else "point"
    answers = {
        value: f"the {mark} {'starts decimals' if value.endswith(mark) else 'groups thousands'}"
        for value in error.values
    }
    return _question("assume", f"Numbers such as {cell}", answers, "")


def _question(option: str, title: str, answers: dict[str, str], answer: str) -> Question:
    if answer not in answers:
        answers = {answer: answer or "(choose)"} | answers
    return Question(option, title, answers, answer)

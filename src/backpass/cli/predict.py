"""`backpass predict`."""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from backpass.cli.reading import Assume, Sheet, TableFile
from backpass.common.errors import InputError

if TYPE_CHECKING:
    from backpass.common.checks import Floats
    from backpass.model.targets import Target
    from backpass.tables.columns import Column
    from backpass.tables.reading import Table

EXAMPLES = """\b
Examples:
  backpass predict houses-price.model.json new-houses.csv
  backpass predict churn.json customers.xlsx --keep id,name --out risks.csv
  cat readings.csv | backpass predict probe.json - --keep-all
"""


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    table: TableFile,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="[default: standard output]")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B", help="Copy these columns to the output.")
    ] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Copy every column.")] = False,
    sheet: Sheet = "",
    assume: Assume = None,
) -> None:
    """Write CSV with a prediction for each row of a table, and each class's probability.

    Columns are matched by name, in any order. Those that the model does not use are ignored.
    """
    from concurrent.futures import ThreadPoolExecutor

    from backpass.cli import terminal
    from backpass.common import files
    from backpass.model import file
    from backpass.tables.layout import unique_names
    from backpass.tables.reading import read_parts
    from backpass.tables.writing import write_rows

    out = None if str(out) == "-" else out
    if out:
        files.check_output(out, [model, Path("/dev/stdin") if str(table) == "-" else table])
        if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".gz"):
            raise InputError(f"predictions are written as CSV; name the file {out.stem}.csv")
    saved = file.load(model)
    codes = saved.encoding.codes
    expected = [code.name for code in codes]
    parts = read_parts(table, expected=expected, sheet=sheet, assume=assume or ())
    rows, unfamiliar = 0, Counter[tuple[str, str]]()

    def answer(part: "Table", columns: list["Column"], first: bool) -> None:
        kept = part.names if keep_all else _kept(part, keep or [])
        answers = _answers(saved.target, saved.outputs(columns))
        header = [*unique_names([*answers, *kept])[len(answers) :], *answers]
        write_rows(output, [*map(part.text, kept), *answers.values()], header if first else ())

    with (
        terminal.announcing_compilation(),
        files.replacing(out) if out else nullcontext(sys.stdout.buffer) as output,
        ThreadPoolExecutor(1) as meanwhile,  # answers one part while the next is read
    ):
        pending = None
        for part in parts:
            columns = part.inputs(codes, saved.named)
            unfamiliar.update(saved.encoding.unfamiliar(columns))
            if pending:
                pending.result()
            if rows:
                pending = meanwhile.submit(answer, part, columns, False)
            else:
                answer(part, columns, True)
            rows += len(part)
        if pending:
            pending.result()
    for note in part.notes:
        terminal.tell(note)
    for (name, what), count in unfamiliar.items():
        terminal.tell(f"In {name!r}, {count:,} of {rows:,} cells held {what}.")
    if out:
        terminal.tell(f"Wrote {rows:,} prediction{'s' * (rows > 1)} to {out}.")


def _kept(table: "Table", lists: list[str]) -> list[str]:
    names = [name for listed in lists for name in table.listed(listed)]
    return [table.names[n] for n in dict.fromkeys(map(table.position, names))]


def _answers(target: "Target", outputs: "Floats") -> dict[str, Any]:
    from backpass.model.targets import Task
    from backpass.tables.writing import chosen

    if target.task == Task.CLASSIFICATION:
        labels = [str(label) for label in target.classes]
        chances = {f"probability_{label}": p for label, p in zip(labels, outputs.T, strict=True)}
        return {"prediction": chosen(labels, outputs.argmax(1)), **chances}
    if target.task == Task.MULTILABEL:
        return _numbered("prediction", (outputs > 0.5) * 1) | _numbered("probability", outputs)
    return _numbered("prediction", outputs)


def _numbered(name: str, values: Any) -> dict[str, Any]:
    if values.shape[1] == 1:
        return {name: values[:, 0]}
    return {f"{name}_{n}": column for n, column in enumerate(values.T, start=1)}

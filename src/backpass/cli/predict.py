"""`backpass predict`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from backpass.cli.deciding import Threshold, with_threshold
from backpass.cli.reading import Assume, Encoding, Missing, Sheet, TableFile, hints
from backpass.common.errors import InputError
from backpass.common.text import count

if TYPE_CHECKING:
    from backpass.common.checks import Floats
    from backpass.tables.columns import Column
    from backpass.tables.reading import Table

EXAMPLES = """\b
Examples:
  backpass predict houses-price.model.json new-houses.csv
  backpass predict churn.json customers.xlsx --keep id,name --out risks.csv
  backpass predict houses-price.model.json new-houses.csv --interval 0.9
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
    interval: Annotated[
        float | None,
        Option(metavar="P", help="Add lower and upper, which hold this share of outcomes."),
    ] = None,
    threshold: Threshold = None,
    sheet: Sheet = "",
    assume: Assume = None,
    encoding: Encoding = "",
    missing: Missing = None,
) -> None:
    """Write CSV with a prediction for each row of a table, and each class's probability.

    Columns are matched by name, in any order. Those that the model does not use are ignored.
    """
    from concurrent.futures import ThreadPoolExecutor

    from backpass.cli import terminal
    from backpass.common import files
    from backpass.evaluation.ranges import OutOfRange
    from backpass.model import file
    from backpass.tables.layout import unique_names
    from backpass.tables.reading import read_parts
    from backpass.tables.writing import write_rows

    out = None if str(out) == "-" else out
    if out:
        files.check_output(out, [model, Path("/dev/stdin") if str(table) == "-" else table])
        if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".gz"):
            raise InputError(f"predictions are written as CSV; name the file {out.stem}.csv")
    if interval is not None and not 0 < interval < 1:
        raise InputError(f"--interval takes a share between 0 and 1, such as 0.9; not {interval:g}")
    saved = with_threshold(file.load(model), threshold)
    if interval and saved.task.decision:
        raise InputError(f"--interval is for regression, and {saved.task.name!r} has classes")
    parts = read_parts(table, hints([], sheet, assume, encoding, missing, saved))
    rows, unfamiliar = 0, OutOfRange(saved.encoding)

    def answer(part: Table, columns: list[Column], first: bool) -> None:
        kept = part.names if keep_all else part.names_in(keep or [])
        answers = saved.task.columns(saved.outputs(columns))
        if interval:
            answers |= _bounds(saved.task.names, saved.interval(columns, interval))
        header = [*unique_names([*answers, *kept])[len(answers) :], *answers]
        write_rows(output, [*map(part.text, kept), *answers.values()], header if first else ())

    with (
        terminal.announcing_compilation(),
        files.replacing(out) if out else nullcontext(sys.stdout.buffer) as output,
        ThreadPoolExecutor(1) as pool,  # answers one part while the next is read
    ):
        pending = None
        for part in parts:
            columns = part.inputs(saved.encoding.inputs, saved.named)
            unfamiliar.add(columns)
            if pending:
                pending.result()
            if rows:
                pending = pool.submit(answer, part, columns, False)
            else:
                answer(part, columns, True)
            rows += len(part)
        if pending:
            pending.result()
    for note in [*part.notes, *unfamiliar.notes()]:
        terminal.tell(note)
    if out:
        terminal.tell(f"Wrote {count(rows, 'prediction')} to {out}.")


def _bounds(targets: tuple[str, ...], bounds: Floats) -> dict[str, Floats]:
    return {
        f"{end}_{name}" if len(targets) > 1 else end: bounds[:, n, side]
        for n, name in enumerate(targets)
        for side, end in enumerate(["lower", "upper"])
    }

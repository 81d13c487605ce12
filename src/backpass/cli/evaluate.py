"""`backpass evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backpass.cli.reading import Assume, Encoding, Missing, Sheet, TableFile, hints

EXAMPLES = """\b
Examples:
  backpass evaluate houses-price.model.json last-month.csv
  backpass evaluate model.json test.xlsx --target outcome --json
"""


def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    table: TableFile,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="The answers.  [default: as in training]"),
    ] = None,
    sheet: Sheet = "",
    assume: Assume = None,
    encoding: Encoding = "",
    missing: Missing = None,
    json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Score a saved model on a table that holds the right answers."""
    from backpass.cli import terminal
    from backpass.model import file
    from backpass.tables.reading import read_table

    trained = file.load(model)
    target = target or trained.task.name
    rows = read_table(table, hints([target], sheet, assume, encoding, missing, trained))

    from backpass.evaluation import saved  # scikit-learn is slow to load; mistakes go first

    with terminal.announcing_compilation():
        result = saved.evaluate(trained, rows, target)
    if json:
        terminal.show_json(result.record())
    else:
        terminal.show(result.blocks())

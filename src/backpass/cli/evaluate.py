"""`backpass evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backpass.cli.deciding import Threshold, with_threshold
from backpass.cli.reading import Assume, Encoding, Missing, Sheet, TableFile, Weight, hints

EXAMPLES = """\b
Examples:
  backpass evaluate houses-price.model.json last-month.csv
  backpass evaluate model.json test.xlsx --target outcome --json
"""


def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    table: TableFile,
    target: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="A,B", help="The answers.  [default: as in training]"),
    ] = None,
    weight: Weight = None,
    threshold: Threshold = None,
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

    trained = with_threshold(file.load(model), threshold)
    names = target or list(trained.task.names)
    rows = read_table(table, hints(names, sheet, assume, encoding, missing, trained))
    names = rows.names_in(target) if target else names

    from backpass.evaluation import saved  # scikit-learn is slow to load; mistakes go first

    with terminal.announcing_compilation():
        result = saved.evaluate(trained, rows, names, weight)
    if json:
        terminal.show_json(result.record())
    else:
        terminal.show(result.blocks())

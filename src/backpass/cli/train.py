"""`backpass train`."""

import contextlib
import re
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from backpass.cli.reading import Assume, Sheet, TableFile
from backpass.common.errors import InputError

EXAMPLES = """\b
Examples:
  backpass train houses.csv --target price
  backpass train churn.xlsx --target left --drop name,phone --report churn.html
  backpass train wine.data --target 1 --out wine.json --json
  backpass train probe.csv --target kelvin --hidden 10 --solver lm --members 1
"""

Task = StrEnum("Task", "classification regression")
Solver = StrEnum("Solver", "adam sgd rprop lbfgs lm bayesian")
Activation = StrEnum("Activation", "relu silu tanh logistic identity")
Loss = StrEnum("Loss", "squared absolute huber")
Names = list[str] | None


def train(
    context: Context,
    table: TableFile,
    target: Annotated[
        list[str],
        Option("--target", "-t", metavar="COLUMN", help="What to predict: a name or number."),
    ],
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="MODEL", help="[default: TABLE-COLUMN.model.json]"),
    ] = None,
    report: Annotated[Path | None, Option(metavar="PAGE", help="Write an HTML report.")] = None,
    json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
    task: Annotated[
        Task | None, Option(case_sensitive=False, help="[default: as the target suggests]")
    ] = None,
    columns: Annotated[Names, Option(metavar="A,B", help="Use exactly these inputs.")] = None,
    drop: Annotated[Names, Option(metavar="A,B", help="Leave these columns out.")] = None,
    categorical: Annotated[
        Names, Option(metavar="A,B", help="Read these as categories, even if they are numbers.")
    ] = None,
    sheet: Sheet = "",
    assume: Assume = None,
    hidden: Annotated[
        str | None, Option(metavar="N,N", help="The hidden layers' sizes; 0 for no layer.")
    ] = None,
    activation: Annotated[
        Activation | None, Option(case_sensitive=False, help="Of the hidden layers.")
    ] = None,
    solver: Annotated[
        Solver, Option(case_sensitive=False, help="lm is Levenberg-Marquardt.")
    ] = Solver.adam,
    members: Annotated[
        int | None, Option(metavar="N", min=1, max=1000, help="How many networks are averaged.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", min=1, help="The epoch limit.")] = None,
    rate: Annotated[float | None, Option(metavar="X", help="The learning rate.")] = None,
    no_early_stopping: Annotated[
        bool, Option("--no-early-stopping", help="Set no rows aside to choose an epoch by.")
    ] = False,
    loss: Annotated[Loss, Option(case_sensitive=False, help="For regression.")] = Loss.squared,
    seed: Annotated[int, Option(metavar="N", min=0, help="Decides the split and weights.")] = 0,
    threads: Annotated[int | None, Option(metavar="N", min=1, help="[default: all cores]")] = None,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it.

    The networks' sizes and training are chosen from the table, unless they are given.
    """
    from backpass.cli import terminal
    from backpass.common import checks, files
    from backpass.evaluation.question import pose
    from backpass.model import file, targets
    from backpass.model.recipe import Recipe
    from backpass.tables.reading import read_table

    name, *others = target
    if others:
        raise InputError("--target takes one column; train a model for each, or use MLPRegressor")
    if rate is not None:
        checks.number("--rate", rate)
    recipe = Recipe(
        _sizes(hidden),
        activation and activation.value,
        solver.value,
        members,
        learning_rate_init=rate,
        max_iter=epochs,
        early_stopping=False if no_early_stopping else None,
        loss=loss.value,
    )
    chosen, out = out, out or _default_model(table, name)
    for path in filter(None, (out, report)):
        if str(path) == "-":
            raise InputError("--out and --report take a file; standard output is for the results")
        files.check_output(path, [Path("/dev/stdin") if str(table) == "-" else table])
    if report and (report.resolve() == out.resolve() or files.is_among(report, [out])):
        raise InputError(f"the model and the report cannot both be written to {report}")
    rows = read_table(table, expected=[name], sheet=sheet, assume=assume or ())
    lists = columns or [], drop or [], categorical or []
    rows = rows.select(*[[one for text in each for one in rows.listed(text)] for each in lists])
    question = pose(rows, name, targets.Task(task) if task else None, screen=not columns)
    del rows  # the file's text is larger than its numbers
    if not chosen and out.exists():
        _check_replaceable(out, question.target.name)

    from backpass.evaluation import (  # scikit-learn is slow to load; mistakes go first
        summary,
        trial,
    )

    with terminal.announcing_compilation():
        with terminal.progress("Training") as tell:
            outcome = trial.run(question, recipe, seed, threads, tell)
        file.save(outcome.fit.model, out)
        try:
            if json:
                paths = {"model": str(out), "report": report and str(report)}
                terminal.show_json(paths | summary.record(outcome))
            else:
                told = [*summary.reading(question), summary.networks(outcome)]
                terminal.show([*told, *summary.outcome(outcome)])
        finally:  # a reader that closed the pipe early still gets its files
            terminal.tell(f"Model: {out}")
            if report:
                from backpass.evaluation.report import page

                files.write_atomically(report, page(outcome, _command(context)))
                terminal.tell(f"Report: {report}")


def _sizes(hidden: str | None) -> list[int] | None:
    if hidden is None:
        return None
    if not re.fullmatch(r"0|[1-9]\d*([,x -]+[1-9]\d*)*", hidden.strip()):
        raise InputError(f"--hidden takes sizes such as 10 or 64,32, not {hidden!r}")
    return [int(size) for size in re.findall(r"[1-9]\d*", hidden)]


def _default_model(table: Path, target: str) -> Path:
    parts = (re.sub(r"\W+", "-", part).strip("-")[:40] for part in (table.stem, target))
    return Path("-".join(filter(None, parts)) + ".model.json")


def _check_replaceable(path: Path, target: str) -> None:
    """A name that the user did not choose replaces only a model of the same thing."""
    from backpass.model import file

    with contextlib.suppress(ValueError):
        if file.load(path).target.name == target:
            return
    raise InputError(f"{path} exists and is not a model of {target!r}; name another with --out")


def _command(context: Context) -> str:
    """This run's command, with the seed spelt out."""
    words = ["backpass", "train"]
    for option in context.command.params:
        value = context.params[str(option.name)]
        if option.name == "table":
            words.append(f"./{value}" if re.match("-.", str(value)) else str(value))
        elif value is True:
            words += option.opts[:1] * (option.name != "json")
        elif option.name == "seed" or (value and value != option.default):
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[0], str(each)]
    return shlex.join(words)

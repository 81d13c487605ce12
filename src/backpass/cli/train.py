"""`backpass train`."""

import contextlib
import os
import re
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from backpass.cli import deciding
from backpass.cli.reading import Assume, Encoding, Missing, Sheet, TableFile, Weight, hints
from backpass.common.errors import InputError

EXAMPLES = """\b
Examples:
  backpass train houses.csv --target price
  backpass train churn.xlsx --target left --drop name,phone --report churn.html
  backpass train loans.csv --target status --positive bad --threshold balanced
  backpass train beams.csv --target stress,deflection
  backpass train wine.data --target 1 --out wine.json --json
  backpass train probe.csv --target kelvin --max-bytes 256
"""

TaskName = StrEnum("TaskName", "classification regression")
SplitName = StrEnum("SplitName", "random")
ClassWeight = StrEnum("ClassWeight", "balanced")
Names = list[str] | None


def train(
    context: Context,
    table: TableFile,
    target: Annotated[
        list[str],
        Option("--target", "-t", metavar="A,B", help="What to predict: names or numbers."),
    ],
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="MODEL", help="[default: TABLE-COLUMN.model.json]"),
    ] = None,
    report: Annotated[Path | None, Option(metavar="PAGE", help="Write an HTML report.")] = None,
    json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
    task: Annotated[
        TaskName | None, Option(case_sensitive=False, help="[default: as the target suggests]")
    ] = None,
    columns: Annotated[Names, Option(metavar="A,B", help="Use exactly these inputs.")] = None,
    drop: Annotated[Names, Option(metavar="A,B", help="Leave these columns out.")] = None,
    categorical: Annotated[
        Names, Option(metavar="A,B", help="Read these as categories, even if they are numbers.")
    ] = None,
    sheet: Sheet = "",
    assume: Assume = None,
    encoding: Encoding = "",
    missing: Missing = None,
    real: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="A far-off value of the target that is real."),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Hold out all rows of a subject together.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Score on rows later than those trained on.")
    ] = None,
    split: Annotated[
        SplitName | None,
        Option(case_sensitive=False, help="Hold out random rows; look for no group or time."),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="N", min=1, max=1000, help="[default: 5, or 1 past 2,500 rows]")
    ] = None,
    weight: Weight = None,
    class_weight: Annotated[
        ClassWeight | None, Option(case_sensitive=False, help="Make each class count the same.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The class to find.  [default: the rarer of two]")
    ] = None,
    threshold: Annotated[
        str | None,
        Option(
            metavar="P|balanced|f1",
            help="Call a row positive from this probability, or choose one on held-out rows.",
        ),
    ] = None,
    max_bytes: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Make the best model whose constants fit in N bytes."),
    ] = None,
    hidden: Annotated[
        str | None, Option(metavar="N,N", help="The hidden layers' sizes; 0 for no layer.")
    ] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME", help="Of the hidden layers, such as relu or tanh.")
    ] = None,
    solver: Annotated[
        str,
        Option(
            metavar="NAME", help="adam, sgd, rprop, lbfgs, lm (Levenberg-Marquardt) or bayesian."
        ),
    ] = "adam",
    members: Annotated[
        int | None, Option(metavar="N", min=1, max=1000, help="How many networks are averaged.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", min=1, help="The epoch limit.")] = None,
    rate: Annotated[float | None, Option(metavar="X", help="The learning rate.")] = None,
    no_early_stopping: Annotated[
        bool, Option("--no-early-stopping", help="Set no rows aside to choose an epoch by.")
    ] = False,
    loss: Annotated[
        str | None,
        Option(
            metavar="NAME", help="For regression: absolute, huber or poisson.  [default: squared]"
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Decides the split and weights.")] = 0,
    threads: Annotated[int | None, Option(metavar="N", min=1, help="[default: all cores]")] = None,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it.

    The networks' sizes and training are chosen from the table, unless they are given.
    """
    if threads:  # Polars reads this once, as it loads
        os.environ["POLARS_MAX_THREADS"] = str(threads)
    from backpass.cli import terminal
    from backpass.cli.head_start import compiling_meanwhile
    from backpass.common import checks, files
    from backpass.evaluation.preparation import Choices, prepare
    from backpass.model import file
    from backpass.model.recipe import Recipe
    from backpass.model.rounds import Resources
    from backpass.tables.reading import read_table

    rule = deciding.rule(threshold)
    if rate is not None:
        checks.number("--rate", rate)
    recipe = Recipe(
        _sizes(hidden),
        activation and activation.lower(),
        solver.lower(),
        members,
        learning_rate_init=rate,
        max_iter=epochs,
        early_stopping=False if no_early_stopping else None,
        loss=(loss or "squared").lower(),
        max_bytes=max_bytes,
    )
    if rate and recipe.solver in ("lbfgs", "lm", "bayesian"):
        raise InputError(f"--rate does not apply to {recipe.solver}, which finds its own steps")
    if activation and recipe.hidden_layer_sizes == ():
        raise InputError("--activation does not apply to --hidden 0, which has no hidden layer")
    if split and (group or time):
        raise InputError("--split random does not go with --group or --time")
    chosen, out = out, out or _default_model(table, "-".join(target))
    _check_outputs(table, out, report)

    job = "mini-batch" if recipe.uses_batches else "full-batch"
    context.with_resource(compiling_meanwhile(job, threads))
    rows = read_table(table, hints(target, sheet, assume, encoding, missing))
    choices = Choices(
        target,
        task,
        columns=columns or (),
        drop=drop or (),
        categorical=categorical or (),
        group=group,
        time=time,
        split=split,
        missing=missing or (),
        real=real or (),
        weight=weight,
        class_weight=class_weight and class_weight.value,
        positive=positive,
        threshold=rule,
    )
    prepared = prepare(rows, choices)
    del rows  # the file's text is larger than its numbers
    if prepared.task.decision and loss:
        raise InputError(f"--loss is for regression, and {prepared.task.name!r} has classes")
    if not chosen and out.exists():
        _check_replaceable(out, prepared.task.name)

    from backpass.evaluation import cross_validation, summary  # scikit-learn is slow to load

    with terminal.announcing_compilation():
        with terminal.progress("Training") as on_progress:
            outcome = cross_validation.run(
                prepared, recipe, seed, Resources(threads, on_progress), folds
            )
        file.save(outcome.model, out)
        try:
            if json:
                paths = {"model": str(out), "report": report and str(report)}
                terminal.show_json(paths | summary.record(outcome))
            else:
                terminal.show(summary.brief(outcome))
        finally:  # a reader that closed the pipe early still gets its files
            terminal.tell(f"Model: {out}")
            if report:
                from backpass.evaluation.report import page

                files.write_atomically(report, page(outcome, _command(context)))
                terminal.tell(f"Report: {report}")


def _sizes(hidden: str | None) -> tuple[int, ...] | None:
    if hidden is None:
        return None
    if not re.fullmatch(r"0|[1-9]\d*([,x -]+[1-9]\d*)*", hidden.strip()):
        raise InputError(f"--hidden takes sizes such as 10 or 64,32, not {hidden!r}")
    return tuple(int(size) for size in re.findall(r"[1-9]\d*", hidden))


def _default_model(table: Path, target: str) -> Path:
    parts = (re.sub(r"\W+", "-", part).strip("-")[:40] for part in (table.stem, target))
    return Path("-".join(filter(None, parts)) + ".model.json")


def _check_outputs(table: Path, model: Path, report: Path | None) -> None:
    from backpass.common import files

    outputs = (model, "model", b"backpass model", "--out"), (report, "page", b"<html", "--report")
    for path, *kind in outputs:
        if str(path) == "-":
            raise InputError("--out and --report take a file; standard output is for the results")
        if path:
            files.check_output(path, [Path("/dev/stdin") if str(table) == "-" else table])
            files.check_kind(path, *kind)  # type: ignore[arg-type]
    if report and (report.resolve() == model.resolve() or files.is_among(report, [model])):
        raise InputError(f"the model and the report cannot both be written to {report}")


def _check_replaceable(path: Path, target: str) -> None:
    """A name that the user did not choose replaces only a model of the same thing."""
    from backpass.model import file

    with contextlib.suppress(InputError):
        if file.load(path).task.name == target:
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
            words += [] if option.name == "json" else option.opts[:1]
        elif option.name == "seed" or (value and value != option.default):
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[0], str(each)]
    return shlex.join(words)

"""The `backpass` command. Each subcommand is a module, which imports its work only when it runs."""

import atexit
import gc
import os
from typing import Annotated

import typer

from backpass import __version__
from backpass.cli import evaluate, export, lab, play, predict, train
from backpass.cli.failures import reported

app = typer.Typer(
    help="Small neural networks on tables: the textbook's backpropagation, compiled.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # plain help does not wait for Rich to load
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(epilog=lab.EXAMPLES)(reported(lab.lab))
app.command(epilog=train.EXAMPLES)(reported(train.train))
app.command(epilog=predict.EXAMPLES)(reported(predict.predict))
app.command(epilog=evaluate.EXAMPLES)(reported(evaluate.evaluate))
app.command(epilog=export.EXAMPLES)(reported(export.export))
app.command(epilog=play.EXAMPLES)(reported(play.play))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"backpass {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports make many objects and no garbage; searching them costs a tenth of a short command.
    gc.set_threshold(100_000)
    # After each call, OpenBLAS's threads would spin for 2²⁶ cycles on the cores that train.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    atexit.register(gc.freeze)
    app(prog_name="backpass")

"""Running `backpass` as its users do."""

import json
import shlex

import pandas as pd
from typer.testing import CliRunner

from backpass.cli import app

QUICK = "--members 1 --hidden 8 --epochs 40"


def backpass(arguments, code=0, **options):
    result = CliRunner().invoke(app, shlex.split(arguments), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def train(table, options="", target="y"):
    """The JSON of training on a frame, or on a file's text. The model is in m.json."""
    text = table if isinstance(table, str | bytes) else pd.DataFrame(table).to_csv(index=False)
    return json.loads(
        backpass(f"train - -t {target} -o m.json --json {options}", input=text).stdout
    )


def evaluate(table):
    return json.loads(backpass("evaluate m.json - --json", input=table.to_csv(index=False)).stdout)


def answers(text, options=""):
    """The predictions of m.json."""
    lines = backpass(f"predict m.json - {options}", input=text).stdout.splitlines()
    return [line.split(",")[0] for line in lines[1:]]

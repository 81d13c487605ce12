"""Weights as students type them reach the checker, which compares them with the run they meant."""

import json
from pathlib import Path

import numpy as np
import pytest
from commands import backpass
from sklearn.datasets import load_wine

import backpass as bp
from backpass.lab import weights_file
from backpass.lab.marking import mark
from backpass.lab.settings import Settings
from backpass.lab.xor import XOR, T, X


@pytest.mark.parametrize(
    "form",
    [
        "W1 = {W1}\nb1 = {b1}\nW2 = {W2}\nb2 = {b2}",
        "W1 = {b1}\n{W1}\nW2 = {b2}\n{W2}",
    ],
    ids=["biases apart", "biases first"],
)
def test_a_matrix_that_is_not_square_can_be_typed_transposed(empty_folder, form):
    start = bp.Network.random([2, 4, 1], seed=0)
    (W1, b1), (W2, b2) = bp.trace(start, X, T).network.layers
    parts = {"W1": W1.T, "b1": b1, "W2": W2.T, "b2": b2}
    Path("mine.txt").write_text(form.format(**{k: v.round(4).tolist() for k, v in parts.items()}))
    settings = Settings(hidden=(4,), epochs=1, weights=start.layers)
    marking = mark(Path("mine.txt"), [("xor", XOR, settings)], print)
    assert marking.check.mistake == "typed-transposed"
    with pytest.raises(bp.InputError):  # as starting weights, they are still refused
        weights_file.read(Path("mine.txt"))


def wine_check(start, X, options="", **rule):
    """Of a right epoch on X, with both files pasted from NumPy to four decimals."""
    kept = (y := load_wine().target) != 1
    mine = bp.trace(start, X(load_wine().data[kept, :2]), 1.0 - y[kept], **rule).network
    for name, network in ("start", start), ("mine", mine):
        parts = [part.round(4).ravel() for layer in network.layers for part in layer]
        lines = zip(["W1", "b1", "W2", "b2"], parts, strict=True)
        Path(name).write_text("\n".join(f"{label} = {list(part)}" for label, part in lines))
    printed = backpass(f"lab wine --weights start --check mine --json {options}").stdout
    return json.loads(printed)["wine"]["check"]


@pytest.mark.parametrize("seed", range(4))
def test_a_start_that_was_printed_short_gets_nobody_accused(empty_folder, seed):
    start = bp.Network.random([2, 2, 1], seed=seed)
    assert wine_check(start, np.asarray, "--scale none --criterion sum")["result"] != "wrong"


def test_a_slight_difference_from_one_run_is_not_blamed_on_another(empty_folder):
    start = bp.Network([([[0.5, 0.4], [-0.3, -0.6]], [0.2, 0.1]), ([[0.7, 0.3]], [-0.2])])
    check = wine_check(start, lambda X: (X - X.mean(0)) / X.std(0, ddof=1), average=True)
    assert [each["name"] for each in check["explanations"]] == ["input-scaling"]

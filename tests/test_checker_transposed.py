"""Weights typed with a column for each unit reach the checker, which names the mistake."""

from pathlib import Path

import pytest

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

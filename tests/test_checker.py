"""The checker's verdicts on weights as people type them, and on folders of them."""

import csv
import io
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from faulty_programs import Assignment, Student
from hypothesis import given, settings
from hypothesis import strategies as st
from test_checker_accuracy import XOR, exercise_for, wine

import backpass as bp
from backpass.common.errors import InputError
from backpass.lab import weights_file
from backpass.lab.checker import candidates, check_path, programs
from backpass.lab.checker.diagnosis import Checker
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.typed import Typed
from backpass.reports.page import render_page

START = bp.Network([([[0.5, 0.4], [-0.3, -0.6]], [0.2, 0.1]), ([[0.7, 0.3]], [-0.2])])


def trained(*bugs, start=START, **job):
    (W1, b1), (W2, b2) = Student(replace(XOR, **job), start.layers, *bugs).train()
    return np.concatenate([np.ravel(part) for part in (W1, W2, b1, b2)])


def checker(start=START, epochs=1, **solver):
    return Checker(Exercise(start, XOR.X, XOR.T, bp.GradientDescent(**solver), epochs))


def printed(weights, form):
    return np.array([float(format(weight, form)) for weight in weights])


def words(check):
    return render_page("", check.blocks())


def save(path, weights):
    Path(path).write_text(weights_file.text(START.with_weights(np.round(weights, 4)), "mine"))


def check_file(path):
    solver = bp.GradientDescent()
    return check_path(Path(path), START, XOR.X, XOR.T, solver, 1, weights_file.read)


@pytest.fixture(scope="module")
def xor():
    return checker()


TYPINGS = {
    "rounded": lambda w: w.round(4),
    "cut short": lambda w: np.trunc(w * 1e4) / 1e4,
    "in full": lambda w: w,
    "significant digits": lambda w: printed(w, ".4g"),
    "scientific": lambda w: printed(w, ".5e"),
    "float32": lambda w: w.astype(np.float32).astype(float),
    "rounded in float32": lambda w: w.astype(np.float32).round(4).astype(float),
    "start plus a rounded change": lambda w: START.weights + (w - START.weights).round(4),
    "two precisions": lambda w: np.r_[w[:4].round(4), w[4:].round(9)],
}


@pytest.mark.parametrize("typing", TYPINGS.values(), ids=TYPINGS)
def test_the_way_of_typing_does_not_matter(xor, typing):
    assert xor.check(typing(trained())).matches
    assert xor.check(typing(trained("fixed biases"))).mistake == "biases-not-updated"


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=9), st.integers(4, 12), st.booleans())
def test_a_typed_number_agrees_with_its_origin(values, places, cut):
    values = np.array(values)
    typed = np.trunc(values * 10**places) / 10**places if cut else values
    assert Typed.of(printed(typed, f".{places}f")).fits(values)


@pytest.mark.parametrize(
    ("values", "decimals"),
    [
        ([0.5123, 0.2, 0.0, -0.03], [4, 4, 4, 4]),
        ([1.234, 0.05123], [3, 5]),
        ([1.2345e7, 0.12345], [-3, 5]),
        ([0.51, 0.2], [2, 2]),
    ],
)
def test_precision_is_read_from_the_digits(values, decimals):
    assert Typed.of(np.array(values)).decimals.tolist() == decimals


def test_more_decimals_are_held_to_more(xor):
    nudged = trained() + 2e-5 * np.cos(np.arange(9))
    assert xor.check(nudged.round(4)).matches
    assert not xor.check(nudged.round(7)).matches


def test_a_float32_program_passes_after_many_epochs():
    X, T = np.float32(XOR.X), np.float32(XOR.T)
    (W1, b1), (W2, b2) = [(np.float32(W), np.float32(b)) for W, b in START.layers]
    for _ in range(200):
        y = np.tanh(X @ W1.T + b1)
        z = np.tanh(y @ W2.T + b2)
        delta_k = 0.1 * (T - z) * (1 - z * z)
        delta_j = (1 - y * y) * (delta_k @ W2)
        W1, b1 = W1 + delta_j.T @ X, b1 + delta_j.sum(0)
        W2, b2 = W2 + delta_k.T @ y, b2 + delta_k.sum(0)
    weights = np.concatenate([W1.ravel(), W2.ravel(), b1, b2])
    assert weights.dtype == np.float32
    assert checker(epochs=200).check(printed(weights, ".9f")).matches


@pytest.mark.parametrize("seed", range(5))
def test_the_start_may_have_been_printed_to_four_decimals_too(seed):
    start = bp.Network.random([2, 2, 1], seed=seed)
    as_printed = checker(start.with_weights(start.weights.round(4)))
    assert as_printed.check(trained(start=start).round(4)).matches
    assert as_printed.check(trained("mean", start=start).round(4)).mistake == "mean-for-sum"


def test_too_few_decimals_decide_nothing(xor):
    check = xor.check(trained().round(2))
    assert (check.matches, check.mistake, check.result) == (False, None, "undecided")
    assert "Type at least 4" in words(check)


def test_the_starting_weights_are_not_taken_for_a_rough_answer(xor):
    assert xor.check(START.weights).mistake == "not-updated"


def test_a_start_that_hides_mistakes_is_pointed_out():
    tiny = START.with_weights(START.weights / 100)
    check = checker(tiny).check(trained("f'(y)", start=tiny).round(4))
    assert check.matches
    assert "derivative-of-output" in check.json()["not_ruled_out"]
    assert "Not ruled out" in words(check)


def test_a_relu_unit_that_starts_at_zero_is_pointed_out():
    start = bp.Network([([[0.5, 0.25], [-0.3, -0.6]], [0.25, 0.1]), START.layers[1]], "relu")
    at_kink = checker(start)
    assert at_kink.check(trained(start=start, units="relu").round(4)).matches
    other = trained("net >= 0", start=start, units="relu").round(4)
    assert at_kink.check(other).mistake == "relu-at-zero"
    unknown = (other + 0.01 * np.cos(np.arange(9))).round(4)
    assert "use another start" in words(at_kink.check(unknown))


def test_one_batch_update_cannot_show_momentum():
    check = checker(momentum=0.9).check(trained().round(6))
    assert check.json()["not_ruled_out"] == ["no-momentum"]


def test_mistakes_that_give_the_same_numbers_are_all_listed():
    check = checker(momentum=0.5).check(trained("1-alpha", alpha=0.5).round(6))
    assert check.mistake is None
    assert [each.name for each in check.explanations] == ["factor-of-2", "book-momentum"]
    assert "Several mistakes" in words(check)


def test_one_mistake_comes_before_a_pair_that_does_the_same(xor):
    record = xor.check(trained("mean", "2(t-z)").round(4)).json()
    assert record["mistake"] == "factor-of-2"
    names = [each["name"] for each in record["explanations"]]
    assert names == ["factor-of-2", "factor-of-2+mean-for-sum"]


@pytest.mark.parametrize("epochs", [1, 30])
@pytest.mark.parametrize("form", [".4f", ".17g"])
def test_another_learning_rate_is_found(epochs, form):
    check = checker(epochs=epochs).check(printed(trained(eta=0.037, epochs=epochs), form))
    assert check.mistake == "learning-rate"
    assert "0.037" in check.explanations[0].sentence


def test_a_mistake_is_found_at_another_rate(xor):
    check = xor.check(trained("fixed biases", eta=0.3).round(4))
    assert check.mistake == "biases-not-updated+learning-rate"


def test_weights_from_the_end_of_training_are_recognised(xor):
    check = xor.check(trained(epochs=4623).round(6))
    assert check.mistake == "epoch-count"
    assert "after 4,623 epochs" in check.explanations[0].sentence


@pytest.mark.parametrize(
    ("bugs", "name"), [((), "mistyped-number"), (("online",), "mistyped-number+update-per-pattern")]
)
def test_one_mistyped_number_is_found(xor, bugs, name):
    weights = trained(*bugs).round(4)
    weights[2] *= -1
    check = xor.check(weights)
    assert check.mistake == name
    assert "w(y2←x1)" in check.explanations[0].sentence


def test_a_fit_within_the_last_digit_is_not_named(xor):
    weights = trained().round(4)
    weights[0] = round(weights[0] + 2e-4, 4)
    check = xor.check(weights)
    assert (check.matches, check.mistake) == (False, None)
    assert "could be chance" in words(check)


def test_a_chaotic_run_accuses_nobody():
    X, T = wine([0, 2], 2, every=3)
    job = Assignment(X, T, eta=0.5, epochs=100)
    exercise = exercise_for(job, hidden=2, seed=0)
    weights = exercise.flattened(Student(job, exercise.start.layers).train(), "mine")
    check = Checker(exercise).check(weights.round(4))
    assert (check.result, check.mistake) == ("undecided", None)
    assert "fewer epochs" in words(check)


def test_what_there_was_no_time_for_is_stated(monkeypatch):
    monkeypatch.setattr(candidates, "SINGLES_BUDGET", 1.5e6)
    check = checker().check(trained("online").round(4))
    assert "update-per-pattern" in check.json()["untried"]


def test_a_solver_that_the_faulty_programs_lack_is_only_compared():
    nesterov = checker(epochs=3, momentum=0.9, nesterov=True)
    check = nesterov.check(trained(alpha=0.9, epochs=3).round(4))
    assert (check.matches, check.mistake, check.untried) == (False, None, ["the known mistakes"])


def test_impossible_exercises_are_refused():
    with pytest.raises(InputError, match="at most"):
        checker(epochs=10**12)
    with pytest.raises(InputError, match="diverges"):
        checker(bp.Network(START.layers, "identity", "identity"), epochs=100, rate=5.0)


@settings(max_examples=50)
@given(
    hidden=st.sampled_from(["tanh", "logistic", "relu", "silu", "identity", bp.Tanh(1.7, 0.6)]),
    output=st.sampled_from(["tanh", "logistic", "identity", "softmax"]),
    batch_size=st.sampled_from([None, 1, 3]),
    momentum=st.sampled_from([0.0, 0.7]),
    average=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_with_no_mistake_a_program_makes_the_updates_of_trace(
    hidden, output, batch_size, momentum, average, seed
):
    random, start = np.random.default_rng(seed), bp.Network.random([4, 3, 2], hidden, output, seed)
    X, T = random.normal(size=(7, 4)), np.eye(2)[random.integers(2, size=7)]
    loss, size = "cross_entropy" if output == "softmax" else "squared", batch_size or 7
    network, change = start, 0
    for rows in [slice(first, first + size) for first in range(0, 7, size)] * 2:
        step = bp.trace(network, X[rows], T[rows], 0.05, loss=loss, average=average)
        change = step.network.weights - network.weights + momentum * change
        network = network.with_weights(network.weights + change)
    exercise = Exercise(
        start, X, T, bp.GradientDescent(0.05, momentum, batch_size), 2, average, loss
    )
    (weights,) = programs.run(exercise, [programs.Program.right(exercise)])
    np.testing.assert_allclose([weights, exercise.right], [network.weights] * 2, atol=1e-12)


@settings(max_examples=10)
@given(st.lists(st.floats(-1e30, 1e30), min_size=9, max_size=9))
def test_any_numbers_get_an_answer(xor, values):
    check = xor.check(np.array(values))
    assert not check.matches
    assert json.dumps(check.json(), allow_nan=False)
    assert "Your weights" in words(check)


def test_a_file_gets_its_first_differences_and_the_equation(empty_folder):
    save("mine.txt", trained("fixed biases"))
    record = check_file("mine.txt").json()
    assert (record["matches"], record["mistake"]) == (False, "biases-not-updated")
    assert [each["weight"] for each in record["differences"]] == ["b(y1)", "b(y2)", "b(z)"]
    assert record["differences"][0]["right"] == pytest.approx(trained()[6])
    assert record["explanations"][0]["equation"] == "Δb_k = η δ_k and Δb_j = η δ_j"


def test_another_network_is_refused(empty_folder):
    Path("mine.txt").write_text(weights_file.text(bp.Network.random([2, 3, 1], seed=0), "mine"))
    with pytest.raises(InputError, match="is 2-3-1, but the exercise's is 2-2-1"):
        check_file("mine.txt")


def test_a_class_is_one_table(empty_folder):
    for folder in "class/cy", "class/empty", "class/.git":
        Path(folder).mkdir(parents=True)
    save("class/ann.txt", trained())
    save("class/=1+1.txt", trained("z minus t"))
    save("class/cy/<b>.txt", trained("online"))
    for hidden in ".DS_Store", ".git/config", "Thumbs.db":
        Path("class", hidden).write_text("x")
    Path("class/Bob.txt").write_text("I ran out of time")
    Path("class/dee.pdf").write_bytes(bytes(range(256)))

    check = check_file("class")
    rows = check.json()["students"]
    assert not check.matches
    assert [(row["file"], row["result"], row["mistake"]) for row in rows] == [
        ("=1+1.txt", "wrong", "wrong-sign"),
        ("ann.txt", "right", None),
        ("Bob.txt", "unreadable", None),
        ("cy/<b>.txt", "wrong", "update-per-pattern"),
        ("dee.pdf", "unreadable", None),
        ("empty", "unreadable", None),
    ]
    assert "which numbers are weights" in rows[2]["error"]
    table = list(csv.reader(io.StringIO(check.csv().decode())))
    assert table[:2] == [["file", "result", "finding"], ["'=1+1.txt", "wrong", "wrong-sign"]]
    assert "cy/&lt;b&gt;.txt" in words(check)


def test_a_name_that_is_not_utf8_is_still_listed(empty_folder):
    Path("class").mkdir()
    save("right.txt", trained())
    try:
        shutil.copy("right.txt", os.fsdecode(b"class/Ren\xe9.txt"))
    except OSError, UnicodeError:
        pytest.skip("this file system takes only Unicode names")
    assert rb"Ren\xe9.txt,right" in check_file("class").csv()


def test_an_empty_folder_is_refused(empty_folder):
    Path("class").mkdir()
    with pytest.raises(InputError, match="no files"):
        check_file("class")

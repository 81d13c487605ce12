"""How often the checker names the bug in a faulty program. Run this file to print the figures."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from faulty_programs import BUGS, Assignment, Student
from sklearn.datasets import load_wine

import backpass as bp
from backpass.lab.checker.diagnosis import Checker
from backpass.lab.checker.exercise import Exercise


def wine(classes, features, every=1):
    X, y = load_wine(return_X_y=True)
    X, y = (each[np.isin(y, classes)][::every] for each in (X[:, :features], y))
    T = np.eye(3)[y] if len(classes) == 3 else np.where(y == 0, 1, -1)[:, None]
    return ((X - X.mean(0)) / X.std(0)).tolist(), T.tolist()


XOR = Assignment([[-1, -1], [-1, 1], [1, -1], [1, 1]], [[-1], [1], [1], [-1]])
XOR_01 = Assignment([[0, 0], [0, 1], [1, 0], [1, 1]], [[0], [1], [1], [0]], 0.5, units="logistic")
ANY = ["z minus t", "no f'", "fixed biases", "output layer first", "2(t-z)"]
BATCH = ["mean", "online", "= for +="]
TANH = ["y(1-y)", "f'(y)", "0/1 targets"]
USUAL = [*ANY, *BATCH, *TANH, "w[i][j] forward", "w[i][j] everywhere", "printed by column"]
RARE = [
    *("no hidden f'", "no output f'", "error sent back", "sigmoid'(net)", "1-net^2", "no biases"),
    *("fixed hidden biases", "fixed hidden layer", "running output weights", "range(n-1)"),
    *("no w in hidden delta", "(t-z)/2", "0/1 inputs", "w[i][j] update", "one epoch more"),
    "sigmoid units",
]
#: Each exercise, its hidden units, and the bugs to try in it.
EXERCISES = {
    "XOR": (XOR, 2, USUAL + RARE),
    "XOR, 3 hidden units": (XOR, 3, [*ANY, *BATCH, "w[i][j] everywhere", "printed by column"]),
    "XOR, 100 epochs": (replace(XOR, epochs=100), 2, [*USUAL, "sums kept", "one epoch more"]),
    "a tanh(b x)": (
        replace(XOR, a=1.716, b=2 / 3),
        2,
        [*USUAL, "a and b forgotten", "b forgotten"],
    ),
    "logistic, 0/1": (XOR_01, 2, [*ANY, *BATCH, "f'(y)", "1-y^2", "-1/1 targets"]),
    "ReLU": (replace(XOR, units="relu"), 4, [*ANY, *BATCH]),
    "single patterns": (replace(XOR, batch=1), 2, [*ANY, *TANH, "batch", "backwards"]),
    "momentum": (replace(XOR, alpha=0.9, epochs=5), 2, [*USUAL, "no momentum", "1-alpha"]),
    "Wine, averaged": (
        Assignment(*wine([0, 2], 2), mean=True),
        2,
        [*ANY, *TANH, "sum", "online", "= for +=", "sample deviation"],
    ),
    "3 classes, mini-batches": (
        Assignment(*wine([0, 1, 2], 4, every=6), softmax=True, batch=8, alpha=0.5, mean=True),
        3,
        [
            *ANY,
            "sum",
            "batch",
            "online",
            "no momentum",
            "f' with cross-entropy",
            "w[j][k] backward",
        ],
    ),
}


def exercise_for(job, hidden, seed):
    """A random start is rounded to 3 decimals, as in a handout."""
    f = bp.Tanh(job.a, job.b) if job.units == "tanh" else job.units
    output = "softmax" if job.softmax else "tanh" if f == "relu" else f
    start = bp.Network.random([len(job.X[0]), hidden, len(job.T[0])], f, output, seed)
    start = start.with_weights(start.weights.round(3))
    solver = bp.GradientDescent(job.eta, job.alpha, job.batch)
    loss = "cross_entropy" if job.softmax else "squared"
    return Exercise(start, job.X, job.T, solver, job.epochs, job.mean, loss)


def outcome(check, bugs):
    names = {BUGS[bug] for bug in bugs}
    listed = [
        {m.name for m in each.mistakes} for each in (*check.explanations, *check.alternatives)
    ]
    if check.matches:
        return (
            "passed, with a warning" if names & {m.name for m in check.not_ruled_out} else "passed"
        )
    if check.mistake:
        named = set(check.mistake.split("+"))
        if named == names or names in listed:
            return "named" if named == names else "listed"
        return "one of the two named" if named < names else "misnamed"
    return "listed" if any(each <= names for each in listed) else "unexplained"


def outcomes(name, seeds, together=1, decimals=4):
    job, hidden, bugs = EXERCISES[name]
    bugs = bugs if together == 1 else [bug for bug in bugs if bug not in RARE]
    for seed in seeds:
        exercise = exercise_for(job, hidden, seed)
        checker = Checker(exercise)
        for chosen in itertools.combinations(bugs, together):
            if can_combine(chosen):
                try:
                    layers = Student(job, exercise.start.layers, *chosen).train()
                except OverflowError:
                    continue
                typed = exercise.flattened(layers, "mine").round(decimals)
                yield seed, chosen, checker.check(typed)


def can_combine(bugs):
    """In these groups, one bug replaces or undoes the other."""
    groups = [
        ("no f'", "y(1-y)", "f'(y)", "1-y^2", "a and b forgotten", "b forgotten"),
        ("online", "= for +=", "batch"),
        ("online", "mean", "sum"),
        ("batch", "backwards"),
        ("no momentum", "1-alpha"),
        ("w[i][j] forward", "w[i][j] everywhere", "printed by column"),
    ]
    return all(len(set(group) & set(bugs)) < 2 for group in groups)


def tally(*arguments, **options):
    return Counter(outcome(check, bugs) for _, bugs, check in outcomes(*arguments, **options))


@pytest.mark.parametrize("name", EXERCISES)
def test_a_right_program_passes(name):
    assert [check.matches for *_, check in outcomes(name, range(3), together=0)] == [True] * 3


@pytest.mark.parametrize("name", EXERCISES)
def test_every_bug_is_named_from_enough_decimals(name):
    found = {bugs[0]: check.mistake for _, bugs, check in outcomes(name, [1], decimals=8)}
    assert found == {bug: BUGS[bug] for bug in EXERCISES[name][2]}


@pytest.mark.parametrize("name", ["XOR", "logistic, 0/1", "single patterns"])
def test_four_decimals_name_most_bugs_and_never_the_wrong_one(name):
    counts = tally(name, range(8))
    assert counts.keys() <= {"named", "listed", "passed, with a warning"}
    assert counts["named"] > 0.85 * counts.total()


def test_pairs_of_bugs_are_named():
    counts = tally("XOR", range(2), together=2, decimals=8)
    assert counts.keys() <= {"named", "listed"}
    assert counts["named"] > 0.95 * counts.total()


def unknown_mistakes(seeds):
    """The names given to XOR's right weights with random errors in them."""
    for seed in seeds:
        exercise = exercise_for(XOR, 2, seed)
        checker, random = Checker(exercise), np.random.default_rng(seed)
        for size in 2e-4, 5e-4, 2e-3, 1e-2:
            check = checker.check(random.normal(exercise.right, size).round(4))
            yield "passed" if check.matches else check.mistake


def test_an_unknown_mistake_is_given_no_name():
    assert set(unknown_mistakes(range(2))) == {None}


if __name__ == "__main__":
    print(f"Unknown mistakes: {Counter(unknown_mistakes(range(50)))}")
    for together, decimals, starts in (0, 4, 50), (1, 4, 50), (1, 6, 50), (2, 4, 10):
        total = Counter()
        for name in EXERCISES:
            total += (counts := tally(name, range(starts), together, decimals))
            print(f"  {name}: {dict(counts.most_common())}")
        print(f"{together} bugs, {decimals} decimals, {starts} starts: {dict(total.most_common())}")

"""The guesses, the split and the importances behind `backpass train`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backpass.evaluation import insight, trial
from backpass.evaluation.question import pose
from backpass.evaluation.splitting import split
from backpass.model.recipe import Recipe
from backpass.tables.columns import Column, Kind
from backpass.tables.reading import read_table

random = np.random.default_rng(0)
N = 200
NOISE, OTHER, STEPS = random.normal(size=N), random.normal(size=N), np.arange(N)


def question(columns, target="y"):
    text = pd.DataFrame(columns).to_csv(index=False)
    return pose(read_table(text.encode(), expected=[target]), target)


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("y", random.choice([1, 2, 3], N), "classification"),
        ("y", random.choice([2, 4], N), "classification"),
        ("y", random.integers(0, 10, N), "classification"),
        ("y", STEPS % 40, "classification"),
        ("Type", random.choice([10, 20, 35, 70], N), "classification"),
        ("age_group", random.integers(1, 6, N), "classification"),
        ("y", random.poisson(1, N), "regression"),
        ("y", random.poisson(5, N), "regression"),
        ("y", random.integers(18, 60, N), "regression"),
        ("y", random.choice([99, 149, 199, 499], N), "regression"),
        ("bedrooms", random.integers(1, 5, N), "regression"),
        ("class_size", random.integers(1, 9, N), "regression"),
        ("y", random.choice([0.5, 1, 1.5], N), "regression"),
    ],
)
def test_the_task(name, values, task):
    assert question({"a": NOISE, name: values}, name).target.task == task


@pytest.mark.parametrize(
    ("name", "values", "y", "kept"),
    [
        ("", STEPS, np.sort(NOISE), False),
        ("Passenger ID", random.permutation(9000)[:N], NOISE, False),
        ("plant", STEPS + 1, NOISE, False),
        ("plant", STEPS + 1, np.sort(NOISE), False),
        ("plant", STEPS + 1, STEPS // 100, False),
        ("x", STEPS, STEPS // 100, True),
        ("adc", STEPS, STEPS**2 + OTHER / 10, True),
        ("adc", STEPS, np.sin(STEPS / 9) + OTHER / 3, True),
        ("volts", 5 * STEPS, NOISE, True),
        ("paid", random.permutation(9000)[:N], NOISE, True),
        ("store_id", STEPS % 7, NOISE, True),
    ],
)
def test_what_counts_as_a_row_number(name, values, y, kept):
    assert len(question({name: values, "other": OTHER, "y": y}).columns) == 1 + kept


def test_the_only_input_is_kept():
    assert not question({"index": STEPS, "y": NOISE}).left_out


@given(st.lists(st.integers(0, 60), min_size=4, max_size=80).filter(lambda rows: len({*rows}) > 1))
def test_folds_cover_every_row_once_and_keep_copies_together(rows):
    rows = np.array(rows)
    columns = [Column(f"x{n}", Kind.NUMBER, rows * (n + 1.0)) for n in range(7)]
    folds = split(columns, rows % 3, True, 0).folds
    assert sorted(np.concatenate(folds)) == list(range(len(rows)))
    assert sum(len(set(rows[fold])) for fold in folds) == len(set(rows))
    assert all(map(len, folds))


def test_rows_that_must_repeat_are_separate_cases():
    a, b = random.integers(0, 2, (2, N))
    held = split([Column("a", Kind.NUMBER, a), Column("b", Kind.NUMBER, b)], a ^ b, True, 0)
    assert not held.together
    assert [len(fold) for fold in held.folds] == [N // 5] * 5


def test_copies_are_found_even_among_few_possible_rows():
    bits = np.random.default_rng(0).integers(0, 2, (9, 600))
    for table, copied in ((bits, False), (np.tile(bits[:, :150], 4), True)):
        columns = [Column(f"x{n}", Kind.NUMBER, values) for n, values in enumerate(table[1:])]
        assert split(columns, table[0], True, 0).together == copied


def small_trial(columns):
    return trial.run(question(columns), Recipe(8, members=2, max_iter=30), 0, 1, lambda _: None)


def test_held_out_rows_do_not_touch_their_fit():
    first = small_trial({"a": NOISE, "b": OTHER, "y": NOISE * OTHER})
    moved = 100 * np.isin(STEPS, first.split.folds[0])
    second = small_trial({"a": NOISE + moved, "b": OTHER, "y": NOISE * OTHER + moved})
    assert first.scored[0].encoding == second.scored[0].encoding
    for one, other in zip(first.scored[0].members, second.scored[0].members, strict=True):
        assert (one.weights == other.weights).all()


def test_the_quick_shuffle_equals_shuffling_the_column():
    kinds = random.choice(["u", "v", "w"], N)
    done = small_trial({"a": NOISE, "kind": kinds, "b": OTHER, "y": 3 * OTHER + (kinds == "u")})
    model, columns, order = done.fit.model, done.question.columns, random.permutation(N)
    for n, quick in enumerate(insight.shuffled_outputs(model, columns, order), start=-1):
        shuffled = [column[order] if m == n else column for m, column in enumerate(columns)]
        np.testing.assert_allclose(quick, model.outputs(shuffled), atol=1e-9)
    assert insight.importances(done).argsort().tolist() == [0, 1, 2]
    grid, outputs = insight.response(done, 2)
    assert np.polyfit(grid.values, outputs[:, 0], 1)[0] == pytest.approx(3, abs=0.3)

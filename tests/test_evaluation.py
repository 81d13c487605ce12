"""The guesses, the importances behind `backpass train`."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from backpass.evaluation import cross_validation, inspection
from backpass.evaluation.preparation import Choices, prepare
from backpass.model.recipe import Recipe
from backpass.model.rounds import Resources
from backpass.tables.layout import Hints
from backpass.tables.reading import read_table

random = np.random.default_rng(0)
N = 200
NOISE, OTHER, STEPS = random.normal(size=N), random.normal(size=N), np.arange(N)


def prepared(columns, target="y"):
    text = pd.DataFrame(columns).to_csv(index=False)
    return prepare(read_table(text.encode(), Hints([target])), Choices(target))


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
    assert str(prepared({"a": NOISE, name: values}, name).task) == task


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
    assert len(prepared({name: values, "other": OTHER, "y": y}).examples.columns) == 1 + kept


def test_the_only_input_is_kept():
    assert not prepared({"index": STEPS, "y": NOISE}).left_out


def small_outcome(columns):
    return cross_validation.run(
        prepared(columns), Recipe((8,), members=2, max_iter=30), 0, Resources(1)
    )


def test_held_out_rows_do_not_touch_their_fit():
    first = small_outcome({"a": NOISE, "b": OTHER, "y": NOISE * OTHER})
    moved = 100 * np.isin(STEPS, first.headline.folds[0].test)
    second = small_outcome({"a": NOISE + moved, "b": OTHER, "y": NOISE * OTHER + moved})
    assert first.headline.fits[0].model.encoding == second.headline.fits[0].model.encoding
    for one, other in zip(
        first.headline.fits[0].model.members, second.headline.fits[0].model.members, strict=True
    ):
        assert (one.weights == other.weights).all()


def test_the_quick_shuffle_equals_shuffling_the_column():
    random = np.random.default_rng(1)
    kinds = random.choice(["u", "v", "w"], N)
    done = small_outcome({"a": NOISE, "kind": kinds, "b": OTHER, "y": 3 * OTHER + (kinds == "u")})
    model, columns, order = done.model, done.prepared.examples.columns, random.permutation(N)
    for n, quick in enumerate(inspection.shuffled_outputs(model, columns, order), start=-1):
        shuffled = [column[order] if m == n else column for m, column in enumerate(columns)]
        np.testing.assert_allclose(
            quick, replace(model, float32_limit=0).outputs(shuffled), atol=1e-9
        )
    assert inspection.importances(done).argsort().tolist() == [0, 1, 2]
    grid, outputs = inspection.partial_dependence(done, 2)
    assert np.polyfit(grid.values, outputs[:, 0], 1)[0] == pytest.approx(3, abs=0.3)

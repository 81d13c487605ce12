"""The one splitter."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backpass.model.splits import copies, split
from backpass.tables.columns import Column, ColumnKind

VALUES = st.lists(st.integers(0, 40), min_size=4, max_size=80).filter(lambda v: len({*v}) > 1)


def columns(table):
    return [Column("x", ColumnKind.NUMBER, values) for values in table]


@given(VALUES, st.integers(2, 9), st.booleans())
def test_folds_cover_every_row_once_and_keep_groups_whole(groups, count, ordered):
    groups = np.array(groups)
    order = np.arange(len(groups)) if ordered else None
    folds = split(len(groups), count, 0, strata=groups % 3, groups=groups, order=order)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(groups)))
    for train, test in folds:
        assert 0 < len(test) < len(train) + len(test) == len(groups)
        assert not set(groups[train]) & set(groups[test])


@given(VALUES, st.integers(1, 9), st.booleans())
def test_a_forward_fold_trains_on_earlier_rows_alone(order, count, grouped):
    order = np.array(order)
    groups = np.arange(len(order)) % 7 if grouped else None
    folds = split(len(order), count, 0, groups=groups, order=order, forward=True)
    assert folds or grouped
    for train, test in folds:
        assert order[train].max() < order[test].min()
        assert not grouped or not set(groups[train]) & set(groups[test])


def test_classes_are_spread_evenly_and_kept_rows_stay():
    y = np.repeat([0, 1], [90, 10])
    assert [y[fold.test].sum() for fold in split(100, 5, 0, strata=y)] == [2] * 5
    assert all(7 in fold.train for fold in split(100, 4, 0, share=0.5, keep=[7]))


def test_rows_that_must_repeat_are_separate_cases():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 200))
    assert copies(columns([a, b]), a ^ b) is None


@pytest.mark.parametrize("seed", range(3))
def test_copies_are_found_even_among_few_possible_rows(seed):
    random = np.random.default_rng(seed)
    bits = random.integers(0, 2, (9, 600))
    assert copies(columns(bits[1:]), bits[0]) is None
    for rows in (np.arange(600) % 150, random.integers(150, size=600)):
        groups = copies(columns(bits[1:, rows]), bits[0, rows])
        assert len(set(zip(rows, groups, strict=True))) == len(set(rows))

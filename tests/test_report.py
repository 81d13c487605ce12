"""The report's names, pictures and numbers, and the report on a model fitted in Python."""

import base64
import html
import re
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from backpass import figures
from backpass.common.errors import InputError
from backpass.common.names import shortened_together
from backpass.evaluation import from_python, inspection, pictures, report
from backpass.model.examples import Examples
from backpass.model.fitting import fit
from backpass.model.recipe import Recipe
from backpass.model.tasks import Classification, MultiLabel, Regression
from backpass.tables.columns import Column, ColumnKind

N = 300
A, B, NOISE = np.random.default_rng(0).normal(size=(3, N))
COLUMNS = [Column("a", ColumnKind.NUMBER, A), Column("b", ColumnKind.NUMBER, B)]
RARE = (A + NOISE < 1.3).astype(int)  # class 0 is the rarer
QUICK = Recipe((4,), members=1, max_iter=60, learning_rate_init=0.03)
HOUSES = [f"One_and_Half_Story_{kind}_All_Ages" for kind in ("Finished", "PUD", "Unfinished")]


@pytest.fixture
def drawn(monkeypatch):
    """The figures of a report, which are kept instead of being rendered."""
    kept = []
    monkeypatch.setattr(figures, "render_for_browser", lambda figure: kept.append(figure) or b"")
    return kept


def outcome_of(examples, task):
    return from_python.outcome(fit(examples, task, QUICK).model, examples, 1)


@pytest.mark.parametrize("most", [14, 20, 30])
def test_shortened_names_keep_the_word_that_differs(most):
    labels = shortened_together(HOUSES, most)
    assert max(map(len, labels)) <= most
    assert [re.search("Finished|PUD|Unfinished", label)[0] for label in labels] == [
        name.split("_")[4] for name in HOUSES
    ]


def test_a_name_shown_alone_is_told_from_those_that_are_not_shown():
    assert shortened_together(HOUSES[2:], 20, among=HOUSES) == ["One_and_…Unfinished…"]


def test_different_names_never_get_the_same_label():
    random = np.random.default_rng(0)
    pieces = ["x" * 15, "_", " ", "\n", "…", " #2", "価格", "1", "Word"]
    for most in range(8, 30):
        names = ["".join(random.choice(pieces, random.integers(7))) for _ in range(40)]
        labels = shortened_together(names, most)
        assert len(set(labels)) == len(set(names)) == len(set(zip(names, labels, strict=True)))
        assert all(len(label) <= most and label.isprintable() for label in labels)


def test_every_class_keeps_its_own_curve_and_label(drawn):
    names = np.array([f"{name}_{name}" for name in HOUSES])
    outcome = outcome_of(
        Examples(COLUMNS, np.digitize(A, [-0.5, 0.5])), Classification.of(names, "y")
    )
    report.page(outcome, None)
    matrix, roc, precision, _, _, dependence, _ = drawn
    for texts in (
        matrix.axes[0].get_yticklabels(),
        *(figure.legends[0].get_texts() for figure in (roc, precision, dependence)),
    ):
        found = [re.search("Finished|PUD|Unfinished", text.get_text())[0] for text in texts]
        assert found == ["Finished", "PUD", "Unfinished"]


@pytest.mark.parametrize(("positive", "threshold"), [(None, None), (1, 0.9)])
def test_the_pictures_follow_the_threshold_and_the_weights(drawn, positive, threshold):
    task = Classification.of(np.array([10, 20]), "y")
    task = msgspec.structs.replace(task, positive=positive, threshold=threshold)
    outcome = outcome_of(Examples(COLUMNS, RARE, 1.0 + 2 * (B > 0)), task)
    held, k = outcome.headline, positive or 0
    captions = [each.caption for each in pictures.of_classes(outcome, held.task)]
    wanted, chances, w = held.truth == k, held.network[:, k], 1 + 2 * (B > 0)[held.rows]
    found = chances >= (threshold or 0.5)
    hits = w[wanted & found].sum()
    matrix, _, precision, _ = drawn
    assert matrix.axes[0].texts[3 * k].get_text() == str(hits)
    dot = precision.axes[0].lines[-1].get_xydata()[0]
    np.testing.assert_allclose(dot, [hits / w[wanted].sum(), hits / w[found].sum()])
    mean = metrics.average_precision_score(wanted, chances, sample_weight=w)
    assert precision.legends[0].get_texts()[0].get_text() == f"network ({mean:.3f})"
    assert f"for finding {task.labels[k]}," in captions[2]


def test_calibration_agrees_with_scikit_learn_and_scipy():
    chances, happened = 1 / (1 + np.exp(-A)), A + NOISE > 0
    predicted, observed, limits = pictures.reliability(happened, chances, None)
    expected = calibration_curve(happened, chances, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([observed, predicted], expected)
    wilson = [binomtest(round(30 * p), 30).proportion_ci(method="wilson") for p in observed]
    np.testing.assert_allclose(limits, wilson, atol=1e-4)
    doubled = pictures.reliability(happened, chances, 1.0 + happened)[1]
    np.testing.assert_allclose(doubled, 2 * observed / (1 + observed))


def test_each_target_has_its_own_importances_and_coverage(drawn):
    y = np.column_stack([A + NOISE / 5, 1000 * B + 100 * NOISE])
    outcome = outcome_of(Examples(COLUMNS, y), Regression.of(y, ["<first>", "second"]))
    rises = inspection.importances_by_target(outcome)
    # Shuffling x in y = x + e raises the RMSE from σ(e) to √(2 + σ(e)²).
    np.testing.assert_allclose(rises / [1, 1000], [[1.23, 0], [0, 1.32]], atol=0.15)
    page = report.page(outcome, None)
    assert re.findall("<h3>(.*)</h3>", page) == ["&lt;first&gt;", "second"] * 2
    assert [figure.axes[0].get_xlabel() for figure in drawn[0:6:3]] == [
        "actual <first>",
        "actual second",
    ]
    assert [figure.axes[0].get_xlabel() for figure in drawn[7:10:2]] == ["a", "b"]
    covered = re.findall(r"<figcaption>The 90% prediction interval covers ([\d.]+)%", page)
    assert [float(share) for share in covered] == pytest.approx([90, 90], abs=6)


def test_the_page_for_a_fitted_model_keeps_its_columns_groups_and_rows(tmp_path):
    y, weights = A + NOISE / 100, np.r_[0.0, np.ones(N - 1)]
    y[[0, 40]] = 9, 3
    columns = [*COLUMNS, Column("id", ColumnKind.NUMBER, np.arange(N, dtype=float))]
    examples = Examples(columns, y, weights, groups=np.arange(N) // 10)
    model = fit(examples, Regression.of(y, ["y"]), QUICK).model
    outcome = from_python.outcome(model, examples, 1)
    assert outcome.model is model
    groups = examples.groups[1:]
    assert not any(set(groups[f.train]) & set(groups[f.test]) for f in outcome.headline.folds)

    report.write_for(model, examples, tmp_path / "page.html", 1)
    page = (tmp_path / "page.html").read_text("utf-8")
    words = html.unescape(re.sub(r'(?s)<style>.*</style>|src="[^"]*"', "", page))
    assert not re.search(r"--\w|backpass train|Left out", words)
    assert re.search(r'(?s)worst-predicted.*?<th scope="row">(\d+)', words)[1] == "40"
    bars = ElementTree.fromstring(base64.b64decode(re.findall('base64,([^"]+)', page)[3]))
    assert {"a", "b", "id"} <= set(bars.itertext())


def test_class_weights_do_not_weigh_the_scores_and_no_option_is_named(drawn):
    examples = Examples(COLUMNS, RARE, 1 / np.bincount(RARE)[RARE])
    model = fit(examples, Classification.of(np.array([False, True]), "y"), QUICK).model
    training = msgspec.structs.replace(model.training, class_weight="balanced")
    outcome = from_python.outcome(msgspec.structs.replace(model, training=training), examples, 1)
    words = report.page(outcome, None).split("</style>")[1]
    assert sum(int(text.get_text()) for text in drawn[0].axes[0].texts) == N
    assert "its pos_label to the first class" in words
    assert "made from" not in words
    assert not re.search(r"--\w", words)


def test_importances_are_in_the_units_of_a_target_learned_in_logarithms():
    y = np.exp(3 * A + B)
    model = fit(Examples(COLUMNS, y), Regression.of(y, ["y"])).model
    assert model.link.logs == (True,)
    order = np.arange(N)[::-1]
    _, shuffled, _ = inspection.shuffled_outputs(model, COLUMNS, order)
    np.testing.assert_allclose(shuffled, model.outputs([COLUMNS[0][order], COLUMNS[1]]), rtol=1e-6)


def test_what_cannot_be_reported_is_refused(tmp_path):
    y, path = np.column_stack([A > 0, B > 0]).astype(int), tmp_path / "page.html"
    model = fit(Examples(COLUMNS, y), MultiLabel.of(y, ["p", "q"]), QUICK).model
    with pytest.raises(InputError, match="a model for each label"):
        report.write_for(model, Examples(COLUMNS, y), path)
    examples = Examples(COLUMNS, A)
    model = fit(examples, Regression.of(A, ["y"]), QUICK).model
    with pytest.raises(InputError, match="how the model was trained"):
        report.write_for(msgspec.structs.replace(model, training=None), examples, path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="is not a page"):
        report.write_for(model, examples, path)

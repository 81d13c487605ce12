"""The score that `train` prints is the one that new rows get."""

import numpy as np
import pandas as pd
import pytest
from commands import QUICK, backpass, evaluate, train
from msgspec.structs import replace

from backpass.evaluation import fitter

pytestmark = pytest.mark.usefixtures("empty_folder")


PAIR = "--members 2 --folds 3"  # one of each kind of network, in a sixth of the time


@pytest.fixture
def random():
    return np.random.default_rng(7)


def coin_flips(random, rows, columns=5):
    """The labels have nothing to do with the inputs."""
    table = pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("v")
    return table.assign(y=random.choice(["pass", "fail"], rows))


def measured_again(random, subjects, times):
    table = coin_flips(random, subjects).iloc[np.repeat(np.arange(subjects), times)]
    jitter = random.normal(0, 0.04, (len(table), 5))
    return (table.iloc[:, :5] + jitter).round(3).assign(y=table.y)


def assert_holds_on(new, told):
    got = evaluate(new)
    assert abs(told["score"] - got["score"]) < 3 * np.hypot(
        told["standard_error"], got["standard_error"]
    )


@pytest.mark.parametrize(
    ("name", "spelling", "times"),
    [("patient_id", "{}", 5), ("patient_id", "{}", 2), ("Mouse", "M-{:03}", 4), ("tag", "{}", 6)],
)
def test_a_subjects_rows_are_held_out_together(random, name, spelling, times):
    scores = []
    for _ in range(3):  # one table of 60 coin flips can show a pattern by chance
        table = measured_again(random, 360 // times, times)
        table[name] = [spelling.format(n + 1) for n in table.index]
        told = train(table.sample(frac=1, random_state=0), PAIR)
        assert (told["held_out"]["split"], told["held_out"]["by"]) == ("group", name)
        assert name in told["left_out"]
        assert told["other_splits"][0]["score"] > told["score"] + 0.1
        assert any("new subjects; holding out random rows gives" in note for note in told["notes"])
        scores.append((told["score"], told["standard_error"] / np.sqrt(3)))
    mean = dict(zip(["score", "standard_error"], np.mean(scores, 0), strict=True))
    assert_holds_on(coin_flips(random, 600), mean)


def test_every_likely_subject_is_tried(random):
    table = measured_again(random, 60, 6).assign(session=np.arange(360) % 6 + 1)
    told = train(table.assign(study_code=[f"K{n}" for n in table.index]), PAIR)
    assert told["held_out"]["by"] == "study_code"


def test_copies_that_differ_in_one_column_are_found(random):
    table = pd.concat([coin_flips(random, 100)] * 3).assign(weight=random.random(300))
    assert_holds_on(coin_flips(random, 600).assign(weight=0.5), train(table))


def test_a_few_machines_are_an_ordinary_category(random):
    machine = random.integers(0, 8, 400)
    table = coin_flips(random, 400, 2).assign(machine=[f"M{n}" for n in machine], y=machine % 3 / 2)
    assert not train(table, QUICK)["left_out"]


def test_a_sweep_up_and_down_is_no_forecast(random):
    volts = 5 - np.abs(np.linspace(-4, 5, 200)) + random.normal(0, 0.01, 200)
    told = train(
        {"timestamp": 1_650_000_000 + np.arange(200), "volts": volts, "y": volts**2}, QUICK
    )
    assert told["held_out"]["split"] == "random"


def test_the_user_can_say_how_to_split(random):
    table = measured_again(random, 10, 12).assign(kiln=lambda t: t.index % 5, at=np.arange(120))
    options = f"{QUICK} --drop at"
    by_kiln = train(table, f"{options} --group kiln --folds 3")
    assert by_kiln["held_out"] == {"folds": 3, "rows": 120, "split": "group", "by": "kiln"}
    assert "kiln" in by_kiln["left_out"]
    assert train(table, f"{options} --time at")["held_out"]["by"] == "at"
    plain = train(table.rename(columns={"kiln": "subject"}), f"{options} --split random")
    assert (plain["held_out"]["split"], plain["other_splits"]) == ("random", [])


def test_a_listed_subject_stays_an_input_but_is_not_scored_from_memory(random):
    table = measured_again(random, 60, 5).assign(subject=lambda t: t.index)
    told = train(table, f"--columns subject,v0,v1,v2 {PAIR}")
    assert (told["left_out"], told["held_out"]["by"]) == ({}, "subject")


@pytest.mark.parametrize("step", [1, 7])
def test_a_serial_number_in_a_sorted_file_is_no_input(random, step):
    numbers = 880_000 + random.integers(1, step + 1, 300).cumsum()
    told = train(coin_flips(random, 300).sort_values("y").assign(docket=numbers), PAIR)
    assert list(told["left_out"]) == ["docket"]
    assert_holds_on(coin_flips(random, 600), told)


def test_a_count_that_the_target_drifts_along_is_no_input(random):
    table = coin_flips(random, 300, 1).assign(pour=np.arange(1, 301))
    told = train(table.assign(y=table.pour / 30 + random.normal(size=300)), QUICK)
    assert (list(told["left_out"]), told["held_out"]["split"]) == (["pour"], "time")


@pytest.mark.parametrize("few_values", [False, True])
def test_copies_behind_a_unique_number_are_found(random, few_values):
    table, new = coin_flips(random, 110, 7), coin_flips(random, 600, 7)
    if few_values:
        table, new = ((t.iloc[:, :7] > 0).astype(int).assign(y=t.y) for t in (table, new))
    told = train(pd.concat([table] * 3).assign(slip=random.permutation(330) + 40), PAIR)
    assert any("held out together" in note for note in told["notes"])
    assert_holds_on(new, told)


@pytest.mark.parametrize(
    "clock",
    [
        {"stamp": 1_650_000_000 + 600 * np.arange(500)},
        {"day": pd.date_range("2021-03-01", periods=500)},
        {"week": np.arange(500)},
    ],
)
def test_a_random_walk_is_scored_as_a_forecast(random, clock):
    table = coin_flips(random, 500, 1).assign(**clock, y=random.normal(size=500).cumsum())
    told = train(table[:400], PAIR)
    assert (told["held_out"]["split"], told["held_out"]["by"]) == ("time", *clock)
    assert told["scores"]["network"]["r2"] < 0.3
    assert told["score"] > 2 * told["other_splits"][0]["score"]


def test_interleaved_sources_are_all_learned(random):
    def readings(rows):
        probe, u = np.arange(rows) % 2, random.random(rows)
        return pd.DataFrame(
            {
                "probe": np.where(probe, "far", "near"),
                "x": u + probe * (50 + 80 * u),
                "y": np.cos(5 * u),
            }
        )

    told = train(readings(100_000), "--members 2 --epochs 4")
    assert told["scores"]["network"]["r2"] > 0.999
    assert evaluate(readings(2_000))["scores"]["network"]["r2"] > 0.999
    assert not any("far worse" in note for note in told["notes"])


def test_a_sweep_and_a_region_are_not_punished(random):
    code = np.arange(120)
    sweep = {"logged": pd.date_range("2024-05-01", periods=120, freq="min"), "trim": code}
    told = train(sweep | {"y": np.exp(code / 40) + random.normal(0, 0.02, 120)})
    assert (told["left_out"], told["held_out"]["split"]) == ({}, "random")
    region = random.integers(0, 25, 400)
    sales = coin_flips(random, 400, 2).assign(region=[f"R{n}" for n in region])
    told = train(sales.assign(y=random.normal(size=25)[region] + sales.v0 / 5), "--folds 3")
    assert (told["left_out"], told["held_out"]["split"]) == ({}, "random")
    assert told["scores"]["network"]["r2"] > 0.9


def test_the_standard_error_is_the_binomials(random):
    told = train(coin_flips(random, 400), QUICK)
    assert told["standard_error"] == pytest.approx(
        (told["score"] * (1 - told["score"]) / 399) ** 0.5
    )


def test_an_accuracy_no_better_than_the_baseline_is_named(random):
    table = coin_flips(random, 2000, 1)
    told = train(table.assign(y=random.random(2000) < np.where(table.v0 > 0, 0.2, 0.01)), QUICK)
    assert told["scores"]["network"]["log_loss"] < 0.95 * told["scores"]["baseline"]["log_loss"]
    assert any("In accuracy the network does no better" in note for note in told["notes"])


def test_an_input_that_gives_the_target_away_is_named(random):
    table = coin_flips(random, 200)
    assert not any("away" in note for note in train(table, QUICK)["notes"])
    told = train(table.assign(refund=(table.y == "fail") * random.uniform(5, 90, 200)), QUICK)
    assert any("'refund' alone all but gives y away" in note for note in told["notes"])


def test_a_final_fit_that_fails_is_not_saved_in_silence(random, monkeypatch):
    def spoilt(examples, *arguments, **options):
        fitted, full = fit(examples, *arguments, **options)
        if len(examples) < 200:
            return fitted, full
        blank = tuple(net.with_weights(0 * net.weights) for net in fitted.model.members)
        return fitted._replace(model=replace(fitted.model, members=blank)), full

    fit = fitter.fit_with_teacher
    monkeypatch.setattr(fitter, "fit_with_teacher", spoilt)
    table = coin_flips(random, 200, 2).assign(y=lambda t: t.v0 + t.v1)
    assert any("far worse" in note for note in train(table, QUICK)["notes"])
    assert evaluate(table)["scores"]["network"]["r2"] > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--solver lbfgs --rate 0.1", "--rate does not apply"),
        ("--loss huber", "--loss is for regression"),
        ("--hidden 0 --activation tanh", "--activation does not apply"),
        ("--split random --group v0", "does not go with"),
        ("--sheet Data", "--sheet is for a workbook"),
        ("--time y", "cannot be the target"),
    ],
)
def test_a_setting_that_does_not_apply_is_refused(random, options, cause):
    text = coin_flips(random, 30).to_csv(index=False)
    assert cause in backpass(f"train - -t y -o m.json {options}", 2, input=text).stderr


@pytest.mark.parametrize("spelling", ["C{}", "{}"])
def test_a_random_split_keeps_the_subject_as_a_category(random, spelling):
    who = random.integers(0, 30, 400)
    table = {"customer": [spelling.format(n) for n in who], "price": random.random(400)}
    y = random.normal(size=30)[who] + table["price"]
    told = train(table | {"y": y}, "--members 1 --folds 1 --split random")
    assert told["scores"]["network"]["r2"] > 0.9


def test_intervals_that_fail_on_later_rows_are_named(random):
    day = np.arange(300)
    y = random.normal(size=300) * np.where(day < 240, 1, 20)
    told = train({"day": day, "x": random.random(300), "y": y}, "--members 1 --folds 1 --time day")
    assert any("do not rely on them for a forecast" in note for note in told["notes"])


def test_the_rarer_class_is_judged_by_weight(random):
    y = np.where(np.arange(200) < 80, "good", "bad")
    table = {"x": random.random(200), "w": np.where(y == "good", 20, 1), "y": y}
    assert train(table, f"{QUICK} --weight w --split random")["positive"] == "bad"

"""The best single network whose constants fit in `Recipe.max_bytes`.

1. A teacher that has not seen some rows teaches a pupil of each shape that fits.
2. Those rows choose the shape and the solver, and calibrate a regression's intervals.
3. The teacher of all the rows finishes the pupil that won.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from backpass.common.checks import Floats
from backpass.model import calibration, lessons, splits
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model, Training
from backpass.model.examples import Examples
from backpass.model.inputs import Context
from backpass.model.intervals import Intervals
from backpass.model.lessons import CLOSE, FINAL, TRIAL, Course, Lesson, Pupil
from backpass.model.recipe import Ingredient, MemberKind, Recipe
from backpass.model.rounds import Resources
from backpass.model.shapes import Plan, Purse
from backpass.model.size import constant_bytes
from backpass.model.work import Fitted

ACTIVATION = "tanh"
MOST_LEVELS, MOST_HELD_OUT = 64, 5_000
MOST_TO_FIT_CLOSELY, FEWEST_UNITS = 120, 4  # weights, and hidden units
CLOSE_FITS = 2  # how many of the best pupils also try Levenberg–Marquardt


def shrunk(
    full: Fitted,
    refit: Callable[[Examples], Model],
    examples: Examples,
    validation: Examples | None,
    recipe: Recipe,
    seed: int,
    resources: Resources,
) -> Fitted:
    """`refit` trains a teacher like the `full` one on fewer rows."""
    teacher, threads = full.model, resources.threads
    assert recipe.max_bytes
    if constant_bytes(teacher) <= recipe.max_bytes:
        return full
    purse = Purse(teacher, _encoding(teacher, examples, recipe, seed), recipe.max_bytes)
    prices, activation = purse.prices_alone(), recipe.activation or ACTIVATION
    tell = resources.report or (lambda done: None)

    def lesson(rows: Examples) -> Lesson:
        own = teacher if rows is examples else _on_the_scale_of(teacher, refit(rows))
        return Lesson.prepare(own, rows, purse.encoding, activation, seed, threads)

    (known, unseen), *others = _splits(examples, validation, teacher, seed)
    first = lesson(known)
    tell(0.3)
    pupil, course = _winner(first, purse, prices, unseen, threads)
    tell(0.7)

    def finished(by: Lesson) -> Pupil:
        return by.teach(pupil.plan, pupil.transform, pupil.run.network, course)

    final = finished(lesson(examples))
    model = _model(purse, final)
    if not teacher.task.decision and unseen is not examples:
        tried = [(pupil, unseen)]
        for rows, held in others:  # from a new start, since the winner has learned these rows
            again = lesson(rows)
            tried.append((again.teach(pupil.plan, *again.start(pupil.plan), course), held))
        model = _calibrated(model, [(_model(purse, p), rows) for p, rows in tried], threads)
    tell(1.0)
    training = Training(recipe, seed, (MemberKind.PLAIN,), {})
    return Fitted(replace(model, training=training), [final.run])


def _encoding(teacher: Model, examples: Examples, recipe: Recipe, seed: int) -> Encoding:
    """Only the basic features, since grids and pieces cost more bytes than the units they save."""
    context = Context(
        np.random.default_rng(seed),
        most_levels=MOST_LEVELS,
        clip=Ingredient.CLIPPING not in recipe.without,
        quantities=None if teacher.task.decision else teacher.task.targets(examples.y, "float64"),
        missing=teacher.missing,
    )
    return Encoding.learn(examples.columns, context)


def _on_the_scale_of(teacher: Model, other: Model) -> Model:
    """So that both give a pupil its targets in the same units."""
    return replace(other, link=teacher.link, float32_limit=0.0)


def _splits(
    examples: Examples, validation: Examples | None, teacher: Model, seed: int
) -> Iterator[tuple[Examples, Examples]]:
    """Rows to learn from and rows to hold out: once, or until there are enough for intervals."""
    folds, held = [], 0
    if not validation and len(examples) >= calibration.FEWEST_ROWS:
        folds = splits.split(
            len(examples),
            calibration.FOLDS,
            seed,
            share=min(1 / calibration.FOLDS, MOST_HELD_OUT / len(examples)),
            strata=teacher.task.strata(examples.y),
            groups=examples.units,
            order=examples.order,
        )
    if not folds:
        yield examples, validation or examples
    for fold in folds:
        yield examples[fold.train], examples[fold.test]
        held += len(fold.test)
        if teacher.task.decision or held >= calibration.ENOUGH_ROWS:
            return


def _winner(
    lesson: Lesson, purse: Purse, prices: Floats, unseen: Examples, threads: int | None
) -> tuple[Pupil, Course]:
    """The pupil that does best on the unseen rows, and the course to finish it with."""
    teacher, task = lesson.teacher, lesson.teacher.learned_task
    # Alone, a few true targets would choose by their noise, and the teacher would pass on its bias.
    y = teacher.link.forward(unseen.y) if teacher.link else unseen.y
    T = (task.targets(y, "float64") + lessons.answers(teacher, [*unseen.columns], threads)) / 2

    def error(pupil: Pupil) -> float:
        X = pupil.transform(pupil.plan.encoding.encode(unseen.columns, threads=1), "float64")
        losses = task.losses(T, pupil.run.network.predict(X, 1).astype(float))
        return float(np.nan_to_num(np.average(losses, weights=unseen.weights), nan=np.inf))

    # A feature costs its own constants, and a weight in each of some eight units.
    ranked = lesson.ranked_features(prices - prices.min() + 40)
    ranked = [n for n in ranked if prices[n] <= purse.budget] or [int(prices.argmin())]
    trial = partial(lesson.teach, course=TRIAL)
    pupils = sorted((trial(plan, *lesson.start(plan)) for plan in purse.plans(ranked)), key=error)
    (plan, transform, run), *_ = pupils
    found = [(lesson.teach(plan, transform, run.network, FINAL), FINAL)]
    if lesson.loss != "poisson":
        small = [p for p in pupils if len(p.run.network.weights) <= MOST_TO_FIT_CLOSELY]
        # A smooth law is better served by a close fit than by all the units that fit the budget.
        units = (MOST_TO_FIT_CLOSELY - task.outputs) // (plan.encoding.width + 1 + task.outputs)
        narrow = Plan(plan.encoding, (units,))
        is_large = len(run.network.weights) > MOST_TO_FIT_CLOSELY
        if is_large and units >= FEWEST_UNITS and purse.price(*narrow) <= purse.budget:
            small.insert(0, trial(narrow, *lesson.start(narrow)))
        for plan, transform, run in small[:CLOSE_FITS]:
            found.append((lesson.teach(plan, transform, run.network, CLOSE), CLOSE))
    return min(found, key=lambda each: error(each[0]))


def _model(purse: Purse, pupil: Pupil) -> Model:
    network = pupil.transform.folded(pupil.run.network, purse.teacher.learned_task)
    return purse.model(pupil.plan.encoding, network)


def _calibrated(model: Model, tried: list[tuple[Model, Examples]], threads: int | None) -> Model:
    """With intervals from the errors of pupils on rows that they and their teachers did not see.

    They have no network for the noise, which would be larger than the model.
    """
    assert model.link
    mean = np.concatenate([each.mean(rows.columns, threads) for each, rows in tried])
    y = np.concatenate([rows.y for _, rows in tried])
    errors = calibration.errors(model.link, y, mean, stops=1)
    return replace(model, intervals=Intervals.of(errors, tried[0][1]))

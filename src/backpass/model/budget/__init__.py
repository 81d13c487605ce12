"""The best single network whose constants fit in `Recipe.max_bytes`.

It is found by knowledge distillation: the ensemble is the teacher, and the network its student.

1. Some rows are held out. A teacher fitted to the rest is distilled into each shape that fits.
2. The held-out rows choose the shape and the solver, and calibrate a regression's intervals.
3. The best student is trained further, on the outputs of the teacher that saw all the rows.

`shapes` lists what fits, with `narrowing` to drop features. `distillation` trains a student on rows
from `augmentation`, and starts it from a wide network after `pruning`.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from backpass.common.checks import Floats
from backpass.model import calibration, splits
from backpass.model.budget.distillation import (
    FINAL,
    LM,
    TRIAL,
    Distiller,
    Student,
    TrainSettings,
    soft_targets,
)
from backpass.model.budget.shapes import ByteBudget, StudentShape
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model, Training
from backpass.model.examples import Examples
from backpass.model.inputs import Context
from backpass.model.intervals import Intervals
from backpass.model.recipe import Ingredient, MemberKind, Recipe
from backpass.model.rounds import Resources
from backpass.model.size import constant_bytes
from backpass.model.steps import Fitted

ACTIVATION = "tanh"
MOST_LEVELS, MOST_HELD_OUT = 64, 5_000
MOST_LM_WEIGHTS, FEWEST_LM_UNITS = 120, 4  # of a student that tries Levenberg–Marquardt
LM_STUDENTS = 2  # how many of the best students try it


def compressed(
    full: Fitted,
    refit: Callable[[Examples], Model],
    examples: Examples,
    validation: Examples | None,
    recipe: Recipe,
    seed: int,
    resources: Resources,
) -> Fitted:
    """The `full` fit if it is small enough, or else its student. `refit` fits another teacher."""
    teacher, threads = full.model, resources.threads
    assert recipe.max_bytes
    if constant_bytes(teacher) <= recipe.max_bytes:
        return full
    budget = ByteBudget(teacher, _encoding(teacher, examples, recipe, seed), recipe.max_bytes)
    sizes, activation = budget.bytes_by_feature(), recipe.activation or ACTIVATION
    on_progress = resources.on_progress or (lambda done: None)

    def distiller_for(rows: Examples) -> Distiller:
        own = teacher if rows is examples else _on_the_scale_of(teacher, refit(rows))
        return Distiller.prepare(own, rows, budget.encoding, activation, seed, threads)

    (known, unseen), *others = _splits(examples, validation, teacher, seed)
    first = distiller_for(known)
    on_progress(0.3)
    student, settings = _best_student(first, budget, sizes, unseen, threads)
    on_progress(0.7)

    shape, transform, run = student
    final = distiller_for(examples).fit(shape, transform, run.network, settings)
    model = _model(budget, final)
    if not teacher.task.decision and unseen is not examples:
        tried = [(student, unseen)]
        for rows, held in others:  # from a new start, since the best student has seen these rows
            again = distiller_for(rows)
            tried.append((again.fit(shape, *again.start(shape), settings), held))
        model = _calibrated(model, [(_model(budget, s), rows) for s, rows in tried], threads)
    on_progress(1.0)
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
    """The other teacher with this one's link, so that both give targets in the same units."""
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
            groups=examples.split_groups,
            order=examples.order,
        )
    if not folds:
        yield examples, validation or examples
    for fold in folds:
        yield examples[fold.train], examples[fold.test]
        held += len(fold.test)
        if teacher.task.decision or held >= calibration.ENOUGH_ROWS:
            return


def _best_student(
    distiller: Distiller, budget: ByteBudget, sizes: Floats, unseen: Examples, threads: int | None
) -> tuple[Student, TrainSettings]:
    """The student that does best on the unseen rows, and the settings that trained it."""
    teacher, task = distiller.teacher, distiller.teacher.learned_task
    # Students are scored against the mean of the true targets, which are noisy, and the teacher's
    # outputs, which are biased.
    y = teacher.link.forward(unseen.y) if teacher.link else unseen.y
    T = (task.targets(y, "float64") + soft_targets(teacher, [*unseen.columns], threads)) / 2

    def error(student: Student) -> float:
        X = student.transform(student.shape.encoding.encode(unseen.columns, threads=1), "float64")
        losses = task.losses(T, student.run.network.predict(X, 1).astype(float))
        return float(np.nan_to_num(np.average(losses, weights=unseen.weights), nan=np.inf))

    # A feature costs the bytes of its own constants, plus about 40 for the weights from it.
    ranked = distiller.ranked_features(sizes - sizes.min() + 40)
    ranked = [n for n in ranked if sizes[n] <= budget.max_bytes] or [int(sizes.argmin())]
    trial = partial(distiller.fit, settings=TRIAL)
    students = sorted(
        (trial(shape, *distiller.start(shape)) for shape in budget.shapes(ranked)), key=error
    )
    (shape, transform, run), *_ = students
    found = [(distiller.fit(shape, transform, run.network, FINAL), FINAL)]
    if distiller.loss != "poisson":
        small = [s for s in students if len(s.run.network.weights) <= MOST_LM_WEIGHTS]
        # On a smooth function, a few units fitted by Levenberg–Marquardt beat many fitted by Adam.
        units = (MOST_LM_WEIGHTS - task.outputs) // (shape.encoding.width + 1 + task.outputs)
        narrow = StudentShape(shape.encoding, (units,))
        is_large = len(run.network.weights) > MOST_LM_WEIGHTS
        if is_large and units >= FEWEST_LM_UNITS and budget.bytes_of(*narrow) <= budget.max_bytes:
            small.insert(0, trial(narrow, *distiller.start(narrow)))
        for shape, transform, run in small[:LM_STUDENTS]:
            found.append((distiller.fit(shape, transform, run.network, LM), LM))
    return min(found, key=lambda each: error(each[0]))


def _model(budget: ByteBudget, student: Student) -> Model:
    network = student.transform.folded(student.run.network, budget.teacher.learned_task)
    return budget.model(student.shape.encoding, network)


def _calibrated(model: Model, tried: list[tuple[Model, Examples]], threads: int | None) -> Model:
    """With intervals from the errors of students on rows that they and their teachers did not see.

    They have no network for the noise, which would be larger than the model.
    """
    assert model.link
    mean = np.concatenate([each.mean(rows.columns, threads) for each, rows in tried])
    y = np.concatenate([rows.y for _, rows in tried])
    errors = calibration.errors(model.link, y, mean, stops=1)
    return replace(model, intervals=Intervals.of(errors, tried[0][1]))

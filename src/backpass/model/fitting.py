"""Fitting an ensemble by a recipe, and training a fitted one further."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from backpass.common.errors import InputError
from backpass.model import budget, calibration
from backpass.model.calibration import CalibrationSet
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.link import Link
from backpass.model.recipe import FEWEST_TO_BLEND, Ingredient, MemberKind, Recipe, Shape
from backpass.model.rounds import Resources
from backpass.model.steps import FitSteps, Fitted, kinds_of
from backpass.model.tasks import AnyTask
from backpass.training.runs import Reason

TEACHER = 0.3  # its share of the progress bar


def fit(
    examples: Examples,
    task: AnyTask,
    recipe: Recipe = Recipe(),
    seed: int = 0,
    resources: Resources = Resources(),
    validation: Examples | None = None,
    missing: Sequence[str] = (),
) -> Fitted:
    """Learn the encoding, train every member from a random start, and calibrate a regression."""
    return fit_with_teacher(examples, task, recipe, seed, resources, validation, missing)[0]


def fit_with_teacher(
    examples: Examples,
    task: AnyTask,
    recipe: Recipe,
    seed: int,
    resources: Resources,
    validation: Examples | None = None,
    missing: Sequence[str] = (),
) -> tuple[Fitted, Fitted]:
    """The fit, and the full one that taught it. Without `max_bytes` they are the same."""
    examples = examples.without_zero_weights()
    task = task.rescaled(examples.y)

    def attempt(
        rows: Examples, logs: Any, on_progress: Any = None, recipe: Recipe = recipe
    ) -> tuple[Fitted, CalibrationSet | None]:
        link = None if task.decision else Link.of(rows.y, logs, recipe.loss == "poisson")
        own = Resources(resources.threads, on_progress)
        steps = FitSteps.begin(rows, task, link, recipe, seed, own, missing)
        data = steps.encode(rows, recipe.label_smoothing(len(rows)), keep_means=True)
        specs = recipe.specify(steps.shape(rows, validation))
        steps.learn_transforms(specs, data)
        folds = steps.hold_out(specs, rows, data)
        fitted = steps.train(specs, steps.random_starts(specs, data), data, folds, validation)
        return fitted, steps.calibration_set

    logs: Any = False
    if recipe.tries_logarithms(len(examples)) and not task.decision:
        trial = partial(attempt, recipe=recipe.holding_out())
        logs = calibration.choose_logs(examples, validation, trial, seed, resources.threads)
    first = resources.part(0, TEACHER) if recipe.max_bytes else resources
    full, held = attempt(examples, logs, first.on_progress)
    kept = recipe
    is_trial = len(examples) < FEWEST_TO_BLEND and MemberKind.LINEAR in kinds_of(full.model)
    if is_trial and held and not calibration.follows_a_law(full.model, held):
        # So few rows cannot weigh a blend, and networks do better with none held out.
        kept = dataclasses.replace(recipe, without=(*recipe.without, Ingredient.CLOSE_FITS))
        full, held = attempt(examples, logs, None, kept)
    if not task.decision:
        again, model = partial(attempt, logs=logs, recipe=kept), full.model
        holds_out = recipe.early_stopping is not False and recipe.validation_fraction != 0
        if holds_out and not validation:
            held = calibration.enough_rows(held, model, examples, again, seed)
        model = calibration.calibrated(model, held, seed, resources.threads)
        full = full._replace(model=calibration.bounded(model, examples))
    if not recipe.max_bytes:
        return full, full
    if any(run.reason == Reason.DIVERGED for run in full.runs):
        raise InputError("the full model diverged, so it cannot teach; try a lower learning rate")

    def refit(rows: Examples) -> Model:
        return attempt(rows, logs, None, kept)[0].model

    rest = resources.part(TEACHER, 1)
    small = budget.compressed(full, refit, examples, validation, recipe, seed, rest)
    return small._replace(model=calibration.bounded(small.model, examples)), full


def _refuse_max_bytes(recipe: Recipe, earlier: Fitted | None = None) -> None:
    past = earlier and earlier.model.training
    if recipe.max_bytes or (past and past.recipe.max_bytes):
        raise InputError(
            "a model with max_bytes is taught from all its rows at once, so partial_fit and "
            "warm_start do not apply; call fit with all the rows and warm_start=False"
        )


def warm_start(
    earlier: Fitted,
    examples: Examples,
    recipe: Recipe,
    resources: Resources = Resources(),
    validation: Examples | None = None,
) -> Fitted:
    """Continue training a fitted model, with a full budget of epochs for each member."""
    _refuse_max_bytes(recipe, earlier)
    examples = examples.without_zero_weights()
    steps = FitSteps.resume(earlier.model, recipe, resources)
    data = steps.encode(examples, recipe.label_smoothing(len(examples)))
    specs = recipe.specify(steps.shape(examples, validation), kinds_of(earlier.model))
    starts = [steps.resumed(earlier, m, spec) for m, spec in enumerate(specs)]
    folds = steps.hold_out(specs, examples, data)
    return steps.train(specs, starts, data, folds, validation, earlier.model.shares)


def first_epoch(
    examples: Examples, task: AnyTask, recipe: Recipe, seed: int, resources: Resources
) -> Fitted:
    """Begin a model on the first of many batches. It has one member, unless told otherwise."""
    _refuse_max_bytes(recipe)
    examples = examples.without_zero_weights()
    # One batch has too few rows to learn these from.
    left_out = Ingredient.WHITENING, Ingredient.PILOTS, Ingredient.MEANS
    recipe = dataclasses.replace(
        recipe, members=recipe.members or 1, without=(*recipe.without, *left_out)
    )
    link = None if task.decision else Link.of(examples.y, poisson=recipe.loss == "poisson")
    steps = FitSteps.begin(examples, task.rescaled(examples.y), link, recipe, seed, resources)
    data = steps.encode(examples)
    specs = [recipe.one_epoch(kind, len(examples)) for kind in recipe.kinds(Shape(len(examples)))]
    steps.learn_transforms(specs, data)
    return steps.train(specs, steps.random_starts(specs, data), data)


def partial_fit(
    earlier: Fitted, examples: Examples, recipe: Recipe, resources: Resources, whole: bool = False
) -> Fitted:
    """One more epoch, on a batch of the table or on the `whole` of it.

    A batch drops the linear and Bayesian members, which would forget earlier batches.
    """
    _refuse_max_bytes(recipe, earlier)
    examples = examples.without_zero_weights()
    steps = FitSteps.resume(earlier.model, recipe, resources)
    kinds, lasting = kinds_of(earlier.model), (MemberKind.PLAIN, MemberKind.PIECEWISE)
    kept = [m for m, kind in enumerate(kinds) if whole or kind in lasting]
    specs = [recipe.one_epoch(kinds[m], len(examples)) for m in kept]
    starts = [steps.resumed(earlier, m, spec) for m, spec in zip(kept, specs, strict=True)]
    shares = [earlier.model.shares[m] for m in kept]
    shares = [share / sum(shares) for share in shares] if any(shares) else []
    model, runs = steps.train(specs, starts, steps.encode(examples), shares=shares)
    return Fitted(replace(model, intervals=earlier.model.intervals) if whole else model, runs)


def __getattr__(name: str) -> Any:
    """Explain why `pickle.load` fails on an estimator of 0.1.0, whose pickle names `Fit`."""
    if name == "Fit":
        raise InputError("this estimator was pickled by backpass 0.1.0; open it with backpass.load")
    raise AttributeError(name)

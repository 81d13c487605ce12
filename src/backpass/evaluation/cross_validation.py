"""Scoring on held-out rows, and then fitting the model that is kept."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.evaluation import baselines, coverage, noise, thresholds
from backpass.evaluation.fitter import Fitter, Rows
from backpass.evaluation.preparation import Prepared, Scheme
from backpass.evaluation.results import Results
from backpass.evaluation.scoring import Scored
from backpass.model import splits
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.fitting import partial_fit
from backpass.model.recipe import Recipe
from backpass.model.rounds import Resources
from backpass.model.splits import Fold
from backpass.model.steps import Fitted
from backpass.model.tasks import Scores, Task

FOLDS = 5
MOST_TO_CROSS_VALIDATE, MOST_HELD_OUT = 2_500, 50_000
MOST_TO_REFIT = 100_000  # above this many rows, fine-tune the scored fit instead of refitting
GENTLE_RATE = 1e-4


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One fit for each fold, and their out-of-fold outputs (`network`)."""

    scheme: Scheme
    examples: Examples
    task: Task
    folds: list[Fold]
    fits: list[Fitted]
    network: Floats
    weights: Floats | None = None  # of the held-out rows, in the scores
    rule: float | str | None = None  # the threshold, or how it is chosen
    seed: int = 0
    teachers: Sequence[Model] = ()  # each fold's full model, which without a budget is its fit

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        return np.concatenate([fold.test for fold in self.folds])

    @property
    def truth(self) -> NDArray[Any]:
        return self.examples.y[self.rows]

    @cached_property
    def mistakes(self) -> Floats:
        return self.task.mistakes(self.truth, self.network)

    @property
    def mean_mistake(self) -> float:
        return float(np.average(self.mistakes, weights=self.weights))

    @cached_property
    def clusters(self) -> NDArray[Any] | None:
        """The held-out rows whose errors go together: a stretch of time, or a group."""
        if (order := self.examples.order) is not None:
            return np.searchsorted(
                np.quantile(order[self.rows], [0.2, 0.4, 0.6, 0.8], method="lower"),
                order[self.rows],
            )
        return None if self.examples.groups is None else self.examples.groups[self.rows]

    @cached_property
    def scored(self) -> Scored:
        return self.score(self.network)

    def score(self, outputs: Floats) -> Scored:
        """Of any model's outputs for the held-out rows."""
        sizes = [len(fold.test) for fold in self.folds]
        stretches = np.repeat(np.arange(len(sizes)), sizes) if self.scheme.time else None
        rows = self.truth, outputs, self.weights, self.clusters, stretches
        found = Scored(self.task, *rows, positive=getattr(self.task, "positive", None))
        return found if self.rule is None else thresholds.applied(found, self.rule, self.seed)

    def decided(self, rule: float | str | None, seed: int) -> HeldOut:
        """With the threshold in its task."""
        if rule is None:
            return self
        task = msgspec.structs.replace(self.task, threshold=thresholds.choose(self.scored, rule))
        return replace(self, task=task, rule=rule, seed=seed)

    def bounds(self, threads: int | None) -> Floats | None:
        """The held-out rows' intervals, if each fit has enough rows to give them."""
        if self.task.decision:
            return None
        try:
            return np.concatenate(
                [
                    model.interval(self.examples[fold.test].columns, coverage.NOMINAL, threads)
                    for (model, _), fold in zip(self.fits, self.folds, strict=True)
                ]
            )
        except InputError:
            return None

    def is_worse_than(self, other: HeldOut, least: float | None = None) -> bool:
        """Whether the error exceeds `other`'s by two standard errors, and by enough to matter."""
        if least is None:
            least = 0.01 if self.task.decision else max(0.1 * other.mean_mistake, 0.001)
        if self.mean_mistake - other.mean_mistake <= least:
            return False
        ours, theirs = np.sqrt(self.mistakes), np.sqrt(other.mistakes)  # squares have long tails
        groups = None if self.scheme.time or self.examples.groups is None else self.clusters
        shared, here, there = np.intersect1d(self.rows, other.rows, return_indices=True)
        if 2 * len(shared) >= len(self.rows):  # row by row, which cancels most of the noise
            gaps = ours[here] - theirs[there]
            groups, weights = (v if v is None else v[here] for v in (groups, self.weights))
            gap, error = np.average(gaps, 0, weights), noise.standard_error(gaps, groups, weights)
        else:
            gap = np.average(ours, 0, self.weights) - np.average(theirs, 0, other.weights)
            error = np.hypot(
                noise.standard_error(ours, groups, self.weights),
                noise.standard_error(theirs, None, other.weights),
            )
        return bool(gap > 2 * error)


@dataclass(frozen=True, eq=False)
class Outcome:
    prepared: Prepared
    seed: int
    headline: HeldOut
    others: list[HeldOut]  # the other ways in which rows were held out
    outputs: dict[str, Floats]  # for the headline's rows, by "network", "linear" and "baseline"
    model: Model  # the one to save
    trained_on: int  # the number of rows that `model` was trained on
    curves: Fitted  # the fit whose runs show how training went
    bounds: Floats | None = None  # of the headline's intervals: rows × targets × 2
    teacher: Model | None = None  # with a budget, the full model; `outputs` then has "full" too

    @cached_property
    def results(self) -> Results:
        held = self.headline
        models = {
            "network": held.scored,
            **({"full": held.score(self.outputs["full"])} if self.teacher else {}),
            "linear": held.score(self.outputs["linear"]),
            "baseline": replace(held.scored, outputs=self.outputs["baseline"], decisions=None),
        }
        asked = self.prepared.choices.positive is not None or self.prepared.choices.class_weight
        return Results(models, self.bounds, getattr(held.task, "threshold", None), bool(asked))

    @property
    def scores(self) -> dict[str, Scores]:
        return self.results.scores


def run(
    prepared: Prepared, recipe: Recipe, seed: int, resources: Resources, folds: int | None = None
) -> Outcome:
    task, threads = prepared.task, resources.threads
    plans = [(s, *_folds(prepared, s, folds, seed)) for s in prepared.schemes]
    if not plans[0][2]:
        raise InputError("there are too few groups or moments to hold any out; try --split random")
    plans = [plan for plan in plans if plan[2]]
    fitter = Fitter(prepared, recipe, seed, resources, 1 + sum(len(each) for *_, each in plans))
    wanted: list[Rows] = [(rows, fold.train) for _, rows, each in plans for fold in each]
    # With one way of holding rows out, the final fit need not wait for the scores.
    if len(plans) == 1 and len(prepared.examples) <= MOST_TO_REFIT:
        wanted.append((plans[0][1], None))
    done = iter(fitter.fit_each(wanted))

    def final_fit(examples: Examples) -> tuple[Fitted, Model]:
        return next(done, None) or fitter.fit_each([(examples, None)])[0]

    scored = []
    for scheme, examples, each in plans:
        fits, teachers = zip(*itertools.islice(done, len(each)), strict=True)
        outputs = _out_of_fold([fitted.model for fitted in fits], examples, each, threads)
        held = HeldOut(scheme, examples, task, each, list(fits), outputs, teachers=teachers)
        weights = prepared.weights
        scored.append(held if weights is None else replace(held, weights=weights[held.rows]))
    worse = [each for each in scored[1:] if each.is_worse_than(scored[0])]
    headline = max(worse or scored[:1], key=lambda each: each.mean_mistake)

    examples, last = headline.examples, headline.fits[-1]
    references = _baselines(headline, prepared.weights, seed)
    teacher = None
    if recipe.max_bytes:
        references["full"] = _out_of_fold(headline.teachers, examples, headline.folds, threads)
        final, teacher = final_fit(examples)
        last = final
    elif len(examples) > MOST_TO_REFIT and not headline.scheme.time:
        gentle = replace(recipe, learning_rate_init=GENTLE_RATE) if recipe.uses_batches else None
        final = (
            partial_fit(last, examples, gentle, fitter.next_resources(threads), whole=True)
            if gentle
            else final_fit(examples)[0]
        )
    else:
        final = last = final_fit(examples)[0]
    model, rows = final.model, len(examples)
    if not _is_consistent(model, headline, threads):
        model, rows = headline.fits[-1].model, len(headline.folds[-1].train)
        if not _is_consistent(model, headline, threads):
            raise InputError(
                "the final fit does far worse on its own rows than the held-out score allows, so "
                "nothing was saved; try another --seed or --solver"
            )

    rule, class_weight = prepared.choices.threshold, prepared.choices.class_weight
    others = [each.decided(rule, seed) for each in scored if each is not headline]
    headline = headline.decided(rule, seed)
    training = model.training and msgspec.structs.replace(
        model.training, recipe=recipe, class_weight=class_weight
    )
    model = msgspec.structs.replace(model, named=prepared.named, training=training)
    if rule is not None:
        model = msgspec.structs.replace(model, task=headline.task)
    every, bounds = {"network": headline.network, **references}, headline.bounds(threads)
    return Outcome(prepared, seed, headline, others, every, model, rows, last, bounds, teacher)


def _out_of_fold(
    models: Sequence[Model], examples: Examples, folds: list[Fold], threads: int | None
) -> Floats:
    pairs = zip(models, folds, strict=True)
    return np.concatenate([m.outputs(examples[fold.test].columns, threads) for m, fold in pairs])


def _folds(
    prepared: Prepared, scheme: Scheme, folds: int | None, seed: int
) -> tuple[Examples, list[Fold]]:
    examples, groups, order = prepared.examples, None, None
    if scheme.group:  # a row without a group is one of its own
        numbers = np.unique(scheme.group.values, return_inverse=True)[1]
        groups = np.where(scheme.group.missing, -1 - np.arange(len(numbers)), numbers)
    else:
        groups = splits.copies(examples.columns, examples.y)
    if scheme.time:  # and one without a time is never held out as the future
        order = np.nan_to_num(scheme.time.values, nan=np.nanmin(scheme.time.values))
    if folds is None:
        folds = FOLDS if len(examples) <= MOST_TO_CROSS_VALIDATE else 1
    found = splits.split(
        len(examples),
        folds,
        seed,
        share=min(1 / FOLDS, MOST_HELD_OUT / len(examples)) if folds == 1 else None,
        strata=prepared.task.strata(examples.y),
        groups=groups,
        order=order,
        forward=True,
    )
    return replace(examples, groups=groups, order=order), found


def _baselines(held: HeldOut, weights: Floats | None, seed: int) -> dict[str, Floats]:
    linear, constant = [], []
    for model, fold in zip(held.teachers, held.folds, strict=True):
        known, unseen = held.examples[fold.train], held.examples[fold.test]
        linear.append(baselines.linear(model, known, unseen.columns, seed))
        own = None if weights is None else weights[fold.train]
        constant.append(baselines.constant(model.task, known.y, own, len(unseen)))
    return {"linear": np.concatenate(linear), "baseline": np.concatenate(constant)}


def _is_consistent(model: Model, held: HeldOut, threads: int | None) -> bool:
    """Sanity check: on the held-out rows, `model` is not far worse than the held-out score."""
    outputs = model.outputs(held.examples[held.rows].columns, threads)
    own = np.average(held.task.mistakes(held.truth, outputs), weights=held.weights)
    allowed = 1.5 * held.mean_mistake + 3 * noise.standard_error(held.mistakes, None, held.weights)
    return bool(own <= allowed + (0.02 if held.task.decision else 0.002))

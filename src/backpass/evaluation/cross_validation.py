"""Scoring on held-out rows, and then fitting the model that is kept."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.evaluation import baselines, noise
from backpass.evaluation.preparation import Prepared, Scheme
from backpass.model import splits
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.fitting import Fitted, fit, partial_fit
from backpass.model.recipe import Recipe
from backpass.model.rounds import Resources
from backpass.model.splits import Fold
from backpass.model.tasks import Scores, Task
from backpass.training.runs import Reason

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

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        return np.concatenate([fold.test for fold in self.folds])

    @property
    def truth(self) -> NDArray[Any]:
        return self.examples.y[self.rows]

    @cached_property
    def mistakes(self) -> Floats:
        return self.task.mistakes(self.truth, self.network)

    @cached_property
    def clusters(self) -> NDArray[Any] | None:
        """The held-out rows whose errors go together: a stretch of time, or a group."""
        if (order := self.examples.order) is not None:
            return np.searchsorted(
                np.quantile(order[self.rows], [0.2, 0.4, 0.6, 0.8], method="lower"),
                order[self.rows],
            )
        return None if self.examples.groups is None else self.examples.groups[self.rows]

    @property
    def standard_error(self) -> float:
        return noise.headline_error(self.task, self.mistakes, self.clusters)

    def scores(self, outputs: Floats) -> Scores:
        found = self.task.scores(self.truth, outputs)
        if self.scheme.time and found.get("r2") is not None:
            # Against each stretch's own mean, as in `evaluate`. Drift would flatter a pooled one.
            parts = [
                self.task.targets(self.examples.y[fold.test], "float64") for fold in self.folds
            ]
            spread = sum(part.var() * len(part) for part in parts)
            found["r2"] = (
                float(1 - self.task.errors(self.truth, outputs).sum() / spread) if spread else None
            )
        return found

    def is_worse_than(self, other: "HeldOut") -> bool:
        """Whether the error exceeds `other`'s by two standard errors, and by enough to matter."""
        least = 0.01 if self.task.decision else max(0.1 * other.mistakes.mean(), 0.001)
        if self.mistakes.mean() - other.mistakes.mean() <= least:
            return False
        ours, theirs = np.sqrt(self.mistakes), np.sqrt(other.mistakes)  # squares have long tails
        groups = None if self.scheme.time else self.examples.groups
        shared, here, there = np.intersect1d(self.rows, other.rows, return_indices=True)
        if 2 * len(shared) >= len(self.rows):  # row by row, which cancels most of the noise
            gaps = ours[here] - theirs[there]
            return bool(
                gaps.mean()
                > 2 * noise.standard_error(gaps, None if groups is None else groups[shared])
            )
        error = noise.standard_error(ours, None if groups is None else groups[self.rows])
        return bool(ours.mean() - theirs.mean() > 2 * np.hypot(error, noise.standard_error(theirs)))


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

    @cached_property
    def scores(self) -> dict[str, Scores]:
        found = {name: self.headline.scores(each) for name, each in self.outputs.items()}
        # A constant has AUC 0.5, but pooling the folds' different constants gives another value.
        if found["baseline"].get("roc_auc") is not None:
            found["baseline"]["roc_auc"] = 0.5
        return found


def run(
    prepared: Prepared, recipe: Recipe, seed: int, resources: Resources, folds: int | None = None
) -> Outcome:
    task, threads = prepared.task, resources.threads
    plans = [(s, *_folds(prepared, s, folds, seed)) for s in prepared.schemes]
    if not plans[0][2]:
        raise InputError("there are too few groups or moments to hold any out; try --split random")
    steps = _steps(resources, 1 + sum(len(each) for *_, each in plans))

    def trained(examples: Examples) -> Fitted:
        fitted = fit(examples, task, recipe, seed, next(steps), missing=prepared.missing)
        if any(run.reason == Reason.DIVERGED for run in fitted.runs):
            raise InputError("training diverged, so nothing was saved; try a lower --rate")
        return fitted

    scored = []
    for scheme, examples, each in filter(lambda plan: plan[2], plans):
        fits = [trained(examples[fold.train]) for fold in each]
        pairs = zip(fits, each, strict=True)
        outputs = [f.model.outputs(examples[fold.test].columns, threads) for f, fold in pairs]
        scored.append(HeldOut(scheme, examples, task, each, fits, np.concatenate(outputs)))
    worse = [each for each in scored[1:] if each.is_worse_than(scored[0])]
    headline = max(worse or scored[:1], key=lambda each: each.mistakes.mean())

    examples, last = headline.examples, headline.fits[-1]
    rivals = _baselines(headline, seed)
    if len(examples) > MOST_TO_REFIT and not headline.scheme.time:
        gentle = replace(recipe, learning_rate_init=GENTLE_RATE) if recipe.uses_batches else None
        final = (
            partial_fit(last, examples, gentle, next(steps), whole=True)
            if gentle
            else trained(examples)
        )
    else:
        final = last = trained(examples)
    model, rows = final.model, len(examples)
    if not _lives_up_to(model, headline, threads):
        model, rows = headline.fits[-1].model, len(headline.folds[-1].train)
        if not _lives_up_to(model, headline, threads):
            raise InputError(
                "the final fit does far worse on its own rows than the held-out score allows, so "
                "nothing was saved; try another --seed or --solver"
            )
    training = model.training and msgspec.structs.replace(model.training, recipe=recipe)
    model = msgspec.structs.replace(model, named=prepared.named, training=training)
    others = [each for each in scored if each is not headline]
    return Outcome(
        prepared, seed, headline, others, {"network": headline.network, **rivals}, model, rows, last
    )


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


def _steps(resources: Resources, count: int) -> Iterator[Resources]:
    """For each fit in turn, resources that report its part of the whole."""
    for n in range(count):
        if report := resources.report:
            yield resources._replace(report=lambda done, n=n, tell=report: tell((n + done) / count))  # type: ignore[misc]
        else:
            yield resources


def _baselines(held: HeldOut, seed: int) -> dict[str, Floats]:
    linear, constant = [], []
    for (model, _), fold in zip(held.fits, held.folds, strict=True):
        known, unseen = held.examples[fold.train], held.examples[fold.test]
        linear.append(baselines.linear(model, known, unseen.columns, seed))
        constant.append(np.tile(model.task.constant(known.y), (len(unseen), 1)))
    return {"linear": np.concatenate(linear), "baseline": np.concatenate(constant)}


def _lives_up_to(model: Model, held: HeldOut, threads: int | None) -> bool:
    """Sanity check: on the held-out rows, `model` is not far worse than the held-out score."""
    outputs = model.outputs(held.examples[held.rows].columns, threads)
    own, promised = held.task.mistakes(held.truth, outputs), held.mistakes
    allowed = 1.5 * promised.mean() + 3 * noise.standard_error(promised)
    return bool(own.mean() <= allowed + (0.02 if held.task.decision else 0.002))

"""Scoring on held-out rows, and then fitting the model that is kept."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.evaluation import baselines
from backpass.evaluation.question import Question
from backpass.evaluation.scores import Scores, scores
from backpass.evaluation.splitting import Split, split
from backpass.model.ensemble import Model
from backpass.model.fitting import Fit, Report, fit
from backpass.model.recipe import Recipe
from backpass.model.targets import Target, Task
from backpass.training.runs import Reason

MOST_TO_REFIT = 100_000  # past so many rows, the scored fit is carried on instead
GENTLE_RATE = 1e-4


@dataclass(frozen=True, eq=False)
class Trial:
    question: Question
    seed: int
    split: Split
    scored: list[Model]  # each did without one of the split's folds
    outputs: dict[str, Floats]  # for the held-out rows, by "network", "linear" and "baseline"
    fit: Fit  # on all the rows
    curves: Fit  # the fit whose runs show how training went

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        return np.concatenate(self.split.folds)

    @property
    def truth(self) -> NDArray[Any]:
        return self.question.y[self.rows]

    @cached_property
    def scores(self) -> dict[str, Scores]:
        task = self.question.target.task
        found = {name: scores(self.truth, each, task) for name, each in self.outputs.items()}
        if "roc_auc" in found["baseline"]:  # it ranks nothing; pooling folds would hide that
            found["baseline"]["roc_auc"] = found["network"]["roc_auc"] and 0.5
        return found


def run(question: Question, recipe: Recipe, seed: int, threads: int | None, tell: Report) -> Trial:
    rows, regress = np.arange(len(question.y)), question.target.task == Task.REGRESSION
    held = split(question.columns, question.y, not regress, seed)
    carry_on = len(rows) > MOST_TO_REFIT
    last_share = 0.15 if carry_on else 1 / (len(held.folds) + 1)
    share = (1 - last_share) / len(held.folds)

    def train(chosen: Any, recipe: Recipe, start: float, share: float, **options: Any) -> Fit:
        known = question.examples(chosen)
        target = options.pop("target", question.target)
        fitted = fit(
            known if regress else known._replace(y=target.classes[known.y]),
            target,
            recipe,
            named=question.named,
            seed=seed,
            threads=threads,
            report=lambda done: tell(start + share * done),
            **options,
        )
        if any(run.reason == Reason.DIVERGED for run in fitted.runs):
            raise InputError("training diverged, so nothing was saved; try a lower --rate")
        return fitted

    scored, outputs = [], []
    for n, fold in enumerate(held.folds):
        others, target = np.delete(rows, fold), question.target
        if regress:  # not even the target's scale may come from the held-out rows
            target = Target.numbers(question.y[others], target.name)
        last = train(others, recipe, n * share, share, target=target)
        known, unseen = question.examples(others), question.examples(fold).columns
        scored.append(last.model)
        network, linear = last.model.outputs(unseen), baselines.linear(known, target, unseen)
        outputs.append((network, linear, baselines.trivial(known.y, target.task, network.shape)))
    del known
    if carry_on:
        gentle = replace(recipe, learning_rate_init=GENTLE_RATE)
        options = {"target": target, "earlier": last, "one_pass": True}
        final = train(slice(None), gentle, 1 - last_share, last_share, **options)
    else:
        final = last = train(slice(None), recipe, 1 - last_share, last_share)
    pooled = map(np.concatenate, zip(*outputs, strict=True))
    named = dict(zip(("network", "linear", "baseline"), pooled, strict=True))
    return Trial(question, seed, held, scored, named, final, last)

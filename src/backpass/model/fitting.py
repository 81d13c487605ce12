"""Fitting an ensemble by a recipe, and going on with one that has been fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model import blending, relevance
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.members import Encoded, Job, View
from backpass.model.recipe import Recipe, Style
from backpass.model.targets import Target, Task
from backpass.tables.columns import Column
from backpass.training.many import side_by_side
from backpass.training.runs import Run

BRIEF_CELLS = 100_000  # one pass over fewer is done before threads would have started

#: Is told the share of the work that is done, from several threads.
Report = Callable[[float], object]


class Examples(NamedTuple):
    columns: Sequence[Column]
    y: NDArray[Any]
    weights: Floats | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what it takes to train it further.

    Members take each `Style` in turn, and the members of one turn hold out the same rows.
    """

    model: Model
    runs: tuple[Run, ...]
    views: tuple[View, ...]  # one for each style
    seed: int

    def for_batches(self) -> "Fit":
        """Without the members that Levenberg–Marquardt would fit to each batch alone."""
        if len(self.views) <= Style.LINEAR:
            return self
        runs = tuple(run for m, run in enumerate(self.runs) if m % len(self.views) < Style.LINEAR)
        model = replace(self.model, shares=(1 / len(runs),) * len(runs))
        return Fit(model, runs, self.views[: Style.LINEAR], self.seed)


def fit(
    examples: Examples,
    target: Target,
    recipe: Recipe = Recipe(),
    *,
    named: bool = True,
    seed: int = 0,
    threads: int | None = None,
    validation: Examples | None = None,
    earlier: Fit | None = None,
    one_pass: bool = False,
    report: Report | None = None,
) -> Fit:
    """Train every member. With `earlier`, keep its encoding and go on from its weights.

    `one_pass` is a single epoch on all the rows at a steady rate, for data that comes in batches.
    A model that starts so has one member, unless the recipe says otherwise.
    """
    if examples.weights is not None and not examples.weights.all():
        kept = examples.weights > 0
        columns = [column[kept] for column in examples.columns]
        examples = Examples(columns, examples.y[kept], examples.weights[kept])
        if target.task == Task.REGRESSION and not earlier:
            target = Target.numbers(examples.y, target.name)
    if one_pass and not earlier:
        recipe = replace(recipe, members=recipe.members or 1)
    rows, loss = len(examples.y), recipe.loss if target.task == Task.REGRESSION else "cross_entropy"
    if earlier:
        encoding = earlier.model.encoding
    else:
        quantities = target.encode(examples.y, "float64") if loss != "cross_entropy" else None
        encoding = Encoding.learn(examples.columns, recipe.bins(rows), quantities)

    def encoded(part: Examples) -> Encoded:
        dtype = recipe.plan(rows, Style.PLAIN, validated=False).dtype
        X, T = encoding.encode(part.columns, dtype), target.encode(part.y, dtype)
        if target.task == Task.CLASSIFICATION and not one_pass:
            T += recipe.doubt(rows) * (1 / T.shape[1] - T)
        return Encoded(X, T, part.weights)

    data, given = encoded(examples), encoded(validation) if validation else None
    if earlier:
        earlier = earlier.for_batches() if one_pass else earlier
        views, count, seed = list(earlier.views), len(earlier.runs), earlier.seed
    else:
        count, plain = recipe.member_count(rows), data.X[:, : encoding.plain_width]
        views = [View.learn(plain, whiten=count > 1 and not one_pass)]
        if count > 1:
            views.append(View.learn(data.X, whiten=False))
        if count > 1 and not one_pass:
            views = relevance.focused(views, encoding, data, target, loss, seed, threads)
            if target.task == Task.REGRESSION:
                added = recipe.close_fitters(rows, data.T.shape[1], encoding.plain_width)
                views += [replace(views[Style.PLAIN], rotation=None)] * len(added)
                count += count // 2 * len(added)

    random = np.random.default_rng(seed)
    held: list[NDArray[Any]] = []
    if (recipe.holds_out(rows) or len(views) > Style.LINEAR) and not given and not one_pass:
        folds, fraction = -(-count // len(views)), recipe.validation_fraction
        held = blending.held_out_rows(examples.columns, data, target.task, folds, fraction, random)
    stops_early = bool(held or (given and recipe.early_stopping is not False))

    jobs, done = [], [0.0] * count
    for m in range(count):
        fold, style = m // len(views), Style(m % len(views))
        view, out = views[style], held[fold] if held else None
        if one_pass:
            plan = recipe.single_pass(rows, style)
        else:
            rows_in = rows - (0 if out is None else len(out))
            plan = recipe.plan(rows_in, style, stops_early, encoding.plain_width)
        start = earlier.runs[m] if earlier else view.start(plan, target, data.T, random)
        order, tell = int(random.integers(2**63)), report and partial(_tell, report, done, m)
        jobs.append(Job(start, plan, view, data, loss, order, out, given, tell))
    brief = one_pass and data.X.size < BRIEF_CELLS
    runs = tuple(side_by_side(jobs, 1 if brief else threads))

    shares = earlier.model.shares if earlier else (1 / count,) * count
    if count > 1 and stops_early:
        checks = [given] * count if given else [data.rows(rows_out) for rows_out in held]
        shares = blending.shares(runs, views, checks, target.task)
    members = [job.view.folded(run.network, target) for job, run in zip(jobs, runs, strict=True)]
    return Fit(Model(encoding, target, tuple(members), shares, named), runs, tuple(views), seed)


def _tell(report: Report, done: list[float], member: int, share: float) -> None:
    done[member] = share
    report(sum(done) / len(done))

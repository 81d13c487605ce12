"""Fitting an ensemble by a recipe, and going on with one that has been fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.checks import Floats
from backpass.many import side_by_side
from backpass.model import blending, relevance
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.members import View
from backpass.model.recipe import PILOT_ROWS, Plan, Recipe, pilot_plan
from backpass.model.targets import Target, Task
from backpass.network import Network
from backpass.runs import Progress, Reason, Run, Stop
from backpass.solvers.descent import Adam, GradientDescent
from backpass.tables.columns import Column
from backpass.training import train

#: Is told the share of the work that is done, from several threads.
Report = Callable[[float], object]
NO_ROWS = np.zeros(0, int)


class Examples(NamedTuple):
    columns: Sequence[Column]
    y: NDArray[Any]
    weights: Floats | None = None


class _Arrays(NamedTuple):
    X: Floats
    T: Floats
    weights: Floats | None

    def rows(self, chosen: NDArray[Any] | slice) -> "_Arrays":
        weights = None if self.weights is None else self.weights[chosen]
        return _Arrays(self.X[chosen], self.T[chosen], weights)


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what it takes to train it further.

    Members alternate between two kinds, which err differently: the first sees the plain features,
    whitened; the second sees the ramps too. Each pair holds out the same rows.
    """

    model: Model
    runs: tuple[Run, ...]
    views: tuple[View, ...]  # one for each kind
    seed: int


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
    """
    if examples.weights is not None and not examples.weights.all():
        kept = examples.weights > 0
        columns = [column[kept] for column in examples.columns]
        examples = Examples(columns, examples.y[kept], examples.weights[kept])
    rows = len(examples.y)
    if earlier:
        encoding, seed, count = earlier.model.encoding, earlier.seed, len(earlier.runs)
    else:
        encoding = Encoding.learn(examples.columns, recipe.bins(rows))
        count = recipe.member_count(rows)
    dtype = recipe.plan(rows, ramps=False, validated=False).dtype
    data, given = (
        part
        and _Arrays(encoding.encode(part.columns, dtype), target.encode(part.y, dtype), part[2])
        for part in (examples, validation)
    )
    assert data
    loss = recipe.loss if target.task == Task.REGRESSION else "cross_entropy"
    views = earlier.views if earlier else _views(data.X, encoding, count, whiten=not one_pass)
    if len(views) == 2 and not earlier and not one_pass:
        views = _focused(views, encoding, data, target, loss, seed, threads)

    random = np.random.default_rng(seed)
    held: list[NDArray[Any]] = []
    if recipe.holds_out(rows) and not given and not one_pass and _can_hold_out(data.T, target):
        folds = -(-count // len(views))
        held = blending.held_out_rows(
            data.T, target.task, folds, recipe.validation_fraction, random
        )
    stops_early = bool(held or (given and recipe.early_stopping is not False))

    jobs, done = [], [0.0] * count
    for m in range(count):
        fold, kind = divmod(m, len(views))
        rows_out = held[fold] if held else NO_ROWS
        plan = recipe.plan(rows - len(rows_out), ramps=kind == 1, validated=stops_early)
        start = earlier.runs[m] if earlier else views[kind].start(plan, target, data.T, random)
        plan = _single_epoch(plan, recipe) if one_pass else plan
        tell = report and partial(_tell, report, done, m, plan.stop.epochs)
        options = {"loss": loss, "seed": int(random.integers(2**63))}
        jobs.append(partial(_train, start, plan, views[kind], data, rows_out, given, tell, options))
    runs = tuple(side_by_side(jobs, threads))

    shares = earlier.model.shares if earlier else (1 / count,) * count
    if len(views) == 2 and stops_early:
        checks = [given] * count if given else [data.rows(rows_out) for rows_out in held]
        shares = _shares(runs, views, checks, target.task)
    members = [views[m % len(views)].folded(run.network, target) for m, run in enumerate(runs)]
    return Fit(Model(encoding, target, tuple(members), shares, named), runs, views, seed)


def _views(features: Floats, encoding: Encoding, count: int, whiten: bool) -> tuple[View, ...]:
    plain = View.learn(features[:, : encoding.plain_width], whiten and count > 1)
    return (plain, View.learn(features, whiten=False))[:count]


def _focused(
    views: tuple[View, ...],
    encoding: Encoding,
    data: _Arrays,
    target: Target,
    loss: str,
    seed: int,
    threads: int | None,
) -> tuple[View, ...]:
    """The views, with each column scaled by how much it matters to a pilot of each kind."""
    columns, random = sum(code.width > 0 for code in encoding.codes), np.random.default_rng(seed)
    if not 2 <= columns <= len(data.T):
        return views
    sample = data.rows(random.permutation(len(data.T))[:PILOT_ROWS])
    straight, jobs = [replace(view, rotation=None) for view in views], []
    for kind, view in enumerate(straight):
        plan = pilot_plan(len(sample.T), ramps=kind == 1)
        start, options = view.start(plan, target, sample.T, random), {"loss": loss, "seed": seed}
        jobs.append(partial(_train, start, plan, view, sample, NO_ROWS, None, None, options))
    found = [
        relevance.sensitivities(run.network, view(sample.X, "float32"), encoding)
        for run, view in zip(side_by_side(jobs, threads), straight, strict=True)
    ]
    gains = relevance.gains(np.mean(found, 0), encoding, len(sample.T))
    return tuple(replace(view, gains=gains[: len(view.mean)]) for view in views)


def _can_hold_out(T: Floats, target: Target) -> bool:
    return target.task != Task.CLASSIFICATION or bool((T.sum(0) > 1).any())


def _single_epoch(plan: Plan, recipe: Recipe) -> Plan:
    solver = plan.solver
    if isinstance(solver, Adam | GradientDescent):
        rate = recipe.learning_rate_init or solver.rate / 3  # no schedule will bring it down
        solver = replace(solver, rate=rate, schedule="constant", warmup=0.0)
    decay = plan.weight_decay / 10 if recipe.alpha is None else plan.weight_decay
    return replace(plan, solver=solver, stop=Stop(epochs=1), weight_decay=decay)


def _tell(report: Report, done: list[float], member: int, epochs: int, epoch: int) -> None:
    done[member] = min(epoch / epochs, 1.0)
    report(sum(done) / len(done))


def _train(
    start: Network | Run,
    plan: Plan,
    view: View,
    data: _Arrays,
    rows_out: NDArray[Any],
    validation: _Arrays | None,
    tell: Callable[[int], None] | None,
    options: dict[str, Any],
    threads: int,
    callback: Callable[[Progress], object] | None,
) -> Run:
    def watch(progress: Progress) -> object:
        if tell:
            tell(progress.epoch)
        return callback and callback(progress)

    data = data._replace(X=data.X[:, : len(view.mean)])
    if len(rows_out):
        validation, data = (
            data.rows(rows_out),
            data.rows(np.delete(np.arange(len(data.T)), rows_out)),
        )
    run = train(
        start,
        view(data.X, plan.dtype),
        data.T,
        plan.solver,
        plan.stop,
        average=True,
        validation=validation and (view(validation.X, plan.dtype), *validation[1:]),  # type: ignore[arg-type]
        sample_weight=data.weights,
        weight_decay=plan.weight_decay,
        threads=threads,
        callback=watch,
        **options,
    )
    if tell and run.reason != Reason.INTERRUPTED:
        tell(plan.stop.epochs)
    return run


def _shares(
    runs: Sequence[Run], views: Sequence[View], checks: Sequence[_Arrays], task: Task
) -> tuple[float, ...]:
    """Members of a kind count the same; the kinds are weighed on rows that neither trained on."""
    checks = checks[: len(runs) // 2]
    first, second = (
        np.concatenate(
            [
                run.network.predict(view(check.X, run.network.dtype.name))
                for run, check in zip(runs[kind::2], checks, strict=False)
            ]
        )
        for kind, view in enumerate(views)
    )
    T = np.concatenate([check.T for check in checks])
    weights = [check.weights for check in checks if check.weights is not None]
    share = blending.trust(first, second, T, task, np.concatenate(weights) if weights else None)
    kinds = share / len(runs[::2]), (1 - share) / len(runs[1::2])
    return tuple(kinds[m % 2] for m in range(len(runs)))

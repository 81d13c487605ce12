"""Training an ensemble's members, in three rounds.

1. One member of each kind shows how many epochs are worth training for.
2. The others train for that long. The rows that they held out then set each kind's share.
3. Each goes on briefly with all the rows, so that none is wasted.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backpass.common.checks import Floats
from backpass.model import blending, recipe
from backpass.model.members import Encoded, Job
from backpass.model.recipe import Ingredient, MemberKind, Recipe
from backpass.model.tasks import Task
from backpass.training.many import side_by_side
from backpass.training.runs import Progress, Reason, Run

BRIEF_CELLS = 100_000  # below this, one epoch takes less time than starting threads
PROBE_ROWS = 500
LAST_ROUND = 0.2  # its share of the progress bar


class Resources(NamedTuple):
    threads: int | None = None
    on_progress: Callable[[float], object] | None = None  # called with the fraction of work done

    def part(self, start: float, stop: float) -> Resources:
        """For a step that is this stretch of the whole work."""
        if not (whole := self.on_progress):
            return self
        return self._replace(on_progress=lambda done: whole(start + done * (stop - start)))


class Trained(NamedTuple):
    runs: list[Run]
    shares: list[float]  # empty if no rows were held out to choose them by
    held_out: Floats | None  # the mean outputs for each fold's test rows in turn, or the given ones
    excess: Floats | float = 1.0  # for each output, their error over that of the finished ensemble


def train(jobs: Sequence[Job], settings: Recipe, task: Task, resources: Resources) -> Trained:
    jobs, folded = list(jobs), jobs[0].fold is not None
    run = _Runner(jobs, resources)
    runs = run([m for m, job in enumerate(jobs) if not (folded and job.spec.fold)])
    first_runs = {job.spec.kind: each for job, each in zip(jobs, runs, strict=False)}
    for m, job in list(enumerate(jobs))[len(runs) :]:
        jobs[m] = replace(job, spec=settings.adapted(job.spec, first_runs[job.spec.kind]))
    runs += run(range(len(runs), len(jobs)))

    shares: list[float] = []
    held_out, kinds = None, [job.spec.kind for job in jobs]
    if folded or jobs[0].given:
        outputs, rows = _held_out(jobs, runs)
        weighs = folded or settings.early_stopping is not False
        by_kind = {kind: kinds.count(kind) / len(kinds) for kind in outputs}
        if weighs and len(jobs) > 1 and Ingredient.WEIGHTS not in settings.without:
            by_kind = blending.shares(outputs, rows.T, rows.weights, task)
            shares = [by_kind.get(kind, 0) / kinds.count(kind) for kind in kinds]
        held_out = np.sum([share * outputs[kind] for kind, share in by_kind.items() if share], 0)
    before = list(jobs), list(runs)
    if folded and len(jobs) > 1 and Ingredient.ALL_ROWS not in settings.without:
        sound = [m for m, each in enumerate(runs) if each.reason != Reason.DIVERGED]
        again = [m for m in sound if not shares or shares[m]]
        for m in again:
            alike = [runs[n] for n in sound if jobs[n].spec.kind == jobs[m].spec.kind]
            spec = recipe.finishing(jobs[m].spec, alike)
            jobs[m] = replace(jobs[m], start=runs[m].network, spec=spec, fold=None)
        for m, finished in zip(again, run(again, last=True), strict=True):
            if finished.reason != Reason.DIVERGED:  # keep the earlier, validated curves
                runs[m] = replace(runs[m], network=finished.network)
    if resources.on_progress:
        resources.on_progress(1.0)
    if not (folded and shares and held_out is not None) or task.decision:
        return Trained(runs, shares, held_out)
    error = np.abs(rows.T - task.expected(held_out)).mean(0) + 1e-300
    early, late = _training_errors(*before, runs, shares, task)
    # No rows are left to test the finished ensemble on. So its error is estimated as its training
    # error plus the folds' generalisation gap, which the last round widens.
    expected = late + 1.75 * (error - early).clip(0)
    return Trained(runs, shares, held_out, 1 / (expected / error).clip(0.3, 1))


def _training_errors(
    jobs: Sequence[Job],
    runs: Sequence[Run],
    finished: Sequence[Run],
    shares: Sequence[float],
    task: Task,
) -> Floats:
    """The mean error on each fold's training rows: of its members, and of the finished ensemble."""
    kinds, errors = [job.spec.kind for job in jobs], []
    folds = {job.spec.fold: job.fold.train for job in jobs if job.fold}
    for fold in range(min(map(kinds.count, kinds))):
        rows = folds[fold][:: len(folds[fold]) // PROBE_ROWS + 1]
        own = {job.spec.kind: m for m, job in enumerate(jobs) if job.spec.fold == fold}
        X = {k: jobs[m].transform(jobs[m].data.X[rows], jobs[m].spec.dtype) for k, m in own.items()}
        early = [
            shares[m] * kinds.count(k) * runs[m].network.predict(X[k], 1) for k, m in own.items()
        ]
        late = [shares[m] * finished[m].network.predict(X[k], 1) for m, k in enumerate(kinds)]
        T = jobs[0].data.T[rows]
        errors.append([np.abs(task.expected(np.sum(z, 0)) - T).mean(0) for z in (early, late)])
    return np.asarray(np.mean(errors, 0))


class _Runner:
    """Runs some of the jobs, and reports the progress of them all."""

    def __init__(self, jobs: list[Job], resources: Resources) -> None:
        self.jobs, self.resources, self.done = jobs, resources, np.zeros((2, len(jobs)))

    def __call__(self, chosen: Sequence[int], last: bool = False) -> list[Run]:
        jobs, (threads, on_progress) = [self.jobs[m] for m in chosen], self.resources

        def record(n: int, progress: Progress | None) -> None:
            fraction = progress.epoch / jobs[n].spec.stop.epochs if progress else 1.0
            self.done[int(last), chosen[n]] = fraction
            if on_progress:
                total = np.average(self.done.mean(1), weights=[1 - LAST_ROUND, LAST_ROUND])
                on_progress(float(total))

        brief = all(job.spec.stop.epochs == 1 and job.data.X.size < BRIEF_CELLS for job in jobs)
        return side_by_side(jobs, 1 if brief else threads, progress=record if on_progress else None)


def _held_out(jobs: Sequence[Job], runs: Sequence[Run]) -> tuple[dict[MemberKind, Floats], Encoded]:
    """Each kind's outputs for rows that it did not train on, and those rows' targets."""
    kinds = [job.spec.kind for job in jobs]
    # The folds that every kind has a member for. The user's own rows are a single one.
    folds = min(map(kinds.count, kinds)) if jobs[0].fold else 1
    parts: dict[MemberKind, list[Floats]] = {kind: [] for kind in kinds}
    held_out = []
    for job, run in zip(jobs, runs, strict=True):
        if job.spec.fold < folds and (rows := job.validation()):
            parts[job.spec.kind].append(run.network.predict(rows.X, 1))
            if job.spec.kind == kinds[0]:
                held_out.append(rows._replace(X=rows.X[:0]))
    T = np.concatenate([rows.T for rows in held_out])
    given = [rows.weights for rows in held_out if rows.weights is not None]
    outputs = {kind: np.concatenate(each) for kind, each in parts.items()}
    return outputs, Encoded(T[:, :0], T, np.concatenate(given) if given else None)

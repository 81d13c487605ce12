"""Each member's weight in the average, chosen on rows that it did not train on."""

import math
from collections.abc import Sequence

import numpy as np

from backpass.model.members import Job
from backpass.model.tasks import Task
from backpass.training.runs import Run

_EVEN_FIRST = sorted((n / 20 for n in range(21)), key=lambda share: abs(share - 0.5))


def shares(jobs: Sequence[Job], runs: Sequence[Run], task: Task) -> tuple[float, ...]:
    """Each member's weight. A grid search blends in one kind at a time; its members split it."""
    kinds = [job.spec.kind for job in jobs]
    folds = min(map(kinds.count, kinds))  # those that every kind has a member for
    outputs, held_out = {kind: [] for kind in kinds}, []  # type: ignore[var-annotated]
    for job, run in zip(jobs, runs, strict=True):
        if job.spec.fold < folds and (rows := job.validation()):
            outputs[job.spec.kind].append(run.network.predict(rows.X, 1))
            if job.spec.kind == kinds[0]:
                held_out.append(rows._replace(X=rows.X[:0]))
    T = np.concatenate([rows.T for rows in held_out])
    given = [rows.weights for rows in held_out if rows.weights is not None]
    weights = np.concatenate(given) if given else None

    blend, *others = map(np.concatenate, outputs.values())
    found = [1.0]
    for other in others:
        losses = [
            np.average(task.losses(T, share * blend + (1 - share) * other), weights=weights)
            for share in _EVEN_FIRST
        ]
        kept = _EVEN_FIRST[int(np.nan_to_num(losses, nan=math.inf).argmin())]
        blend = kept * blend + (1 - kept) * other
        found = [kept * share for share in found] + [1 - kept]
    by_kind = dict(zip(outputs, found, strict=True))
    return tuple(by_kind[kind] / kinds.count(kind) for kind in kinds)

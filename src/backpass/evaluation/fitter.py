"""Making the fits of a cross-validation, side by side where they are small."""

import itertools
from collections.abc import Sequence
from functools import partial

from backpass.common.checks import Positions
from backpass.common.errors import InputError
from backpass.engine.machine.jit import CORES
from backpass.evaluation.preparation import Prepared
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.fitting import fit_with_teacher
from backpass.model.recipe import Recipe
from backpass.model.rounds import Resources
from backpass.model.steps import Fitted
from backpass.training.halting import on_threads
from backpass.training.runs import Reason

# A small fit leaves cores idle between its rounds. Larger ones take turns, to keep memory down.
MOST_CELLS_SIDE_BY_SIDE = 200_000

#: Examples, and the positions of those to fit. None means all of them.
Rows = tuple[Examples, Positions | None]


class Fitter:
    """It reports the progress of `count` fits as that of one piece of work."""

    def __init__(
        self, prepared: Prepared, recipe: Recipe, seed: int, resources: Resources, count: int
    ) -> None:
        self._prepared, self._recipe, self._seed = prepared, recipe, seed
        self._resources, self._done, self._numbers = resources, [0.0] * count, itertools.count()

    def next_resources(self, threads: int | None) -> Resources:
        number, report = next(self._numbers), self._resources.on_progress

        def record(fraction: float) -> None:
            self._done[number] = fraction
            if report:
                report(sum(self._done) / len(self._done))

        return Resources(threads, record if report else None)

    def fit_each(self, wanted: Sequence[Rows]) -> list[tuple[Fitted, Model]]:
        """Each fit, and its teacher."""
        examples, cores = self._prepared.examples, self._resources.threads or CORES
        is_small = len(examples) * len(examples.columns) <= MOST_CELLS_SIDE_BY_SIDE
        workers = min(cores, len(wanted)) if is_small else 1
        tasks = [partial(self._fit, *each, cores // workers) for each in wanted]
        return on_threads(tasks, workers) if workers > 1 else [task() for task in tasks]

    def _fit(
        self, examples: Examples, rows: Positions | None, threads: int
    ) -> tuple[Fitted, Model]:
        fitted, full = fit_with_teacher(
            examples if rows is None else examples[rows],
            self._prepared.task,
            self._recipe,
            self._seed,
            self.next_resources(threads),
            missing=self._prepared.missing,
        )
        if any(run.reason == Reason.DIVERGED for run in fitted.runs):
            raise InputError("training diverged, so nothing was saved; try a lower --rate")
        return fitted, full.model

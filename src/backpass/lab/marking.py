"""`--check`: which of the lab's runs a student's weights are compared with, and what is said."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import cast

from backpass.common.errors import InputError
from backpass.lab import summary, weights_file, wine
from backpass.lab.checker import Check, ClassCheck, check_path
from backpass.lab.checker.results import Unreadable
from backpass.lab.dataset import Dataset
from backpass.lab.experiment import Experiment
from backpass.lab.settings import Settings
from backpass.reports.blocks import Block
from backpass.solvers.descent import GradientDescent
from backpass.training.tracing import Layers

#: A run that a student may have meant: its exercise's key in the JSON, its data and its settings.
Candidate = tuple[str, Dataset, Settings]
UNEXPLAINED = 4.0


@dataclass(frozen=True)
class Marking:
    key: str
    experiment: Experiment
    check: Check | ClassCheck
    chosen: bool  # whether the options left open which run was meant

    def blocks(self) -> list[Block]:
        """The verdict, and then what it rests on."""
        dataset, settings = self.experiment.dataset, self.experiment.settings
        about = f"Compared with XOR, {wine.criterion_label(settings)}."
        if self.key != "xor":
            about = f"Compared with {dataset.name}: {wine.label(settings)}."
        if self.chosen:
            about += (
                " No other run of the lab fits better. To insist on one, name the exercise, and "
                "for Wine or a table give --scale and --criterion."
            )
        if self.key != "xor":
            about += f" {summary.task(dataset, settings)}"
        described = summary.describe(settings, with_stop=False)
        return [*self.check.blocks(), about, *described, *dataset.notes]


def table_candidates(
    key: str, dataset: Dataset, settings: Settings, scale_given: bool, criterion_given: bool
) -> list[Candidate]:
    """The variants that the report has and the options allow, the main one first."""
    return [
        (key, dataset, each)
        for each in reversed(wine.variants(settings).values())
        if not (scale_given and each.standardise != (settings.scale != "none"))
        and not (criterion_given and each.average != settings.average)
    ]


def mark(path: Path, candidates: Sequence[Candidate], tell: Callable[[str], object]) -> Marking:
    """Check against the run that explains the weights most simply. A class gets one for all.

    `tell` is given what was assumed in reading a file.
    """
    markings, errors = [], []
    read = cache(partial(weights_file.read, tell=tell, by_column=True))
    for key, dataset, settings in candidates:
        try:
            experiment = Experiment(dataset, settings)
            check = _check(path, experiment, read)
        except InputError as error:  # the weights may suit another exercise, or this run diverge
            errors.append(error)
            continue
        markings.append(Marking(key, experiment, check, len(candidates) > 1))
        if not _faults(check):
            break
    if not markings:
        raise errors[0]
    return min(markings, key=lambda marking: _faults(marking.check))


def _check(
    path: Path, experiment: Experiment, read: Callable[[Path], Layers]
) -> Check | ClassCheck:
    settings, solver = experiment.settings, cast(GradientDescent, experiment.solver)
    exercise = experiment.start, experiment.X, experiment.T, solver, settings.epochs
    return check_path(
        path, *exercise, read, average=settings.average, unscaled=experiment.dataset.X
    )


def _faults(check: Check | ClassCheck | Unreadable) -> float:
    """How many mistakes it takes to explain the weights. A doubtful explanation counts for more."""
    if isinstance(check, ClassCheck):
        return sum(map(_faults, check.students.values()))
    if isinstance(check, Unreadable):
        return UNEXPLAINED
    if check.matches:  # a saturated run hardly moves, and must not vouch for unchanged weights
        return 1.5 * any(mistake.name == "not-updated" for mistake in check.not_ruled_out)
    right, start = check.exercise.right, check.exercise.start.weights
    if abs(check.typed.values - right).max() < 0.02 * abs(right - start).max():
        return 0.5  # nearly this run, which says more than that one mistake leads here from another
    if check.explanations and not check.explanations[0].by_chance:
        return len(check.explanations[0].mistakes) + 0.25 * (check.mistake is None)
    return UNEXPLAINED - (0.5 if check.result == "undecided" else 0.25 * bool(check.explanations))

"""Exercise 2: Wine, by three recipes from one start."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.lab.experiment import Settings, Task, Trial, classify, outcome, run_trial
from backpass.lab.spread import Spread, study
from backpass.lab.wine_data import Wines
from backpass.network import Network

FOLDS = 5
STARTS, WORK = 24, 10**9  # for each recipe


class Recipe(StrEnum):
    RAW = "raw"
    STANDARDISED = "standardised"
    AVERAGED = "averaged"

    @property
    def label(self) -> str:
        inputs = "raw" if self is Recipe.RAW else "standardised"
        return f"{inputs}, J {'averaged' if self is Recipe.AVERAGED else 'summed'}"


@dataclass(frozen=True)
class WineResult:
    wines: Wines
    trials: dict[Recipe, Trial]
    spreads: dict[Recipe, Spread]
    held_out: Floats  # each row's class, from a network that never saw the row

    @property
    def headline(self) -> Trial:
        return self.trials[Recipe.AVERAGED]

    @property
    def confusion(self) -> NDArray[np.int64]:
        trial = self.headline
        return confusion_matrix(self.wines.T, classify(trial.run.network, trial.task.X))

    @property
    def held_out_confusion(self) -> NDArray[np.int64]:
        return confusion_matrix(self.wines.T, self.held_out)

    @property
    def held_out_accuracy(self) -> float:
        return float(np.mean(self.held_out == self.wines.T))

    def predict(self, X: Floats) -> Floats:
        """The headline network's output for inputs in their original units."""
        return self.headline.run.network.predict(standardise(X, like=self.wines.X))


def solve_wine(settings: Settings, wines: Wines) -> WineResult:
    start = settings.start(len(wines.features))
    standard = standardise(wines.X, like=wines.X)
    tasks = {
        Recipe.RAW: Task(wines.X, wines.T),
        Recipe.STANDARDISED: Task(standard, wines.T),
        Recipe.AVERAGED: Task(standard, wines.T, average=True),
    }
    return WineResult(
        wines,
        {recipe: run_trial(settings, task, start) for recipe, task in tasks.items()},
        {recipe: study(settings, task, outcome, STARTS, WORK) for recipe, task in tasks.items()},
        cross_validate(settings, start, wines.X, wines.T),
    )


def scaling(X: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and population deviation. A constant column is only centred."""
    return X.mean(0), np.where(np.ptp(X, axis=0) > 0, X.std(0), 1.0)


def standardise(X: Floats, like: Floats) -> Floats:
    mean, deviation = scaling(like)
    return (X - mean) / deviation


def cross_validate(settings: Settings, start: Network, X: Floats, T: Floats) -> Floats:
    """Classify each fold by the headline recipe, scaled and trained on the other folds alone."""
    folds, classes = stratified_folds(T, settings.seed), np.empty_like(T)
    for fold in np.unique(folds):
        seen = folds != fold
        scaled = standardise(X, like=X[seen])
        run = Task(scaled[seen], T[seen], average=True).train(start, settings.solver, settings.stop)
        classes[~seen] = classify(run.network, scaled[~seen])
    return classes


# scikit-learn has these two, but importing it takes longer than all of the lab's training.
def stratified_folds(T: Floats, seed: int) -> NDArray[np.intp]:
    """Each row's fold: shuffle the rows, sort them by class, and deal them out like cards."""
    order = np.lexsort((np.random.default_rng(seed).random(len(T)), T))
    return np.argsort(order) % FOLDS


def confusion_matrix(T: Floats, classes: Floats) -> NDArray[np.int64]:
    """A row for each true class and a column for each predicted one, +1 first."""
    return np.array([[np.sum((T == t) & (classes == c)) for c in (1, -1)] for t in (1, -1)])

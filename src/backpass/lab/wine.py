"""Exercise 2: Wine, in three variants from the same starting weights."""

from dataclasses import replace

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.dataset import Dataset
from backpass.lab.experiment import Experiment
from backpass.lab.held_out import stratified_folds
from backpass.lab.results import Result, outcome
from backpass.lab.settings import Settings
from backpass.lab.spread import measure_spread

FOLDS = 5
STARTS, BUDGET = 24, 10**9  # for each variant
LABELS = {
    "raw": "raw, J summed",
    "standardised": "standardised, J summed",
    "averaged": "standardised, J averaged",
}
MAIN = "averaged"


class WineResults:
    """Trains each variant, and cross-validates the main one."""

    def __init__(self, settings: Settings, wines: Dataset) -> None:
        scaled = replace(settings, standardise=True)
        variants = {"raw": settings, "standardised": scaled, MAIN: replace(scaled, average=True)}
        self.wines = wines
        self.variants = {name: Result(Experiment(wines, each)) for name, each in variants.items()}
        self.spreads = {
            name: measure_spread(result.experiment, outcome, STARTS, BUDGET)
            for name, result in self.variants.items()
        }
        self.main = main = self.variants[MAIN]
        self.confusion = confusion_matrix(main.experiment.T, main.predict(wines.X))
        self.held_out_outputs = cross_validate(wines, main.settings)
        self.held_out_confusion = confusion_matrix(main.experiment.T, self.held_out_outputs)
        self.held_out_accuracy = float(np.trace(self.held_out_confusion) / main.rows)


def cross_validate(wines: Dataset, settings: Settings) -> Floats:
    """Each row's output, from a network scaled and trained on the other folds."""
    folds, outputs = stratified_folds(wines, FOLDS, settings.seed), np.empty(len(wines.y))
    for fold in np.unique(folds):
        held = folds == fold
        outputs[held] = Result(Experiment(wines, settings, held)).predict(wines.X[held])
    return outputs


# scikit-learn has one, but importing it takes longer than all of the lab's training.
def confusion_matrix(T: Floats, z: Floats) -> list[list[int]]:
    """A row for each true class and a column for each predicted one, +1 first."""
    return [[int(np.sum(z[T == t] > 0)), int(np.sum(z[T == t] <= 0))] for t in (1, -1)]

"""Exercise 2: Wine or another table of classes, in variants from the same starting weights."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.lab.dataset import Dataset
from backpass.lab.experiment import Experiment
from backpass.lab.held_out import stratified_folds
from backpass.lab.results import Result, outcome
from backpass.lab.settings import Settings
from backpass.lab.spread import measure_spread

FOLDS = 5
STARTS, BUDGET = 24, 10**9  # for each variant
INPUTS = {"none": "raw", "standard": "standardised", "minmax": "min–max scaled"}


def variants(settings: Settings) -> dict[str, Settings]:
    """The handout's method, then with scaled inputs, and then with J averaged too."""
    scaled = replace(settings, standardise=settings.scale != "none", average=False)
    name = {"none": "raw", "standard": "standardised", "minmax": "minmax"}[settings.scale]
    raw = replace(scaled, standardise=False)
    return {"raw": raw, name: scaled, "averaged": replace(scaled, average=True)}


def inputs_label(settings: Settings) -> str:
    return INPUTS[settings.scale if settings.standardise else "none"]


def criterion_label(settings: Settings) -> str:
    return "J averaged" if settings.average else "J summed"


def label(settings: Settings) -> str:
    return f"{inputs_label(settings)}, {criterion_label(settings)}"


class WineResults:
    """Trains each variant, and cross-validates the main one: the last, or the last with J summed.

    `key` names the exercise in the JSON and in the report's files.
    """

    def __init__(
        self, settings: Settings, dataset: Dataset, key: str = "wine", average: bool = True
    ) -> None:
        self.dataset, self.key = dataset, key
        self.variants = {
            name: Result(Experiment(dataset, each)) for name, each in variants(settings).items()
        }
        self.spreads = {
            name: measure_spread(result.experiment, outcome, STARTS, BUDGET)
            for name, result in self.variants.items()
        }
        self.main_name = list(self.variants)[-1 if average else -2]
        self.main = main = self.variants[self.main_name]
        self.confusion = self._confusion(main.predict(dataset.X))
        self.held_out_outputs = cross_validate(dataset, main.settings)
        self.held_out_confusion = self._confusion(self.held_out_outputs)
        self.held_out_accuracy = float(np.trace(self.held_out_confusion) / main.rows)
        self.folds = len(np.unique(stratified_folds(dataset, FOLDS, settings.seed)))

    def _confusion(self, z: Floats) -> list[list[int]]:
        called = self.main.experiment.classify(z)
        return confusion_matrix(self.dataset.y.astype(int), called, len(self.dataset.classes))


def cross_validate(dataset: Dataset, settings: Settings) -> Floats:
    """Each row's outputs, from a network scaled and trained on the other folds."""
    folds = stratified_folds(dataset, FOLDS, settings.seed)
    outputs = np.empty_like(Experiment(dataset, settings).T)
    for fold in np.unique(folds):
        held = folds == fold
        outputs[held] = Result(Experiment(dataset, settings, held)).predict(dataset.X[held])
    return outputs


# scikit-learn has one, but importing it takes longer than all of the lab's training.
def confusion_matrix(
    true: NDArray[np.intp], called: NDArray[np.intp], classes: int
) -> list[list[int]]:
    """A row for each true class and a column for each predicted one."""
    return [np.bincount(called[true == n], minlength=classes).tolist() for n in range(classes)]

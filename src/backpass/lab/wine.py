"""Exercise 2: Wine, in three variants from the same starting weights."""

from dataclasses import dataclass, replace

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.dataset import Dataset
from backpass.lab.experiment import Experiment
from backpass.lab.held_out import stratified_folds
from backpass.lab.results import Result, outcome
from backpass.lab.settings import Settings
from backpass.lab.spread import Spread, measure_spread

FOLDS = 5
STARTS, BUDGET = 24, 10**9  # for each variant
LABELS = {
    "raw": "raw, J summed",
    "standardised": "standardised, J summed",
    "averaged": "standardised, J averaged",
}
MAIN = "averaged"


@dataclass(frozen=True)
class WineResults:
    wines: Dataset
    variants: dict[str, Result]
    spreads: dict[str, Spread]
    held_out: Floats  # each row's output, from a network that was not trained on that row

    @property
    def main(self) -> Result:
        return self.variants[MAIN]

    @property
    def confusion(self) -> list[list[int]]:
        return confusion_matrix(self.main.experiment.T, self.predict(self.wines.X))

    @property
    def held_out_confusion(self) -> list[list[int]]:
        return confusion_matrix(self.main.experiment.T, self.held_out)

    @property
    def held_out_accuracy(self) -> float:
        return float(np.trace(self.held_out_confusion) / self.main.rows)

    def predict(self, X: Floats) -> Floats:
        """The main network's output for unscaled inputs."""
        return self.main.experiment.predict(self.main.network, X)[:, 0]


def solve_wine(settings: Settings, wines: Dataset) -> WineResults:
    experiments = {
        "raw": Experiment(wines, settings),
        "standardised": Experiment(wines, replace(settings, standardise=True)),
        "averaged": Experiment(wines, replace(settings, standardise=True, average=True)),
    }
    return WineResults(
        wines,
        {name: Result(each) for name, each in experiments.items()},
        {name: measure_spread(each, outcome, STARTS, BUDGET) for name, each in experiments.items()},
        cross_validate(wines, experiments[MAIN].settings),
    )


def cross_validate(wines: Dataset, settings: Settings) -> Floats:
    """Each row's output, from a network scaled and trained on the other folds."""
    folds, outputs = stratified_folds(wines, FOLDS, settings.seed), np.empty(len(wines.y))
    for fold in np.unique(folds):
        held = folds == fold
        experiment = Experiment(wines, settings, held)
        outputs[held] = experiment.predict(Result(experiment).network, wines.X[held])[:, 0]
    return outputs


# scikit-learn has one, but importing it takes longer than all of the lab's training.
def confusion_matrix(T: Floats, z: Floats) -> list[list[int]]:
    """A row for each true class and a column for each predicted one, +1 first."""
    return [[int(np.sum(z[T == t] > 0)), int(np.sum(z[T == t] <= 0))] for t in (1, -1)]

"""How the outcome varies over many random starts, within a fixed budget of arithmetic.

The budget counts operations and not seconds, so that every machine trains the same starts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from backpass.lab.experiment import Experiment
from backpass.training.runs import Run

FEWEST_STARTS = 5


class Ending(NamedTuple):
    outcome: str
    epochs: int
    right: int


@dataclass(frozen=True)
class Spread:
    endings: list[Ending]  # one for each seed, counting up from that of the settings
    epoch_limit: int  # lowered if the budget would not cover FEWEST_STARTS

    def by_outcome(self) -> dict[str, list[Ending]]:
        """The commonest outcome comes first."""
        groups: dict[str, list[Ending]] = {}
        for ending in self.endings:
            groups.setdefault(ending.outcome, []).append(ending)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def measure_spread(
    experiment: Experiment, outcome: Callable[[Run], str], starts: int, budget: int
) -> Spread:
    """Train from at most `starts` random starts. An epoch costs about weights × patterns."""
    settings = experiment.settings
    # The constants stand for the overhead that even a tiny batch has.
    rows = len(experiment.T)
    batch = min(settings.batch_size or rows, rows)
    epoch_cost = -(-rows // batch) * (300 + max(batch, 16) * len(experiment.start.weights))
    epochs_left = budget // epoch_cost
    limit = max(min(settings.epochs, epochs_left // FEWEST_STARTS), 1)
    stop = replace(settings.stop, epochs=limit)
    endings: list[Ending] = []
    # Each round has only as many starts as the budget could take all the way to the limit.
    affordable = max(epochs_left // limit, 1)
    while affordable > 0 and len(endings) < starts:
        seeds = range(settings.seed + len(endings), settings.seed + starts)[:affordable]
        for run in experiment.train_random_starts(seeds, stop):
            right = int(experiment.correct(run.network).sum())
            endings.append(Ending(outcome(run), run.epochs, right))
            epochs_left -= run.epochs
        affordable = epochs_left // limit
    return Spread(endings, limit)

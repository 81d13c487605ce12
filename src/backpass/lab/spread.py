"""How the outcome spreads over many random starts, within a fixed amount of work.

Work is counted and not timed, so every machine uses the same starts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from backpass.lab.experiment import Settings, Task
from backpass.training.many import train_many
from backpass.training.runs import Run

FEWEST_STARTS = 5


class Ending(NamedTuple):
    outcome: str
    epochs: int
    right: int


@dataclass(frozen=True)
class Spread:
    endings: list[Ending]  # for the seed of the settings, and those after it
    epoch_limit: int  # lower than that of the settings, if even a few starts would overspend

    def by_outcome(self) -> dict[str, list[Ending]]:
        """The commonest outcome comes first."""
        groups: dict[str, list[Ending]] = {}
        for ending in self.endings:
            groups.setdefault(ending.outcome, []).append(ending)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def study(
    settings: Settings, task: Task, judge: Callable[[Run], str], starts: int, work: int
) -> Spread:
    """Train from up to so many starts. `work` counts one weight meeting one pattern as 1."""
    rows, inputs = task.X.shape
    weights = settings.hidden * (inputs + 2) + 1
    epochs_left = work // (300 + max(rows, 16) * weights)  # tiny epochs have a fixed cost
    limit = max(min(settings.epochs, epochs_left // FEWEST_STARTS), 1)
    stop = replace(settings.stop, epochs=limit)
    endings: list[Ending] = []
    # Each round has as many starts as could all run to the limit.
    while count := min(starts - len(endings), max(epochs_left // limit, not endings)):
        first = settings.seed + len(endings)
        networks = [settings.random_start(inputs, seed) for seed in range(first, first + count)]
        runs = train_many(networks, task.X, task.T, settings.solver, stop, average=task.average)
        endings += [Ending(judge(run), run.epochs, task.right(run.network)) for run in runs]
        epochs_left -= sum(run.epochs for run in runs)
    return Spread(endings, limit)

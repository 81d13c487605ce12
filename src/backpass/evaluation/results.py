"""A network's scores beside the baselines', as blocks and as JSON, for `train` and `evaluate`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.common.text import count, rounded
from backpass.evaluation import coverage, thresholds, wording
from backpass.evaluation.scoring import Scored
from backpass.model.tasks import Scores
from backpass.reports.blocks import Block, TextTable

RARE = 0.4  # of an even share; so 20% for one of two classes
MOST_CLASSES = 20
_USUAL = "accuracy", "balanced_accuracy", "log_loss", "roc_auc", "rmse", "mae", "r2"
_SEEKING = "recall", "precision", "average_precision", "roc_auc", "accuracy"


@dataclass(frozen=True, eq=False)
class Results:
    models: dict[str, Scored]  # by "network", "baseline" and perhaps "full" and "linear"
    bounds: Floats | None = None  # of the network's intervals: rows × targets × 2
    threshold: float | None = None
    asked: bool = False  # whether the user named a class to find

    @property
    def network(self) -> Scored:
        return self.models["network"]

    @cached_property
    def scores(self) -> dict[str, Scores]:
        found = {name: dict(each.scores) for name, each in self.models.items()}
        # A constant ranks no row above another, but the folds' different constants would.
        if found["baseline"].get("roc_auc") is not None:
            share = self.network.mean(self.network.y == self.network.positive)
            found["baseline"] |= {"roc_auc": 0.5, "average_precision": share}
        return found

    @cached_property
    def targets(self) -> dict[str, Results]:
        """Each of several targets by itself. It is empty if there is only one."""
        return {
            name: Results(
                {model: each.targets[name] for model, each in self.models.items()},
                None if self.bounds is None else self.bounds[:, [n]],
            )
            for n, name in enumerate(self.network.targets)
        }

    @cached_property
    def has_rare_class(self) -> bool:
        if not self.network.task.decision:
            return False
        sizes = np.bincount(self.network.y)
        return bool(sizes[sizes > 0].min() < RARE * sizes.sum() / np.count_nonzero(sizes))

    @property
    def is_seeking(self) -> bool:
        """Whether finding the positive class says more than the accuracy does."""
        wanted = self.asked or self.threshold is not None or self.has_rare_class
        return wanted and self.network.scores.get("recall") is not None

    @property
    def positive(self) -> str | None:
        network = self.network
        return None if network.positive is None else str(network.task.classes[network.positive])

    @cached_property
    def interval(self) -> Scores | None:
        if self.bounds is None or self.targets:
            return None
        return coverage.measured(self.network, self.bounds[:, 0])

    def brief(self, other: Scored) -> str:
        """The leading score of other rows or fits, for comparison."""
        if self.is_seeking:
            return wording.named(other.scores, "recall", "average_precision")
        return wording.headline(other.scores)

    def blocks(self, caption: str, subject: str) -> list[Block]:
        """The tables, and a verdict that starts with `subject`, such as "It"."""
        network = self.network
        if self.targets:
            found = [
                block
                for name, each in self.targets.items()
                for block in each.blocks(f"{caption}: {name}", f"For {name}, it")
            ]
        else:
            names = _SEEKING if self.is_seeking else _USUAL
            shown = {
                model: {name: each[name] for name in names if name in each}
                for model, each in self.scores.items()
            }
            found = [wording.score_table(caption, shown, network.task)]
        if self.is_seeking:
            return [*found, f"{subject} {self._finds()}", *self._other_thresholds()]
        said = wording.headline(network.scores, network.standard_error)
        if self.has_rare_class:
            said = f"{wording.named(network.scores, 'balanced_accuracy')} and {said}"
        return [*found, f"{subject} has {said}.{self._covers()}"]

    def hardest_classes(self) -> TextTable:
        """The classes that are found least often."""
        present = {label: each for label, each in self.network.classes.items() if each["rows"]}
        hardest = sorted(present, key=lambda label: present[label]["recall"] or 0)[:MOST_CLASSES]
        return wording.score_table("The hardest classes", {k: present[k] for k in hardest})

    def record(self) -> dict[str, Any]:
        metric, score = next(iter(self.network.scores.items()))
        found = {
            "metric": metric,
            "score": score,
            "standard_error": self.network.standard_error,
            "scores": self.scores,
        }
        if self.targets:
            return found | {"targets": {name: each.record() for name, each in self.targets.items()}}
        if not self.network.task.decision:
            return found | {"interval": self.interval}
        if self.positive is None:
            return found
        others = thresholds.options(self.network)
        return found | {
            "positive": self.positive,
            "threshold": self.threshold,
            "thresholds": others,
        }

    def _finds(self) -> str:
        network = self.network
        sought, flagged = network.y == network.positive, network.chosen == network.positive
        at = 0.5 if self.threshold is None else self.threshold
        by = "" if network.weights is None else "by weight, "
        return (
            f"finds {np.sum(sought & flagged):,} of the {count(int(sought.sum()), 'row')} of "
            f"{self.positive!r}, with {count(int(np.sum(flagged & ~sought)), 'false alarm')}: "
            f"{by}{wording.headline({'recall': network.scores['recall']}, network.recall_error)}. "
            f"A row is called {self.positive!r} from a probability of {at:.6g}."
        )

    def _other_thresholds(self) -> list[Block]:
        if not (options := thresholds.options(self.network)):
            return []
        header = [wording.SCORE_NAMES.get(name, name) for name in options[0]]
        rows = [list(map(wording.score, each, each.values(), strict=True)) for each in options]
        return [
            TextTable(f"What other thresholds would find of {self.positive!r}", header, rows),
            "To use one, give it as --threshold to train, evaluate or predict.",
        ]

    def _covers(self) -> str:
        if not self.interval:
            return ""
        return (
            f" Its {coverage.NOMINAL:.0%} intervals hold {self.interval['coverage']:.1%} of these "
            f"rows, and their median width is {rounded(self.interval['median_width'] or 0)}."
        )

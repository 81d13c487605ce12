"""The scores of predictions whose right answers are known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from backpass.common.checks import Floats
from backpass.evaluation import noise
from backpass.model.tasks import Regression, Scores, Task


@dataclass(frozen=True, eq=False)
class Scored:
    """One model's outputs beside the answers `y`. Each array has a value for each row."""

    task: Task
    y: NDArray[Any]
    outputs: Floats
    weights: Floats | None = None
    clusters: NDArray[Any] | None = None  # rows whose errors go together
    stretches: NDArray[np.intp] | None = None  # of time; R² is against each one's own mean
    decisions: NDArray[np.intp] | None = None  # the predicted classes, unless the likeliest
    positive: int | None = None  # the class that is sought

    @property
    def chosen(self) -> NDArray[np.intp]:
        return self.outputs.argmax(1) if self.decisions is None else self.decisions

    @cached_property
    def targets(self) -> dict[str, Self]:
        """Each of several targets by itself. It is empty if there is only one."""
        if len(self.task.names) == 1:
            return {}
        return {
            name: replace(self, task=Regression.of(y, [name]), y=y, outputs=z[:, None])
            for name, y, z in zip(self.task.names, self.y.T, self.outputs.T, strict=True)
        }

    @cached_property
    def scores(self) -> Scores:
        """The first is the accuracy, the RMSE, or the mean R² of several targets."""
        if self.targets:
            each = [one.scores["r2"] for one in self.targets.values()]
            return {"mean_r2": None if None in each else float(np.mean(np.array(each)))}
        return self._of_classes() if self.task.decision else self._of_values()

    @cached_property
    def standard_error(self) -> float:
        """Of the first score."""
        if self.task.decision:
            return self._error_of_share(self.chosen == self.y, slice(None))
        if self.targets:
            parts = [one._influence_on_r2() for one in self.targets.values()]
            return noise.standard_error(np.mean(parts, 0), self.clusters, self.weights)
        size, t, z = self._centred
        error = noise.standard_error((t - z) ** 2, self.clusters, self.weights)
        return float(size * error / (2 * self.mean((t - z) ** 2) ** 0.5 or 1))

    @property
    def recall_error(self) -> float:
        """The standard error of the positive class's recall."""
        return self._error_of_share(self.chosen == self.y, self.y == self.positive)

    @cached_property
    def classes(self) -> dict[str, Scores]:
        """Each class's rows, precision and recall."""
        rows = np.bincount(self.y, minlength=self.task.outputs)
        precision, recall, *_ = metrics.precision_recall_fscore_support(
            self.y,
            self.chosen,
            average=None,
            labels=range(len(rows)),
            sample_weight=self.weights,
            zero_division=np.nan,
        )
        return {
            str(label): {"rows": int(n), "precision": _defined(p), "recall": _defined(r)}
            for label, n, p, r in zip(self.task.classes, rows, precision, recall, strict=True)
        }

    def mean(self, values: NDArray[Any]) -> float:
        return float(np.average(values, weights=self.weights))

    def finding(self, flagged: NDArray[np.bool_]) -> Scores:
        """How well flagging these rows finds the positive class."""
        sought = self.y == self.positive
        hits, actual, raised = map(self.mean, (flagged & sought, sought, flagged))
        return {
            "recall": hits / actual if actual else None,
            "precision": hits / raised if raised else None,
            "f1": 2 * hits / (actual + raised) if actual + raised else None,
        }

    def _of_classes(self) -> Scores:
        recalls = [each["recall"] for each in self.classes.values() if each["recall"] is not None]
        found: Scores = {
            "accuracy": self.mean(self.chosen == self.y),
            "balanced_accuracy": float(np.mean(recalls)),
            "log_loss": self.mean(self.task.errors(self.y, self.outputs)),
        }
        if self.positive is None:
            return found
        sought, chances = self.y == self.positive, self.outputs[:, self.positive]
        both = sought.any() and not sought.all()
        areas = {
            "roc_auc": metrics.roc_auc_score,
            "average_precision": metrics.average_precision_score,
        }
        for name, area in areas.items():
            found[name] = float(area(sought, chances, sample_weight=self.weights)) if both else None
        return found | self.finding(self.chosen == self.positive)

    def _of_values(self) -> Scores:
        size, t, z = self._centred
        squares, spread = self.mean((t - z) ** 2), self.mean(t**2)
        return {
            "rmse": size * squares**0.5,
            "mae": size * self.mean(np.abs(t - z)),
            "r2": 1 - squares / spread if t.any() else None,
        }

    @cached_property
    def _centred(self) -> tuple[float, Floats, Floats]:
        """A unit in which squares cannot overflow, and in it the answers and the outputs.

        Each stretch's mean answer is subtracted from both, since drift would inflate a pooled R².
        """
        size = float(np.abs(self.y).max()) or 1.0
        t, z = self.y / size, self.outputs[:, 0] / size
        parts = np.zeros(len(t), np.intp) if self.stretches is None else self.stretches
        weights = np.ones(len(t)) if self.weights is None else self.weights
        first = t[np.unique(parts, return_index=True)[1]][parts]  # so that a constant gives 0
        means = (
            first + (np.bincount(parts, weights * (t - first)) / np.bincount(parts, weights))[parts]
        )
        return size, t - means, z - means

    def _influence_on_r2(self) -> Floats:
        """Each row's part in the ratio behind R², to first order."""
        _, t, z = self._centred
        unexplained = 1 - (self.scores["r2"] or 0)
        return np.asarray(((t - z) ** 2 - unexplained * t**2) / (self.mean(t**2) or np.inf))

    def _error_of_share(self, right: NDArray[np.bool_], rows: Any) -> float:
        clusters, weights = (v if v is None else v[rows] for v in (self.clusters, self.weights))
        error = noise.standard_error(right[rows].astype(float), clusters, weights)
        return max(error, 1 / (len(right[rows]) + 2))  # no mistake so far does not mean none ever


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)

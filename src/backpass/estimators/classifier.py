"""`MLPClassifier`."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.estimators.base import BaseMLP, learns_in_batches
from backpass.model.targets import Target, Task
from backpass.tables.columns import Column


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """An ensemble of small networks that classifies the rows of a raw table, with no tuning.

    Parameters have scikit-learn's meanings, and those left as None follow the size of the table.
    `members=1` gives one plain network. `solver` is adam, sgd, rprop, lbfgs, lm or bayesian.
    """

    class_weight: dict[Any, float] | str | None = None

    @available_if(learns_in_batches)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: Any = None
    ) -> Self:
        """One more epoch, on these rows. The first call needs all the `classes`."""
        if self.class_weight == "balanced":
            raise InputError("one batch cannot tell the balance; give class_weight as a dict")
        if classes is not None and hasattr(self, "model_"):
            self.model_.target.positions(np.asarray(classes))  # refuses a new class
        return self._fit(X, y, sample_weight, True, one_pass=True, classes=classes)

    @property
    def classes_(self) -> NDArray[Any]:
        if self.model_.target.task == Task.MULTILABEL:
            return np.arange(self.model_.members[0].sizes[-1])
        return self.model_.target.classes

    def predict_proba(self, X: Any) -> Floats:
        columns = self._table(X)
        return self.model_.outputs(columns)

    def predict_log_proba(self, X: Any) -> Floats:
        return np.log(self.predict_proba(X))

    def _y(self, y: ArrayLike | None, columns: list[Column]) -> NDArray[Any]:
        labels = super()._y(y, columns)
        if labels.dtype.kind == "f":
            checks.finite("y", labels, labels.dtype)
            check_classification_targets(labels)
        return column_or_1d(labels, warn=True) if labels.shape[1:] == (1,) else labels

    def _target(self, y: NDArray[Any], classes: ArrayLike | None, name: str) -> Target:
        return Target.labels(y, name, None if classes is None else np.asarray(classes))

    def _weights(self, y: NDArray[Any], given: ArrayLike | None, target: Target) -> Floats | None:
        weights = super()._weights(y, given, target)
        if self.class_weight is None:
            return weights
        if target.task == Task.MULTILABEL:
            raise InputError("class_weight needs one class a row; for labels, use sample_weight")
        present, places = np.unique(target.positions(y), return_inverse=True)
        if isinstance(self.class_weight, dict):
            target.positions(np.fromiter(self.class_weight, object))  # refuses a misspelt class
            labels = target.classes[present].tolist()
            by_class = np.array([self.class_weight.get(label, 1.0) for label in labels])
        else:
            checks.choice("class_weight", self.class_weight, ("balanced",))
            totals = np.bincount(places, weights)
            by_class = 1 / np.where(totals, totals, 1)
        return super()._weights(y, by_class[places] * (1 if weights is None else weights), target)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

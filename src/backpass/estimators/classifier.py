"""`MLPClassifier`."""

import dataclasses
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import listed
from backpass.estimators import arrays
from backpass.estimators.base import BaseMLP, learns_in_batches
from backpass.estimators.parameters import documented
from backpass.model.class_labels import distinct_labels
from backpass.model.ensemble import Model
from backpass.model.steps import Fitted
from backpass.model.tasks import AnyTask, Classification, MultiLabel


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """An ensemble of small networks that classifies the rows of a raw table, with no tuning.

    A setting left as None follows the size of the table. One that the solver does not use changes
    nothing. A y with several columns of 0 and 1 gives each row any number of labels.

    Parameters
    ----------
    {parameters}
    class_weight : dict or "balanced", optional
        How much the rows of each class count. "balanced" makes all classes count the same.
    threshold : float, optional
        With two classes, `predict` gives `pos_label` where its probability is at least this, and
        so do the saved and exported models. It can be changed after `fit`, with no new training.
    pos_label : label, optional
        The class that is sought, of two: the one that `threshold` is for, by default `classes_[1]`,
        and the one whose recall `report` shows.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from backpass import MLPClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = MLPClassifier(random_state=0).fit(X, ["same", "differ", "differ", "same"])
    >>> model.predict([[1, 0]]).tolist()
    ['differ']
    """

    class_weight: dict[Any, float] | str | None = None
    threshold: float | None = None
    pos_label: Any = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("threshold", "pos_label") and hasattr(self, "model_"):
            settings = {"threshold": self.threshold, "pos_label": self.pos_label, name: value}
            self.model_ = replace(self.model_, task=_deciding(self.model_.task, **settings))
        super().__setattr__(name, value)

    @available_if(learns_in_batches)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: Any = None
    ) -> Self:
        """Train for one more epoch, on these rows. Only available with "adam" and "sgd".

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            The first call's rows fix the scaling and the categories, so make them typical.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            The labels.
        classes : array-like of shape (n_classes,), optional
            All the classes, if the first call's y lacks some.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts within this call.

        Returns
        -------
        self
        """
        if self.class_weight == "balanced":
            raise InputError("one batch cannot tell the balance; give class_weight as a dict")
        task = None
        if classes is not None and np.shape(y)[1:] in ((), (1,)):
            labels = np.asarray(classes)
            if hasattr(self, "model_"):
                self.model_.task.checked(labels)  # refuses a new class
            else:
                task = self._task(labels, arrays.target_names(y, labels))
        elif not hasattr(self, "model_") and y is not None:
            labels = arrays.plain(y, self, ensure_2d=False)
            if labels.size == len(labels) and len(distinct_labels(labels.ravel())) == 1:
                raise InputError("the first batch has only one class; name them all in classes")
        return self._partial_fit(X, y, sample_weight, task)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, of shape (n_classes,), in the order of `predict_proba`'s columns."""
        task = self.model_.task
        if isinstance(task, MultiLabel):
            return np.arange(task.outputs)
        return task.classes[:1] if _has_one_class(task) else task.classes

    def predict_proba(self, X: Any) -> Floats:
        """Give each class's probability.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`. With several labels a row, each has its own probability.
        """
        columns = self._known_columns(X)
        outputs = self.model_.outputs(columns, self._threads)
        return np.ones((len(outputs), 1)) if _has_one_class(self.model_.task) else outputs

    def predict_log_proba(self, X: Any) -> Floats:
        """Give the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return np.log(self.predict_proba(X))

    def _whole_model(self) -> Model:
        model = super()._whole_model()
        if _has_one_class(model.task):
            raise InputError(f"{model.task.name} had only one class, so nothing was learned")
        return model

    def _keep(self, fitted: Fitted, earlier: Fitted | None, named: bool) -> Self:
        model, given = fitted.model, self.class_weight
        if given and model.training:  # so that a loaded model trains further with them
            weights = (
                given
                if isinstance(given, str)
                else tuple(given.get(c, 1.0) for c in model.task.classes.tolist())
            )
            model = replace(model, training=replace(model.training, class_weight=weights))
        return super()._keep(Fitted(model, fitted.runs), earlier, named)

    def _target(self, y: NDArray[Any]) -> NDArray[Any]:
        if y.dtype.kind == "f":
            checks.finite("y", y, y.dtype)
            check_classification_targets(y)
        return column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _task(self, y: NDArray[Any], names: list[str]) -> AnyTask:
        if y.ndim == 2:
            return _deciding(MultiLabel.of(y, names), self.threshold, self.pos_label)
        classes = distinct_labels(y)
        if len(classes) == 1:  # as a fold of a rare class may have; softmax needs two outputs
            classes = classes.repeat(2)
        return _deciding(Classification.of(classes, names[0]), self.threshold, self.pos_label)

    def _weights(self, y: NDArray[Any], given: ArrayLike | None, task: AnyTask) -> Floats | None:
        weights = super()._weights(y, given, task)
        if self.class_weight is None:
            return weights
        if isinstance(task, MultiLabel):
            raise InputError("class_weight needs one class a row; for labels, use sample_weight")
        if isinstance(self.class_weight, dict):
            by_class = np.ones(task.outputs)
            named = task.checked(np.fromiter(self.class_weight, object))  # refuses a misspelt class
            by_class[named.astype(int)] = list(self.class_weight.values())
        else:
            checks.choice("class_weight", self.class_weight, ("balanced",))
            totals = np.bincount(y, weights)
            by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
        return super()._weights(y, by_class[y] * (1 if weights is None else weights), task)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


documented(MLPClassifier)


def _deciding(task: AnyTask, threshold: float | None, pos_label: Any) -> AnyTask:
    is_plain = threshold is None and pos_label is None
    if not isinstance(task, Classification):
        if is_plain:
            return task
        raise InputError("a threshold is for two classes; for labels, use predict_proba")
    if is_plain:
        return replace(task, positive=None, threshold=None)
    if threshold is not None:
        checks.number("threshold", threshold, zero=True)
        if (threshold := float(threshold)) > 1:
            raise InputError(f"threshold must be a probability, from 0 to 1, not {threshold:g}")
    positive = 1
    if pos_label is not None and not _has_one_class(task):
        if pos_label not in (classes := task.classes.tolist()):
            known = listed([repr(label) for label in classes], 5)
            raise InputError(f"pos_label is {pos_label!r}, but the classes are {known}")
        positive = classes.index(pos_label)
    return replace(task, positive=positive, threshold=threshold)  # which checks for two classes


def _has_one_class(task: AnyTask) -> bool:
    return isinstance(task, Classification) and task.labels[0] == task.labels[1]

"""What a model predicts, and how that is put to a network and read back."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError

MOST_CLASSES = 2_000


class Task(StrEnum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"
    MULTILABEL = "multilabel"


@dataclass(frozen=True, eq=False)
class Target:
    """Quantities, which a network sees as (y − centre) / scale; or classes; or several labels."""

    task: Task
    name: str
    flat: bool  # whether y is 1-D
    classes: NDArray[Any] = field(default_factory=lambda: np.zeros(0))
    centre: Floats = field(default_factory=lambda: np.zeros(1))
    scale: Floats = field(default_factory=lambda: np.ones(1))

    @classmethod
    def numbers(cls, y: NDArray[Any], name: str = "y") -> Self:
        """One scale for each output, so that each counts the same."""
        values = _numbers(y)
        size = np.abs(values).max(0) + np.finfo(float).tiny  # squares of 1e200 would overflow
        centre, scale = size * (values / size).mean(0), size * (values / size).std(0)
        constant = values.min(0) == values.max(0)
        scale[constant] = np.abs(centre[constant]).clip(1)
        return cls(Task.REGRESSION, name, y.ndim == 1, centre=centre, scale=scale)

    @classmethod
    def labels(cls, y: NDArray[Any], name: str = "y", classes: NDArray[Any] | None = None) -> Self:
        """A class for each row or, where y has several columns, any number of labels."""
        if y.ndim == 2:
            return cls(Task.MULTILABEL, name, False, np.array([0, 1]).astype(y.dtype))
        found = _distinct(y if classes is None else classes)
        if len(found) > MOST_CLASSES:
            raise InputError(
                f"{name} has {len(found):,} classes, over the limit of {MOST_CLASSES:,}; "
                "if it is a quantity, use regression"
            )
        if len(found) < 2:
            raise InputError(f"{name} has only one class, {found.tolist()[0]!r}; it takes two")
        return cls(Task.CLASSIFICATION, name, True, found)

    @property
    def output(self) -> str:
        activations = {Task.CLASSIFICATION: "softmax", Task.MULTILABEL: "logistic"}
        return activations.get(self.task, "identity")

    def positions(self, y: NDArray[Any]) -> NDArray[Any]:
        """Each label's place in `classes`."""
        places = {label: n for n, label in enumerate(self.classes.tolist())}
        try:
            return np.array([places[label] for label in y.ravel().tolist()]).reshape(y.shape)
        except KeyError as unknown:
            hint = "; with several columns each must be 0 or 1" if y.ndim == 2 else ""
            raise InputError(
                f"{self.name} has the label {unknown}, which is not among the classes "
                f"{self.classes[:10].tolist()}{hint}"
            ) from None

    def encode(self, y: NDArray[Any], dtype: str) -> Floats:
        """The targets T."""
        if self.task == Task.REGRESSION:
            values = _numbers(y)
            if (width := values.shape[1]) != len(self.scale):
                raise InputError(f"the model has {len(self.scale)} outputs, but y has {width}")
            T = values / self.scale - self.centre / self.scale
        elif self.task == Task.MULTILABEL:
            T = self.positions(y)
        else:
            T = self.positions(y)[:, None] == np.arange(len(self.classes))
        return np.asarray(T, dtype)

    def decode(self, outputs: Floats) -> NDArray[Any]:
        """Predictions in the form of y, from probabilities or from values in y's units."""
        if self.task == Task.REGRESSION:
            return outputs[:, 0] if self.flat else outputs
        if self.task == Task.MULTILABEL:
            return np.asarray(self.classes[(outputs > 0.5).astype(int)])
        return np.asarray(self.classes[outputs.argmax(1)])


def _numbers(y: NDArray[Any]) -> Floats:
    values = checks.floats("y", y, np.dtype(float)).astype(float, copy=False)
    checks.finite("y", values, values.dtype)
    return values.reshape(len(values), -1)


def _distinct(y: NDArray[Any]) -> NDArray[Any]:
    found = np.fromiter(set(y.tolist()), object) if y.dtype == object else np.unique(y)
    if any(label is None or str(label) in ("nan", "NaT", "<NA>") for label in found):
        raise InputError("y has a missing label (None or NaN); drop those rows")
    try:
        return np.sort(found)
    except TypeError:  # labels that have no order among themselves
        return found[np.argsort([repr(label) for label in found])]

"""What a model predicts. A task owns its targets, its loss and its outputs' names.

`y` is always as `Task.checked` gives it: numbers, or the positions of classes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model.class_labels import plain_labels

MOST_CLASSES = 2_000
LEAST_PROBABILITY = 1e-15

Scores = dict[str, float | None]  # None where the rows leave a score undefined


class Task(Struct, frozen=True, dict=True, tag=str.lower, forbid_unknown_fields=True):
    names: Annotated[tuple[str, ...], Meta(min_length=1)]  # of the target's columns

    activation: ClassVar[str]  # of the output layer
    decision: ClassVar[str] = ""  # "argmax" or "threshold" for labels; "" for regression
    loss_name: ClassVar[str] = "log_loss"  # the score that `losses` add up to

    def __str__(self) -> str:
        return type(self).__name__.lower()

    @property
    def name(self) -> str:
        return ", ".join(self.names)

    @property
    def outputs(self) -> int:
        return len(self.names)

    @property
    def is_flat(self) -> bool:
        """Whether a prediction is a single value, not a row of them."""
        return True

    @property
    def classes(self) -> NDArray[Any]:
        return np.zeros(0)

    @property
    def scaling(self) -> tuple[Floats, Floats]:
        """The centre and scale of each output. A network learns (y − centre) / scale."""
        return np.zeros(self.outputs), np.ones(self.outputs)

    def rescaled(self, y: NDArray[Any]) -> Self:
        """The same task, with its scaling learned from these rows alone."""
        return self

    def training_loss(self, chosen: str) -> str:
        return "cross_entropy"

    def strata(self, y: NDArray[Any]) -> NDArray[Any] | None:
        """What a split should spread evenly over its folds."""
        return None

    @abstractmethod
    def checked(self, given: NDArray[Any]) -> NDArray[Any]:
        """A user's target, as y."""

    @abstractmethod
    def targets(self, y: NDArray[Any], dtype: str, smoothing: float = 0) -> Floats:
        """The network's targets T, as rows × outputs."""

    @abstractmethod
    def initial_bias(self, T: Floats) -> Floats:
        """The output biases at which a network answers the targets' mean."""

    @abstractmethod
    def decode(self, outputs: Floats) -> NDArray[Any]:
        """Predictions, in the form that the user gave the target in."""

    @abstractmethod
    def losses(self, T: Floats, z: Floats) -> Floats:
        """Each row's squared error or log-loss, in the network's units."""

    @abstractmethod
    def columns(self, outputs: Floats) -> dict[str, Any]:
        """The columns that `backpass predict` writes."""

    def named(self, what: str, values: NDArray[Any]) -> dict[str, Any]:
        """A column for each target. With several, each has the target's name, if these differ."""
        if self.outputs == 1:
            return {what: values[:, 0]}
        distinct = len(set(self.names)) == self.outputs
        names = self.names if distinct else range(1, self.outputs + 1)
        return {f"{what}_{name}": column for name, column in zip(names, values.T, strict=True)}

    def expected(self, z: Floats) -> Floats:
        """The T that a network's outputs stand for."""
        return z

    def errors(self, y: NDArray[Any], outputs: Floats) -> Floats:
        """The `losses` of a finished model's outputs."""
        centre, scale = self.scaling
        return self.losses(self.targets(y, "float64"), outputs / scale - centre / scale)

    def mistakes(self, y: NDArray[Any], outputs: Floats) -> Floats:
        """Each row's error in the main metric: squared error, or 0/1 loss for classification."""
        return self.errors(y, outputs)

    def constant(self, y: NDArray[Any]) -> Floats:
        """The best outputs of a model that ignores its inputs."""
        centre, scale = self.scaling
        return np.asarray(centre + scale * self.targets(y, "float64").mean(0))


class Regression(Task, frozen=True):
    """Quantities. Each has its own scale, so that each counts the same."""

    centre: tuple[float, ...]
    scale: tuple[Annotated[float, Meta(gt=0)], ...]
    flat: bool = True

    activation = "identity"
    loss_name = "rmse"

    def __post_init__(self) -> None:
        if not len(self.centre) == len(self.scale) == self.outputs or (
            self.flat and self.outputs > 1
        ):
            raise InputError("the target's centre and scale do not fit its columns")

    @classmethod
    def of(cls, y: NDArray[Any], names: Sequence[str]) -> Self:
        values = _numbers(y).reshape(len(y), -1)
        size = np.abs(values).max(0) + np.finfo(float).tiny  # squares of 1e200 would overflow
        centre, scale = size * (values / size).mean(0), size * (values / size).std(0)
        constant = values.min(0) == values.max(0)
        scale[constant] = np.abs(centre[constant]).clip(1)
        return cls(tuple(names), tuple(centre.tolist()), tuple(scale.tolist()), y.ndim == 1)

    @property
    def is_flat(self) -> bool:
        return self.flat

    @property
    def scaling(self) -> tuple[Floats, Floats]:
        return np.array(self.centre), np.array(self.scale)

    def rescaled(self, y: NDArray[Any]) -> Self:
        return self.of(y, self.names)

    def training_loss(self, chosen: str) -> str:
        return chosen

    def checked(self, given: NDArray[Any]) -> NDArray[Any]:
        _check_width(given, self.outputs)
        return _numbers(given)

    def targets(self, y: NDArray[Any], dtype: str, smoothing: float = 0) -> Floats:
        centre, scale = self.scaling
        return np.asarray(y.reshape(len(y), -1) / scale - centre / scale, dtype)

    def initial_bias(self, T: Floats) -> Floats:
        return np.zeros(self.outputs)

    def decode(self, outputs: Floats) -> NDArray[Any]:
        return outputs[:, 0] if self.flat else outputs

    def losses(self, T: Floats, z: Floats) -> Floats:
        return np.asarray(((T - z) ** 2).sum(1))

    def columns(self, outputs: Floats) -> dict[str, Any]:
        return self.named("prediction", outputs)


class _Labelled(Task, frozen=True):
    labels: Annotated[tuple[Any, ...], Meta(min_length=2, max_length=MOST_CLASSES)]
    label_type: str  # NumPy's name for it

    @cached_property
    def classes(self) -> NDArray[Any]:
        if self.label_type == "object":
            return np.fromiter(self.labels, object)
        return np.array(self.labels, self.label_type)

    def checked(self, given: NDArray[Any]) -> NDArray[Any]:
        places = {label: n for n, label in enumerate(self.classes.tolist())}
        try:
            return np.array([places[label] for label in given.ravel().tolist()]).reshape(
                given.shape
            )
        except KeyError as unknown:
            hint = "; with several columns each must be 0 or 1" if given.ndim == 2 else ""
            raise InputError(
                f"{self.name} has the label {unknown}, which is not among the classes "
                f"{self.classes[:10].tolist()}{hint}"
            ) from None


class Classification(_Labelled, frozen=True):
    """One class for each row: the likeliest, unless two classes are parted by a `threshold`."""

    positive: Annotated[int, Meta(ge=0, le=1)] | None = None  # which of two classes is sought
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None  # on its probability

    activation = "softmax"
    decision = "argmax"

    def __post_init__(self) -> None:
        if self.positive is not None and self.outputs != 2:
            raise InputError(f"a threshold is for two classes, but {self.name} has {self.outputs}")
        if self.threshold is not None and self.positive is None:
            raise InputError("a threshold needs a positive class")

    def chosen(self, outputs: Floats) -> NDArray[np.intp]:
        """The position of each row's predicted class."""
        if self.threshold is None or self.positive is None:
            return np.asarray(outputs.argmax(1))
        found = outputs[:, self.positive] >= self.threshold
        return np.where(found, self.positive, 1 - self.positive)

    @classmethod
    def of(cls, classes: NDArray[Any], name: str) -> Self:
        """With these distinct classes, in this order."""
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"{name} has {len(classes):,} classes, over the limit of {MOST_CLASSES:,}; "
                "if it is a quantity, use regression"
            )
        if len(classes) < 2:
            raise InputError(f"{name} has only one class, {classes.tolist()[0]!r}; it takes two")
        return cls((name,), *plain_labels(classes))

    @property
    def outputs(self) -> int:
        return len(self.labels)

    def strata(self, y: NDArray[Any]) -> NDArray[Any]:
        return y

    def targets(self, y: NDArray[Any], dtype: str, smoothing: float = 0) -> Floats:
        T = np.asarray(y[:, None] == np.arange(self.outputs), dtype)
        T += smoothing * (1 / self.outputs - T)
        return T

    def initial_bias(self, T: Floats) -> Floats:
        return np.log(_shares(T))

    def decode(self, outputs: Floats) -> NDArray[Any]:
        return np.asarray(self.classes[self.chosen(outputs)])

    def losses(self, T: Floats, z: Floats) -> Floats:
        return np.asarray(-(T * np.log(z.clip(LEAST_PROBABILITY))).sum(1))

    def columns(self, outputs: Floats) -> dict[str, Any]:
        names = np.array([str(label) for label in self.classes], object)
        probabilities = {f"probability_{name}": p for name, p in zip(names, outputs.T, strict=True)}
        return {"prediction": names[self.chosen(outputs)], **probabilities}

    def mistakes(self, y: NDArray[Any], outputs: Floats) -> Floats:
        return np.asarray(self.chosen(outputs) != y, float)

    def constant(self, y: NDArray[Any]) -> Floats:
        counts = np.bincount(y, minlength=self.outputs).clip(0.5)  # no class is impossible
        return np.asarray(counts / counts.sum())


class MultiLabel(_Labelled, frozen=True):
    """Several columns, each of which is 0 or 1."""

    activation = "logistic"
    decision = "threshold"

    def __post_init__(self) -> None:
        if len(self.labels) != 2:
            raise InputError("a label is one of two values")

    @classmethod
    def of(cls, y: NDArray[Any], names: Sequence[str]) -> Self:
        return cls(tuple(names), *plain_labels(np.array([0, 1]).astype(y.dtype)))

    @property
    def is_flat(self) -> bool:
        return False

    def checked(self, given: NDArray[Any]) -> NDArray[Any]:
        _check_width(given, self.outputs)
        return super().checked(given)

    def targets(self, y: NDArray[Any], dtype: str, smoothing: float = 0) -> Floats:
        return np.asarray(y, dtype)

    def initial_bias(self, T: Floats) -> Floats:
        return np.asarray(np.log(_shares(T) / (1 - _shares(T))))

    def decode(self, outputs: Floats) -> NDArray[Any]:
        return np.asarray(self.classes[(outputs > 0.5).astype(int)])

    def losses(self, T: Floats, z: Floats) -> Floats:
        yes, no = (np.log(p.clip(LEAST_PROBABILITY)) for p in (z, 1 - z))
        return np.asarray(-(T * yes + (1 - T) * no).sum(1))

    def columns(self, outputs: Floats) -> dict[str, Any]:
        chosen = (outputs > 0.5).astype(int)
        return self.named("prediction", chosen) | self.named("probability", outputs)


AnyTask = Regression | Classification | MultiLabel  # those that a model file can hold


def _numbers(y: NDArray[Any]) -> Floats:
    values = checks.floats("y", y, np.dtype(float)).astype(float, copy=False)
    checks.finite("y", values, values.dtype)
    return values


def _check_width(y: NDArray[Any], outputs: int) -> None:
    if (width := y[0].size if y.ndim > 1 else 1) != outputs:
        raise InputError(f"the model has {outputs} outputs, but y has {width}")


def _shares(T: Floats) -> Floats:
    return np.asarray((T.sum(0, dtype=float) + 0.5) / (len(T) + 1))

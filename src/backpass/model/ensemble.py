"""A finished model: an encoding, a task, and networks whose outputs are averaged."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.custom import Activation
from backpass.model import blocks
from backpass.model.encoding import Encoding, as_slice
from backpass.model.intervals import Intervals
from backpass.model.link import Link
from backpass.model.recipe import MemberKind, Recipe
from backpass.model.rounded import RoundedMean
from backpass.model.tasks import AnyTask, Regression
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.tables.columns import Column


class Pilot(NamedTuple):
    """A briefly trained network, and the types of block that it takes."""

    network: Network
    blocks: tuple[str, ...]


class Training(Struct, frozen=True, eq=False):
    """What it takes to train a model further. Predictions do not depend on it."""

    recipe: Recipe
    seed: Annotated[int, Meta(ge=0)]
    kinds: tuple[MemberKind, ...]  # of each member
    transforms: dict[MemberKind, InputTransform]
    class_weight: Literal["balanced"] | tuple[float, ...] | None = None  # for each class
    pilots: tuple[Pilot, ...] = ()


class Model(Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    """A fitted ensemble, which is an estimator's `model_`.

    Attributes
    ----------
    members : tuple of Network
        Each takes features, and gives probabilities, or values in the target's own units
        (or their logarithms, where `link.logs` says so).
    shares : tuple of float
        Each member's weight in the average. They sum to 1.
    blocks : tuple of tuple of str
        For each member, the types of feature block that it takes.
    named : bool
        Whether the columns' names were given, or made up from their positions.
    missing : tuple of str
        The values that the user has declared missing.
    float32_limit : float
        Rows smaller than this, by the measure in `rounded.py`, are predicted in float32. Unless it
        is 0, the members' weights are copied at the first prediction, so later edits are ignored.
    link : Link or None
        For a regression, what turns the members' mean into the prediction.
    intervals : Intervals or None
        What `interval` needs, if rows were held out to learn it from.
    """

    encoding: Encoding
    task: AnyTask
    members: tuple[Network, ...]
    shares: tuple[Annotated[float, Meta(ge=0)], ...]
    blocks: tuple[tuple[str, ...], ...]
    named: bool = True
    missing: tuple[str, ...] = ()
    training: Training | None = None
    float32_limit: Annotated[float, Meta(ge=0)] = 0.0
    link: Link | None = None
    intervals: Intervals | None = None

    def __post_init__(self) -> None:
        if not len(self.members) == len(self.shares) == len(self.blocks):
            raise InputError("each member needs a share and its blocks")
        if not abs(sum(self.shares) - 1) < 1e-9:
            raise InputError("the shares do not sum to 1")
        for member, names in zip(self.members, self.blocks, strict=True):
            if member.sizes[0] != len(self.encoding.features_of(names)):
                raise InputError("a network does not fit its features")
            if (member.sizes[-1], member.output) != (self.task.outputs, self.task.activation):
                raise InputError("a network does not fit the task")
            if isinstance(member.hidden, tuple | Activation):
                raise InputError(
                    f"a model cannot save or export {member}: its hidden layers need one "
                    "built-in activation. Pickle the Network instead"
                )
        outputs = 0 if self.task.decision else self.task.outputs
        if self.link and len(self.link.logs) != outputs:
            raise InputError("the link does not fit the task")
        if self.intervals:
            inputs, noise = len(self.encoding.features_of(blocks.BASIC)), self.intervals.noise
            ends = (noise.sizes[0] - outputs, noise.sizes[-1]) if noise else (inputs, outputs)
            if not self.link or (*ends, self.intervals.scores.shape[1]) != (
                inputs,
                outputs,
                outputs,
            ):
                raise InputError("the intervals do not fit the model")

    @cached_property
    def learned_task(self) -> AnyTask:
        """The task that the members solve."""
        if self.link and isinstance(self.task, Regression):
            return self.link.task(self.task)
        return self.task

    @cached_property
    def voters(self) -> list[tuple[float, Network, Any]]:
        """(weight, network, feature indices) of each member whose weight is not 0."""
        each = zip(self.shares, self.members, self.blocks, strict=True)
        return [(s, net, as_slice(self.encoding.features_of(names))) for s, net, names in each if s]

    def in_float32(self, features: Floats) -> Self:
        """With the `float32_limit` that these rows justify.

        A lone network stays in float64, and so do logarithms, whose errors exp would magnify.
        """
        if len(self.members) == 1 or (self.link and any(self.link.logs)):
            return self
        return replace(self, float32_limit=self._rounded_mean.limit(features, self._mean))

    def outputs(self, columns: Sequence[Column], threads: int | None = None) -> Floats:
        """Rows × outputs: probabilities, or values."""
        return self.linked(self.mean(columns, threads))

    def linked(self, mean: Floats) -> Floats:
        return self.link.inverse(mean) if self.link else mean

    def mean(self, columns: Sequence[Column], threads: int | None = None) -> Floats:
        """The weighted mean of the members' outputs."""
        encoding, width = self.encoding, self.task.outputs
        if not self.float32_limit:
            return encoding.apply(self._mean, columns, width, threads=threads)
        rounded = partial(self._rounded_mean, self.float32_limit)
        outputs = encoding.sweep(rounded, columns, width, "float64", "float32", threads)
        if not np.isfinite(outputs).all():
            left = np.flatnonzero(~np.isfinite(outputs).all(1))
            rest = [column[left] for column in columns]
            outputs[left] = encoding.apply(self._mean, rest, width, threads=threads)
        return outputs

    def predict(self, columns: Sequence[Column], threads: int | None = None) -> NDArray[Any]:
        return self.task.decode(self.outputs(columns, threads))

    def interval(
        self, columns: Sequence[Column], coverage: float = 0.9, threads: int | None = None
    ) -> Floats:
        """Rows × outputs × 2: the ends between which that share of the true values will lie."""
        link, intervals = self.calibration()
        ends, basic = intervals.ends(coverage), as_slice(self.encoding.features_of(blocks.BASIC))

        def both_ends(features: Floats) -> Floats:
            mean = self._mean(features)
            sizes = intervals.sizes(np.hstack([features[:, basic], link.standardised(mean)]))
            predicted = link.inverse(mean)
            found = [predicted + end * sizes * link.error_unit(predicted) for end in ends]
            return np.dstack([*np.maximum(found, link.lowest)]).reshape(len(mean), -1)

        flat = self.encoding.apply(both_ends, columns, 2 * self.task.outputs, threads=threads)
        return flat.reshape(len(flat), -1, 2)

    def calibration(self) -> tuple[Link, Intervals]:
        """What intervals are made from, or else an error that says why there are none."""
        if self.task.decision:
            raise InputError("intervals are for a regression; a classifier gives probabilities")
        if not (self.link and self.intervals):
            raise InputError(
                "this model has no intervals, since they take held-out rows: train it afresh, on "
                "at least 10 rows, with early stopping on, and without partial_fit or warm_start"
            )
        return self.link, self.intervals

    def in_range(self, columns: Sequence[Column]) -> NDArray[np.bool_]:
        """For each row, whether every value is of a kind and a size that training saw."""
        found = np.ones(len(columns[0]), bool)
        for rows in self.encoding.unfamiliar(columns).values():
            found &= ~rows
        return found

    def spread(self, columns: Sequence[Column], threads: int | None = None) -> Floats:
        """The weighted standard deviation of the members' outputs."""
        return self.encoding.apply(self._deviation, columns, self.task.outputs, threads=threads)

    @cached_property
    def _rounded_mean(self) -> RoundedMean:
        return RoundedMean(self.voters, self.learned_task, self.encoding.width)

    def _mean(self, features: Floats) -> Floats:
        return np.asarray(sum(share * z for share, z in self._votes(features)))

    def _deviation(self, features: Floats) -> Floats:
        votes = [(share, self.linked(z)) for share, z in self._votes(features)]
        _, scale = self.task.scaling
        mean = sum(share * z for share, z in votes)
        variance = sum(share * ((z - mean) / scale) ** 2 for share, z in votes)
        return np.asarray(scale * np.sqrt(variance))

    def _votes(self, features: Floats) -> list[tuple[float, Floats]]:
        return [(s, net.predict(features[:, own], threads=1)) for s, net, own in self.voters]

"""Fitting an ensemble by a recipe, and training a fitted one further."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model import blending, blocks, relevance, splits
from backpass.model.encoding import Encoding, as_slice
from backpass.model.ensemble import Model, Training
from backpass.model.inputs import Context
from backpass.model.members import Encoded, Job, initial_network
from backpass.model.recipe import Ingredient, MemberKind, MemberSpec, Recipe, Shape
from backpass.model.splits import Fold
from backpass.model.tasks import AnyTask
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.tables.columns import Column
from backpass.training.many import side_by_side
from backpass.training.runs import Progress, Run

BRIEF_CELLS = 100_000  # below this, one epoch takes less time than starting threads
FEW_AXES, MOST_ON_A_CURVE = 3, 100_000


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to learn from. Each array has a value for each row."""

    columns: Sequence[Column]
    y: NDArray[Any]
    weights: Floats | None = None
    groups: NDArray[Any] | None = None  # rows of one group are held out together
    order: NDArray[Any] | None = None  # in time

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        extras = (None if v is None else v[rows] for v in (self.weights, self.groups, self.order))
        return type(self)([column[rows] for column in self.columns], self.y[rows], *extras)

    def weighed(self) -> Self:
        """Without the rows whose weight is 0."""
        return self if self.weights is None or self.weights.all() else self[self.weights > 0]


class Resources(NamedTuple):
    threads: int | None = None
    report: Callable[[float], object] | None = None  # called with the fraction of work done


class Fitted(NamedTuple):
    model: Model
    runs: Sequence[Run] = ()  # each member's latest, with its solver's memory


def fit(
    examples: Examples,
    task: AnyTask,
    recipe: Recipe = Recipe(),
    seed: int = 0,
    resources: Resources = Resources(),
    validation: Examples | None = None,
    missing: Sequence[str] = (),
) -> Fitted:
    """Learn the encoding, and train every member from a random start."""
    examples = examples.weighed()
    work = _Work.begin(examples, task.rescaled(examples.y), recipe, seed, resources, missing)
    data = work.encode(examples, recipe.label_smoothing(len(examples)))
    specs = recipe.specify(work.shape(examples, validation))
    work.learn_transforms(specs, data)
    folds = work.hold_out(specs, examples, data)
    return work.train(specs, work.random_starts(specs, data), data, folds, validation)


def warm_start(
    earlier: Fitted,
    examples: Examples,
    recipe: Recipe,
    resources: Resources = Resources(),
    validation: Examples | None = None,
) -> Fitted:
    """Continue training a fitted model, with a full budget of epochs for each member."""
    examples, work = examples.weighed(), _Work.resume(earlier.model, recipe, resources)
    data = work.encode(examples, recipe.label_smoothing(len(examples)))
    specs = recipe.specify(work.shape(examples, validation), _kinds(earlier.model))
    starts = [work.resumed(earlier, m, spec) for m, spec in enumerate(specs)]
    folds = work.hold_out(specs, examples, data)
    return work.train(specs, starts, data, folds, validation, earlier.model.shares)


def first_epoch(
    examples: Examples, task: AnyTask, recipe: Recipe, seed: int, resources: Resources
) -> Fitted:
    """Begin a model on the first of many batches. It has one member, unless told otherwise."""
    examples = examples.weighed()
    left_out = Ingredient.WHITENING, Ingredient.PILOTS  # one batch says too little for these
    recipe = dataclasses.replace(
        recipe, members=recipe.members or 1, without=(*recipe.without, *left_out)
    )
    work = _Work.begin(examples, task.rescaled(examples.y), recipe, seed, resources)
    data = work.encode(examples)
    specs = [recipe.one_epoch(kind, len(examples)) for kind in recipe.kinds(Shape(len(examples)))]
    work.learn_transforms(specs, data)
    return work.train(specs, work.random_starts(specs, data), data)


def partial_fit(
    earlier: Fitted, examples: Examples, recipe: Recipe, resources: Resources
) -> Fitted:
    """One more epoch. Drops linear and Bayesian members, which would forget earlier batches."""
    examples, work = examples.weighed(), _Work.resume(earlier.model, recipe, resources)
    kinds, lasting = _kinds(earlier.model), (MemberKind.PLAIN, MemberKind.PIECEWISE)
    specs = {m: recipe.one_epoch(k, len(examples)) for m, k in enumerate(kinds) if k in lasting}
    starts = [work.resumed(earlier, m, spec) for m, spec in specs.items()]
    shares = earlier.model.shares if len(specs) == len(kinds) else ()
    return work.train(list(specs.values()), starts, work.encode(examples), shares=shares)


def _kinds(model: Model) -> Sequence[MemberKind]:
    if model.training and len(model.training.kinds) == len(model.members):
        return model.training.kinds
    return [MemberKind.PIECEWISE if "piecewise" in b else MemberKind.PLAIN for b in model.blocks]


@dataclass
class _Work:
    """The steps shared by `fit`, `warm_start`, `first_epoch` and `partial_fit`."""

    encoding: Encoding
    task: AnyTask
    recipe: Recipe
    seed: int
    resources: Resources
    transforms: dict[MemberKind, InputTransform]
    missing: Sequence[str] = ()
    named: bool = True

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.seed)
        self.loss = self.task.training_loss(self.recipe.loss)

    @classmethod
    def begin(
        cls,
        examples: Examples,
        task: AnyTask,
        recipe: Recipe,
        seed: int,
        resources: Resources,
        missing: Sequence[str] = (),
    ) -> Self:
        context = Context(
            np.random.default_rng(seed),
            bins=recipe.bins(len(examples)),
            clip=Ingredient.CLIPPING not in recipe.without,
            quantities=None if task.decision else task.targets(examples.y, "float64"),
            missing=missing,
        )
        encoding = Encoding.learn(examples.columns, context)
        return cls(encoding, task, recipe, seed, resources, {}, missing)

    @classmethod
    def resume(cls, model: Model, recipe: Recipe, resources: Resources) -> Self:
        seed, transforms = (
            (model.training.seed, model.training.transforms) if model.training else (0, {})
        )
        kept = dict(transforms), model.missing, model.named
        return cls(model.encoding, model.task, recipe, seed, resources, *kept)

    def shape(self, examples: Examples, validation: Examples | None) -> Shape:
        features = len(self.encoding.features_of(blocks.BASIC))
        quantities = 0 if self.task.decision else self.task.outputs
        return Shape(len(examples), features, quantities, validation is not None)

    def encode(self, examples: Examples, smoothing: float = 0) -> Encoded:
        dtype = "float32" if self.recipe.uses_batches else "float64"
        X = self.encoding.encode(examples.columns, dtype, self.resources.threads)
        return Encoded(X, self.task.targets(examples.y, dtype, smoothing), examples.weights)

    def features(self, kind: MemberKind) -> Any:
        return as_slice(self.encoding.features_of(kind.blocks))

    def learn_transforms(self, specs: Sequence[MemberSpec], data: Encoded) -> None:
        kinds, rows = list(dict.fromkeys(spec.kind for spec in specs)), len(data.T)
        threads = self.resources.threads
        gains: Floats = np.ones(self.encoding.width)
        with threadpool_limits(threads) if threads and len(specs) > 1 else nullcontext():
            for kind in kinds:
                whiten = kind == MemberKind.PLAIN and self.recipe.has(Ingredient.WHITENING, rows)
                own = data.X[:, self.features(kind)]
                self.transforms[kind] = InputTransform.learn(own, whiten, self.random)
            if self.recipe.has(Ingredient.PILOTS, rows):
                piloted = {kind: self.transforms[kind] for kind in kinds[:2]}
                gains = relevance.feature_gains(
                    piloted, self.encoding, data, self.task, self.loss, self.seed, threads
                )
        for kind in kinds:
            self.transforms[kind] = replace(self.transforms[kind], gains=gains[self.features(kind)])

    def random_starts(self, specs: Sequence[MemberSpec], data: Encoded) -> list[Network | Run]:
        varies = data.X.min(0) < data.X.max(0)
        return [
            initial_network(spec, self.task, varies[self.features(spec.kind)], data.T, self.random)
            for spec in specs
        ]

    def resumed(self, earlier: Fitted, m: int, spec: MemberSpec) -> Network | Run:
        """Member m as it is now, with any edits to its weights, and with its solver's memory."""
        member = earlier.model.members[m]
        identity = InputTransform(np.zeros(member.sizes[0]), np.ones(member.sizes[0]))
        transform = self.transforms.setdefault(spec.kind, identity)
        if not len(transform.mean) == len(transform.gains) == member.sizes[0]:
            raise InputError("the model's record of its training does not fit its networks")
        network = transform.unfolded(member, self.task, spec.dtype)
        return dataclasses.replace(earlier.runs[m], network=network) if earlier.runs else network

    def hold_out(
        self, specs: Sequence[MemberSpec], examples: Examples, data: Encoded
    ) -> list[Fold]:
        """The validation folds, which choose each member's best epoch and ensemble weight."""
        if not specs[0].held_out:
            return []
        groups, strata = examples.groups, self.task.strata(examples.y)
        if groups is None and examples.order is None:
            groups = splits.copies(examples.columns, examples.y)
        keep: list[int] = []  # rows that must stay in every training set
        if strata is not None:  # a class's only case
            cases = (
                np.arange(len(strata))
                if groups is None
                else np.unique(groups, return_index=True)[1]
            )
            sizes = np.bincount(strata[cases], minlength=self.task.outputs)
            keep = np.flatnonzero(sizes[strata] <= 1).tolist()
        elif not self.task.decision and len(examples) < MOST_ON_A_CURVE:  # each axis's extremes
            axes = [values for values in (data.T, data.X) if values.shape[1] <= FEW_AXES]
            ends = [0, 1, -2, -1] if len(examples) >= 25 else [0, -1]
            keep = [int(n) for values in axes for n in values.argsort(0)[ends].flat]
        return splits.split(
            len(examples),
            1 + max(spec.fold for spec in specs),
            self.seed,
            share=specs[0].held_out,
            strata=strata,
            groups=groups,
            order=examples.order,
            keep=keep,
        )

    def train(
        self,
        specs: Sequence[MemberSpec],
        starts: Sequence[Network | Run],
        data: Encoded,
        folds: Sequence[Fold] = (),
        validation: Examples | None = None,
        shares: Sequence[float] = (),
    ) -> Fitted:
        given, jobs = validation and self.encode(validation), []
        for spec, start in zip(specs, starts, strict=True):
            own, seed = self.features(spec.kind), int(self.random.integers(2**63))
            rows = folds[spec.fold] if folds else None, given.features(own) if given else None
            transform = self.transforms[spec.kind]
            jobs.append(Job(start, spec, transform, data.features(own), self.loss, seed, *rows))
        (threads, report), done = self.resources, [0.0] * len(jobs)

        def tell(m: int, progress: Progress | None) -> None:
            done[m] = progress.epoch / specs[m].stop.epochs if progress else 1.0
            if report:
                report(sum(done) / len(done))

        brief = specs[0].stop.epochs == 1 and data.X.size < BRIEF_CELLS
        runs = side_by_side(jobs, 1 if brief else threads, progress=tell if report else None)

        validated = folds or (given and self.recipe.early_stopping is not False)
        if validated and len(jobs) > 1 and Ingredient.WEIGHTS not in self.recipe.without:
            shares = blending.shares(jobs, runs, self.task)
        kinds = tuple(spec.kind for spec in specs)
        transforms = {kind: self.transforms[kind] for kind in kinds}
        model = Model(
            self.encoding,
            self.task,
            tuple(
                transforms[k].folded(r.network, self.task) for k, r in zip(kinds, runs, strict=True)
            ),
            tuple(shares or [1 / len(jobs)] * len(jobs)),
            tuple(kind.blocks for kind in kinds),
            self.named,
            tuple(self.missing),
            Training(self.recipe, self.seed, kinds, transforms),
        )
        return Fitted(model, runs)


def __getattr__(name: str) -> Any:
    if name == "Fit":  # the first thing that such a pickle asks for
        raise InputError("this estimator was pickled by backpass 0.1.0; open it with backpass.load")
    raise AttributeError(name)

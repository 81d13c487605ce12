"""The steps of one fit: features, transforms, folds, starting weights, and the finished model."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model import blocks, features, penalty, relevance, rounds, splits
from backpass.model.calibration import CalibrationSet
from backpass.model.encoding import as_slice
from backpass.model.ensemble import Model, Training
from backpass.model.examples import Examples
from backpass.model.features import Features
from backpass.model.link import Link
from backpass.model.members import Encoded, Job, initial_network
from backpass.model.recipe import Ingredient, MemberKind, MemberSpec, Recipe, Shape
from backpass.model.rounds import Resources
from backpass.model.splits import Fold
from backpass.model.tasks import AnyTask, Regression
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.training.runs import Run

FEW_AXES, MOST_ON_A_CURVE = 3, 100_000
MOST_IN_FLOAT64 = 500_000  # rows × features; float64 lets a linear member fit an exact law exactly


class Fitted(NamedTuple):
    model: Model
    runs: Sequence[Run] = ()  # each member's latest, with its solver's memory


def _linked(examples: Examples, link: Link | None) -> Examples:
    if not link or not any(link.logs):
        return examples
    return dataclasses.replace(examples, y=link.forward(examples.y))


def kinds_of(model: Model) -> Sequence[MemberKind]:
    if model.training and len(model.training.kinds) == len(model.members):
        return model.training.kinds
    return [MemberKind.PIECEWISE if "piecewise" in b else MemberKind.PLAIN for b in model.blocks]


@dataclass
class FitSteps:
    """The steps shared by `fit`, `warm_start`, `first_epoch` and `partial_fit`."""

    features: Features
    user_task: AnyTask  # `task` is the one that the members solve, after the link
    link: Link | None
    recipe: Recipe
    seed: int
    resources: Resources
    transforms: dict[MemberKind, InputTransform]
    blocks: dict[MemberKind, tuple[str, ...]]
    missing: Sequence[str] = ()
    named: bool = True
    gains: Floats = dataclasses.field(default_factory=lambda: np.ones(0))  # for a new model

    def __post_init__(self) -> None:
        self.random, self.task = np.random.default_rng(self.seed), self.features.task
        self.calibration_set: CalibrationSet | None = None
        self.loss = self.task.training_loss(self.recipe.loss)
        self.encoding = self.features.encoding

    @classmethod
    def begin(
        cls,
        examples: Examples,
        task: AnyTask,
        link: Link | None,
        recipe: Recipe,
        seed: int,
        resources: Resources,
        missing: Sequence[str] = (),
    ) -> Self:
        learned = link.task(task) if link and isinstance(task, Regression) else task
        examples = _linked(examples, link)
        chosen, gains = features.learn(examples, learned, recipe, seed, resources.threads, missing)
        names = {kind: kind.blocks for kind in MemberKind}
        return cls(chosen, task, link, recipe, seed, resources, {}, names, missing, gains=gains)

    @classmethod
    def resume(cls, model: Model, recipe: Recipe, resources: Resources) -> Self:
        if (recipe.loss == "poisson") != bool(model.link and model.link.poisson):
            raise InputError("a model cannot change to or from the Poisson loss; train a new one")
        past = model.training or Training(recipe, 0, (), {})
        kept = Features(
            model.encoding, model.learned_task, past.seed, resources.threads, past.pilots
        )
        names = dict(zip(kinds_of(model), model.blocks, strict=True))
        rest = dict(past.transforms), names, model.missing, model.named
        return cls(kept, model.task, model.link, recipe, past.seed, resources, *rest)

    def shape(self, examples: Examples, validation: Examples | None) -> Shape:
        features = len(self.encoding.features_of(blocks.BASIC))
        quantities = 0 if self.task.decision else self.task.outputs
        return Shape(len(examples), features, quantities, validation is not None)

    def encode(self, examples: Examples, smoothing: float = 0, keep_means: bool = False) -> Encoded:
        is_large = len(examples) * self.encoding.width > MOST_IN_FLOAT64
        dtype = "float32" if self.recipe.uses_batches and is_large else "float64"
        self.link, self.examples = self.link and self.link.admitting(examples.y), examples
        data, encoding = self.features.encode(_linked(examples, self.link), dtype, smoothing)
        if keep_means:
            self.encoding = encoding
        return data

    def features_for(self, kind: MemberKind) -> Any:
        """The features that this kind of member takes."""
        return as_slice(self.encoding.features_of(self.blocks[kind]))

    def learn_transforms(self, specs: Sequence[MemberSpec], data: Encoded) -> None:
        scales = relevance.feature_scales(self.encoding, data.X)
        gains = self.gains[self.encoding.sources]
        for kind in dict.fromkeys(spec.kind for spec in specs):
            whiten = kind == MemberKind.PLAIN and self.recipe.has(Ingredient.WHITENING, len(data.T))
            own = self.features_for(kind)
            self.transforms[kind] = InputTransform.learn(
                data.X[:, own], scales[own], gains[own], whiten, self.random
            )

    def random_starts(self, specs: Sequence[MemberSpec], data: Encoded) -> list[Network | Run]:
        varies = data.X.min(0) < data.X.max(0)
        return [
            initial_network(
                spec, self.task, varies[self.features_for(spec.kind)], data.T, self.random
            )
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
        groups, strata = examples.split_groups, self.task.strata(examples.y)
        keep: list[int] = []  # rows that must stay in every training set
        if strata is not None:  # the only row, or group, of its class
            cases = (
                np.arange(len(strata))
                if groups is None
                else np.unique(groups, return_index=True)[1]
            )
            sizes = np.bincount(strata[cases], minlength=self.task.outputs)
            keep = np.flatnonzero(sizes[strata] <= 1).tolist()
        elif len(specs) == 1 and not self.task.decision and len(examples) < MOST_ON_A_CURVE:
            # A lone network never trains on its validation rows, so it would extrapolate if those
            # held a curve's ends.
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
        given, jobs = None, []
        if validation:  # not training rows, so they need no out-of-fold means
            X = self.encoding.encode(validation.columns, data.X.dtype, self.resources.threads)
            given = Encoded(
                X,
                self.task.targets(_linked(validation, self.link).y, X.dtype.name),
                validation.weights,
            )
        for spec, start in zip(specs, starts, strict=True):
            own, seed = self.features_for(spec.kind), int(self.random.integers(2**63))
            rows = folds[spec.fold] if folds else None, given.features(own) if given else None
            transform = self.transforms[spec.kind]
            jobs.append(Job(start, spec, transform, data.features(own), self.loss, seed, *rows))
            if spec.in_raw_units:
                jobs[-1] = penalty.penalised(jobs[-1], self.encoding, own, self.task, self.recipe)
        runs, chosen, outputs, excess = rounds.train(jobs, self.recipe, self.task, self.resources)
        if outputs is not None and self.link:
            tests = (
                np.concatenate([f.test for f in folds])[: len(outputs)] if folds else slice(None)
            )
            basic, (centre, scale) = self.encoding.features_of(blocks.BASIC), self.task.scaling
            X = (given or data).X[tests][:, basic]
            gains = self.transforms[specs[0].kind].gains[: len(basic)]
            early = [
                share for share, s in zip(chosen or [1], specs, strict=False) if s.stop.patience
            ]
            stops = sum(early) * max(len(folds), 1)
            held = (validation or self.examples)[tests]
            self.calibration_set = CalibrationSet(
                held, X, gains, centre + scale * outputs, stops, excess
            )
        kinds = tuple(spec.kind for spec in specs)
        transforms = {kind: self.transforms[kind] for kind in kinds}
        model = Model(
            self.encoding,
            self.user_task,
            tuple(
                transforms[k].folded(r.network, self.task) for k, r in zip(kinds, runs, strict=True)
            ),
            tuple(chosen or shares or [1 / len(jobs)] * len(jobs)),
            tuple(self.blocks[kind] for kind in kinds),
            self.named,
            tuple(self.missing),
            Training(self.recipe, self.seed, kinds, transforms, pilots=self.features.pilots),
            link=self.link,
        )
        return Fitted(model.in_float32(data.X), runs)

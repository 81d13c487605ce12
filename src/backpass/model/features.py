"""Choosing a table's features with the help of its target, and computing them for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from backpass.common.checks import Floats
from backpass.model import blocks, crosses, means, relevance
from backpass.model.blocks import Axis, Cross, Means
from backpass.model.encoding import Encoding, as_slice
from backpass.model.ensemble import Pilot
from backpass.model.examples import Examples
from backpass.model.inputs import CategoryInput, Context
from backpass.model.means import Folds
from backpass.model.members import Encoded
from backpass.model.recipe import Ingredient, Recipe
from backpass.model.tasks import Task

MOST_TO_SEARCH = 60_000  # rows
FEWEST_TO_CROSS, CROSS_GAIN = 1_000, 0.5


@dataclass(frozen=True, eq=False)
class Features:
    """An encoding, and what else it takes to give training rows their features."""

    encoding: Encoding
    task: Task
    seed: int
    threads: int | None
    pilots: tuple[Pilot, ...] = ()  # the crosses hold the means of their residuals

    def encode(
        self, examples: Examples, dtype: str, smoothing: float = 0
    ) -> tuple[Encoded, Encoding]:
        """The rows with out-of-fold means, and the encoding with the means of these rows."""
        encoding, T = self.encoding, self.task.targets(examples.y, dtype, smoothing)
        data = Encoded(encoding.encode(examples.columns, dtype, self.threads), T, examples.weights)
        if not encoding.grids:
            return data, encoding
        folds, filled, residuals = Folds.of(examples, self.seed), {}, None
        for grid, part in encoding.grids:  # the crosses come last
            targets = [T]
            if isinstance(grid, Cross):
                residuals = self.residuals(data) if residuals is None else residuals
                targets.append(residuals)
            targets = [means.centred(each, grid.outputs, folds) for each in targets]
            cells = encoding.cells(grid, examples.columns)
            filled[id(grid)], data.X[:, part] = means.filled(grid, cells, folds, *targets)
        return data, Encoding(encoding.inputs, tuple(filled.get(id(b), b) for b in encoding.blocks))

    def residuals(self, data: Encoded) -> Floats:
        outputs = [
            network.predict(data.X[:, as_slice(self.encoding.features_of(names))], self.threads)
            for network, names in self.pilots
        ]
        return np.asarray(data.T - self.task.expected(np.mean(outputs, 0)))

    def with_blocks(self, found: Sequence[blocks.AnyBlock]) -> Self:
        return replace(self, encoding=Encoding.of(self.encoding.inputs, found))


def learn(
    examples: Examples,
    task: Task,
    recipe: Recipe,
    seed: int,
    threads: int | None,
    missing: Sequence[str] = (),
) -> tuple[Features, Floats]:
    """The features, and a gain for each column and then for each grid."""
    rows, random = len(examples), np.random.default_rng(seed)
    context = Context(
        random,
        bins=recipe.bins(rows),
        most_levels=recipe.one_hot_levels(rows),
        means=Ingredient.MEANS not in recipe.without,
        clip=Ingredient.CLIPPING not in recipe.without,
        lines=recipe.has_linear_members(rows, not task.decision),
        quantities=None if task.decision else task.targets(examples.y, "float64"),
        missing=missing,
    )
    features = Features(Encoding.learn(examples.columns, context), task, seed, threads)
    features = _with_means(features, examples)
    gains: Floats = np.ones(len(examples.columns) + len(features.encoding.grids))
    if recipe.has(Ingredient.PILOTS, rows):
        if rows > MOST_TO_SEARCH:
            examples = examples[np.sort(random.permutation(rows)[:MOST_TO_SEARCH])]
        features, gains = _with_pilots(features, examples, recipe)
    return replace(features, encoding=features.encoding.without_unused_levels()), gains


def _with_means(features: Features, examples: Examples) -> Features:
    """Give target means to each category that has more levels than one-hot features."""
    encoding, task = features.encoding, features.task
    one_hot = {b.column: b.width for b in encoding.blocks if isinstance(b, blocks.Category)}
    axes = [
        Axis(n, levels=len(each.levels))
        for n, each in enumerate(encoding.inputs)
        if isinstance(each, CategoryInput) and len(each.levels) > one_hot.get(n, 0)
    ]
    if not axes:
        return features
    T, folds = task.targets(examples.y, "float32"), Folds.of(examples, features.seed)
    outputs, found = means.chosen_outputs(T, task.decision == "argmax"), []
    T = means.centred(T, outputs, folds)
    for axis in axes:
        cells = axis.place(np, encoding.values(examples.columns, axis.column)).astype(np.intp)
        prior, gain = folds.best_prior(cells, T)
        if gain > 0:
            found.append(means.empty(Means, [axis], outputs, prior))
    return features.with_blocks([*encoding.blocks, *found])


def _with_pilots(features: Features, examples: Examples, recipe: Recipe) -> tuple[Features, Floats]:
    """Let pilots weigh the columns, and look for crosses in what they leave unexplained."""
    task, rows, columns = features.task, len(examples), len(examples.columns)
    data, _ = features.encode(examples, "float32", recipe.label_smoothing(rows))
    settings = task, task.training_loss(recipe.loss), features.seed, features.threads
    gains = relevance.screen(features.encoding, data)
    gains, pilots = relevance.train_pilots(features.encoding, data, gains, *settings)
    if rows < FEWEST_TO_CROSS or Ingredient.CROSSES in recipe.without or not pilots:
        return features, gains

    features, strength = replace(features, pilots=pilots), gains[:columns].copy()
    for (grid, _), gain in zip(features.encoding.grids, gains[columns:], strict=True):
        strength[grid.axes[0].column] += gain
    ranked = np.argsort(-strength, kind="stable").tolist()
    folds = Folds.of(examples, features.seed)
    outputs = means.chosen_outputs(data.T, task.decision == "argmax")
    targets = (means.centred(each, outputs, folds) for each in (data.T, features.residuals(data)))
    found = crosses.find(features.encoding, examples.columns, ranked, outputs, folds, *targets)
    features = features.with_blocks([*features.encoding.blocks, *found])
    gains = np.append(gains, [CROSS_GAIN] * len(found))
    return features if found else replace(features, pilots=()), gains

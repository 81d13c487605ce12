"""What a regression's held-out rows decide: whether to learn logarithms, and its intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from backpass.common.checks import Floats
from backpass.model import blocks, link, splits
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.intervals import Intervals, error_sizes

TRIAL_ROWS = 2_000
FEWEST_ROWS, ENOUGH_ROWS, FOLDS = 10, 40, 4


class CalibrationSet(NamedTuple):
    """Rows, and the members' mean for them from before they were trained on."""

    examples: Examples
    features: Floats  # the basic ones
    gains: Floats  # of those features
    mean: Floats
    stops: float = 0  # how many networks' best epochs were chosen on them, weighted by share
    excess: Floats | float = 1.0  # their error over that of the finished model


Attempt = Callable[..., tuple[Any, CalibrationSet | None]]  # fits some rows, with or without `logs`


def choose_logs(
    examples: Examples, validation: Examples | None, fit: Attempt, seed: int, threads: int | None
) -> Any:
    """For each target, whether to learn its logarithm. A sample is fitted both ways."""
    wide = link.spans_magnitudes(examples.y)
    if validation:
        wide &= validation.y.reshape(len(validation), -1).min(0) > 0
    if not wide.any():
        return False
    sample = examples[np.sort(np.random.default_rng(seed).permutation(len(examples))[:TRIAL_ROWS])]
    predictions = []
    for logs in (False, wide):
        (model, _), held = fit(sample, logs)
        if not held:
            return False
        y = held.examples.y
        predictions.append(model.link.unbiased(y, held.mean).inverse(held.mean))
    assert held
    errors = model.link.forward(y).reshape(held.mean.shape) - held.mean
    inputs = _noise_inputs(held, model.link)
    _, sizes = error_sizes(*inputs, errors, held.examples, seed, threads)
    return wide & link.favours_logs(
        y, predictions[0], predictions[1], link.is_uneven(errors, sizes)
    )


def follows_a_law(model: Model, held: CalibrationSet) -> bool:
    """Whether the held-out rows leave under a tenth of each target's variance unexplained."""
    y = held.examples.y.reshape(held.mean.shape)
    misses = (model.linked(held.mean) - y) / model.task.scaling[1]
    return bool(((misses**2).mean(0) < 0.1).all())


def enough_rows(
    held: CalibrationSet | None, model: Model, examples: Examples, fit: Attempt, seed: int
) -> CalibrationSet | None:
    """If a small fit held out few rows or none, cross-validate it to get an error for each row."""
    wanted = min(ENOUGH_ROWS, len(examples) // 2)
    if len(examples) < FEWEST_ROWS or (held and len(held.mean) >= wanted):
        return held
    folds = splits.split(
        len(examples), FOLDS, seed, groups=examples.split_groups, order=examples.order
    )
    folds = folds[:1] if len(examples) > 10 * ENOUGH_ROWS else folds
    if not folds:
        return held
    mean = [fit(examples[f.train])[0].model.mean(examples[f.test].columns, 1) for f in folds]
    rows = examples[np.concatenate([fold.test for fold in folds])]
    X = model.encoding.encode(rows.columns)[:, model.encoding.features_of(blocks.BASIC)]
    # The stored target means include these rows' own targets, so their gain is 0.
    gains = 1.0 * (model.encoding.sources[: X.shape[1]] < len(rows.columns))
    return CalibrationSet(rows, X, gains, np.concatenate(mean))


def errors(by: link.Link, y: Floats, mean: Floats, stops: float) -> Floats:
    """Of held-out rows, in the link's unit. `stops` is how many choices were made on them."""
    predicted = by.inverse(mean)
    unit = by.error_unit(predicted).clip(1e-300)
    # Each choice made on these rows, such as a best epoch, adds about 2 to their log-likelihood.
    optimism = np.exp(2 * stops / len(y))
    return np.asarray((y.reshape(predicted.shape) / unit - predicted / unit) * optimism)


def calibrated(model: Model, held: CalibrationSet | None, seed: int, threads: int | None) -> Model:
    """With intervals, and without the bias that logarithms bring."""
    if not (held and model.link and np.isfinite(held.mean).all()):
        return model
    rows, unbiased = held.examples, model.link.unbiased(held.examples.y, held.mean)
    found = errors(unbiased, rows.y, held.mean, held.stops) / held.excess
    intervals = Intervals.learn(*_noise_inputs(held, unbiased), found, rows, seed, threads)
    return replace(model, link=unbiased, intervals=intervals)


def _noise_inputs(held: CalibrationSet, by: link.Link) -> tuple[Floats, Floats]:
    """The features that may predict an error's size, and their gains."""
    X = np.hstack([held.features, by.standardised(held.mean)], dtype=held.features.dtype)
    # A column that does not move the mean may still move the noise.
    gains = np.sqrt(held.gains.clip(0.5 * (held.gains > 0)))
    return X, np.append(gains, np.ones(held.mean.shape[1]))


def bounded(model: Model, examples: Examples) -> Model:
    """With intervals that stay within the target's scale."""
    return replace(model, intervals=model.intervals and model.intervals.bounded_by(examples.y))

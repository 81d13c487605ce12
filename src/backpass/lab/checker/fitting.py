"""Mistakes with a number to find: another learning rate, another count of epochs, a slip."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from backpass.common.checks import Floats
from backpass.common.text import count
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.mistakes import CHANGE, Mistake, epochs_equation
from backpass.lab.checker.typed import Typed

MOST_WORK = 10**9  # of each search, in the units of `Exercise.epoch_work`
MOST_EPOCHS, MOST_KEPT = 10_000, 10**7
FACTORS = np.geomspace(1e-3, 1e2, 41)  # on the learning rate
REFINEMENTS, STARTS = 8, 3


class RightProgram:
    """The right program at other rates and lengths. A class's students share its runs."""

    def __init__(self, exercise: Exercise) -> None:
        self._exercise = exercise

    def other_epochs(self, typed: Typed) -> Mistake | None:
        epochs, weights = self._history
        if not len(fitting := np.array(epochs)[typed.fits(weights)]):
            return None
        first, last = fitting[0], fitting[-1]
        length = count(int(last), "epoch") if first == last else f"{first:,} to {last:,} epochs"
        said = f"These are the right weights after {length}."
        return Mistake("epoch-count", said, epochs_equation(self._exercise))

    def other_rate(self, typed: Typed) -> Mistake | None:
        exercise = self._exercise
        runs = len(FACTORS) + 2 * STARTS * REFINEMENTS
        if runs * exercise.epochs * exercise.epoch_work > MOST_WORK:
            return None
        distances = np.abs(self._by_factor - typed.values).max(1)
        for factor in FACTORS[distances.argsort()[:STARTS]]:
            best = self._refined(factor * exercise.solver.rate, typed)
            for rate in roundings(best) if best else ():
                if typed.fits(self._at(rate)):
                    return rate_mistake(exercise, rate)
        return None

    def _refined(self, rate: float, typed: Typed) -> float | None:
        """A nearby rate that about gives the typed weights, by Gauss–Newton steps."""
        for _ in range(REFINEMENTS):
            weights = self._at(rate)
            slope = (self._at(rate * (1 + 1e-6)) - weights) / 1e-6
            step = float(least_squares(slope, typed.values - weights, typed))
            rate *= 1 + min(max(step, -0.5), 1)
            misses = np.abs(typed.values - weights - step * slope)
            if (np.abs(step * slope) < typed.width).all():
                return rate if (misses < 2 * typed.width).all() else None
            if abs(step) < 0.01 and misses.max() > 10 * (np.abs(step * slope) + typed.width).max():
                break  # this is about the best rate nearby, and it is far off
        return None

    def _at(self, rate: float) -> Floats:
        return self._exercise.train(rate=rate).network.weights

    @cached_property
    def _by_factor(self) -> Floats:
        return np.array([self._at(factor * self._exercise.solver.rate) for factor in FACTORS])

    @cached_property
    def _history(self) -> tuple[list[int], Floats]:
        """The first epochs and those around the exercise's last, with the weights after each."""
        exercise = self._exercise
        most = min(MOST_EPOCHS, MOST_WORK // exercise.epoch_work, MOST_KEPT // len(exercise.right))
        epochs = {*range(1, most + 1), *range(max(exercise.epochs - 2, 1), exercise.epochs + 3)}
        kept = exercise.train(epochs=max(epochs), snapshots=epochs).snapshots
        weights = [network.weights for network in kept.values()]
        return list(kept), np.reshape(weights, (-1, len(exercise.right)))


def least_squares(direction: Floats, target: Floats, typed: Typed) -> Floats:
    """The multiple of each row of `direction` that is closest to `target`, or 0 if none is."""
    weighted = direction / typed.width**2
    with np.errstate(all="ignore"):
        multiple = (weighted * target).sum(-1) / (weighted * direction).sum(-1)
    return np.where(np.isfinite(multiple), multiple, 0)


def roundings(rate: float) -> Iterator[float]:
    """A rate to more and more digits, since people choose round ones."""
    yield from dict.fromkeys(float(f"{rate:.{digits}g}") for digits in (1, 2, 3, 4, 6, 17))


def rate_mistake(exercise: Exercise, rate: float) -> Mistake:
    meant = exercise.solver.rate
    said = f"The learning rate is {rate:.4g}, or the update has a factor of {rate / meant:.4g}."
    return Mistake("learning-rate", said, f"{CHANGE}, with η = {meant:g}")


def slip(exercise: Exercise, typed: Typed, weights: Floats) -> Mistake:
    """The one typed number that differs from a program's `weights`."""
    n = int(typed.agrees(weights).argmin())
    name = exercise.weight_names[n]
    said = f"Only {name} is out of line, so it may be mistyped."
    return Mistake("mistyped-number", said, f"{name} as your program prints it")

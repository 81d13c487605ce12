"""The verdict on a student's weights, and the search for the simplest explanation of them."""

from collections.abc import Iterator

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.checker import fitting
from backpass.lab.checker.candidates import Candidates, FaultyPrograms
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.mistakes import UNCHANGED
from backpass.lab.checker.results import Check, Explanation, Verdict
from backpass.lab.checker.typed import ENOUGH_DECIMALS, Typed

MOST_SLACK = 1e-4  # a wider allowance for rounding would pass real mistakes
MOST_CHANCE = 0.05  # of a fit that is named as the mistake


class Checker:
    """Checks any number of students against one exercise."""

    def __init__(self, exercise: Exercise) -> None:
        self._exercise = exercise
        self._faulty = FaultyPrograms(exercise)
        self._right_program = fitting.RightProgram(exercise)

    def check(self, values: Floats) -> Check:
        exercise, right = self._exercise, self._exercise.right
        # The start's digits, or an exact answer's, may be few without being too few.
        exact = any(np.allclose(values, w, 0, 1e-12) for w in (exercise.start.weights, right))
        typed = Typed.of(values).padded(ENOUGH_DECIMALS) if exact else Typed.of(values)
        drift = self._drift(typed)
        strict = typed.allowing(min(10 * exercise.drift(np.float64), MOST_SLACK))
        lenient = typed.allowing(min(drift, MOST_SLACK))

        if strict.fits(right):
            return self._agreeing(strict)
        if lenient.fits(right):  # a small mistake that fits more closely is likelier than drift
            if not (found := self._fitting(self._faulty.singles, strict)):
                return self._agreeing(lenient)
            verdict = Verdict.CLOSE if found[0].by_chance else Verdict.WRONG
            return Check(exercise, strict, verdict, found)
        # A fitted number, such as another rate, can mimic the rounding that a run has magnified.
        may_be_drift = bool(typed.allowing(drift).fits(right))
        kinds = (self._explanations(each, not may_be_drift) for each in (strict, lenient))
        for strictly, leniently in zip(*kinds, strict=True):
            if found := strictly or leniently:
                each = strict if strictly else lenient
                verdict = Verdict.CLOSE if found[0].by_chance and may_be_drift else Verdict.WRONG
                return Check(exercise, each, verdict, found, self._alternatives(found, each))
        verdict = Verdict.CLOSE if may_be_drift else Verdict.WRONG
        return Check(exercise, lenient, verdict, untried=self._faulty.untried(pairs_too=True))

    def _drift(self, typed: Typed) -> float:
        """How far a right program can end from ours: in float32, or from a start printed short."""
        exercise = self._exercise
        places = Typed.of(exercise.start.weights).places
        printed = places >= max(ENOUGH_DECIMALS, typed.places)
        start_error = 0.5 * 10.0**-places * exercise.amplification if printed else 0
        return exercise.drift(np.float32) + start_error

    def _agreeing(self, typed: Typed) -> Check:
        exercise, singles = self._exercise, self._faulty.singles
        mistakes = [UNCHANGED, *(mistake for (mistake,) in singles.mistakes)]
        ends = np.vstack([exercise.start.weights, singles.ends])
        fits = typed.fits(ends)
        would_show = np.abs(ends[fits] - exercise.right) > 2 * 10.0**-ENOUGH_DECIMALS
        too_short = typed.places < ENOUGH_DECIMALS and would_show.any()
        return Check(
            exercise,
            typed,
            Verdict.TOO_SHORT if too_short else Verdict.RIGHT,
            not_ruled_out=[mistakes[n] for n in np.flatnonzero(fits)],
            untried=self._faulty.untried(),
        )

    def _explanations(self, typed: Typed, with_numbers: bool) -> Iterator[list[Explanation]]:
        """The explanations that fit, by kind, from the simplest kind on."""
        exercise, right = self._exercise, self._exercise.right
        yield [Explanation((UNCHANGED,))] if typed.fits(exercise.start.weights) else []
        yield self._fitting(self._faulty.singles, typed)
        yield self._slip(typed) if with_numbers else []
        yield self._fitting(self._faulty.pairs, typed)
        if not with_numbers:
            return
        fitted = self._right_program.other_rate(typed), self._right_program.other_epochs(typed)
        by_chance = _chance(typed, right, free=1) > MOST_CHANCE
        yield [Explanation((mistake,), by_chance) for mistake in fitted if mistake]
        yield self._with_slip(typed)
        yield self._with_other_rate(typed) if exercise.updates == 1 else []

    def _fitting(self, candidates: Candidates, typed: Typed) -> list[Explanation]:
        by_chance = self._by_chance(candidates, typed)
        found: dict[tuple[str, bytes], Explanation] = {}
        for n in np.flatnonzero(typed.fits(candidates.ends)):
            each = Explanation(candidates.mistakes[n], by_chance)
            # Two forms of a mistake that are one and the same in this exercise are listed once.
            found.setdefault((each.name, candidates.ends[n].tobytes()), each)
        return list(found.values())

    def _alternatives(self, found: list[Explanation], typed: Typed) -> list[Explanation]:
        """Less simple explanations that fit too, as a mean of 4 and a factor of 2 make a half."""
        if found[0].mistakes == (UNCHANGED,):
            return self._fitting(self._faulty.singles, typed)
        singles = {each.mistakes[0] for each in found if len(each.mistakes) == 1}
        if not any(mistake.changes for mistake in singles):
            return []
        pairs = self._fitting(self._faulty.usual_pairs, typed)
        return [pair for pair in pairs if singles.isdisjoint(pair.mistakes)]

    def _slip(self, typed: Typed) -> list[Explanation]:
        """The right weights but for one."""
        exercise = self._exercise
        agrees = typed.agrees(exercise.right)
        if (~agrees).sum() != 1:
            return []
        # The others must have moved from the start, and this one be off by more than rounding.
        others = np.where(agrees, exercise.start.weights, typed.values)
        small = typed.allowing(typed.slack + 2 * typed.width.max()).fits(exercise.right)
        by_chance = bool(small) or _chance(typed, others) > MOST_CHANCE
        return [Explanation((fitting.slip(exercise, typed, exercise.right),), by_chance)]

    def _with_slip(self, typed: Typed) -> list[Explanation]:
        singles = self._faulty.singles
        by_chance = self._by_chance(singles, typed, free=2)  # which weight, and its value
        return [
            Explanation((*mistakes, fitting.slip(self._exercise, typed, end)), by_chance)
            for mistakes, end in zip(singles.mistakes, singles.ends, strict=True)
            if (~typed.agrees(end)).sum() == 1
        ]

    def _with_other_rate(self, typed: Typed) -> list[Explanation]:
        """One mistake and another rate. A single update is close to proportional to the rate."""
        exercise, singles = self._exercise, self._faulty.singles
        start, rate = exercise.start.weights, exercise.solver.rate
        by_chance = len(singles.ends) * _chance(typed, start, free=1) > MOST_CHANCE
        changes = np.where(np.isfinite(singles.ends), singles.ends - start, 0)
        factors = fitting.least_squares(changes, typed.values - start, typed)
        misses = np.abs(start + factors[:, None] * changes - typed.values).max(1)
        close = misses < 0.1 * np.abs(typed.values - start).max()
        found = []
        for n in np.flatnonzero(close & (factors > 0)):
            rates = list(fitting.roundings(factors[n] * rate))
            ends = self._faulty.at_rates(singles.mistakes[n], rates)
            if (fits := typed.fits(ends)).any():
                other = fitting.rate_mistake(exercise, rates[fits.argmax()])
                found.append(Explanation((*singles.mistakes[n], other), by_chance))
        return found

    def _by_chance(self, candidates: Candidates, typed: Typed, free: int = 0) -> bool:
        """Whether one of these programs might well fit the weights of some other, unknown one."""
        right = self._exercise.right
        distance = np.abs(typed.values - right).max()
        distances = np.abs(candidates.ends - right).max(1)
        rivals = max(int((distances <= 3 * distance).sum()), 1)
        return rivals * _chance(typed, right, free) > MOST_CHANCE


def _chance(typed: Typed, origin: Floats, free: int = 0) -> float:
    """The chance that a blind guess fits, if it is as far from `origin` as the typed weights are.

    Each `free` number in an explanation can make one weight fit, so that weight does not count.
    """
    chances = typed.width / (typed.width + 2 * np.abs(typed.values - origin))
    return float(np.sort(chances)[free:].prod())

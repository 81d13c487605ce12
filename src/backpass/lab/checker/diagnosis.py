"""The search for the simplest explanation of a student's weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.checker import fitting, formulas, programs
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.mistakes import UPDATE, Mistake, known_mistakes, pairs
from backpass.lab.checker.programs import Program
from backpass.lab.checker.results import Check, Explanation, Verdict
from backpass.lab.checker.typed import ENOUGH_DECIMALS, Typed

BUDGET = 4e9  # of `programs.work`, for single mistakes and again for pairs
MOST_SLACK = 2e-4  # a wider allowance for rounding would pass real mistakes
MOST_CHANCE = 0.05
UNCHANGED = Mistake("not-updated", "These are the starting weights.", UPDATE)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Faulty programs, and the weights that each ends with: NaN if there was no time to run it."""

    mistakes: Sequence[tuple[Mistake, ...]]
    ends: Floats

    @property
    def untried(self) -> list[tuple[Mistake, ...]]:
        return [self.mistakes[n] for n in np.flatnonzero(np.isnan(self.ends[:, 0]))]


class Checker:
    """Checks any number of students against one exercise, and runs each faulty program once."""

    def __init__(self, exercise: Exercise) -> None:
        self._exercise = exercise
        self._right_program = fitting.RightProgram(exercise)

    def check(self, values: Floats) -> Check:
        exercise = self._exercise
        # Weights as short as the start's, or as an exact answer's, are not short of decimals.
        exact = any(_equal(values, each) for each in (exercise.start.weights, exercise.right))
        typed = Typed.of(values, least=ENOUGH_DECIMALS if exact else 0)
        drift = self._drift(typed)
        lenient = typed.allowing(min(drift, MOST_SLACK))
        # Digits far finer than the drift can tell a small mistake from it, so they go first.
        strict = typed.allowing(min(10 * exercise.drift(np.float64), MOST_SLACK))
        for each in [strict] * (10.0**-typed.places < lenient.slack / 100) + [lenient]:
            if each.fits(exercise.right):
                return self._agreeing(each)
            if found := self._explained(each):
                return Check(exercise, each, Verdict.WRONG, found)
        if typed.allowing(drift).fits(exercise.right):
            return Check(exercise, lenient, Verdict.SENSITIVE)
        return Check(exercise, lenient, Verdict.WRONG, untried=self._untried(pairs_too=True))

    def _drift(self, typed: Typed) -> float:
        """How far a right program can be from ours: by float32, or by a start typed short."""
        exercise = self._exercise
        start = Typed.of(exercise.start.weights)
        printed = start.places >= max(ENOUGH_DECIMALS, typed.places)
        start_error = 0.5 * 10.0**-start.places * exercise.amplification if printed else 0
        return exercise.drift(np.float32) + start_error

    def _agreeing(self, typed: Typed) -> Check:
        exercise, singles = self._exercise, self._singles
        hidden = [singles.mistakes[n][0] for n in np.flatnonzero(typed.fits(singles.ends))]
        if typed.fits(exercise.start.weights):
            hidden.insert(0, UNCHANGED)
        too_short = hidden and typed.places < ENOUGH_DECIMALS
        verdict = Verdict.TOO_SHORT if too_short else Verdict.RIGHT
        return Check(exercise, typed, verdict, not_ruled_out=hidden, untried=self._untried())

    def _explained(self, typed: Typed) -> list[Explanation]:
        """The first kind of explanation that fits by more than chance, or else the first that fits."""
        doubtful: list[Explanation] = []
        for found in self._explanations(typed):
            if any(not each.by_chance for each in found):
                return found
            doubtful = doubtful or found
        return doubtful

    def _explanations(self, typed: Typed) -> Iterator[list[Explanation]]:
        """The explanations that fit, by kind, from the simplest kind on."""
        exercise, right = self._exercise, self._exercise.right
        if typed.fits(exercise.start.weights):
            yield [Explanation((UNCHANGED,))]
        yield self._fitting(self._singles, typed)
        if (~typed.agrees(right)).sum() == 1:
            others = np.where(typed.agrees(right), exercise.start.weights, typed.values)
            slip = fitting.slip(exercise, typed, right)
            yield [Explanation((slip,), _chance(typed, others) > MOST_CHANCE)]
        yield self._fitting(self._pairs, typed)
        fitted = self._right_program.other_rate(typed), self._right_program.other_epochs(typed)
        by_chance = _chance(typed, right, free=1) > MOST_CHANCE
        yield [Explanation((found[0],), by_chance) for found in fitted if found]
        yield self._with_slip(typed)
        if exercise.updates == 1:
            yield self._with_other_rate(typed)

    def _fitting(self, candidates: Candidates, typed: Typed) -> list[Explanation]:
        by_chance = self._by_chance(candidates.ends, typed)
        found = np.flatnonzero(typed.fits(candidates.ends))
        return [Explanation(candidates.mistakes[n], by_chance) for n in found]

    def _with_slip(self, typed: Typed) -> list[Explanation]:
        singles = self._singles
        by_chance = self._by_chance(singles.ends, typed, free=2)
        return [
            Explanation((*mistakes, fitting.slip(self._exercise, typed, end)), by_chance)
            for mistakes, end in zip(singles.mistakes, singles.ends, strict=True)
            if (~typed.agrees(end)).sum() == 1
        ]

    def _with_other_rate(self, typed: Typed) -> list[Explanation]:
        """One mistake and another rate. A single update is proportional to the rate."""
        exercise, singles = self._exercise, self._singles
        start, rate = exercise.start.weights, exercise.solver.rate
        by_chance = len(singles.ends) * _chance(typed, start, free=1) > MOST_CHANCE
        found = []
        for mistakes, change in zip(singles.mistakes, singles.ends - start, strict=True):
            best = rate * float(fitting.least_squares(change, typed.values - start, typed))
            if best <= 0 or not typed.allowing(typed.width.max()).fits(
                start + best / rate * change
            ):
                continue
            for each in fitting.roundings(best):
                if typed.fits(self._run([mistakes], each / rate).ends[0]):
                    other = fitting.rate_mistake(exercise, each)
                    found.append(Explanation((*mistakes, other), by_chance))
                    break
        return found

    def _by_chance(self, ends: Floats, typed: Typed, free: int = 0) -> bool:
        """Whether one of these programs might well fit the weights of some other, unknown one."""
        right = self._exercise.right
        distance = np.abs(typed.values - right).max()
        rivals = int((np.abs(ends - right).max(1) <= 3 * distance).sum())
        return rivals * _chance(typed, right, free) > MOST_CHANCE

    def _untried(self, pairs_too: bool = False) -> list[str]:
        names = list(dict.fromkeys(mistake.name for (mistake,) in self._singles.untried))
        if not self._is_modelled:
            return ["any mistake"]
        if pairs_too and len(self._pairs.mistakes) - len(self._pairs.untried) < len(
            pairs(self._known)
        ):
            names.append("some pairs of mistakes")
        return names

    @cached_property
    def _is_modelled(self) -> bool:
        """Whether `programs`, with no mistake, trains as the engine does."""
        exercise = self._exercise
        if not (
            formulas.is_known(exercise.start.hidden) and formulas.is_known(exercise.start.output)
        ):
            return False
        plain = replace(exercise.solver, schedule="constant", warmup=0.0, nesterov=False)
        elementwise = exercise.loss == "squared" and exercise.start.output != "softmax"
        return plain == exercise.solver and (elementwise or exercise.loss == "cross_entropy")

    @cached_property
    def _known(self) -> list[Mistake]:
        return known_mistakes(self._exercise) if self._is_modelled else []

    @cached_property
    def _singles(self) -> Candidates:
        return self._run([(mistake,) for mistake in self._known])

    @cached_property
    def _pairs(self) -> Candidates:
        exercise, chosen = self._exercise, pairs(self._known)
        if programs.work(exercise, len(chosen), exercise.batch_size, exercise.epochs) > BUDGET / 2:
            chosen = pairs([mistake for mistake in self._known if not mistake.rare])
        return self._run(chosen)

    def _run(self, faults: Sequence[tuple[Mistake, ...]], factor: float = 1.0) -> Candidates:
        exercise = self._exercise
        right = Program.right(exercise)
        faulty = [
            replace(right, **{name: new for each in mistakes for name, new in each.changes.items()})
            for mistakes in faults
        ]
        faulty = [replace(program, factor=factor * program.factor) for program in faulty]
        return Candidates(faults, programs.run(exercise, faulty, exercise.epochs, BUDGET))


def _equal(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=0, atol=1e-12))


def _chance(typed: Typed, origin: Floats, free: int = 0) -> float:
    """The chance that a blind guess fits, if it is as far from `origin` as the typed weights are.

    Each `free` number in an explanation can make one weight fit, so that weight does not count.
    """
    chances = typed.width / (typed.width + 2 * np.abs(typed.values - origin))
    return float(np.sort(chances)[free:].prod())

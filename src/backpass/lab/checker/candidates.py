"""The weights that an exercise's faulty programs end with, within a budget of work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.checker import mistakes, programs
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.mistakes import Mistake
from backpass.lab.checker.programs import Program

Faults = tuple[Mistake, ...]
SINGLES_BUDGET, PAIRS_BUDGET = 8e9, 3e9  # in the units of `programs.work`


@dataclass(frozen=True, eq=False)
class Candidates:
    mistakes: Sequence[Faults]
    ends: Floats  # a row for each: NaN if it did not fit in the budget

    @property
    def untried(self) -> list[Faults]:
        return [self.mistakes[n] for n in np.flatnonzero(np.isnan(self.ends[:, 0]))]


class FaultyPrograms:
    """Runs each set of programs when it is first needed, and only once for a whole class."""

    def __init__(self, exercise: Exercise) -> None:
        self._exercise, self._right = exercise, Program.right(exercise)
        self._known = mistakes.known(exercise) if programs.can_run(exercise) else []

    @cached_property
    def singles(self) -> Candidates:
        return self._run([(mistake,) for mistake in self._known], SINGLES_BUDGET)

    @cached_property
    def usual_pairs(self) -> Candidates:
        usual = [mistake for mistake in self._known if not mistake.rare]
        return self._run(mistakes.pairs(usual), PAIRS_BUDGET)

    @cached_property
    def pairs(self) -> Candidates:
        rare = [pair for pair in mistakes.pairs(self._known) if any(each.rare for each in pair)]
        both = self.usual_pairs, self._run(rare, PAIRS_BUDGET)
        return Candidates([*both[0].mistakes, *rare], np.vstack([each.ends for each in both]))

    def at_rates(self, faults: Faults, rates: Sequence[float]) -> Floats:
        """One faulty program's weights at each of some other learning rates."""
        program, meant = self._program(faults), self._exercise.solver.rate
        scaled = [replace(program, factor=program.factor * rate / meant) for rate in rates]
        return programs.run(self._exercise, scaled, PAIRS_BUDGET)

    def untried(self, pairs_too: bool = False) -> list[str]:
        """The names of the mistakes that were left out, or a few words for many."""
        if len(self.singles.untried) == len(self._known):
            return ["the known mistakes"]
        names = list(dict.fromkeys(mistake.name for (mistake,) in self.singles.untried))
        return [*names, "some pairs of mistakes"] if pairs_too and self.pairs.untried else names

    def _run(self, faults: Sequence[Faults], budget: float) -> Candidates:
        faulty = [self._program(each) for each in faults]
        return Candidates(faults, programs.run(self._exercise, faulty, budget))

    def _program(self, faults: Faults) -> Program:
        return replace(self._right, **{k: v for each in faults for k, v in each.changes.items()})

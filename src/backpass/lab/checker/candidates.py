"""The weights that an exercise's faulty programs end with, within a budget of work."""

from collections import defaultdict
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
MOST_WEIGHTS = 10**7  # of all the programs that run together


@dataclass(frozen=True, eq=False)
class Candidates:
    mistakes: list[Faults]
    ends: Floats  # a row for each
    untried: list[Faults]  # these did not fit in the budget


class FaultyPrograms:
    """Runs each set of programs when it is first needed, and only once for a whole class."""

    def __init__(self, exercise: Exercise) -> None:
        self._exercise, self._right = exercise, Program.right(exercise)

    @cached_property
    def singles(self) -> Candidates:
        known = mistakes.known(self._exercise) if programs.can_run(self._exercise) else []
        return self._run([(mistake,) for mistake in known], SINGLES_BUDGET)

    @cached_property
    def usual_pairs(self) -> Candidates:
        return self._run(self._pairs(rare=False), PAIRS_BUDGET)

    @cached_property
    def pairs(self) -> Candidates:
        usual, rare = self.usual_pairs, self._run(self._pairs(rare=True), PAIRS_BUDGET)
        ends = np.vstack([usual.ends, rare.ends])
        return Candidates(usual.mistakes + rare.mistakes, ends, usual.untried + rare.untried)

    def at_rates(self, faults: Faults, rates: Sequence[float]) -> Floats:
        """One faulty program's weights at each of some other learning rates."""
        program, meant = self._program(faults), self._exercise.solver.rate
        scaled = [replace(program, factor=program.factor * rate / meant) for rate in rates]
        return programs.run(self._exercise, scaled)

    def untried(self, pairs_too: bool = False) -> list[str]:
        """The names of the mistakes that were left out, or a few words for many."""
        if not self.singles.mistakes:
            return ["the known mistakes"]
        names = list(dict.fromkeys(mistake.name for (mistake,) in self.singles.untried))
        return [*names, "some pairs of mistakes"] if pairs_too and self.pairs.untried else names

    def _pairs(self, rare: bool) -> list[Faults]:
        # Only mistakes that were tried alone: a pair must not be blamed for what one of them does.
        pairs = mistakes.pairs([mistake for (mistake,) in self.singles.mistakes])
        return [pair for pair in pairs if any(each.rare for each in pair) == rare]

    def _run(self, faults: list[Faults], budget: float) -> Candidates:
        """Run the programs of each batch size together, while the budget lasts."""
        exercise = self._exercise
        by_size = defaultdict(list, {exercise.batch_size: list[Faults]()})  # the usual size first
        for each in faults:
            by_size[self._program(each).batch_size].append(each)
        tried: list[Faults] = []
        untried: list[Faults] = []
        ends: list[Floats] = [np.empty((0, len(exercise.right)))]
        for size, group in by_size.items():
            needed = programs.work(exercise, len(group), size)
            if not group or needed > budget or len(group) * len(exercise.right) > MOST_WEIGHTS:
                untried += group
                continue
            budget -= needed
            tried += group
            ends.append(programs.run(exercise, [self._program(each) for each in group]))
        return Candidates(tried, np.vstack(ends), untried)

    def _program(self, faults: Faults) -> Program:
        return replace(self._right, **{k: v for each in faults for k, v in each.changes.items()})

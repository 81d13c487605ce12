"""What the checker found, in words, as JSON and as CSV."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from backpass.common.text import count, listed
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.mistakes import Mistake
from backpass.lab.checker.typed import ENOUGH_DECIMALS, Typed
from backpass.reports.blocks import Block, Caution, Heading, TextTable

Record = dict[str, Any]
MOST_DIFFERENCES, MOST_EXPLANATIONS, MOST_PLACES = 6, 6, 12


class Verdict(Enum):
    RIGHT = auto()
    WRONG = auto()
    TOO_SHORT = auto()  # they agree, but to so few decimals that mistakes would too
    CLOSE = auto()  # they differ, but rounding alone could do that


@dataclass(frozen=True)
class Explanation:
    """Mistakes that together reproduce the student's weights."""

    mistakes: tuple[Mistake, ...]
    by_chance: bool = False  # the typed digits are too few to show that the fit is real

    @property
    def name(self) -> str:
        return "+".join(sorted(mistake.name for mistake in self.mistakes))

    @property
    def sentence(self) -> str:
        return " ".join(mistake.sentence for mistake in self.mistakes)

    @property
    def equation(self) -> str:
        return "; ".join(dict.fromkeys(mistake.equation for mistake in self.mistakes))

    @property
    def corrections(self) -> list[str]:
        return [f"{each.sentence}\nCorrect it to: {each.equation}" for each in self.mistakes]


@dataclass(frozen=True, eq=False)
class Check:
    """The result for one student."""

    exercise: Exercise
    typed: Typed
    verdict: Verdict
    explanations: Sequence[Explanation] = ()
    alternatives: Sequence[Explanation] = ()  # less simple, but they fit too
    not_ruled_out: Sequence[Mistake] = ()  # these give the right weights too
    untried: Sequence[str] = ()

    @property
    def matches(self) -> bool:
        """Whether the weights are right."""
        return self.verdict == Verdict.RIGHT

    @property
    def mistake(self) -> str | None:
        """The name of the mistake, if exactly one explains the weights, and not by chance."""
        names = _names(self.explanations)
        return names[0] if len(names) == 1 and not self.explanations[0].by_chance else None

    @property
    def result(self) -> str:
        """One word: right, wrong or undecided."""
        return {Verdict.RIGHT: "right", Verdict.WRONG: "wrong"}.get(self.verdict, "undecided")

    @property
    def remark(self) -> str:
        """A few words for a table of students."""
        if self.verdict == Verdict.TOO_SHORT:
            return "too few decimals"
        if self.verdict == Verdict.CLOSE:
            return " or ".join(["rounding", *_names(self.explanations)])
        if self.matches:
            hidden = _names(self.not_ruled_out)
            return f"cannot rule out {listed(hidden, 3)}" if hidden else ""
        if not self.explanations:
            return "no known mistake fits"
        doubt = "perhaps " if self.explanations[0].by_chance else ""
        return doubt + " or ".join(_names([*self.explanations, *self.alternatives]))

    def json(self) -> Record:
        """The result as plain values."""
        exercise = self.exercise
        return {
            "matches": self.matches,
            "mistake": self.mistake,
            "result": self.result,
            "epochs": exercise.epochs,
            "decimals": self.typed.places,
            "explanations": [
                {
                    "name": each.name,
                    "sentence": each.sentence,
                    "equation": each.equation,
                    "by_chance": each.by_chance,
                }
                for each in (*self.explanations, *self.alternatives)
            ],
            "differing": len(self._differing),
            "differences": [
                {
                    "weight": exercise.weight_names[n],
                    "start": float(exercise.start.weights[n]),
                    "right": float(exercise.right[n]),
                    "typed": float(self.typed.values[n]),
                }
                for n in self._differing[:MOST_DIFFERENCES]
            ],
            "not_ruled_out": _names(self.not_ruled_out),
            "untried": list(self.untried),
        }

    def blocks(self) -> list[Block]:
        """The result for a terminal or a page."""
        after = f"after {count(self.exercise.epochs, 'epoch')}"
        blocks: list[Block] = [Heading(f"Your weights {after}")]
        blocks += self._disagreement() if self._differing else self._agreement()
        if self.untried:
            blocks.append(
                f"This exercise is too long or too unusual to try {listed(self.untried)}. "
                "A check after fewer epochs can try more."
            )
        return blocks

    @property
    def _differing(self) -> list[int]:
        return [int(n) for n in np.flatnonzero(~self.typed.agrees(self.exercise.right))]

    def _agreement(self) -> list[Block]:
        typed = self.typed
        places = min(typed.places, int(-np.log10(max(typed.slack, 10.0**-MOST_PLACES))) + 1)
        agree = f"All {len(typed.values):,} agree with backpass's, to {count(places, 'decimal')}."
        if not self.matches:
            return [
                Caution(
                    f"Undecided. {agree} That is too few: some mistakes would agree as well. "
                    f"Type at least {ENOUGH_DECIMALS}."
                )
            ]
        blocks: list[Block] = [f"They are right. {agree}"]
        if self.not_ruled_out:
            forms = {mistake.name: mistake for mistake in reversed(self.not_ruled_out)}
            rows = [[name, forms[name].sentence] for name in _names(self.not_ruled_out)]
            blocks += [
                Caution(
                    "From this start, the mistakes below give these numbers too. To rule them "
                    "out, type more decimals, run more epochs, or use another start."
                ),
                TextTable("Not ruled out", ["mistake", "what it is"], rows, prose=True),
            ]
        return blocks

    def _disagreement(self) -> list[Block]:
        differ = f"{len(self._differing):,} of {len(self.typed.values):,} differ from backpass's."
        if self.verdict == Verdict.WRONG:
            return [
                Caution(f"They are not right: {differ}"),
                self._differences(),
                *self._diagnosis(),
            ]
        cause = "Rounding could do that, in your arithmetic or in the starting weights."
        if self.exercise.starts_at_kink:
            cause += " A ReLU unit starts at a net of 0, where f′ jumps, so use another start."
        elif self.exercise.amplification > 10 and self.exercise.epochs > 1:
            cause += " This run magnifies small errors, so check after fewer epochs."
        else:
            cause += " Start from exactly the weights in the file, and type more decimals."
        diagnosis = self._diagnosis() if self.explanations else []
        return [Caution(f"Undecided: {differ} {cause}"), self._differences(), *diagnosis]

    def _differences(self) -> TextTable:
        exercise, shown = self.exercise, self._differing[:MOST_DIFFERENCES]
        places = min(max(int(self.typed.decimals[shown].max()), ENOUGH_DECIMALS), MOST_PLACES)
        columns = exercise.start.weights, exercise.right, self.typed.values
        rows = [
            [exercise.weight_names[n], *(f"{column[n]:.{places}f}" for column in columns)]
            for n in shown
        ]
        caption = "The first weights that differ; w(y1←x2) is from input 2 to hidden unit 1"
        return TextTable(caption, ["weight", "start", "right", "yours"], rows)

    def _diagnosis(self) -> list[Block]:
        if not self.explanations:
            return [f"No known mistake, or pair of them, reproduces your numbers. {self._advice()}"]
        if self.explanations[0].by_chance:
            opening = (
                "What follows fits your numbers, but that could be chance. Type more decimals."
            )
        elif self.mistake:
            opening = f"The mistake that reproduces your numbers is {self.mistake}."
        else:
            opening = (
                "Several mistakes reproduce your numbers. More decimals, more epochs or another "
                "start may tell them apart."
            )
        blocks: list[Block] = [opening]
        for n, each in enumerate(self.explanations[:MOST_EXPLANATIONS]):
            if n or not self.mistake:
                blocks.append(f"{'Or' if n else 'It may be'} {each.name}:")
            blocks += each.corrections
        if (rest := len(self.explanations) - MOST_EXPLANATIONS) > 0:
            blocks.append(f"The JSON lists {rest:,} more.")
        for each in self.alternatives[:MOST_EXPLANATIONS]:
            blocks += [f"The same numbers also come from {each.name}:", *each.corrections]
        return blocks

    def _advice(self) -> str:
        typed = self.typed
        if typed.allowing(3 * typed.unit.max()).fits(self.exercise.right):
            return "Only the last digits differ, as they do if numbers are rounded along the way."
        if self.exercise.epochs > 1:
            return "Check the weights after one epoch, where a mistake shows most plainly."
        return (
            "See that your program has the same start, data and settings. Then compare it with "
            "the report's worked epoch, number by number."
        )


@dataclass(frozen=True)
class Unreadable:
    """A file in a folder that could not be checked. `remark` is the cause."""

    remark: str
    matches = False
    result = "unreadable"
    explanations = ()

    def json(self) -> Record:
        return {"matches": False, "mistake": None, "result": self.result, "error": self.remark}


@dataclass(frozen=True, eq=False)
class ClassCheck:
    """The results for a folder, by file name."""

    exercise: Exercise
    students: dict[str, Check | Unreadable]

    @property
    def matches(self) -> bool:
        """Whether every student's weights are right."""
        return all(check.matches for check in self.students.values())

    def json(self) -> Record:
        """The results as plain values, with a record for each student."""
        rows = [{"file": name, **check.json()} for name, check in self.students.items()]
        return {"matches": self.matches, "mistake": None, "students": rows}

    def csv(self) -> bytes:
        """The table of students, in which a spreadsheet reads no name as a formula."""
        from backpass.tables.writing import write_rows

        table, file = self._table(), io.BytesIO()
        write_rows(file, [list(column) for column in zip(*table.rows, strict=True)], table.header)
        return file.getvalue()

    def blocks(self) -> list[Block]:
        """The results for a terminal or a page."""
        results = Counter(check.result for check in self.students.values())
        tally = ", ".join(f"{number:,} {result}" for result, number in results.most_common())
        blocks: list[Block] = [
            Heading(f"The class's weights after {count(self.exercise.epochs, 'epoch')}"),
            f"{count(len(self.students), 'file')}: {tally}.",
            self._table(),
        ]
        found = dict.fromkeys(
            mistake
            for check in self.students.values()
            for explanation in check.explanations[:MOST_EXPLANATIONS]
            for mistake in explanation.mistakes
        )
        if rows := sorted([each.name, each.sentence, each.equation] for each in found):
            header = ["mistake", "what it is", "it should be"]
            blocks.append(TextTable("The mistakes", header, rows, prose=True))
        return blocks

    def _table(self) -> TextTable:
        rows = [[name, check.result, check.remark] for name, check in self.students.items()]
        return TextTable("Students", ["file", "result", "finding"], rows, prose=True)


def _names(named: Iterable[Mistake | Explanation]) -> list[str]:
    return list(dict.fromkeys(each.name for each in named))

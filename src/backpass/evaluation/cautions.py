"""Warnings that a held-out score may mislead: few rows, leakage, duplicates and so on."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.text import count, listed
from backpass.evaluation import noise, screening, wording
from backpass.evaluation.cross_validation import HeldOut, Outcome
from backpass.model import splits
from backpass.tables.columns import ColumnKind

FEW_ROWS, FEW_IN_A_CLASS, LEAK_ROWS = 50, 5, 500


def cautions(outcome: Outcome) -> list[str]:
    checks = _few_rows, _final_fit, _other_splits, _rivals, _giveaways, _extrapolation, _copies
    return [text for check in checks for text in check(outcome)]


def repeats(outcome: Outcome) -> int:
    examples = outcome.prepared.examples
    return splits.repeats([examples.y, *(column.values for column in examples.columns)])


def _few_rows(outcome: Outcome) -> Iterator[str]:
    examples, task = outcome.prepared.examples, outcome.prepared.task
    if len(examples) < FEW_ROWS:
        own = wording.headline(task.scores(examples.y, outcome.model.outputs(examples.columns, 1)))
        yield (
            f"With only {len(examples)} rows, held-out scores are rough. On the rows that it was "
            f"trained on, the model has {own}."
        )
    if task.decision and (rare := task.classes[np.bincount(examples.y) < FEW_IN_A_CLASS].tolist()):
        yield f"Under {FEW_IN_A_CLASS} rows are too few to learn a class: {listed(rare)}."


def _final_fit(outcome: Outcome) -> Iterator[str]:
    if outcome.trained_on < len(outcome.prepared.examples):
        yield (
            "A new fit on all the rows did far worse than the held-out score allows, so the model "
            "that was saved is one of those that were scored."
        )


def _other_splits(outcome: Outcome) -> Iterator[str]:
    headline = outcome.headline
    for other in outcome.others:
        score = wording.headline(other.scores(other.network))
        if headline.scheme is outcome.prepared.schemes[0]:
            yield f"Holding out {_how(other)} gives {score}, which is not worse by more than noise."
        elif other.scheme is not outcome.prepared.schemes[0]:
            yield f"Holding out {_how(other)} gives {score}."
        else:
            yield (
                f"These scores hold out {_how(headline)}, so they describe {_meaning(headline)}; "
                f"holding out {_how(other)} gives {score}, which describes {_meaning(other)}."
            )
    dated = any(column.kind == ColumnKind.DATE for column in headline.examples.columns)
    if dated and not any(each.scheme.time for each in (headline, *outcome.others)):
        yield "Rows were not held out by time, so the scores do not measure forecasting."


def _how(held: HeldOut) -> str:
    return wording.held_out(held.scheme)


def _meaning(held: HeldOut) -> str:
    if held.scheme.time:
        return "a forecast"
    return "new subjects" if held.scheme.group else "more rows of the same subjects and period"


def _rivals(outcome: Outcome) -> Iterator[str]:
    held, task = outcome.headline, outcome.prepared.task
    network, linear, baseline = (each[task.loss_name] or 0 for each in outcome.scores.values())
    gains = task.mistakes(held.truth, outcome.outputs["baseline"]) - held.mistakes
    if network >= 0.99 * baseline:
        yield "On held-out rows the network does no better than ignoring its inputs."
        return
    if gains.mean() <= noise.standard_error(gains, held.clusters):
        name = wording.SCORE_NAMES[next(iter(outcome.scores["network"]))]
        yield f"In {name} the network does no better than ignoring its inputs, within noise."
    if network - linear > 0.05 * linear + 0.02 * baseline:
        yield "The linear model does better here, and is simpler."


def _giveaways(outcome: Outcome) -> Iterator[str]:
    examples, task = outcome.headline.examples, outcome.prepared.task
    rows = np.random.default_rng(outcome.seed).permutation(len(examples))[:LEAK_ROWS]
    if examples.groups is not None:  # a row's copy would be its neighbour in every column
        rows = rows[np.sort(np.unique(examples.groups[rows], return_index=True)[1])]
    if names := screening.giveaways(list(examples.columns), examples.y, bool(task.decision), rows):
        alone = (
            f"{names[0]!r} alone"
            if len(names) == 1
            else f"Each of {listed(list(map(repr, names)))}"
        )
        yield (
            f"{alone} all but gives {task.name} away. If it is not known at the time of "
            "predicting, the scores are too good: leave it out with --drop."
        )


def _extrapolation(outcome: Outcome) -> Iterator[str]:
    """Warn if the error comes mostly from held-out rows outside their fold's training range."""
    held, columns = outcome.headline, outcome.prepared.examples.columns
    if held.task.decision or len(columns) > 3 or held.scheme.time:
        return
    ends = np.concatenate(
        [
            np.any([_is_outside(c.values[fold.test], c.values[fold.train]) for c in columns], 0)
            for fold in held.folds
        ]
    )
    if 0 < 3 * ends.sum() < len(ends) and held.mistakes[~ends].mean() < held.mistakes.mean() / 2:
        inner = wording.headline(held.task.scores(held.truth[~ends], held.network[~ends]))
        yield (
            f"Most of that error is in the {count(int(ends.sum()), 'row')} at the ends of the "
            f"inputs' range, where a fit without them extrapolates. The others have {inner}."
        )


def _is_outside(values: Floats, known: Floats) -> NDArray[np.bool_]:
    return np.asarray((values < np.fmin.reduce(known)) | (values > np.fmax.reduce(known)))


def _copies(outcome: Outcome) -> Iterator[str]:
    held, rows = outcome.headline, repeats(outcome)
    said = f"{count(rows, 'row repeats', 'rows repeat')} an earlier one. " if rows else ""
    if held.examples.groups is not None and not held.scheme.group:
        yield f"{said}Copies of a row were held out together, so that none is scored from memory."
    elif rows and not held.scheme.group:
        yield f"{said}That can happen with so few different values, so each counts as a case."

"""Warnings that a held-out score may mislead: few rows, leakage, duplicates and so on."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.text import count, listed
from backpass.evaluation import noise, screening, wording
from backpass.evaluation.cross_validation import HeldOut, Outcome
from backpass.evaluation.results import Results
from backpass.evaluation.scoring import Scored
from backpass.model import splits
from backpass.model.tasks import Classification
from backpass.tables.columns import ColumnKind

FEW_ROWS, FEW_IN_A_CLASS, LEAK_ROWS = 50, 5, 500


def cautions(outcome: Outcome) -> list[str]:
    checks = (
        _few_rows,
        _missed,
        _class_weights,
        _final_fit,
        _other_splits,
        _narrow_intervals,
        _baselines,
        _leaks,
        _extrapolation,
        _copies,
    )
    return [text for check in checks for text in check(outcome)]


def repeats(outcome: Outcome) -> int:
    examples = outcome.prepared.examples
    return splits.repeats(
        [*examples.y.reshape(len(examples), -1).T, *(column.values for column in examples.columns)]
    )


def _few_rows(outcome: Outcome) -> Iterator[str]:
    examples, task = outcome.prepared.examples, outcome.headline.task
    if len(examples) < FEW_ROWS:
        outputs = outcome.model.outputs(examples.columns, 1)
        chosen = task.chosen(outputs) if isinstance(task, Classification) else None
        scored = Scored(task, examples.y, outputs, outcome.prepared.weights, decisions=chosen)
        own = wording.headline(scored.scores)
        yield (
            f"With only {len(examples)} rows, held-out scores are rough. On the rows that it was "
            f"trained on, the model has {own}."
        )
    if task.decision and (rare := task.classes[np.bincount(examples.y) < FEW_IN_A_CLASS].tolist()):
        yield f"Under {FEW_IN_A_CLASS} rows are too few to learn a class: {listed(rare)}."


def _missed(outcome: Outcome) -> Iterator[str]:
    results = outcome.results
    if results.is_seeking and results.threshold is None:
        scores = results.network.scores
        if (scores["recall"] or 0) < 0.5:
            yield (
                f"Despite {wording.headline(scores)}, most rows of {results.positive!r} are "
                "missed. To find more, give a lower --threshold, or --threshold balanced."
            )


def _class_weights(outcome: Outcome) -> Iterator[str]:
    if outcome.prepared.choices.class_weight:
        yield (
            "With --class-weight, probabilities are as if the classes were equally common, so "
            "they overstate a rare one."
        )


def _final_fit(outcome: Outcome) -> Iterator[str]:
    if outcome.trained_on < len(outcome.prepared.examples):
        yield (
            "A new fit on all the rows did far worse than the held-out score allows, so the model "
            "that was saved is one of those that were scored."
        )


def _other_splits(outcome: Outcome) -> Iterator[str]:
    headline = outcome.headline
    for other in outcome.others:
        score = outcome.results.brief(other.scored)
        if headline.scheme is outcome.prepared.schemes[0]:
            is_slight = other.is_worse_than(headline, least=0)
            why = "by enough to lead with" if is_slight else "by more than noise"
            yield f"Holding out {_how(other)} gives {score}, which is not worse {why}."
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


def _narrow_intervals(outcome: Outcome) -> Iterator[str]:
    results, rows = outcome.results, len(outcome.headline.rows)
    for name, each in (results.targets or {outcome.headline.task.name: results}).items():
        share = each.interval and each.interval["coverage"]
        if share is not None and share < 0.85 - 1 / rows**0.5:  # three standard errors
            yield (
                f"The intervals of {name} held far fewer rows than they should, so do not rely on "
                f"them for {_meaning(outcome.headline)}."
            )


def _how(held: HeldOut) -> str:
    return wording.held_out(held.scheme)


def _meaning(held: HeldOut) -> str:
    if held.scheme.time:
        return "a forecast"
    return "new subjects" if held.scheme.group else "more rows of the same subjects and period"


def _baselines(outcome: Outcome) -> Iterator[str]:
    held, results = outcome.headline, outcome.results
    for name, each in results.targets.items():
        yield from (f"{name}: {text}" for text in _against_baselines(each))
    if not results.targets:
        balanced = outcome.prepared.choices.class_weight
        yield from _against_baselines(
            results, held.examples[held.rows].weights if balanced else None
        )


def _against_baselines(results: Results, balanced: Floats | None = None) -> Iterator[str]:
    """A network that learned with `balanced` weights is judged with them."""
    ours, constant = results.network, results.models["baseline"]
    task, y = ours.task, ours.y
    if balanced is None:
        names = "network", "linear", "baseline"
        network, linear, baseline = (results.scores[name][task.loss_name] or 0 for name in names)
    else:
        losses = (task.errors(y, results.models[name].outputs) for name in ("network", "linear"))
        network, linear = (float(np.average(each, weights=balanced)) for each in losses)
        baseline = np.log(task.outputs)
    if network >= 0.99 * baseline:
        yield "On held-out rows the network does no better than ignoring its inputs."
        return
    if results.threshold is None and balanced is None:  # else accuracy is not the aim
        gains = task.mistakes(y, constant.outputs) - task.mistakes(y, ours.outputs)
        if ours.mean(gains) <= noise.standard_error(gains, ours.clusters, ours.weights):
            name = wording.SCORE_NAMES[next(iter(ours.scores))]
            yield f"In {name} the network does no better than ignoring its inputs, within noise."
    if network - linear > 0.05 * linear + 0.02 * baseline:
        yield "The linear model does better here, and is simpler."


def _leaks(outcome: Outcome) -> Iterator[str]:
    examples, task = outcome.headline.examples, outcome.prepared.task
    rows = np.random.default_rng(outcome.seed).permutation(len(examples))[:LEAK_ROWS]
    if examples.groups is not None:  # a row's copy would be its neighbour in every column
        rows = rows[np.sort(np.unique(examples.groups[rows], return_index=True)[1])]
    for target, y in zip(task.names, examples.y.reshape(len(examples), -1).T, strict=True):
        if not (names := screening.leaks(list(examples.columns), y, bool(task.decision), rows)):
            continue
        alone = (
            f"{names[0]!r} alone"
            if len(names) == 1
            else f"Each of {listed(list(map(repr, names)))}"
        )
        yield (
            f"{alone} all but gives {target} away. If it is not known at the time of "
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
        weights = None if held.weights is None else held.weights[~ends]
        rest = Scored(held.task, held.truth[~ends], held.network[~ends], weights)
        inner = wording.headline(rest.scores)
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

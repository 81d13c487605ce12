"""The lab's results in words. Each sentence is chosen and filled in from the runs' own numbers."""

import statistics

import numpy as np

from backpass.lab import tables
from backpass.lab.experiment import Settings, Trial, has, outcome
from backpass.lab.spread import Spread
from backpass.lab.wine import FOLDS, Recipe, WineResult
from backpass.lab.xor import INPUTS, TOO_SOON, XorResult, verdict
from backpass.reports.blocks import Block, Caution, Heading
from backpass.training.diagnostics import Kind
from backpass.training.runs import Reason, Run

MOST_UNITS_LISTED = 12


def brief(settings: Settings, xor: XorResult | None, wine: WineResult | None) -> list[Block]:
    """What the terminal shows."""
    blocks: list[Block] = [describe(settings)]
    if xor:
        blocks += [Heading("XOR"), *xor_answer(xor)]
        if settings.hidden <= MOST_UNITS_LISTED:
            blocks.append(tables.weights("Final weights", xor.headline.run.network, INPUTS))
        blocks.append(f"{change_rule(xor.headline)} {many_starts(settings, xor.spread)}")
    if wine:
        spread = many_starts(settings, wine.spreads[Recipe.AVERAGED])
        blocks += [Heading("Wine"), *wine_answer(wine), tables.recipes(wine)]
        blocks += [" ".join(why_recipes_differ(wine)), f"{change_rule(wine.headline)} {spread}"]
    return blocks


def describe(settings: Settings) -> str:
    start = "the given weights" if settings.weights else f"seed {settings.seed}"
    return (
        f"η = {settings.eta:g}, θ = {settings.theta:g}, f = {settings.activation}, "
        f"{_count(settings.hidden, 'hidden unit')}, at most {_count(settings.epochs, 'epoch')}, "
        f"from {start}."
    )


def xor_answer(xor: XorResult) -> list[Block]:
    trial, blocks = xor.headline, list[Block]()
    if len(xor.attempts) > 1:
        first = trial.settings.seed
        after = (
            f"Below is seed {xor.seed}." if xor.solved else "None solved it; below is the first."
        )
        stuck = f"Seed {first} ended in a local minimum, so the lab went on to the next. {after}"
        blocks += [Caution(stuck), tables.attempts(xor)]
    answer = "computes XOR" if xor.solved else f"does not compute XOR ({verdict(trial.run)})"
    blocks.append(f"The network {answer}: {trial.right} of 4 signs are right. {_stop(trial.run)}")
    cautions = _cautions(trial.run)
    if trial.settings.hidden == 1:
        cautions = [Caution("One hidden unit draws one line, and no line separates XOR.")]
    elif verdict(trial.run) == TOO_SOON:
        cautions = [Caution("θ is so large that it stopped a run still under way. Try 0.001.")]
    return [*blocks, *cautions, tables.truth(trial)]


def wine_answer(wine: WineResult) -> list[Block]:
    trial, (positive, negative) = wine.headline, wine.wines.class_names
    *features, last = wine.wines.features
    answer = (
        f"The network tells {positive} (+1) from {negative} (−1) by {', '.join(features)} and "
        f"{last}. On standardised inputs with J averaged, it gets {trial.right} of "
        f"{len(wine.wines.T)} training rows right: {trial.accuracy:.1%}. {_stop(trial.run)} "
        f"On wines it has not seen it gets {wine.held_out_accuracy:.1%}, by {FOLDS}-fold "
        "cross-validation with the scaling fitted inside each fold."
    )
    return [answer, *_cautions(trial.run), tables.confusion(wine)]


def why_recipes_differ(wine: WineResult) -> list[str]:
    raw, summed, averaged = (wine.trials[recipe] for recipe in Recipe)
    rows, eta = len(wine.wines.T), raw.settings.eta
    if has(raw.run, Kind.SATURATED):
        first = (
            f"Raw inputs reach {np.abs(raw.task.X).max():g} and drive tanh to where it is flat: "
            f"‖∇J‖ goes from {raw.run.gradient_norms[0]:.3g} to {raw.run.gradient_norms[-1]:.2g} "
            f"with only {raw.right} of {rows} right. That is saturation, not convergence."
        )
    else:
        first = f"On raw inputs, which reach {np.abs(raw.task.X).max():g}, {_course(raw)}."
    if summed.run.rises > summed.run.epochs / 100:
        second = (
            f"Standardised, η = {eta:g} on a sum of {rows} gradients still overshoots: "
            f"{_course(summed)}."
        )
    else:
        second = f"Standardised, with J summed, {_course(summed)}."
    return [first, second, f"Averaging makes each step {rows} times smaller: {_course(averaged)}."]


def change_rule(trial: Trial) -> str:
    rule = "The rule |ΔJ| < θ, which many solutions use instead,"
    if not (early := trial.under_change_rule):
        return f"{rule} would not have fired."
    right = f"{trial.task.right(early.network)} of {len(trial.task.T)} right"
    return f"{rule} would have stopped at epoch {early.epochs:,}, with {right}."


def many_starts(settings: Settings, spread: Spread) -> str:
    total = len(spread.endings)
    shares = [
        f"{len(endings) / total:.0%} {name} "
        f"(median {_count(statistics.median_low(e.epochs for e in endings), 'epoch')}, "
        f"{tables.span([e.right for e in endings])} right)"
        for name, endings in spread.by_outcome().items()
    ]
    cut = f", each cut to {spread.epoch_limit:,} epochs" * (spread.epoch_limit < settings.epochs)
    return f"Over {_count(total, 'random start')}{cut}: {'; '.join(shares)}."


def _stop(run: Run) -> str:
    why = "‖∇J‖ fell below θ" if run.reason == Reason.GRADIENT else run.reason.explanation
    return f"Training stopped after {_count(run.epochs, 'epoch')}, because {why}."


def _course(trial: Trial) -> str:
    run = trial.run
    rises = f"J rises in {run.rises:,} of {_count(run.epochs, 'epoch')}"
    end = {
        "converged": "converges",
        "diverged": "diverges",
        "saturated": "saturates",
        "local minimum": "rests in a local minimum",
    }.get(outcome(run), f"reaches the limit with ‖∇J‖ = {run.gradient_norms[-1]:.2g}")
    return f"{rises if run.rises else 'J never rises'}, and the run {end}"


def _cautions(run: Run) -> list[Block]:
    return [Caution(finding.message) for finding in run.findings]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

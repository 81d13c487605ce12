"""The lab's results in words. Each sentence is chosen and filled in from the runs' own numbers."""

import statistics

import numpy as np

from backpass.common.text import count
from backpass.lab import text_tables
from backpass.lab.results import Result, has_finding, outcome
from backpass.lab.settings import Settings
from backpass.lab.spread import Spread
from backpass.lab.wine import FOLDS, MAIN, WineResults
from backpass.lab.xor import TOO_SOON, XorResults, xor_outcome
from backpass.reports.blocks import Block, Caution, Heading
from backpass.training.diagnostics import FindingKind
from backpass.training.runs import Reason, Run

MOST_UNITS_LISTED = 12


def overview(settings: Settings, xor: XorResults | None, wine: WineResults | None) -> list[Block]:
    """What the terminal shows."""
    blocks: list[Block] = [describe(settings)]
    if xor:
        blocks += [Heading("XOR"), *xor_answer(xor)]
        if settings.hidden[0] <= MOST_UNITS_LISTED:
            blocks.append(text_tables.weights(xor.main))
        blocks.append(f"{change_rule(xor.main)} {many_starts(settings, xor.spread)}")
    if wine:
        spread = many_starts(settings, wine.spreads[MAIN])
        blocks += [Heading("Wine"), *wine_answer(wine), text_tables.variants(wine)]
        blocks += [why_variants_differ(wine), f"{change_rule(wine.main)} {spread}"]
    return blocks


def describe(settings: Settings) -> str:
    start = "the given weights" if settings.weights else f"seed {settings.seed}"
    activation = settings.activation_named(settings.activation)
    return (
        f"η = {settings.rate:g}, θ = {settings.theta:g}, f = {activation}, "
        f"{count(settings.hidden[0], 'hidden unit')}, at most {count(settings.epochs, 'epoch')}, "
        f"from {start}."
    )


def xor_answer(xor: XorResults) -> list[Block]:
    result, blocks = xor.main, list[Block]()
    if len(xor.attempts) > 1:
        first, shown = xor.attempts[0].seed, result.seed
        after = f"Below is seed {shown}." if xor.solved else "None solved it; below is the first."
        stuck = f"Seed {first} ended in a local minimum, so the lab went on to the next. {after}"
        blocks += [Caution(stuck), text_tables.attempts(xor)]
    answer = "computes XOR" if xor.solved else f"does not compute XOR ({xor_outcome(result.run)})"
    blocks.append(f"The network {answer}: {result.right} of 4 signs are right. {_stop(result.run)}")
    cautions = _cautions(result.run)
    if result.settings.hidden == (1,):
        cautions = [Caution("One hidden unit draws one line, and no line separates XOR.")]
    elif xor_outcome(result.run) == TOO_SOON:
        cautions = [Caution("θ is so large that it stopped the run too soon. Try 0.001.")]
    return [*blocks, *cautions, text_tables.truth(result)]


def wine_answer(wine: WineResults) -> list[Block]:
    result, (positive, negative) = wine.main, wine.wines.class_names
    *features, last = wine.wines.inputs
    answer = (
        f"The network tells {positive} (+1) from {negative} (−1) by {', '.join(features)} and "
        f"{last}. On standardised inputs with J averaged, it gets {result.right} of "
        f"{result.rows} training rows right: {result.right / result.rows:.1%}. "
        f"{_stop(result.run)} On wines it has not seen it gets {wine.held_out_accuracy:.1%}, by "
        f"{FOLDS}-fold cross-validation with the scaling fitted inside each fold."
    )
    return [answer, *_cautions(result.run), text_tables.confusion(wine)]


def why_variants_differ(wine: WineResults) -> str:
    raw, summed, averaged = wine.variants.values()
    rows, eta = raw.rows, raw.settings.rate
    largest = np.abs(wine.wines.X).max()
    if has_finding(raw.run, FindingKind.SATURATED):
        first = (
            f"Raw inputs reach {largest:g} and drive tanh to where it is flat: "
            f"‖∇J‖ goes from {raw.run.gradient_norms[0]:.3g} to {raw.run.gradient_norms[-1]:.2g} "
            f"with only {raw.right} of {rows} right. That is saturation, not convergence."
        )
    else:
        first = f"On raw inputs, which reach {largest:g}, {_how_it_went(raw)}."
    if summed.run.rises > summed.run.epochs / 100:
        second = f"Standardised, η = {eta:g} on a sum of {rows} gradients still overshoots:"
    else:
        second = "Standardised, with J summed,"
    third = f"Averaging makes each step {rows} times smaller:"
    return f"{first} {second} {_how_it_went(summed)}. {third} {_how_it_went(averaged)}."


def change_rule(result: Result) -> str:
    rule = "The rule |ΔJ| < θ, which many solutions use instead,"
    if not (early := result.under_change_rule):
        return f"{rule} would not have fired."
    right = f"{result.experiment.correct(early.network).sum()} of {result.rows} right"
    return f"{rule} would have stopped at epoch {early.epochs:,}, with {right}."


def many_starts(settings: Settings, spread: Spread) -> str:
    total = len(spread.endings)
    shares = [
        f"{len(endings) / total:.0%} {name} "
        f"(median {count(statistics.median_low(e.epochs for e in endings), 'epoch')}, "
        f"{text_tables.span([e.right for e in endings])} right)"
        for name, endings in spread.by_outcome().items()
    ]
    starts = count(total, "random start")
    if spread.epoch_limit < settings.epochs:
        starts += f", each cut to {count(spread.epoch_limit, 'epoch')}"
    return f"Over {starts}: {'; '.join(shares)}."


def _stop(run: Run) -> str:
    why = "‖∇J‖ fell below θ" if run.reason == Reason.GRADIENT else run.reason.explanation
    return f"Training stopped after {count(run.epochs, 'epoch')}, because {why}."


def _how_it_went(result: Result) -> str:
    run = result.run
    rises = f"J rises in {run.rises:,} of {count(run.epochs, 'epoch')}"
    end = {
        "converged": "converges",
        "diverged": "diverges",
        "saturated": "saturates",
        "local minimum": "rests in a local minimum",
    }.get(outcome(run), f"reaches the limit with ‖∇J‖ = {run.gradient_norms[-1]:.2g}")
    return f"{rises if run.rises else 'J never rises'}, and the run {end}"


def _cautions(run: Run) -> list[Block]:
    return [Caution(finding.message) for finding in run.findings]

"""The lab's results in words. Each sentence is chosen and filled in from the runs' own numbers."""

import statistics
from collections.abc import Sequence

import numpy as np

from backpass.common.text import count, listed
from backpass.lab import text_tables
from backpass.lab.dataset import Dataset
from backpass.lab.results import Result, has_finding, outcome
from backpass.lab.settings import CODINGS, Settings
from backpass.lab.spread import Spread
from backpass.lab.wine import WineResults, criterion_label, inputs_label
from backpass.lab.xor import LOCAL_MINIMUM, TOO_SOON, XorResults, xor_outcome
from backpass.reports.blocks import Block, Caution, Heading
from backpass.training.diagnostics import FindingKind
from backpass.training.runs import Reason, Run

MOST_UNITS_LISTED, MOST_NAMES_LISTED = 12, 13
LOGISTIC_PLATEAU = (
    "Logistic units start on a plateau, where ‖∇J‖ can be below θ before anything is learned. "
    "Try --eta 0.5 --theta 0.00001."
)


def overview(settings: Settings, xor: XorResults | None, wine: WineResults | None) -> list[Block]:
    """What the terminal shows."""
    blocks: list[Block] = [*describe(settings)]
    if xor:
        blocks += [Heading("XOR"), *xor_answer(xor)]
        if settings.hidden[0] <= MOST_UNITS_LISTED:
            blocks.append(text_tables.weights(xor.main))
        blocks.append(f"{change_rule(xor.main)} {many_starts(settings, xor.spread)}")
    if wine:
        spread = many_starts(settings, wine.spreads[wine.main_name])
        blocks += [Heading(wine.dataset.name), *wine_answer(wine), text_tables.variants(wine)]
        blocks += [why_variants_differ(wine), f"{change_rule(wine.main)} {spread}"]
    return blocks


def describe(settings: Settings, with_stop: bool = True) -> list[str]:
    """The settings, and with momentum how they relate to the book's."""
    rate, momentum, output = settings.rate, settings.momentum, settings.output
    parts = [f"η = {rate:g}"]
    if momentum:
        parts.append(f"momentum α = {momentum:g}")
    if settings.batch_size:
        parts.append(f"{count(settings.batch_size, 'pattern')} per update")
    if with_stop:
        parts.append(f"θ = {settings.theta:g}")
    parts.append(f"f = {settings.activation_named(settings.activation)}")
    if output not in (None, settings.activation):
        parts[-1] += f" in the hidden layer and {settings.activation_named(output)} at the output"
    if settings.coding == "01":
        parts.append("0/1 coding")
    parts.append(count(settings.hidden[0], "hidden unit"))
    if with_stop:
        parts.append(f"at most {count(settings.epochs, 'epoch')}")
    start = "the given weights" if settings.weights else f"seed {settings.seed}"
    book = (
        "Here Δw = −η ∇J + α Δw(previous). The book has the factor 1 − α on the first term, so "
        f"this is its rule with η = {rate / (1 - momentum):g}. For the book's rule with "
        f"η = {rate:g}, give --eta {rate * (1 - momentum):.12g}."
    )
    return [f"{', '.join(parts)}, from {start}.", *([book] if momentum else [])]


def xor_answer(xor: XorResults) -> list[Block]:
    result, blocks = xor.main, list[Block]()
    if len(xor.attempts) > 1:
        first, shown = xor.attempts[0].seed, result.seed
        after = f"Below is seed {shown}." if xor.solved else "None solved it; below is the first."
        stuck = (
            f"Seed {first} ended in a local minimum or on a plateau, so the next was tried. {after}"
        )
        blocks += [Caution(stuck), text_tables.attempts(xor)]
    settings = result.settings
    ended = xor_outcome(result.run, settings.coding)
    answer = "computes XOR" if xor.solved else f"does not compute XOR ({ended})"
    sides = "signs" if settings.coding == "pm1" else "outputs"
    right = f"{result.right} of 4 {sides} are right"
    blocks.append(f"The network {answer}: {right}. {_stop(result.run)}")
    cautions = _cautions(result.run)
    if settings.activation == "identity":
        cautions = [Caution("Linear hidden units draw one line, and no line separates XOR.")]
    elif settings.hidden == (1,) and settings.activation != "silu":  # SiLU is not monotonic
        cautions = [Caution("One hidden unit draws one line, and no line separates XOR.")]
    elif ended == TOO_SOON:
        cautions = [Caution("θ is so large that it stopped the run too soon. Try 0.001.")]
    elif ended == LOCAL_MINIMUM and settings.activation == "logistic" and settings.theta > 1e-5:
        cautions.append(Caution(LOGISTIC_PLATEAU))
    return [*blocks, *cautions, text_tables.truth(result)]


def wine_answer(wine: WineResults) -> list[Block]:
    result, settings = wine.main, wine.main.settings
    answer = (
        f"{task(wine.dataset, settings)} On {inputs_label(settings)} inputs with "
        f"{criterion_label(settings)}, it gets {result.right:,} of "
        f"{result.rows:,} training rows right: {result.right / result.rows:.1%}. "
        f"{_stop(result.run)} On {'wines' if wine.key == 'wine' else 'rows'} it has not seen it "
        f"gets {wine.held_out_accuracy:.1%}, by {wine.folds}-fold cross-validation"
        f"{' with the scaling fitted inside each fold' if settings.standardise else ''}."
    )
    notes = map(Caution, wine.dataset.notes)
    return [*notes, answer, *_cautions(result.run), *text_tables.confusion(wine)]


def task(dataset: Dataset, settings: Settings) -> str:
    """Which classes are told apart, by what, and how they are coded."""
    low, high = map(text_tables.signed, CODINGS[settings.coding])
    names, features = dataset.class_names, _joined(dataset.inputs)
    if len(names) == 2:
        return f"The network tells {names[0]} ({high}) from {names[1]} ({low}) by {features}."
    return (
        f"The network tells {_joined(names)} apart by {features}. It has an output for each, in "
        f"that order, whose target is {high} for its own class and {low} for the others. The "
        "largest output names the class."
    )


def why_variants_differ(wine: WineResults) -> str:
    raw, *scaled, averaged = wine.variants.values()
    rows, eta = raw.rows, raw.settings.rate
    batch = min(raw.settings.batch_size or rows, rows)
    largest = np.abs(wine.dataset.X).max()
    if has_finding(raw.run, FindingKind.SATURATED):
        same = raw.experiment.output == raw.settings.activation
        flat = f"{raw.settings.activation} to where it is" if same else "units to where they are"
        sentences = [
            f"Raw inputs reach {largest:g} and drive {flat} flat: "
            f"‖∇J‖ goes from {raw.run.gradient_norms[0]:.3g} to {raw.run.gradient_norms[-1]:.2g} "
            f"with only {raw.right} of {rows} right. That is saturation, not convergence."
        ]
    else:
        sentences = [f"On raw inputs, which reach {largest:g}, {_how_it_went(raw)}."]
    for summed in scaled:
        how = "with J summed,"
        # With momentum or mini-batches, J can rise though the steps are small.
        if (
            batch == rows
            and not raw.settings.momentum
            and summed.run.rises > summed.run.epochs / 100
        ):
            how = f"η = {eta:g} on a sum of {rows} gradients still overshoots:"
        inputs = inputs_label(summed.settings).capitalize()
        sentences.append(f"{inputs}, {how} {_how_it_went(summed)}.")
    effect = f"makes each step {batch} times smaller"
    if batch == 1:
        effect = "leaves a single pattern's step as it is, and changes only J and the stop rule"
    return " ".join([*sentences, f"Averaging {effect}: {_how_it_went(averaged)}."])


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


def _joined(names: Sequence[str]) -> str:
    if not 1 < len(names) <= MOST_NAMES_LISTED:
        return listed(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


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
        "local minimum": "rests in a local minimum or on a plateau",
        "underfitting": "underfits",
    }.get(outcome(run), f"reaches the limit with ‖∇J‖ = {run.gradient_norms[-1]:.2g}")
    return f"{rises if run.rises else 'J never rises'}, and the run {end}"


def _cautions(run: Run) -> list[Block]:
    return [Caution(finding.message) for finding in run.findings]

"""What the page says about a run, as plain text."""

import numpy as np

from backpass.common.text import count, rounded
from backpass.figures import style
from backpass.lab.experiment import Experiment
from backpass.network import Network
from backpass.playground.recording import AnyRun, Recording
from backpass.training.diagnostics import Finding, FindingKind
from backpass.training.runs import Reason


def _ending(recording: Recording) -> str:
    run, settings = recording.run, recording.experiment.settings
    epochs = count(recording.last, "epoch")
    if run.reason == Reason.INTERRUPTED:
        return f"You stopped it after {epochs}."
    if run.reason == Reason.GRADIENT:
        verb = "Converged" if run.converged else "Stopped"
        limit = f"θ\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{settings.theta:g}"
        return f"{verb} after {epochs}: the gradient's norm fell below {limit}."
    return f"Stopped after {epochs}: {run.reason.explanation}."


def status(recording: Recording) -> list[str]:
    """How the run ended, and then each of its findings."""
    findings = [_explained(finding, recording.experiment) for finding in recording.run.findings]
    return [_ending(recording), *findings]


def replaying(wanted: int, reached: int) -> str:
    return f"Epoch {wanted:,} was not kept, so the run is being repeated: now at {reached:,}…"


def _explained(finding: Finding, experiment: Experiment) -> str:
    if finding.kind == FindingKind.OVERFITTING:  # the library advises remedies that the page lacks
        settings = experiment.settings
        remedy = "more weight decay" if settings.weight_decay else "weight decay"
        remedy += " or fewer hidden units" if settings.hidden else ""
        return (
            "The network overfits: J kept falling on the training rows, but rose again on those "
            f"held out. Move the epoch slider back, or try {remedy}."
        )
    largest = np.abs(experiment.dataset.X).max()
    if (
        finding.kind == FindingKind.SATURATED
        and not experiment.settings.standardise
        and largest > 3
    ):
        return f"{finding} Raw inputs of up to {rounded(largest, 3)} push the units far from 0."
    return str(finding)


def score(experiment: Experiment, network: Network) -> str:
    dataset, parts = experiment.dataset, []
    for name, rows in (("Training", ~experiment.held), ("Held out", experiment.held)):
        if not rows.any():
            continue
        if dataset.classes:
            right = experiment.correct(network)[rows]
            parts.append(f"{name}: {right.sum():,} of {len(right):,} right")
        else:
            errors = experiment.predict(network, dataset.X[rows])[:, 0] - dataset.y[rows]
            parts.append(f"{name}: RMS error {rounded(np.sqrt(np.mean(errors**2)), 3)}")
    return " · ".join(parts)


def pinned_label(pinned: AnyRun, current: Experiment) -> str:
    """Name the pinned run by how it differs from the current one."""
    if pinned.experiment.dataset.name != current.dataset.name:
        differences = [pinned.experiment.dataset.name]
    else:
        same = _phrases(current)
        differences = [phrase for phrase in _phrases(pinned.experiment) if phrase not in same]
    named = ", ".join(style.fitted(differences, 48)) or "this run"
    return f"pinned ({named}): {count(pinned.last, 'epoch')}"


def _phrases(experiment: Experiment) -> list[str]:
    """The data and each setting that applies, in a few words each."""
    dataset, settings = experiment.dataset, experiment.settings
    of_solver = {
        "rate": f"η = {settings.rate:g}",
        "momentum": f"momentum {settings.momentum:g}",
        "batch_size": f"batches of {settings.batch_size or 'all rows'}",
    }
    return [
        *dataset.inputs,
        dataset.target,
        count(len(dataset.y), "row"),
        f"hidden units {'-'.join(map(str, settings.hidden)) or 'none'}",
        settings.activation,
        settings.solver,
        *(of_solver[name] for name in settings.solver_arguments),
        f"λ = {settings.weight_decay:g}",
        f"θ = {settings.theta:g}",
        f"limit {settings.epochs:,}",
        "standardised" if settings.standardise else "raw inputs",
        "J averaged" if settings.average else "J summed",
        f"{settings.held_out:.0%} held out",
        f"seed {settings.seed}",
    ]

"""What the page says about a run, as plain text."""

from itertools import cycle

import numpy as np

from backpass.network import Network
from backpass.playground.experiment import Experiment, Result
from backpass.playground.scene import COLOURS, SHAPES, Scene
from backpass.training.diagnostics import Finding, Kind
from backpass.training.runs import Reason


def ending(result: Result) -> str:
    run, settings = result.run, result.experiment.settings
    epochs = f"{result.last:,} epoch{'s' * (result.last != 1)}"
    if run.reason == Reason.INTERRUPTED:
        return f"You stopped it after {epochs}."
    if run.reason == Reason.GRADIENT:
        verb = "Converged" if run.converged else "Stopped"
        limit = f"θ\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{settings.theta:g}"
        return f"{verb} after {epochs}: the gradient's norm fell below {limit}."
    return f"Stopped after {epochs}: {run.reason.explanation}."


def findings(result: Result) -> list[str]:
    return [_explained(finding, result.experiment) for finding in result.run.findings]


def _explained(finding: Finding, experiment: Experiment) -> str:
    if finding.kind == Kind.OVERFITTING:  # the library's remedies are not among the controls
        return (
            "The network overfits: J kept falling on the training rows, but rose again on those "
            "held out. Move the epoch slider back, or try fewer hidden units."
        )
    largest = np.abs(experiment.X).max()
    if finding.kind == Kind.SATURATED and not experiment.settings.standardise and largest > 3:
        return f"{finding} Raw inputs of up to {largest:.3g} push the units far from 0."
    return str(finding)


def score(experiment: Experiment, network: Network) -> str:
    answers, y, parts = experiment.answers(network, experiment.X), experiment.y, []
    for name, rows in (("Training", ~experiment.held), ("Held out", experiment.held)):
        if not rows.any():
            continue
        if experiment.dataset.classes:
            right = answers[rows].argmax(1) == y[rows]
            parts.append(f"{name}: {right.sum():,} of {len(right):,} right")
        else:
            error = np.sqrt(np.mean((answers[rows, 0] - y[rows]) ** 2))
            parts.append(f"{name}: RMS error {error:,.{max(0, 2 - _digits(error))}f}")
    return " · ".join(parts)


def _digits(value: float) -> int:
    return int(np.floor(np.log10(max(value, 1e-6))))


def contrast(pinned: Result, current: Experiment) -> str:
    """The pinned run, named by what sets it apart from the current one."""
    theirs, ours = (
        [
            e.dataset.name,
            *e.dataset.axes,
            e.dataset.target,
            f"{len(e.y):,} rows",
            *e.settings.phrases(),
        ]
        for e in (pinned.experiment, current)
    )
    apart = [phrase for phrase in theirs if phrase not in ours]
    apart = theirs[:1] if theirs[0] != ours[0] else apart
    return f"pinned ({', '.join(apart) or 'this run'}): {pinned.last:,} epochs"


def class_names(experiment: Experiment) -> list[str]:
    dataset = experiment.dataset
    return [
        label if isinstance(label, str) else f"{dataset.target} {label}".replace(" -", " −")
        for label in dataset.classes
    ]


def output_names(experiment: Experiment) -> list[str]:
    if experiment.output == "softmax":
        return class_names(experiment)
    return ["z" if experiment.dataset.classes else experiment.dataset.target]


def key(scene: Scene) -> list[tuple[str, str, str]]:
    """What the points' colours mean: a label, a colour and a shape for each."""
    if scene.dataset.classes:
        return list(zip(class_names(scene.experiment), COLOURS, cycle(SHAPES), strict=False))
    if scene.flat:
        return [("data", COLOURS[0], SHAPES[0])]
    low, high = (f"{scene.dataset.target} {value:.4g}" for value in scene.quantities)
    return [(high, COLOURS[0], SHAPES[0]), (low, COLOURS[1], SHAPES[0])]


def sampling(scene: Scene) -> str:
    return f" {len(scene.y):,} are drawn." if len(scene.y) < len(scene.experiment.y) else ""

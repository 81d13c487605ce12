"""Each member's weight in the average, chosen on rows that it did not train on."""

import math
from collections.abc import Mapping

import numpy as np

from backpass.common.checks import Floats
from backpass.model.recipe import MemberKind
from backpass.model.tasks import Task

Shares = dict[MemberKind, float]

GRID = np.linspace(0, 1, 21)
# The gain in held-out log-likelihood needed to replace a simpler model. Early stopping on the same
# rows inflates a network's by about 2 for each fold, so a blend of networks needs more.
EVIDENCE_FOR_A_CURVE, EVIDENCE_FOR_A_BLEND = 5.0, 13.0


def shares(
    outputs: Mapping[MemberKind, Floats], T: Floats, weights: Floats | None, task: Task
) -> Shares:
    """Each kind's weight, from its held-out outputs. A grid search blends in one at a time."""

    def log_likelihood(z: Floats) -> float:
        loss = float(np.average(task.losses(T, z), weights=weights))
        if not math.isfinite(loss):
            return -1e300
        return -len(T) * (loss if task.decision else math.log(loss + 1e-300) / 2)

    def mean(parts: Shares) -> Floats:
        return np.asarray(sum(share * outputs[kind] for kind, share in parts.items() if share))

    def simple_unless(simple: Shares, other: Shares, needed: float) -> Shares:
        evidence = log_likelihood(mean(other)) - log_likelihood(mean(simple))
        return other if evidence > needed else simple

    first, *others = outputs
    blend = {first: 1.0}
    for kind in others:
        so_far, z = mean(blend), outputs[kind]
        # The posterior mean, which stays near an even split while the rows are few.
        fits = np.array([log_likelihood(s * so_far + (1 - s) * z) for s in GRID])
        kept = round(20 * np.average(GRID, weights=np.exp(fits - fits.max()))) / 20
        blend = {each: kept * share for each, share in blend.items()} | {kind: 1 - kept}
    if task.decision or MemberKind.LINEAR not in outputs:
        return blend
    # A blend always fits the held-out rows a little better than a simple law does, even a true
    # one, and would then spoil it between and beyond the rows. So it has to be clearly better.
    law = {MemberKind.LINEAR: 1.0}
    if MemberKind.BAYESIAN in outputs:
        law = simple_unless(law, {MemberKind.BAYESIAN: 1.0}, EVIDENCE_FOR_A_CURVE)
    return simple_unless(law, blend, EVIDENCE_FOR_A_BLEND)

"""The learning curves of a run and of the pinned run, for both the page and its figure."""

from typing import NamedTuple

from backpass.figures import style
from backpass.figures.content.curves import NO_CURVE, Curve
from backpass.playground import captions
from backpass.playground.recording import AnyRun


class Look(NamedTuple):
    colour: str
    width: float  # in pixels
    dashed: bool


#: By each curve's role. The first is drawn on top.
LOOKS = {
    "training": Look(style.BLUE, 2, False),
    "held out": Look(style.VERMILION, 2, True),
    "pinned": Look("#9aa3ab", 4, False),
    "pinned, held out": Look(style.GREY, 2, True),
}


class Curves(NamedTuple):
    """Each is by the role. Rows that are held out have no gradient."""

    labels: dict[str, str]
    losses: dict[str, Curve]
    norms: dict[str, Curve]


def learning_curves(run: AnyRun, pinned: AnyRun | None) -> Curves:
    """A role that has no label has an empty curve."""
    curves = Curves({}, dict.fromkeys(LOOKS, NO_CURVE), dict.fromkeys(LOOKS, NO_CURVE))

    def add(run: AnyRun, role: str, label: str, held_out_role: str) -> None:
        epochs, losses, norms, held_out = run.history
        curves.labels[role] = label
        curves.losses[role], curves.norms[role] = (epochs, losses), (epochs, norms)
        if run.experiment.held.any():
            curves.labels[held_out_role] = held_out_role
            curves.losses[held_out_role] = epochs, held_out

    penalty = " + penalty" if run.experiment.settings.weight_decay else ""
    add(run, "training", f"training{penalty}", "held out")
    if pinned:
        add(pinned, "pinned", captions.pinned_label(pinned, run.experiment), "pinned, held out")
    return curves

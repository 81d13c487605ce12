"""When a run stops."""

from dataclasses import dataclass

from backpass.common import checks


@dataclass(frozen=True)
class Stop:
    """The stop rules, checked after each epoch's update. One that is not given is off.

    gradient: stop once ‖∇J‖ is below this, the book's θ.
    loss: stop once J is no more than this.
    epochs: the limit, which there always is.
    seconds: stop after about this long.
    patience: stop after so many epochs without a new lowest validation loss, and return the
        weights that had it. Without a validation set, J itself is watched.
    change: stop once |ΔJ| between two epochs is below this.
    """

    gradient: float | None = None
    loss: float | None = None
    epochs: int = 100_000
    seconds: float | None = None
    patience: int | None = None
    change: float | None = None

    def __post_init__(self) -> None:
        for name in ("gradient", "loss", "seconds", "change"):
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name), zero=True)
        checks.whole("epochs", self.epochs)
        if self.patience is not None:
            checks.whole("patience", self.patience)

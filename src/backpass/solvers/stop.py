"""When a run stops."""

from dataclasses import dataclass

from backpass.common import checks


@dataclass(frozen=True)
class Stop:
    """The rules for when training stops. Each is checked after every epoch's update.

    A rule that is not given is off. The first that is met ends the run.

    Parameters
    ----------
    gradient : float, optional
        Stop once ‖∇J‖ is below this threshold, θ.
    loss : float, optional
        Stop once J is no more than this.
    epochs : int, default 100,000
        The most epochs to run.
    seconds : float, optional
        Stop after about this long.
    patience : int, optional
        Stop after this many epochs without a new lowest validation loss, and return the weights
        that had the lowest. Without a validation set, J is watched and the last weights are kept.
    change : float, optional
        Stop once J changes by less than this from one epoch to the next.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> run = bp.train(bp.Network.random([2, 4, 1], seed=0), X, T, stop=bp.Stop(epochs=10))
    >>> run.epochs, run.reason.value
    (10, 'epochs')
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

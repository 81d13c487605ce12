"""One run of an exercise, and how it ended."""

from functools import cached_property

from backpass.common.checks import Floats
from backpass.lab.experiment import Experiment
from backpass.solvers.stop import Stop
from backpass.training.diagnostics import FindingKind
from backpass.training.runs import Reason, Run

FAILURES = (
    FindingKind.DIVERGED,
    FindingKind.SATURATED,
    FindingKind.LOCAL_MINIMUM,
    FindingKind.UNDERFITTING,
)


class Result:
    """Trains an experiment to its end, and counts the rows that it gets right."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.settings = experiment, experiment.settings
        self.run = train_to_end(experiment, self.settings.stop)
        self.seed = None if self.settings.weights else self.settings.seed
        self.network = self.run.network
        self.rows = len(experiment.T)
        self.right = int(experiment.correct(self.network).sum())

    def predict(self, X: Floats) -> Floats:
        """The trained network's outputs for rows of unscaled inputs. One output is 1-D, as T is."""
        z = self.experiment.predict(self.network, X)
        return z[:, 0] if z.shape[1] == 1 else z

    @cached_property
    def under_change_rule(self) -> Run | None:
        """The same run stopped on |ΔJ| < θ, or None if that never happens."""
        if self.settings.theta == 0:
            return None
        stop = Stop(change=self.settings.theta, epochs=self.settings.epochs)
        run = train_to_end(self.experiment, stop)
        return run if run.reason == Reason.STALLED else None


def train_to_end(experiment: Experiment, stop: Stop) -> Run:
    run = experiment.train(stop)
    if run.reason == Reason.INTERRUPTED:  # Ctrl-C ends the whole lab, not just this run
        raise KeyboardInterrupt
    return run


def has_finding(run: Run, *kinds: FindingKind) -> bool:
    return any(finding.kind in kinds for finding in run.findings)


def outcome(run: Run) -> str:
    """How a run ended, in a word or two."""
    for kind in FAILURES:
        if has_finding(run, kind):
            return kind.replace("_", " ")
    if run.converged:
        return "converged"
    return "oscillating" if has_finding(run, FindingKind.OSCILLATING) else "epoch limit"

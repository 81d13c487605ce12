"""scikit-learn's `alpha`, carried over to a network that learns on scaled columns.

There the penalty is ½ α Σ w², on weights that take the raw inputs and give the raw target. The same
objective, in a member's own weights, has a different λ for each input and for each layer.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.model.encoding import Encoding
from backpass.model.link import Rates
from backpass.model.members import Job
from backpass.model.recipe import Recipe
from backpass.model.tasks import Task
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.training.runs import Progress, Reason, Run

MOST_DECAY = 1e6  # holds a weight at 0 as well as any more would, and cannot overflow
OVERFITTING = 1.3  # the validation loss over J, which includes the penalty
FARTHEST = 1e50  # keeps the squares of scales finite


class _ToMinimum(Job):
    """Stops early only against overfitting, so that a strong penalty has time to act."""

    def __call__(self, threads: int, callback: Callable[[Progress], object] | None) -> Run:
        run = super().__call__(threads, callback)
        if run.validation_losses is None or run.reason in (Reason.DIVERGED, Reason.INTERRUPTED):
            return run
        overfits = run.validation_losses[-1] > OVERFITTING * run.losses[-1]
        if overfits or run.best_epoch >= 0.9 * run.epochs:
            return run
        spec = replace(self.spec, stop=replace(self.spec.stop, patience=None))
        return Job.__call__(replace(self, spec=spec), threads, callback)


def penalised(job: Job, encoding: Encoding, own: Any, task: Task, recipe: Recipe) -> Job:
    """The job, with the λ of each weight. `own` are the features that its member takes."""
    network = job.start if isinstance(job.start, Network) else job.start.network
    scales = [each.scale for each in encoding.inputs] + [1.0] * len(encoding.grids)
    stretch = np.array(scales)[encoding.sources][own].clip(1 / FARTHEST, FARTHEST) ** -2.0
    if job.transform.whitening is not None:  # only in a model first fitted without alpha
        stretch = np.einsum("j,jk->k", stretch, job.transform.whitening**2)
    layers = _layer_factors(network, job.transform.gains**2 * stretch, task)

    each = [
        np.broadcast_to(factor, W.shape).ravel()
        for factor, (W, _) in zip(layers, network.layers, strict=True)
    ]
    # The loss is a mean here, so rows that weigh more in all outweigh the penalty.
    weight = 1.0 if job.data.weights is None else job.data.weights.mean()
    if job.fold and not job.spec.uses_batches:  # the held-out rows count among them
        weight *= len(job.data.T) / len(job.fold.train)
    solver = job.spec.solver  # a step of gradient descent must not carry a weight past 0
    most = 1 / solver.rate if isinstance(solver, GradientDescent) else MOST_DECAY
    decay = np.minimum(np.concatenate(each) * job.spec.weight_decay / weight, most)
    if recipe.early_stopping is None and recipe.n_iter_no_change is None:
        job = _ToMinimum(**vars(job))
    return replace(job, spec=replace(job.spec, weight_decay=decay))


def _layer_factors(network: Network, inputs: Floats, task: Task) -> list[Any]:
    """What multiplies α in each layer, given what does so for each input."""
    variance = np.mean(task.scaling[1].clip(1 / FARTHEST, FARTHEST) ** 2)
    factors = np.full(len(network.layers), 1 / variance)  # the loss is divided by it
    factors[-1] = 1.0  # and so are the squares of the output weights
    if isinstance(task, Rates):  # the deviance is divided by the mean count, and no weight is
        factors /= np.exp(task.centre).mean()
    if network.output == "softmax" and task.outputs == 2:
        factors[-1] = 2.0  # two outputs each take half of one logistic output's weights
    if network.hidden in ("relu", "silu", "identity") and inputs.any():
        # Such layers can trade their scales, so only the product counts. Even shares train best.
        usual = np.exp(np.log(inputs[inputs > 0]).mean())
        inputs, factors[0] = inputs / usual, factors[0] * usual
        factors[:] = np.exp(np.log(factors).mean())
    return [factors[0] * inputs, *factors[1:]]

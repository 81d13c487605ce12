"""The results as plain values, for `--json`."""

import math
from typing import Any

from backpass.lab.experiment import Experiment
from backpass.lab.marking import Marking
from backpass.lab.results import Result, outcome
from backpass.lab.spread import Spread
from backpass.lab.wine import WineResults
from backpass.lab.xor import XorResults, xor_outcome
from backpass.network import Network

Record = dict[str, Any]


def as_json(xor: XorResults | None, wine: WineResults | None) -> Record:
    return ({"xor": _xor(xor)} if xor else {}) | ({wine.key: _wine(wine)} if wine else {})


def marking_json(marking: Marking) -> Record:
    """The verdict, with the run that it rests on."""
    experiment, right = marking.experiment, marking.check.exercise.right
    record = {
        "check": marking.check.json(),
        "epochs": experiment.settings.epochs,
        "initial_layers": _layers(experiment.start),
        "layers": _layers(experiment.start.with_weights(right)),
        "settings": _settings(experiment),
    }
    return {marking.key: record if marking.key == "xor" else record | _data(experiment)}


def _data(experiment: Experiment) -> Record:
    return {
        "classes": experiment.dataset.classes,
        "features": experiment.dataset.inputs,
        "notes": experiment.dataset.notes,
        "mean": experiment.mean.tolist(),
        "deviation": experiment.deviation.tolist(),
    }


def _settings(experiment: Experiment) -> Record:
    settings = experiment.settings
    return {
        "eta": settings.rate,
        "theta": settings.theta,
        "a": settings.a,
        "b": settings.b,
        "hidden": settings.hidden[0],
        "epochs": settings.epochs,
        "activation": settings.activation,
        "output_activation": experiment.output,
        "coding": settings.coding,
        "momentum": settings.momentum,
        "batch_size": settings.batch_size,
        "scale": settings.scale if settings.standardise else "none",
        "criterion": "mean" if settings.average else "sum",
    }


def _xor(xor: XorResults) -> Record:
    return {
        **_result(xor.main),
        "seed": xor.main.seed,
        "solved": xor.solved,
        "outputs": xor.main.predict(xor.main.experiment.dataset.X).tolist(),
        "attempts": [
            {
                "seed": result.seed,
                "epochs": result.run.epochs,
                "outcome": xor_outcome(result.run, result.settings.coding),
            }
            for result in xor.attempts
        ],
        "spread": _spread(xor.spread),
        "settings": _settings(xor.main.experiment),
    }


def _wine(wine: WineResults) -> Record:
    return {
        **_result(wine.main),
        "seed": wine.main.seed,
        **_data(wine.main.experiment),
        "confusion": wine.confusion,
        "cross_validation": {
            "folds": wine.folds,
            "accuracy": wine.held_out_accuracy,
            "confusion": wine.held_out_confusion,
        },
        "runs": {name: _variant(wine.variants[name], wine.spreads[name]) for name in wine.variants},
        "settings": _settings(wine.main.experiment),
    }


def _variant(result: Result, spread: Spread) -> Record:
    return {**_result(result), "outcome": outcome(result.run), "spread": _spread(spread)}


def _result(result: Result) -> Record:
    run, early = result.run, result.under_change_rule
    return {
        "epochs": run.epochs,
        "reason": run.reason.value,
        "converged": run.converged,
        "accuracy": result.right / result.rows,
        "right": result.right,
        "rows": result.rows,
        "first_loss": _finite(run.losses[0]),
        "last_loss": _finite(run.losses[-1]),
        "last_gradient_norm": _finite(run.gradient_norms[-1]),
        "change_rule_epoch": early.epochs if early else None,
        "findings": [{"kind": f.kind.value, "message": f.message} for f in run.findings],
        "initial_layers": _layers(result.experiment.start),
        "layers": _layers(run.network),
    }


def _spread(spread: Spread) -> Record:
    return {
        "starts": len(spread.endings),
        "epoch_limit": spread.epoch_limit,
        "outcomes": {name: len(endings) for name, endings in spread.by_outcome().items()},
    }


def _layers(network: Network) -> list[list[Any]]:
    return [[W.tolist(), b.tolist()] for W, b in network.layers]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None

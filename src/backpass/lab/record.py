"""The results as plain values, for `--json`."""

import math
from typing import Any

from backpass.lab.experiment import Settings, Trial, outcome
from backpass.lab.spread import Spread
from backpass.lab.wine import FOLDS, WineResult, scaling
from backpass.lab.xor import XOR, XorResult, verdict
from backpass.network import Network

Record = dict[str, Any]


def record(settings: Settings, xor: XorResult | None, wine: WineResult | None) -> Record:
    used = {
        name: getattr(settings, name) for name in ("eta", "theta", "a", "b", "hidden", "epochs")
    }
    results = {"xor": xor and _xor(xor), "wine": wine and _wine(wine)}
    return {name: {**result, "settings": used} for name, result in results.items() if result}


def _xor(xor: XorResult) -> Record:
    return {
        **_trial(xor.headline),
        "seed": xor.seed,
        "solved": xor.solved,
        "outputs": xor.headline.run.network.predict(XOR.X)[:, 0].tolist(),
        "attempts": [
            {"seed": seed, "epochs": trial.run.epochs, "outcome": verdict(trial.run)}
            for seed, trial in xor.attempts.items()
        ],
        "spread": _spread(xor.spread),
    }


def _wine(wine: WineResult) -> Record:
    settings, (mean, deviation) = wine.headline.settings, scaling(wine.wines.X)
    return {
        **_trial(wine.headline),
        "seed": None if settings.weights else settings.seed,
        "classes": wine.wines.classes,
        "features": wine.wines.features,
        "mean": mean.tolist(),
        "deviation": deviation.tolist(),
        "confusion": wine.confusion.tolist(),
        "cross_validation": {
            "folds": FOLDS,
            "accuracy": wine.held_out_accuracy,
            "confusion": wine.held_out_confusion.tolist(),
        },
        "runs": {
            recipe.value: {
                **_trial(trial),
                "outcome": outcome(trial.run),
                "spread": _spread(wine.spreads[recipe]),
            }
            for recipe, trial in wine.trials.items()
        },
    }


def _trial(trial: Trial) -> Record:
    run, early = trial.run, trial.under_change_rule
    return {
        "epochs": run.epochs,
        "reason": run.reason.value,
        "converged": run.converged,
        "accuracy": trial.accuracy,
        "right": trial.right,
        "rows": len(trial.task.T),
        "first_loss": _finite(run.losses[0]),
        "last_loss": _finite(run.losses[-1]),
        "last_gradient_norm": _finite(run.gradient_norms[-1]),
        "change_rule_epoch": early.epochs if early else None,
        "findings": [{"kind": f.kind.value, "message": f.message} for f in run.findings],
        "initial_layers": _layers(trial.start),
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

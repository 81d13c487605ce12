"""A fitted estimator's state as plain, versioned data, so that its pickles outlive the code."""

import dataclasses
from typing import Any

import backpass
from backpass.common.errors import InputError
from backpass.model import file
from backpass.network import Network
from backpass.training.diagnostics import Finding, FindingKind
from backpass.training.runs import Reason, Run


def to_plain(state: dict[str, Any]) -> dict[str, Any]:
    state = {**state, "_version": file.VERSION}
    state.pop("_fitted_rows", None)  # a pickle must not give the training data away
    if "model_" in state:
        state["model_"] = file.to_plain(state["model_"])
    if "runs_" in state:
        state["runs_"] = list(map(_plain_run, state["runs_"]))
        state["stop_reason_"] = str(state["stop_reason_"])
    return state


def from_plain(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    if state.pop("_version", 1) > file.VERSION:
        raise InputError("this estimator was pickled by a newer backpass; upgrade it")
    if "model_" in state:
        state["model_"] = file.from_plain(state["model_"])
    if "runs_" in state:
        state["runs_"] = list(map(_run, state["runs_"]))
        state["stop_reason_"] = Reason(state["stop_reason_"])
    return state


def _plain_run(run: Run) -> dict[str, Any]:
    network = run.network
    return vars(run) | {
        "network": (network.layers, network.hidden, network.output),
        "reason": str(run.reason),
        "findings": [(str(finding.kind), finding.message) for finding in run.findings],
        "solver": (type(run.solver).__name__, dataclasses.asdict(run.solver)),
    }


def _run(plain: dict[str, Any]) -> Run:
    solver, settings = plain["solver"]
    rebuilt = {
        "network": Network(*plain["network"]),
        "reason": Reason(plain["reason"]),
        "findings": tuple(
            Finding(FindingKind(kind), message) for kind, message in plain["findings"]
        ),
        "solver": getattr(backpass, solver)(**settings),
    }
    return Run(**plain | rebuilt)

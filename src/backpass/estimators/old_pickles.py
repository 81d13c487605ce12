"""The migration of estimators that backpass 0.1.0 pickled.

Such a pickle names classes that are gone. Each is read as an inert record, so no code of the
pickle's choosing is run, and the records are turned into today's state.
"""

import base64
import contextlib
import dataclasses
import io
import pickle
import zlib
from pathlib import Path
from typing import Any

from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler

from backpass.common.errors import InputError
from backpass.estimators.classifier import MLPClassifier
from backpass.estimators.regressor import MLPRegressor
from backpass.model import format_1
from backpass.model.class_labels import plain_labels
from backpass.model.recipe import MemberKind
from backpass.network import Network

_ESTIMATORS = {"MLPClassifier": MLPClassifier, "MLPRegressor": MLPRegressor}
_SOLVERS = ("GradientDescent", "Adam", "Rprop", "LBFGS", "LevenbergMarquardt")
_MEMORY = {  # each solver's old and new names for what it remembers
    "GradientDescent": {"first": "velocity"},
    "Adam": {"first": "mean", "second": "variance"},
    "Rprop": {
        "first": "last_sign",
        "second": "step_size",
        "third": "last_change",
        "J": "previous_J",
    },
}
_DATA = {  # calls that only build data
    "numpy": {"dtype", "ndarray", "_reconstruct", "scalar", "_frombuffer", "int32", "MT19937"}
    | {"__randomstate_ctor", "__bit_generator_ctor", "__pyx_unpickle_SeedSequence", "SeedSequence"},
    "builtins": {"bytes", "bytearray", "float", "object", "set", "frozenset"},
    "_codecs": {"encode"},
    "datetime": {"date", "datetime", "timedelta"},
}


class _Record:
    """Stands for any class of backpass 0.1.0. An enum's member keeps its value."""

    value: Any = None

    def __init__(self, value: Any = None, *_: Any) -> None:
        self.value = value

    def __setstate__(self, state: Any) -> None:
        self.value = state
        if isinstance(state, dict):
            vars(self).update(state)


class _Array(NumpyArrayWrapper):  # type: ignore[misc]
    def read_array(self, unpickler: Any, *options: Any) -> Any:
        if self.dtype.hasobject:  # joblib would give it to the unrestricted unpickler
            return _Unpickler("", unpickler.file_handle, True).load()
        return super().read_array(unpickler, *options)


class _Unpickler(NumpyUnpickler):  # type: ignore[misc]
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0].replace("__builtin__", "builtins")
        if package == "backpass":
            return type(name, (_Record,), {})
        if name == "NumpyArrayWrapper":
            return _Array
        if name == "_reconstructor":  # how the oldest protocols make an object
            return lambda kind, *_: kind()
        if name in _DATA.get(package, ()) and "f2py" not in module and "__main__" not in module:
            return super().find_class(module, name)
        raise InputError(f"it holds {module}.{name}, and only a bare estimator can be opened")


def load(path: Path) -> MLPClassifier | MLPRegressor:
    content = path.read_bytes()
    with contextlib.suppress(zlib.error):
        content = zlib.decompress(content, 47)  # joblib's zlib or gzip
    if b"backpass.estimators" not in content:
        raise InputError(f"{path} is not a backpass model file")
    try:
        old = _Unpickler(str(path), io.BytesIO(content), True).load()
        estimator = _ESTIMATORS[type(old).__name__]()
        estimator.__setstate__(old.value if "_version" in old.value else _state(old, estimator))
    except (
        pickle.PickleError,
        EOFError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
    ) as error:
        raise InputError(f"{path} cannot be opened as an estimator: {error!s:.200}") from None
    return estimator


def _state(old: Any, estimator: MLPClassifier | MLPRegressor) -> dict[str, Any]:
    state = {name: value for name, value in old.value.items() if name != "_fitted"}
    if "model_" in state:
        state["model_"] = format_1.upgraded(_format_1(old.model_))
        state["_selects_columns"] = "runs_" not in state
    if fitted := old.value.get("_fitted"):
        estimator.set_params(
            **{name: state[name] for name in estimator.get_params() if name in state}
        )
        kinds = list(MemberKind)[: len(fitted.views)]
        transforms = {
            kind: {
                "mean": _array(v.mean),
                "gains": _array(v.gains),
                "whitening": _array(v.rotation),
            }
            for kind, v in zip(kinds, fitted.views, strict=True)
        }
        state["model_"]["training"] = {
            "recipe": dataclasses.asdict(estimator._recipe()),
            "seed": fitted.seed,
            "kinds": [kinds[m % len(kinds)] for m in range(len(fitted.runs))],
            "transforms": transforms,
        }
        state["runs_"], state["stop_reason_"] = list(map(_run, fitted.runs)), old.stop_reason_.value
    return state


def _format_1(model: Any) -> dict[str, Any]:
    target, members = model.target, []
    labels, label_type = plain_labels(target.classes)
    for share, member in zip(model.shares, model.members, strict=True):
        sizes, hidden, _, weights = member.value
        members.append(
            {"share": share, "sizes": sizes, "hidden": hidden, "weights": _packed(weights)}
        )
    scaling = {"centre": target.centre.tolist(), "scale": target.scale.tolist()}
    labelling = {"task": target.task.value, "classes": labels, "class_type": label_type}
    return {
        "named": model.named,
        "columns": [code.value | {"kind": code.kind.value} for code in model.encoding.codes],
        "target": target.value | scaling | labelling,
        "members": members,
    }


def _packed(values: Any) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _array(values: Any) -> Any:
    return None if values is None else {"shape": values.shape, "values": _packed(values)}


def _run(run: Any) -> dict[str, Any]:
    (sizes, hidden, output, weights), solver = run.network.value, type(run.solver).__name__
    if solver not in _SOLVERS:
        raise InputError(f"it has an unknown solver, {solver}")
    network = Network.random(sizes, hidden, output, 0, weights.dtype).with_weights(weights)
    names = {"random": "random_state", **_MEMORY.get(solver, {})}
    return dict(run.value) | {
        "network": (network.layers, hidden, output),
        "reason": run.reason.value,
        "findings": [(finding.kind.value, finding.message) for finding in run.findings],
        "solver": (solver, run.solver.value),
        "memory": {names.get(name, name): value for name, value in run.memory.items()},
    }

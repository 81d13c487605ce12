"""Small neural networks on tables: the textbook's backpropagation, compiled."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from backpass.activations import Tanh as Tanh
    from backpass.common.errors import InputError as InputError
    from backpass.custom import Activation as Activation
    from backpass.custom import Loss as Loss
    from backpass.estimators import MLPClassifier as MLPClassifier
    from backpass.estimators import MLPRegressor as MLPRegressor
    from backpass.estimators import load as load
    from backpass.network import Network as Network
    from backpass.network.lookup import Lookup as Lookup
    from backpass.solvers.descent import Adam as Adam
    from backpass.solvers.descent import GradientDescent as GradientDescent
    from backpass.solvers.descent import Rprop as Rprop
    from backpass.solvers.lbfgs import LBFGS as LBFGS
    from backpass.solvers.levenberg_marquardt import LevenbergMarquardt as LevenbergMarquardt
    from backpass.solvers.stop import Stop as Stop
    from backpass.training.diagnostics import Finding as Finding
    from backpass.training.driver import train as train
    from backpass.training.many import train_many as train_many
    from backpass.training.runs import Progress as Progress
    from backpass.training.runs import Reason as Reason
    from backpass.training.runs import Run as Run
    from backpass.training.tracing import Trace as Trace
    from backpass.training.tracing import gradient as gradient
    from backpass.training.tracing import trace as trace

__version__ = "0.1.0"

# Names load on first use, so that `backpass --help` does not wait for Numba.
_MODULES = {
    "activations": ["Tanh"],
    "common.errors": ["InputError"],
    "custom": ["Activation", "Loss"],
    "estimators": ["MLPClassifier", "MLPRegressor", "load"],
    "training.diagnostics": ["Finding"],
    "training.many": ["train_many"],
    "network": ["Network"],
    "network.lookup": ["Lookup"],
    "training.runs": ["Progress", "Reason", "Run"],
    "solvers.stop": ["Stop"],
    "solvers.descent": ["Adam", "GradientDescent", "Rprop"],
    "solvers.lbfgs": ["LBFGS"],
    "solvers.levenberg_marquardt": ["LevenbergMarquardt"],
    "training.tracing": ["Trace", "gradient", "trace"],
    "training.driver": ["train"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'backpass' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"backpass.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)

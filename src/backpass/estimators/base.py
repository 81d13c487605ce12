"""What the classifier and the regressor share."""

import dataclasses
import math
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm

from backpass import export
from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model import file
from backpass.model.fitting import Examples, fit
from backpass.model.recipe import Recipe
from backpass.model.targets import Target
from backpass.tables.columns import Column, Expected
from backpass.tables.frames import columns_of, is_frame
from backpass.training.runs import Reason, Run

if TYPE_CHECKING:
    from backpass.figures import Figure

MOST_SPARSE_CELLS = 250_000_000


@dataclasses.dataclass(repr=False, eq=False)
class BaseMLP(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: int | Sequence[int] | None = None
    activation: str | None = None
    _: dataclasses.KW_ONLY
    solver: str = "adam"
    members: int | None = None
    alpha: float | None = None
    learning_rate: str = "adaptive"
    learning_rate_init: float | None = None
    momentum: float = 0.9
    beta_1: float = 0.9
    beta_2: float = 0.95
    epsilon: float = 1e-8
    batch_size: int | str | None = None
    max_iter: int | None = None
    tol: float | None = None
    early_stopping: bool | None = None
    validation_fraction: float | None = None
    n_iter_no_change: int | None = None
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool | int = False

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Fit to a raw table. `X_val` and `y_val` replace the rows that would be held out."""
        before = vars(self).copy()
        try:
            return self._fit(X, y, sample_weight, self.warm_start, X_val=X_val, y_val=y_val)
        except BaseException:
            self.__dict__ = before  # or the earlier model would keep this table's column names
            raise

    def _fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        go_on: bool,
        *,
        one_pass: bool = False,
        classes: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        recipe, earlier = self._recipe(), vars(self).get("_fitted") if go_on else None
        if go_on and not earlier and hasattr(self, "model_"):
            raise InputError("a model file holds no training state; pickle the estimator to go on")
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together")
        columns = self._table(X) if earlier else self._columns(X, None)
        values = self._y(y, columns)
        target = earlier.model.target if earlier else self._target(values, classes, _name(y))
        examples = Examples(columns, values, self._weights(values, sample_weight, target))
        validation = None
        if y_val is not None:
            held_out = self._columns(X_val, columns)
            values = self._y(y_val, held_out)
            validation = Examples(held_out, values, self._weights(values, None, target))
        with tqdm(total=100, disable=not self.verbose, bar_format="{l_bar}{bar}| {elapsed}") as bar:
            self._fitted = fit(
                examples,
                target,
                recipe,
                named=hasattr(self, "feature_names_in_"),
                seed=int(check_random_state(self.random_state).randint(2**31)),
                threads=self.n_jobs if self.n_jobs and self.n_jobs > 0 else None,
                validation=validation,
                earlier=earlier,
                one_pass=one_pass,
                report=(lambda done: bar.update(int(100 * done) - bar.n)) if self.verbose else None,
            )
        self.model_, self.runs_ = self._fitted.model, list(self._fitted.runs)
        self._summarise(self.runs_, continued=bool(earlier))
        return self

    def _summarise(self, runs: list[Run], continued: bool) -> None:
        first = runs[0]
        held_out = [] if first.validation_losses is None else first.validation_losses.tolist()
        self.loss_curve_: list[float] = continued * vars(self).get("loss_curve_", [])
        self.validation_loss_curve_: list[float] = continued * vars(self).get(
            "validation_loss_curve_", []
        )
        self.loss_curve_ += first.losses.tolist()
        self.validation_loss_curve_ += held_out
        self.n_iter_, self.loss_, self.stop_reason_ = first.epochs, first.losses[-1], first.reason
        self.best_loss_, self.out_activation_ = min(self.loss_curve_), first.network.output
        self.n_layers_, self.n_outputs_ = len(first.network.sizes), first.network.sizes[-1]
        if diverged := [run for run in runs if run.reason == Reason.DIVERGED]:
            self.stop_reason_ = Reason.DIVERGED
            warnings.warn(str(diverged[0].findings[0]), ConvergenceWarning, stacklevel=4)

    def _recipe(self) -> Recipe:
        given: dict[str, Any] = {
            f.name: getattr(self, f.name, f.default) for f in dataclasses.fields(Recipe)
        }
        given["batch_size"] = None if self.batch_size == "auto" else self.batch_size
        given["loss"] = str(given["loss"]).removesuffix("_error")
        return Recipe(**given)

    def _columns(self, X: Any, like: Sequence[Expected] | None) -> list[Column]:
        if not is_frame(X):
            if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
                X = np.array(X, object)  # or its numbers and its None would turn into text
            X = _dense(check_array(X, "csr", dtype=None, ensure_all_finite=False, estimator=self))
        elif 0 in X.shape:
            raise InputError(f"X is empty: its shape is {X.shape}")
        validate_data(self, X, reset=like is None, skip_check_array=True)
        return columns_of(X, like)

    def _y(self, y: ArrayLike | None, columns: list[Column]) -> NDArray[Any]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        values = check_array(y, "csr", dtype=None, ensure_2d=False, ensure_all_finite=False)
        check_consistent_length(values, columns[0].values)
        return _dense(values)

    def _target(self, y: NDArray[Any], classes: ArrayLike | None, name: str) -> Target:
        return Target.numbers(y, name)

    def _weights(self, y: NDArray[Any], given: ArrayLike | None, target: Target) -> Floats | None:
        if given is None:
            return None
        weights = checks.sample_weight("sample_weight", given, len(y), np.dtype(float))
        return np.asarray(weights / weights.max())

    def _table(self, X: Any) -> list[Column]:
        check_is_fitted(self, "model_")
        if self.model_.named and is_frame(X) and not hasattr(self, "runs_"):
            # A loaded model may come from `backpass train`, which leaves columns out by itself.
            known = set(self.feature_names_in_)
            X = X[[name for name in X.columns if name in known] or X.columns]
        return self._columns(X, self.model_.encoding.codes)

    def predict(self, X: Any) -> NDArray[Any]:
        columns = self._table(X)
        return self.model_.predict(columns)

    def predict_spread(self, X: Any) -> Floats:
        """The standard deviation of the members' values or probabilities."""
        columns = self._table(X)
        spread = self.model_.spread(columns)
        return spread[:, 0] if spread.shape[1] == 1 and self.model_.target.flat else spread

    def encode(self, X: Any) -> Floats:
        """The features that the networks, and so `coefs_`, take as their inputs."""
        columns = self._table(X)
        return self.model_.encoding.encode(columns)

    @property
    def coefs_(self) -> list[Floats]:
        return [W.T for W, _ in self._only_layers("coefs_")]

    @property
    def intercepts_(self) -> list[Floats]:
        return [b for _, b in self._only_layers("intercepts_")]

    def _only_layers(self, wanted: str) -> list[tuple[Floats, Floats]]:
        check_is_fitted(self, "model_")
        if len(self.model_.members) > 1:
            raise AttributeError(
                f"{wanted} is for one network, and this fit averages several; set members=1"
            )
        return self.model_.members[0].layers

    def plot_curves(self) -> "Figure":
        """Each member's training and validation loss."""
        from backpass import figures

        check_is_fitted(self, "runs_")
        return figures.member_curves(self.runs_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `backpass.load` and the command line read."""
        check_is_fitted(self, "model_")
        file.save(self.model_, Path(path))

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        prefix: str | None = None,
        always_float: bool = False,
    ) -> str:
        """Write ONNX (.onnx) or a C header (.h), which take raw values; return how to call it."""
        check_is_fitted(self, "model_")
        return export.write(self.model_, Path(path), format, prefix, always_float)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def learns_in_batches(estimator: BaseMLP) -> bool:
    return estimator.solver in ("adam", "sgd")


def _dense(matrix: Any) -> NDArray[Any]:
    if not hasattr(matrix, "toarray"):
        return np.asarray(matrix)
    if math.prod(matrix.shape) > MOST_SPARSE_CELLS:
        raise InputError(
            f"a sparse matrix is made dense, and one of shape {matrix.shape} is over the limit of "
            f"{MOST_SPARSE_CELLS:,} cells; pass the raw columns, or reduce it with TruncatedSVD"
        )
    return np.asarray(matrix.toarray())


def _name(y: Any) -> str:
    return ", ".join(map(str, y.columns)) if is_frame(y) else str(getattr(y, "name", None) or "y")

"""What the classifier and the regressor share."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self
from warnings import warn

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.custom import Activation, Loss
from backpass.engine.machine.jit import CORES
from backpass.estimators import arrays, state
from backpass.estimators.fitted import FittedMixin
from backpass.model import fitting
from backpass.model.examples import Examples
from backpass.model.recipe import NEVER, Recipe
from backpass.model.rounds import Resources
from backpass.model.steps import Fitted
from backpass.model.tasks import AnyTask
from backpass.tables.columns import Column, TrainedColumn
from backpass.tables.frames import columns_of, is_frame
from backpass.training.runs import Reason


@dataclasses.dataclass(repr=False, eq=False)
class BaseMLP(FittedMixin, BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: int | Sequence[int] | None = None
    activation: str | None = None
    _: dataclasses.KW_ONLY
    solver: str = "adam"
    members: int | None = None
    max_bytes: int | None = None
    alpha: float | None = None
    learning_rate: str = "adaptive"
    learning_rate_init: float | None = None
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = False
    beta_1: float = 0.9
    beta_2: float = 0.95
    epsilon: float = 1e-8
    batch_size: int | str | None = None
    shuffle: bool = True
    max_iter: int | None = None
    max_fun: int | None = None
    tol: float | None = None
    early_stopping: bool | None = None
    validation_fraction: float | None = None
    n_iter_no_change: float | None = None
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
        groups: ArrayLike | None = None,
        order: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Fit to a raw table. If it fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix, or pandas or Polars frame, of shape (n_rows, n_columns)
            Numbers, dates, text or categories. NaN, None and masked cells are missing values.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The target, with no missing value.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts.
        groups : array-like of shape (n_rows,), optional
            Each row's subject, such as its patient. The rows of one are held out together, so that
            early stopping rewards what carries over to new subjects.
        order : array-like of shape (n_rows,), optional
            Each row's time, as a number or a date. Each member then holds out one stretch of time.
        X_val, y_val : like X and y, optional
            Your own validation rows, in place of those that would be held out.

        Returns
        -------
        self
        """
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together")
        recipe, earlier = self._recipe(), self._earlier() if self.warm_start else None
        with self._training() as resources:
            columns = self._known_columns(X) if earlier else self._columns(X, None)
            examples, task = self._examples(
                columns, y, sample_weight, earlier and earlier.model.task
            )
            examples = dataclasses.replace(
                examples,
                groups=arrays.per_row("groups", groups, len(examples)),
                order=arrays.per_row("order", order, len(examples)),
            )
            validation = None
            if y_val is not None:
                held = self._known_columns(X_val) if earlier else self._columns(X_val, columns)
                validation, _ = self._examples(held, y_val, None, task)
            if earlier:
                fitted = fitting.warm_start(earlier, examples, recipe, resources, validation)
            else:
                fitted = fitting.fit(examples, task, recipe, self._seed(), resources, validation)
            self._fitted_rows = examples
            return self._keep(fitted, earlier, named=is_frame(X))

    def _partial_fit(self, X: Any, y: ArrayLike, sample_weight: Any, task: AnyTask | None) -> Self:
        recipe, earlier = self._recipe(), self._earlier()
        with self._training() as resources:
            if earlier:
                examples, _ = self._examples(
                    self._known_columns(X), y, sample_weight, earlier.model.task
                )
                fitted = fitting.partial_fit(earlier, examples, recipe, resources)
            else:
                examples, task = self._examples(self._columns(X, None), y, sample_weight, task)
                fitted = fitting.first_epoch(examples, task, recipe, self._seed(), resources)
            self._fitted_rows = None  # one batch does not stand for the table
            return self._keep(fitted, earlier, named=is_frame(X))

    @contextmanager
    def _training(self) -> Iterator[Resources]:
        before, look = vars(self).copy(), "{l_bar}{bar}| {elapsed}"
        try:
            with tqdm(total=100, disable=not self.verbose, bar_format=look) as bar:
                on_progress = (
                    (lambda done: bar.update(int(100 * done) - bar.n)) if self.verbose else None
                )
                yield Resources(self._threads, on_progress)
        except BaseException:
            self.__dict__ = before  # or the earlier model would keep this table's column names
            raise

    def _keep(self, fitted: Fitted, earlier: Fitted | None, named: bool) -> Self:
        self.model_, self.runs_ = fitted.model, list(fitted.runs)
        if not earlier:
            self.model_, self._selects_columns = replace(fitted.model, named=named), False
        if not (earlier and earlier.runs):
            self.loss_curve_, self.validation_loss_curve_ = list[float](), list[float]()
        first = self.runs_[0]
        self.loss_curve_ += first.losses.tolist()
        if first.validation_losses is not None:
            self.validation_loss_curve_ += first.validation_losses.tolist()
        self._keep_scores(first.validation_scores, continued=bool(earlier))
        self.n_iter_, self.loss_, self.stop_reason_ = first.epochs, first.losses[-1], first.reason
        self.best_loss_, self.out_activation_ = min(self.loss_curve_), first.network.output
        self.n_layers_, self.n_outputs_ = len(first.network.sizes), first.network.sizes[-1]
        if diverged := [run for run in self.runs_ if run.reason == Reason.DIVERGED]:
            self.stop_reason_ = Reason.DIVERGED
            warn(str(diverged[0].findings[0]), ConvergenceWarning, stacklevel=3)
        elif any("evaluations" in run.memory for run in self.runs_):
            warn(f"L-BFGS stopped at max_fun={self.max_fun}", ConvergenceWarning, stacklevel=3)
        return self

    def _keep_scores(self, scores: Floats | None, continued: bool) -> None:
        known: list[float] = (continued and getattr(self, "validation_scores_", None)) or []
        known = known + ([] if scores is None else scores.tolist())
        self.validation_scores_ = known or None
        self.best_validation_score_ = max((s for s in known if not math.isnan(s)), default=None)

    def _earlier(self) -> Fitted | None:
        return Fitted(self.model_, getattr(self, "runs_", ())) if hasattr(self, "model_") else None

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    @property
    def _threads(self) -> int | None:
        if not self.n_jobs or self.n_jobs == -1:
            return None
        return self.n_jobs if self.n_jobs > 0 else max(CORES + 1 + self.n_jobs, 1)

    def _recipe(self) -> Recipe:
        given: dict[str, Any] = {
            f.name: getattr(self, f.name, f.default) for f in dataclasses.fields(Recipe)
        }
        for name in ("activation", "loss"):
            if isinstance(given[name], Activation | Loss | list | tuple):
                raise InputError(
                    f"an estimator's {name} must be one built-in name, since its model has to be "
                    f"saved and exported; for your own {name}, or an activation for each layer, "
                    "use bp.Network and bp.train"
                )
        if self.hidden_layer_sizes is not None:
            given["hidden_layer_sizes"] = tuple(np.ravel(self.hidden_layer_sizes).tolist())
        if self.batch_size == "auto":
            given["batch_size"] = None
        if self.early_stopping is not None:
            given["early_stopping"] = bool(self.early_stopping)
        if self.n_iter_no_change == math.inf:
            given["n_iter_no_change"] = NEVER
        for name in ("shuffle", "nesterovs_momentum"):
            if given[name] not in (True, False):
                raise InputError(f"{name} must be True or False, not {given[name]!r}")
            given[name] = bool(given[name])
        given["loss"] = str(given["loss"]).removesuffix("_error")
        return Recipe(**given)

    def _columns(self, X: Any, like: Sequence[TrainedColumn] | None) -> list[Column]:
        if not is_frame(X):
            X = arrays.plain(X, self)
        elif 0 in X.shape:
            raise InputError(f"X is empty: its shape is {X.shape}")
        validate_data(self, X, reset=like is None, skip_check_array=True)
        # scikit-learn checks the order of column names only if they are strings.
        if like and is_frame(X) and not isinstance(X.columns[0], str):
            names, trained = list(map(str, X.columns)), [column.name for column in like]
            if names != trained and sorted(names) == sorted(trained):
                raise InputError(f"the columns must be in the same order as in fit: {trained[:10]}")
        return columns_of(X, like)

    def _known_columns(self, X: Any) -> list[Column]:
        check_is_fitted(self, "model_")
        inputs = self.model_.encoding.inputs
        if self._selects_columns and self.model_.named and is_frame(X):
            known = {each.name for each in inputs}
            X = X[[name for name in X.columns if str(name) in known] or X.columns]
        return self._columns(X, inputs)

    def _known_examples(self, X: Any, y: ArrayLike) -> Examples:
        return self._examples(self._known_columns(X), y, None, self.model_.task)[0]

    def _examples(
        self, columns: list[Column], y: Any, sample_weight: Any, task: AnyTask | None
    ) -> tuple[Examples, AnyTask]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        given = self._target(arrays.plain(y, self, ensure_2d=False))
        check_consistent_length(given, columns[0].values)
        task = task or self._task(given, arrays.target_names(y, given))
        values = task.checked(given)
        return Examples(columns, values, self._weights(values, sample_weight, task)), task

    def _target(self, y: NDArray[Any]) -> NDArray[Any]:
        return y

    def _task(self, y: NDArray[Any], names: list[str]) -> AnyTask:
        raise NotImplementedError

    def _weights(self, y: NDArray[Any], given: ArrayLike | None, task: AnyTask) -> Floats | None:
        if given is None:
            return None
        weights = checks.sample_weight("sample_weight", given, len(y), np.dtype(float))
        # Their size counts only against a given penalty, and float32 cannot hold every size.
        return np.asarray(weights if self.alpha else weights / weights.max())

    def __getstate__(self) -> dict[str, Any]:
        return state.to_plain(super().__getstate__())

    def __setstate__(self, plain: dict[str, Any]) -> None:
        super().__setstate__(state.from_plain(plain))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def learns_in_batches(estimator: BaseMLP) -> bool:
    return estimator.solver in ("adam", "sgd")

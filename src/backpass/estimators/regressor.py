"""`MLPRegressor`."""

import dataclasses
import warnings
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from backpass.common.checks import Floats
from backpass.estimators.base import BaseMLP, learns_in_batches
from backpass.estimators.parameters import documented
from backpass.model.sentinels import sentinels
from backpass.model.tasks import AnyTask, Regression


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """An ensemble of small networks that predicts quantities from a raw table, with no tuning.

    A setting left as None follows the size of the table. One that the solver does not use changes
    nothing.

    Parameters
    ----------
    {parameters}
    loss : {"squared_error", "absolute_error", "huber", "poisson"}, default="squared_error"
        Huber's loss turns linear at one standard deviation of the target. Poisson's is for counts
        and other amounts that are never negative.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from backpass import MLPRegressor
    >>> x = np.linspace(0, 3, 100)[:, None]
    >>> model = MLPRegressor(random_state=0).fit(x, x[:, 0] ** 2)
    >>> model.predict([[2.0]]).round(2)
    array([4.])
    """

    loss: str = "squared_error"

    @available_if(learns_in_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows. Only available with "adam" and "sgd".

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            The first call's rows fix the scaling and the categories, so make them typical.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The target.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts within this call.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, sample_weight, None)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Give the bounds within which each row's target should fall.

        They are calibrated on the rows that `fit` held out, and hold for new rows like those.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            As for `predict`.
        coverage : float, default=0.9
            The share of outcomes that should fall within their bounds, for each target.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_outputs, 2)
            The lower and the upper bound. The second shape is for a y with several columns.

        Raises
        ------
        InputError
            If `fit` held out no rows, or too few for this coverage.

        Examples
        --------
        >>> import numpy as np
        >>> from backpass import MLPRegressor
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
        >>> model = MLPRegressor(members=1, random_state=0).fit(x[:, None], 10 * x + noise)
        >>> ((low, high),) = model.predict_interval([[0.0]], coverage=0.9)
        >>> bool(-3 < low < 0 < high < 3)
        True
        """
        columns = self._known_columns(X)
        bounds = self.model_.interval(columns, coverage, self._threads)
        return bounds[:, 0] if bounds.shape[1] == 1 else bounds

    def _task(self, y: NDArray[Any], names: list[str]) -> AnyTask:
        task = Regression.of(y, names)
        for name, values in zip(names, task.checked(y).reshape(len(y), -1).T, strict=True):
            if far := sentinels(values):
                warnings.warn(
                    f"{name} has the value {far[0]:g} several times, far from all its others. If "
                    "that stands for a missing value, drop those rows.",
                    stacklevel=4,
                )
        return task

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


documented(MLPRegressor)

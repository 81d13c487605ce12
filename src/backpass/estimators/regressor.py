"""`MLPRegressor`."""

import dataclasses
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from backpass.estimators.base import BaseMLP, learns_in_batches


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """An ensemble of small networks that predicts quantities from a raw table, with no tuning.

    Parameters have scikit-learn's meanings, and those left as None follow the size of the table.
    `members=1` gives one plain network. `solver` is adam, sgd, rprop, lbfgs, lm or bayesian.
    `loss` is squared_error, absolute_error or huber, which turns linear at one standard deviation.
    """

    loss: str = "squared_error"

    @available_if(learns_in_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows. The first call's rows set the scaling."""
        return self._fit(X, y, sample_weight, True, one_pass=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

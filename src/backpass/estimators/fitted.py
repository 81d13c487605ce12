"""What a fitted estimator offers: predictions, its weights, its curves and its files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from backpass import export
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model import file
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.tables.columns import Column
from backpass.training.runs import Run

if TYPE_CHECKING:
    from backpass.figures import Figure


class _Weights(list[Floats]):
    """Views of a network's weights. Assigning to an item writes into the network."""

    def __setitem__(self, index: Any, values: Any) -> None:
        if isinstance(index, slice):
            for n, each in zip(range(len(self))[index], values, strict=True):
                self[n] = each
        elif np.shape(values) != self[index].shape:
            raise InputError(
                f"these weights have shape {self[index].shape}, not {np.shape(values)}"
            )
        else:
            self[index][...] = values


class FittedMixin:
    model_: Model
    runs_: list[Run]
    _selects_columns = False
    _fitted_rows: Examples | None = None  # for `report`; never saved

    @property
    def _threads(self) -> int | None:
        raise NotImplementedError

    def _known_columns(self, X: Any) -> list[Column]:
        raise NotImplementedError

    def _known_examples(self, X: Any, y: ArrayLike) -> Examples:
        raise NotImplementedError

    def _whole_model(self) -> Model:
        """The model, for a file that others will read."""
        check_is_fitted(self, "model_")
        return self.model_

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the target of each row.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            The columns that `fit` had, in the same order. Missing values and unseen
            categories are allowed.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Values or labels, in the form that y had.
        """
        columns = self._known_columns(X)
        return self.model_.predict(columns, self._threads)

    def predict_spread(self, X: Any) -> Floats:
        """Tell how far the members disagree. It is not a prediction interval: it leaves out noise.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows,), (n_rows, n_outputs) or (n_rows, n_classes)
            The weighted standard deviation of the members' values or probabilities.
        """
        columns = self._known_columns(X)
        spread = self.model_.spread(columns, self._threads)
        return spread[:, 0] if spread.shape[1] == 1 and self.model_.task.is_flat else spread

    def in_range(self, X: Any) -> NDArray[np.bool_]:
        """Tell which rows are like those of training. Do not trust a prediction for any other.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            As for `predict`.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            False for a row with a number outside its column's range, an unseen category, or a gap
            in a column that had none. Each column is judged alone, so a new combination passes.

        Examples
        --------
        >>> from backpass import MLPRegressor
        >>> model = MLPRegressor(members=1, random_state=0).fit([[0], [1], [2]], [0, 2, 4])
        >>> model.in_range([[1.5], [7]]).tolist()
        [True, False]
        """
        columns = self._known_columns(X)
        return self.model_.in_range(columns)

    def encode(self, X: Any) -> Floats:
        """Turn a raw table into the features that the networks, and so `coefs_`, take.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_rows, n_columns)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            A single network takes them all, and `model_.blocks` tells which a member takes.
        """
        columns = self._known_columns(X)
        return self.model_.encoding.encode(columns, threads=self._threads)

    @property
    def coefs_(self) -> list[Floats]:
        """Each layer's weights, of shape (inputs, units), if `members=1`. Edits take effect."""
        return _Weights(W.T for W, _ in self._only_layers("coefs_"))

    @coefs_.setter
    def coefs_(self, values: Sequence[ArrayLike]) -> None:
        self.coefs_[:] = values  # type: ignore[assignment]

    @property
    def intercepts_(self) -> list[Floats]:
        """Each layer's biases, of shape (units,), if `members=1`. Edits take effect."""
        return _Weights(b for _, b in self._only_layers("intercepts_"))

    @intercepts_.setter
    def intercepts_(self, values: Sequence[ArrayLike]) -> None:
        self.intercepts_[:] = values  # type: ignore[assignment]

    def _only_layers(self, wanted: str) -> list[tuple[Floats, Floats]]:
        check_is_fitted(self, "model_")
        if len(self.model_.members) > 1:
            raise AttributeError(
                f"{wanted} is for one network, and this fit averages several; set members=1"
            )
        return self.model_.members[0].layers

    def plot_curves(self) -> "Figure":  # noqa: UP037 (inspect.signature would look it up)
        """Draw each member's training and validation loss against the epoch.

        Returns
        -------
        matplotlib.figure.Figure
            One plot, with a dot at each member's lowest validation loss.
        """
        from backpass import figures

        check_is_fitted(self, "runs_")
        return figures.member_curves(self.runs_)

    def report(
        self, path: str | os.PathLike[str], X: Any = None, y: ArrayLike | None = None
    ) -> None:
        """Write one HTML page about the model: its scores, its errors and what it depends on.

        The scores come from cross-validating the model's settings, so it takes several more fits.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        X, y : as for `fit`, optional
            The rows that it was fitted on; by default those of the last `fit`. They must be given
            after `partial_fit`, and for a model that was loaded or unpickled.

        Raises
        ------
        InputError
            If there are no rows or too few, or if the model gives several labels a row.
        """
        from backpass.evaluation.report import write_for

        model = self._whole_model()
        if (X is None) != (y is None):
            raise InputError("X and y must be given together")
        examples = self._fitted_rows if y is None else self._known_examples(X, y)
        if examples is None:
            raise InputError("this model does not have the rows of its fit; pass X and y")
        write_for(model, examples, Path(path), self._threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `backpass.load` and the command line read.

        Parameters
        ----------
        path : str or path-like
            An earlier file there is replaced in one step.
        """
        file.save(self._whole_model(), Path(path))

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        prefix: str | None = None,
        always_float: bool = False,
        interval: float | None = None,
        integer: bool = False,
    ) -> str:
        """Write the model as ONNX or as a C header. Either takes raw values.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        format : {"onnx", "c"}, optional
            By default as the path ends, in .onnx or .h.
        prefix : str, optional
            For C: the start of every name. By default the file's name.
        always_float : bool, default=False
            Work in float32, even if float64 would be more exact.
        interval : float, optional
            For a regression: give prediction intervals too, with this coverage.
        integer : bool, default=False
            For C: write fixed-point code, with no floating point and no libm.

        Returns
        -------
        str
            How to call what was written.

        Raises
        ------
        InputError
            If the options do not go together, or if float32 or integers would spoil the model.

        Examples
        --------
        >>> import tempfile
        >>> from backpass import MLPRegressor
        >>> model = MLPRegressor(members=1, random_state=0).fit([[0], [1], [2]], [0, 2, 4])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     usage = model.export(f"{folder}/sensor.h")
        >>> "sensor_predict" in usage
        True
        """
        return export.write(
            self._whole_model(), Path(path), format, prefix, always_float, interval, integer
        )

"""The result of `explain`."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._checks import OPTIONAL_COUNT, check
from .._data.times import read_cell
from .._extras import needs_extra
from ._common import pair_frame

if TYPE_CHECKING:
    import pandas as pd

_MOST_CELLS = 2**28

# One row's pairs as `a * n_columns + b` with a < b, and each one's whole part in every output.
RowPairs = tuple[NDArray[np.int64], NDArray[np.float64]]


@dataclass(eq=False)
class Explanation:
    """Shapley values, as `explain` gives them. ``values.sum(axis=1) + base_values`` is the output.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
        What each column adds to each row's output. A classifier has the last axis.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_classes)
        The background's mean output, repeated for each row.
    data : ndarray of shape (n_samples, n_features)
        The rows' cells, with text as it was typed, and times as Python objects.
    feature_names : list
        The columns' names.
    output : {"probability", "log-odds", "prediction", "log-prediction"}
        The scale. The softmax of the log-odds is `predict_proba`; with two classes, the second
        class has all of the log-odds and the first has none. A Poisson regressor's values
        add up to the logarithm of its prediction.
    classes : ndarray or None
        A classifier's classes.
    bounds : tuple of two floats or arrays, or None
        A regressor's range of training targets. The values add up to the prediction before it
        is clipped to this range. Rows past the training dates have a wider one, and if there are
        any, both bounds are of shape (n_samples,).
    """

    values: NDArray[np.float64]
    base_values: NDArray[np.float64]
    data: NDArray[Any]
    feature_names: list[Any]
    output: str
    classes: NDArray[Any] | None
    _pairs: list[RowPairs] | None = field(repr=False)
    bounds: tuple[Any, Any] | None = None
    _orders: dict[int, list[Any]] = field(default_factory=dict, repr=False)  # of categories

    def _row_pairs(
        self, row: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
        if self._pairs is None:
            raise ValueError("This explanation has no pairs. Call explain with pairs=True.")
        keys, sums = self._pairs[row]
        a, b = np.divmod(keys, len(self.feature_names))
        return a, b, sums[:, 0] if self.classes is None else sums

    def interaction_values(self, row: int) -> NDArray[np.float64]:
        """Give one row's Shapley interaction values as a matrix, laid out as shap does.

        Parameters
        ----------
        row : int
            The row's position.

        Returns
        -------
        ndarray of shape (n_features, n_features) or (n_features, n_features, n_classes)
            Symmetric, with half of a pair's part on each side. The diagonal has what is left of
            each column's value, so each line sums to `values[row]`.
        """
        a, b, sums = self._row_pairs(row)
        own = self.values[row]
        if len(own) * own.size > _MOST_CELLS:
            raise ValueError(
                f"The matrix is past the limit of {_MOST_CELLS:,} cells. Use top_pairs."
            )
        out = np.zeros((len(own), *own.shape))
        out[a, b] = out[b, a] = sums / 2
        out[np.diag_indices(len(own))] = own - out.sum(axis=1)
        return out

    def top_pairs(self, row: int, *, top: int | None = 10, label: Any = None) -> pd.DataFrame:
        """List the pairs that move one row's output most.

        Parameters
        ----------
        row : int
            The row's position.
        top : int or None, default=10
            How many pairs to list; None for all that the trees join.
        label : object, default=None
            A classifier's class. None takes the second of two, or else the row's predicted class.

        Returns
        -------
        pandas.DataFrame
            Largest first: `feature_a`, `feature_b`, the row's cells `value_a` and `value_b`, and
            `interaction`, which is what the two add together beyond what each adds alone.
        """
        check({"top": OPTIONAL_COUNT}, {"top": top})
        a, b, sums = self._row_pairs(row)
        if self.classes is not None:
            sums = sums[:, self._place(row, label, self.classes.tolist())]
        order = np.argsort(-np.abs(sums), kind="stable")[:top]
        a, b, cells = a[order], b[order], self.data[row]
        columns = {"value_a": cells[a], "value_b": cells[b], "interaction": sums[order]}
        return pair_frame(self.feature_names, a, b, columns)

    def _place(self, row: int, label: Any, classes: list[Any]) -> int:
        if label is None:
            outputs = self.values[row].sum(axis=0) + self.base_values[row]
            return 1 if len(classes) == 2 else int(outputs.argmax())
        if label not in classes:
            raise ValueError(f"label must be one of {classes}; got {label!r}.")
        return classes.index(label)

    def to_shap(self) -> Any:
        """Give these values as a `shap.Explanation`, for shap's own plots.

        Returns
        -------
        shap.Explanation
            Of the shape of `values`, so take a classifier's class with ``[..., 1]``.
        """
        with needs_extra("shap"):
            import shap
        # shap places and colours points by `data`, and labels them by `display_data`.
        numbers, shown = np.empty(self.data.shape), self.data.copy()
        for column, cells in enumerate(self.data.T):
            if self.data.dtype != object or all(isinstance(cell, float) for cell in cells):
                numbers[:, column] = cells
            else:
                shown[:, column] = ["(missing)" if cell is None else str(cell) for cell in cells]
                numbers[:, column] = np.unique(shown[:, column], return_inverse=True)[1]
            if column in self._orders:
                ranks = {value: rank for rank, value in enumerate(self._orders[column])}
                numbers[:, column] = [ranks[cell] for cell in cells]
            elif any(isinstance(cell, datetime | timedelta) for cell in cells):
                numbers[:, column] = [np.nan if c is None else read_cell(c)[0] for c in cells]
        return shap.Explanation(
            self.values,
            self.base_values,
            numbers,
            display_data=shown if shown.dtype == object else None,
            feature_names=list(map(str, self.feature_names)),
            output_names=None if self.classes is None else list(map(str, self.classes)),
        )

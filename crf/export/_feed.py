"""Turn a table into the inputs of an exported forest."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import BaseCompositeForest
from ._inputs import MATRIX_INPUT, input_numbers, input_strings, needs_strings


def onnx_inputs(forest: BaseCompositeForest, X: Any) -> dict[str, NDArray[Any]]:
    """Read a table as `predict` does, and give it in the form that the forest's ONNX file takes.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier or CompositeRandomForestRegressor
        The fitted forest that `to_onnx` exported.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows.

    Returns
    -------
    dict of ndarray
        For ``onnxruntime.InferenceSession.run``, which then agrees with `predict`.
    """
    model, table = checked(forest)._fitted(), forest._read(X)
    layout = model.layout
    levels = {each.column: each.levels for each in model.encoding.categories}
    as_strings = layout.labels is not None or needs_strings(levels)
    cells = [table.column(column) for column in range(layout.n_columns)]
    for column in layout.text_columns if as_strings else ():
        cells[column] = np.full(table.shape[0], "", object)  # stays so if the forest ignores it
    for column, each in levels.items():
        values = input_strings(each) if as_strings else input_numbers(each)
        cells[column] = np.array(values, object if as_strings else float)[table.text[column].codes]
    calendars = {column: table.calendar(column) for column in layout.date_columns}
    if layout.labels is not None:
        return {
            str(label): np.column_stack([cells[at], *([calendars[at]] if at in calendars else [])])
            for at, label in enumerate(layout.labels)
        }
    matrix = np.column_stack([*cells, *calendars.values()])
    return {MATRIX_INPUT: np.frompyfunc(str, 1, 1)(matrix) if as_strings else matrix}


def checked(forest: Any) -> BaseCompositeForest:
    if not isinstance(forest, BaseCompositeForest):
        raise TypeError(
            f"The export takes a composite forest, not a {type(forest).__name__}. Of a pipeline "
            "pass the last step, and of a search its best_estimator_."
        )
    return forest

"""Read what users pass as `y`."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from .reading import is_missing

MAX_CLASSES = 10_000


def read_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The sorted classes of `y`, and each row's place among them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    name = f"y (column {y.name!r})" if getattr(y, "name", None) else "y"
    series = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(series, nw.DataFrame) and series.shape[1] == 1:
        y = series.to_numpy()
    elif isinstance(series, nw.Series):
        y = series.to_list()
    if isinstance(y, list | tuple):
        y = np.array(y, dtype=object)
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(labels)}; they must agree.")
    if labels.dtype.kind in "Of":
        bad = ~np.isfinite(labels) if labels.dtype.kind == "f" else list(map(is_missing, labels))
        if np.any(bad):
            raise ValueError(
                f"{name} has a missing label (NaN or None) or infinity in row {np.argmax(bad)}. "
                "Drop the rows that have no label."
            )
    if labels.dtype.kind == "O":
        is_text = {isinstance(label, str) for label in labels}
        if len(is_text) > 1:
            raise ValueError(f"{name} mixes text and numbers. Give all labels one type.")
        if is_text == {False}:
            labels = np.array(labels.tolist())
    classes, codes = np.unique(labels, return_inverse=True)
    # Each class thrice, or scikit-learn warns that nearly all labels differ.
    kind = type_of_target(classes[np.arange(3 * len(classes)) // 3], input_name="y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. {name} must hold classes, not measurements.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. If it is a "
            "regression target, bin it or use a regressor."
        )
    return classes, codes.astype(np.int32)

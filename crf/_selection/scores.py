"""Score each column from a forest's pooled pair importances."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.stats import median_abs_deviation

from .._model.model import Model

# The forest that ranks. The pooled importances take no evidence from smaller nodes, and the
# depth ends the long chains of large nodes that sparse columns make.
SHALLOW = {"min_samples_split": 1 / 64, "max_depth": 12, "smoothing": 0.0, "max_node_samples": 256}


def column_scores(model: Model) -> NDArray[np.float64]:
    """The larger of two robust z values: of a column alone, and of what its best pair adds.

    A pair adds its importance less that of its better column.
    """
    alone = model.slot_importances()
    in_a_pair = np.full(len(alone), -np.inf)
    for ids, values in model.importances.chunks("pooled"):
        left, right = model.space.slots(ids)
        added = values - np.maximum(alone[left], alone[right])
        np.maximum.at(in_a_pair, left, added)
        np.maximum.at(in_a_pair, right, added)
    by_slot = np.maximum(_robust_z(alone), _robust_z(in_a_pair))
    scores = np.full(model.layout.n_columns, by_slot.min())  # an empty column may have no slot
    scores[model.encoding.order] = by_slot
    return scores


def _robust_z(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return (values - np.median(values)) / (median_abs_deviation(values, scale="normal") + 1e-9)

"""Predict each training row from the trees that did not see it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._model.model import Model
from .growth import Sample, tree_seeds
from .tuning import Tuning


def out_of_bag_outputs(model: Model, sample: Sample, tuning: Tuning) -> NDArray[np.float64]:
    """Each row's probabilities or number; NaN if every tree saw it.

    A tree from an earlier fit takes part only if that fit had the same rows and bootstrap.
    Otherwise nothing is known of which rows it saw.
    """
    plan, n_rows = tuning.plan, len(sample.y)
    sums, counts = np.zeros((n_rows, model.n_outputs)), np.zeros((n_rows, 1))
    for number in np.flatnonzero(model.forest.bags == plan.bag).tolist():
        seed = tree_seeds(plan.seed, number)[0]
        rows = np.flatnonzero(plan.bootstrap.row_weights(sample.y, sample.weights, seed) == 0)
        tree, leaves = model.forest.tree(number)
        leaves.add(tree, sample.matrix, sums, rows.astype(np.int32))
        counts[rows] += 1
    sums /= np.where(counts, counts, np.nan)
    if model.smoothing:
        model.smoothing.finish(sums, tuning.unseen_effects)
    return model.link(sums)

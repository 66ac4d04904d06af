"""Predict each training row from the trees that did not see it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._model.forest import Forest
from .growth import Sample, TreePlan, tree_seeds


def out_of_bag_sums(
    forest: Forest, sample: Sample, plan: TreePlan, n_outputs: int
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Each row's summed leaf values, and the number of trees behind them.

    A tree from an earlier fit takes part only if that fit had the same rows and bootstrap.
    Otherwise nothing is known of which rows it saw.
    """
    matrix, y, weights = sample
    sums, counts = np.zeros((len(y), n_outputs)), np.zeros(len(y), np.intp)
    for number in np.flatnonzero(forest.bags == plan.bag).tolist():
        drawn = plan.bootstrap.row_weights(y, weights, tree_seeds(plan.seed, number)[0])
        rows = np.flatnonzero(drawn == 0).astype(np.int32)
        tree, leaves = forest.tree(number)
        leaves.add(tree, matrix, sums, rows)
        counts[rows] += 1
    return sums, counts

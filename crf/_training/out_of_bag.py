"""Predict each training row from the trees that did not see it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._model.model import Model
from .._model.trends import add_trends
from .additive import MainEffects
from .growth import TreePlan, tree_seeds
from .rows import TrainingSet


def out_of_bag_outputs(
    model: Model, data: TrainingSet, plan: TreePlan, effects: MainEffects | None
) -> NDArray[np.float64]:
    """Each row's probabilities or number; NaN if every tree saw it.

    The additive part comes from the fold of `effects` that left the row out. A tree from an
    earlier fit takes part only if that had the same rows and bootstrap. Otherwise nothing is
    known of which rows it saw.
    """
    y, n_rows = data.target.values, len(data.target)
    sums, counts = np.zeros((n_rows, model.n_outputs)), np.zeros((n_rows, 1))
    for number in np.flatnonzero(model.forest.bags == plan.bag).tolist():
        seed = tree_seeds(plan.seed, number)[0]
        weights = plan.bootstrap.row_weights(y, data.tree_weights, data.copies, seed)
        rows = np.flatnonzero(weights == 0).astype(np.int32)
        tree, leaves = model.forest.tree(number)
        leaves.add(tree, data.matrix, sums, rows)
        counts[rows] += 1
    sums /= np.where(counts, counts, np.nan)
    scores = None
    if effects and model.additive:  # that saw no row outside the sample of `effects`
        scores = model.additive.scores(data.encoding.categories, data.table, data.matrix)
        scores[effects.rows] = effects.fit.effects().T
        if model.stacking and len(model.stacking.class_factors):
            scores[effects.rows] *= model.stacking.class_factors
    if model.stacking:
        model.stacking.finish(sums, scores)
    add_trends(model.trends, data.table, sums)
    return model.link(sums, data.table)

"""Check a model that was loaded, since compiled code trusts its indices."""

from __future__ import annotations

import numpy as np

from .._core.scorer import KERNEL_LANES
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.tally import DRAWS, HEAVIEST_TREE, Tally
from .._main_effects.effects import MainEffects
from .model import Model
from .soundness import are_starts, is_array, require, within


def check_model(model: Model) -> None:
    forest, n_outputs = model.forest, model.n_outputs
    _check_encoding(model.encoding, model.space, model.layout.n_columns)
    forest.trees.check(len(model.encoding.owners))
    forest.leaves.check(forest.trees.n_leaves, n_outputs, model.scale == "probability")
    require(forest.weights.shape == forest.bags.shape == (len(forest),), "tree weights")
    require(forest.alone.shape == (len(forest.gains), 2), "columns' evidence")
    _check_tally(forest.tally)
    if model.smoothing:
        require(len(model.smoothing.bias) == n_outputs, "bias")
        require(len(model.smoothing.priors) == (0 if model.target_scale else n_outputs), "priors")
    if model.main_effects:
        _check_main_effects(model.main_effects, model.encoding, n_outputs if n_outputs > 2 else 1)


def _check_main_effects(effects: MainEffects, encoding: Encoding, n_fitted: int) -> None:
    terms, n_curves = effects.terms, len(effects.terms.columns)
    require(within(terms.columns, len(encoding.owners)), "curves")
    require(len(terms) == n_curves + len(encoding.categories), "terms")
    require(are_starts(terms.starts, len(effects.values), 1), "terms")
    require(not n_curves or are_starts(terms.starts[: n_curves + 1], len(terms.knots), 2), "knots")
    require(effects.values.shape[1] == len(effects.intercepts) == n_fitted, "main effects")


def _check_encoding(encoding: Encoding, space: PairSpace, n_columns: int) -> None:
    n_slots = space.right_start + space.n_right
    require(within(encoding.order, n_columns), "columns")
    require(len(encoding.order) == len(space.places) == n_slots, "number of columns")
    require(encoding.scales.shape == (n_slots, 3) and np.isfinite(encoding.scales).all(), "scales")
    require(within(encoding.gap_slots, n_slots), "columns with missing values")
    for each in encoding.categories:
        require(each.values.shape == (len(each.levels) + 1, len(each.gains)), "categories")


def _check_tally(tally: Tally) -> None:
    n_pairs = tally.n_pairs
    require(tally.paper.shape == tally.pooled.shape in ((0, 3), (n_pairs, 3)), "sums")
    for draws, values, weight in tally.logs:
        require(is_array(draws, DRAWS, 1) and is_array(values, np.float32, 1), "log")
        require(
            within(draws["first"], n_pairs) and within(draws["length"], KERNEL_LANES + 1), "log"
        )
        require(len(values) == np.sum(draws["length"] * (1 + (draws["share"] != 0))), "log")
        # Larger numbers would overflow the fixed-point sums.
        require(np.all((draws["share"] >= 0) & (draws["share"] <= 1)), "log")
        require(np.all(np.abs(values) < 1000) and 1 <= weight <= HEAVIEST_TREE, "log")

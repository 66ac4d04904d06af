"""The default rule: an input loses connections only as far as it fails to beat chance.

1. A forest grows on the inputs and on shuffled copies of some, which show what chance gives.
   An input's z is the distance of its importances above theirs, in their standard deviations.
2. The cut c is the highest at which the inputs with z >= c predict held-out rows about as
   well as all do, with the others held at their medians or in a new fit without them. If there
   is none, or it drops little, nothing is masked.
3. An input keeps all of its connections at z >= c, one at z <= c / 6, and between the two a share
   that grows with the square of z.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import is_regressor
from sklearn.linear_model import RidgeCV

_SHUFFLED = (32, 64)  # copies, at least and at most. More give a steadier z, and a slower forest.
_BLOCK = 2000  # inputs to a forest. Its pairs are their square, and pairs across blocks are missed.
_CUTS = (12, 6, 3, 1)  # the first that passes is taken; higher ones gain more among noise
# A learnt input that is faint now may yet become useful, but only through its connections.
_CUTS_IF_LEARNT = (3, 1)
_TOLERANCE = 0.02  # of the held-out loss. More gains among noise, and risks inputs of subtle use.
# On few rows, a rise of one standard error counts as none, up to this share of what the forest
# explains. More masks small tables oftener, and may take most of a faint signal.
_MOST_AT_RISK = 0.1
_LEAST_DROPPED = 0.2  # of the connections. A smaller mask gains nothing, and only disturbs the run.
_FOOT = 1 / 6  # of the cut. Below it an input keeps one connection; a higher one spares less.
_PENALTIES = np.logspace(-3, 2, 6)  # of the ridge, on inputs of length 1
_CHECK_TREES = 20  # more judge the cuts more steadily, and cost time for each
_ENOUGH_ROWS = 600  # to hold out; the same trade
_FEWEST_ROWS = 60  # fewer cannot show that an input is useless

Values = NDArray[np.float64]


def above_chance(forest: Any, inputs: NDArray[Any], y: NDArray[Any]) -> Values:
    """Each input's z. A constant input has 0."""
    rng, z = np.random.default_rng(forest.random_state), np.zeros(inputs.shape[1])
    varying = np.flatnonzero(inputs.min(axis=0) < inputs.max(axis=0))
    for start in range(0, len(varying), _BLOCK):
        block = varying[start : start + _BLOCK]
        copied = np.resize(rng.permutation(block), np.clip(len(block), *_SHUFFLED))
        table = np.hstack([inputs[:, block], rng.permuted(inputs[:, copied], axis=0)])
        pairs = forest.fit(table, y).pooled_pair_importances_
        usual = pairs.sum(axis=1) / (len(pairs) - 1)
        # A mean over all partners would hide an input that matters only with one of them.
        joint = (pairs - np.maximum(usual, usual[:, None])).max(axis=1)
        in_pairs = np.maximum(_z_scores(usual, len(block)), _z_scores(joint, len(block)))
        # Pairs give every copy of a cause full marks. The winning splits share the credit out.
        z[block] = (in_pairs + _z_scores(forest.feature_importances_, len(block))) / 2
    return z


def _z_scores(values: Values, n_real: int) -> Values:
    real, chance = values[:n_real], values[n_real:]
    return (real - chance.mean()) / (chance.std() + 1e-9)


def kept_shares(
    forest: Any, inputs: NDArray[Any], y: NDArray[Any], z: Values, are_learnt: bool = False
) -> Values:
    """The share of its connections that each input keeps."""
    # A constant input brings no noise, and a unit that is silent now may yet learn.
    varies = inputs.min(axis=0) < inputs.max(axis=0)
    shares_at: dict[int, Values] = {}
    for cut in _CUTS_IF_LEARNT if are_learnt else _CUTS:
        way_up = np.clip((z / cut - _FOOT) / (1 - _FOOT), 0, 1)
        shares = np.where(varies, way_up**2, 1)
        # A cut that keeps the same inputs as a higher one would get the same verdict.
        is_new = not any(np.array_equal(z >= cut, z >= higher) for higher in shares_at)
        if is_new and cut <= z.max() and 1 - shares.mean() >= _LEAST_DROPPED:
            shares_at[cut] = shares
    if not shares_at or len(y) < _FEWEST_ROWS or not np.ptp(y):
        return np.ones(len(z))

    checker = type(forest)(_CHECK_TREES, random_state=forest.random_state, n_jobs=forest.n_jobs)
    weak = [z < cut for cut in shares_at]
    with_all, *with_blanks = _held_out_losses(checker, inputs, y, weak)
    explained = _as_columns(checker, y).var(axis=0).sum() - with_all.mean()

    def is_as_good(losses: Values) -> bool:
        rises = losses - with_all
        by_chance = min(rises.std() / np.sqrt(len(rises)), _MOST_AT_RISK * explained)
        return rises.mean() <= max(_TOLERANCE * with_all.mean(), by_chance)

    for (cut, shares), blanked in zip(shares_at.items(), with_blanks, strict=True):
        if is_as_good(blanked):  # this needs no new fit, which can be worse by luck alone
            return shares
        if is_as_good(_held_out_losses(checker, inputs[:, z >= cut], y, [])[0]):
            return shares
    return np.ones(len(z))


def _held_out_losses(
    forest: Any, inputs: NDArray[Any], y: NDArray[Any], to_blank: list[NDArray[np.bool_]]
) -> list[Values]:
    """Each row's squared error or Brier score, in as many of three folds as hold enough rows.

    The first are a forest's or, if that does better, a ridge regression's. A network can add up
    many faint inputs, such as the indicators of rare categories, of which a forest makes little.
    The others are the forest's, with each set of inputs `to_blank` held at its medians.
    """
    folds = np.random.default_rng(forest.random_state).permutation(len(y)) % 3
    truth, standard = _as_columns(forest, y), _standard(inputs)
    guesses = np.zeros((2 + len(to_blank), *truth.shape))
    n_folds = min(math.ceil(3 * _ENOUGH_ROWS / len(y)), 3)
    for fold in range(n_folds):
        new, seen = np.flatnonzero(folds == fold), folds != fold
        ridge = RidgeCV(_PENALTIES).fit(standard[seen], truth[seen])
        guesses[0, new] = ridge.predict(standard[new]).reshape(len(new), -1)
        forest.fit(inputs[seen], y[seen])
        shown = [inputs[new]]
        if to_blank:
            medians = np.sort(inputs[seen], axis=0)[seen.sum() // 2]
            shown += [np.where(are_blank, medians, shown[0]) for are_blank in to_blank]
        for at, table in enumerate(shown, 1):
            if is_regressor(forest):
                guesses[at, new, 0] = forest.predict(table)
            else:
                guesses[at, new[:, None], forest.classes_] = forest.predict_proba(table)
    losses = np.sum((guesses - truth) ** 2, axis=2)[:, folds < n_folds]
    return [min(losses[:2], key=np.mean), *losses[2:]]


def _as_columns(forest: Any, y: NDArray[Any]) -> Values:
    """The number, or an indicator of each class. Classes are numbered from 0."""
    return y[:, None].astype(np.float64) if is_regressor(forest) else np.eye(y.max() + 1)[y]


def connection_scores(
    shares: Values, inputs: NDArray[Any], outputs: NDArray[Any], kept: NDArray[np.bool_] | bool
) -> Values:
    """log(connections that the input keeps / the output's rank): 0 or more for those to keep.

    Connections that are `kept` now rank first, since one that moves must learn again from zero.
    Then come the outputs most correlated with the input, which spares a trained network.
    """
    correlations = np.abs(_standard(inputs).T @ _standard(outputs))
    closeness = np.where(kept, 2 + correlations, correlations)
    ranks = rankdata(-closeness, "ordinal", axis=1)
    return np.log(np.maximum(shares * outputs.shape[1], 1)[:, None] / ranks)


def cut_at_the_mean(scores: Values) -> Values:
    """Rescale each side of 0 so that the mean is 0, which is where Eq. 14 cuts at kappa 0.

    So the rule is importances like any other, and a larger kappa keeps the next best connections.
    """
    if scores.min() >= 0:
        return np.zeros(scores.shape)
    scores = scores - scores[scores < 0].max() / 2  # so that rounding cannot put one on the cut
    above, below = np.maximum(scores, 0), np.minimum(scores, 0)
    return above / above.mean() - below / below.mean()


def _standard(values: NDArray[Any]) -> Values:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-300)

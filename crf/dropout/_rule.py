"""The default rule: an input loses connections only as far as it fails to beat chance.

1. A forest grows on the inputs and on shuffled copies of some, which show what chance gives.
   An input's z is the distance of its importances above theirs, in their standard deviations.
2. The cut c is the highest at which a forest on the inputs with z >= c predicts held-out rows
   about as well as one on all. If there is none, or it drops little, nothing is masked.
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

_SHUFFLED = (32, 64)  # copies, at least and at most. More give a steadier z, and a slower forest.
_BLOCK = 2000  # inputs to a forest. Its pairs are their square, and pairs across blocks are missed.
_CUTS = (12, 6, 3, 1)  # the first that passes is taken; higher ones gain more among noise
_TOLERANCE = 0.02  # of the held-out loss. More gains among noise, and risks inputs of subtle use.
# On few rows, a rise of one standard error counts as none, up to this share of what the forest
# explains. More masks small tables oftener, and may take most of a faint signal.
_MOST_AT_RISK = 0.1
_LEAST_DROPPED = 0.2  # of the connections. A smaller mask gains nothing, and only disturbs the run.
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


def kept_shares(forest: Any, inputs: NDArray[Any], y: NDArray[Any], z: Values) -> Values:
    """The share of its connections that each input keeps."""
    # A constant input brings no noise, and a unit that is silent now may yet learn.
    varies = inputs.min(axis=0) < inputs.max(axis=0)
    if np.all(z[varies] >= _CUTS[0]) or len(y) < _FEWEST_ROWS:
        return np.ones(len(z))
    checker = type(forest)(_CHECK_TREES, random_state=forest.random_state, n_jobs=forest.n_jobs)
    with_all = _held_out_losses(checker, inputs, y)
    of_a_constant = (
        np.var(y) if is_regressor(forest) else 1 - np.sum((np.bincount(y) / len(y)) ** 2)
    )
    for cut in (each for each in _CUTS if each <= z.max()):
        rises = _held_out_losses(checker, inputs[:, z >= cut], y) - with_all
        by_chance = rises.std() / np.sqrt(len(rises))
        by_chance = min(by_chance, _MOST_AT_RISK * (of_a_constant - with_all.mean()))
        if rises.mean() <= max(_TOLERANCE * with_all.mean(), by_chance):
            shares = np.where(varies, np.clip((6 * z / cut - 1) / 5, 0, 1) ** 2, 1)
            if shares.mean() <= 1 - _LEAST_DROPPED:
                return shares
            break
    return np.ones(len(z))


def _held_out_losses(forest: Any, inputs: NDArray[Any], y: NDArray[Any]) -> Values:
    """Each row's squared error or Brier score, in as many of three folds as hold enough rows.

    The log loss would hear mostly the few rows of which a small forest is wrongly sure.
    """
    folds = np.random.default_rng(forest.random_state).permutation(len(y)) % 3
    losses = []
    for fold in range(min(math.ceil(3 * _ENOUGH_ROWS / len(y)), 3)):
        held_out = folds == fold
        forest.fit(inputs[~held_out], y[~held_out])
        if is_regressor(forest):
            losses.append((forest.predict(inputs[held_out]) - y[held_out]) ** 2)
        else:
            is_own = y[held_out, None] == forest.classes_
            losses.append(np.sum((forest.predict_proba(inputs[held_out]) - is_own) ** 2, axis=1))
    return np.concatenate(losses)


def connection_scores(
    shares: Values, inputs: NDArray[Any], outputs: NDArray[Any], kept: NDArray[np.bool_] | bool
) -> Values:
    """log(connections that the input keeps / the output's rank): 0 or more for those to keep.

    Connections that are `kept` now rank first, since one that moves must learn again from zero.
    Then come the outputs most correlated with the input, which spares a trained network.
    """
    closeness = np.abs(_standard(inputs).T @ _standard(outputs)) + 2 * kept
    ranks = rankdata(-closeness, "ordinal", axis=1)
    return np.log(np.maximum(shares * outputs.shape[1], 1)[:, None] / ranks)


def cut_at_the_mean(scores: Values) -> Values:
    """Rescale each side of 0 so that the mean is 0, which is where Eq. 14 cuts at kappa 0."""
    if scores.min() >= 0:
        return np.zeros(scores.shape)
    scores = scores - scores[scores < 0].max() / 2  # so that rounding cannot put one on the cut
    above, below = np.maximum(scores, 0), np.minimum(scores, 0)
    return above / above.mean() - below / below.mean()


def _standard(values: NDArray[Any]) -> Values:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-300)

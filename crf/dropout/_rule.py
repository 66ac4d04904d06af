"""The default rule: the inputs that `crf.PairSelector` would keep, as scores of connections."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from .._selection.search import Selection

Values = NDArray[np.float64]


def whole_inputs(selection: Selection, inputs: NDArray[Any], n_outputs: int) -> Values:
    """Scores by rank whose mean, where Eq. 14 cuts at kappa 0, parts the kept inputs from the rest.

    So a larger kappa keeps the next best inputs.
    """
    # A constant input brings no noise, and a unit that is silent now may yet learn.
    scores = np.where(np.ptp(inputs, axis=0), selection.n_kept - 0.5 - selection.ranks, 1)
    if scores.min() > 0:
        return np.zeros((len(scores), n_outputs))
    above, below = np.maximum(scores, 0), np.minimum(scores, 0)
    return np.outer(above / above.mean() - below / below.mean(), np.ones(n_outputs))


def shared_connections(
    scores: Values, inputs: NDArray[Any], outputs: NDArray[Any], kept: Any
) -> Values:
    """log(the input's share / the output's rank), so that any cut keeps connections in proportion.

    Connections that are `kept` now rank first, since one that moves must learn again from zero.
    Then come the outputs most correlated with the input, which spares a trained network.
    """
    # By the score itself, one strong input would leave too few connections for all the others.
    shares = np.sqrt(np.maximum(scores, 1))
    closeness = 2 * kept + np.abs(_standard(inputs).T @ _standard(outputs))
    return np.log(shares[:, None] / rankdata(-closeness, "ordinal", axis=1))


def _standard(values: NDArray[Any]) -> Values:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-300)

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from crf._data.targets import Target
from crf._training.stacking import USUAL_WEIGHTS, StackingRegression

from ..helpers import coin


def test_the_weights_are_those_of_a_plain_search(rng):
    signal = rng.normal(size=3000)
    y, features = coin(rng, 2 * signal), np.zeros((4, 3, 1, 3000), np.float32)
    features[0, 1:, 0] = signal + rng.normal(size=(2, 3000))
    features[0, 0], features[1], features[3] = features[0, 1:].mean(0), rng.normal(size=3000), 1

    def objective(at):
        scores = np.einsum("f,fsn->sn", at, features[:, :, 0])
        whole, *halves = np.logaddexp(0, np.where(y, -scores, scores)).sum(axis=1)
        return whole * (whole / np.mean(halves)) ** 0.9 + np.sum((at - USUAL_WEIGHTS) ** 2)

    best = minimize(objective, USUAL_WEIGHTS, bounds=[(0, None)] * 2 + [(None, None)] * 2)
    regression = StackingRegression(
        features, np.zeros(1, "f4"), Target.of_classes(y, 2), np.ones(3000, "f4")
    )
    loss, weights = regression.fit()
    assert_allclose(loss, best.fun, atol=0.3)
    assert_allclose(weights, best.x, atol=0.04)

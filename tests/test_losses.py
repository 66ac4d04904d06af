import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from crf._losses import Binomial, Loss, Multinomial, Poisson


@pytest.mark.parametrize("loss", [Loss(), Poisson(), Binomial(2), Multinomial(3)], ids=repr)
def test_derivatives_are_those_of_the_loss(rng, loss):
    y, scores = rng.integers(loss.n_classes or 5, size=6), rng.normal(size=(loss.n_scores, 6))

    def at(flat):
        return flat.reshape(scores.shape)

    slopes = approx_fprime(scores.ravel(), lambda flat: loss.losses(y, at(flat)).sum())
    second = approx_fprime(scores.ravel(), lambda flat: loss.derivatives(y, at(flat))[0].ravel())
    assert_allclose(loss.derivatives(y, scores), [at(slopes), at(np.diag(second))], atol=1e-5)
    start = loss.baseline(y, np.ones(6))[:, None] + np.zeros(6)
    assert_allclose(loss.derivatives(y, start)[0].sum(axis=1), 0, atol=1e-9)

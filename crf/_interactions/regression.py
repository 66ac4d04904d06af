"""A generalised linear model, fitted by Newton's method, and the noise about it.

Each step solves (X'WX + ridge) step = X'r, as in iteratively reweighted least squares (McCullagh
and Nelder, 1989). Here X is the design, r the residuals and W their Hessians. A linear model has no
ridge, and needs one step.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from .._losses import Loss
from .._warnings import warn
from .design import Design, Matrix, whiten

# The standard deviation of a coefficient under a link. It keeps a pure level's finite.
PRIOR = 3.0
STEPS = 100  # far from its end, a step under a link moves a score by about 1
CLOSE_ENOUGH = 1e-3  # in deviance
# A floor under each row's square, in the target's variances and times the rows. The offsets'
# rounding is a pattern, which enough rows would otherwise find in an exact sum.
_ROUNDING = 1e-12
_OVERDISPERSED = 0.01  # the p-value of Pearson's statistic


@dataclass
class Contrast:
    """One score to fit: a number's mean, a count's logarithm, or one class against others."""

    loss: Loss
    y: Matrix
    offsets: Matrix
    weights: Matrix  # from sampling
    frequency: Matrix  # 0 for a row that takes no part
    groups: NDArray[np.intp] | None

    def without_columns(self, exposure: Matrix) -> Contrast:
        """With the best constant, and any exposure, as its offsets."""
        sizes = self.weights * self.frequency
        return replace(self, offsets=self.loss.link(sizes @ self.y / (sizes @ exposure) * exposure))

    @cached_property
    def is_simple_sample(self) -> bool:
        return self.groups is None and not np.ptp(self.weights)


class Regression:
    """Starts from the contrast's offsets. `priors` are the coefficients' standard deviations.

    `errors` are y less its fitted mean, and `residuals` are those times the rows' weights. `basis`
    holds combinations of the design's columns for which X'WX + ridge is an identity, so that
    `basis @ basis.T` is its inverse.
    """

    def __init__(
        self,
        contrast: Contrast,
        design: Design,
        priors: Matrix | float = PRIOR,
        start: Matrix | None = None,
        warns: bool = True,
    ) -> None:
        self.contrast, self.design, loss = contrast, design, contrast.loss
        self.ridge = np.zeros(design.width)
        if not loss.is_linear:
            self.ridge += 1 / np.square(priors)
        self.coefficients, self.scores = np.zeros(design.width), contrast.offsets
        if start is not None:
            self.coefficients, self.scores = start, contrast.offsets + design.times(start)
        self.sizes = contrast.weights * contrast.frequency
        self.deviance = self._deviance(self.coefficients, self.scores)
        for n_steps in range(STEPS):
            gradients, variances = loss.derivatives(contrast.y, self.scores[None])
            self.errors, self.variances = -gradients[0], variances[0]
            self.residuals, self.hessians = self.sizes * self.errors, self.sizes * self.variances
            if n_steps == 0 or not loss.is_linear:  # a linear model's Hessian never changes
                gram = design.cross(design, [self.hessians])[0] + np.diag(self.ridge)
                self.basis = whiten(gram, gram.diagonal())
            slopes = design.sums(self.residuals) - self.ridge * self.coefficients
            self.slack = self.basis.T @ slopes  # what the last step would still gain, as a vector
            if (n_steps and self.slack @ self.slack < CLOSE_ENOUGH) or not self._step():
                break
        else:
            if warns:
                warn(f"A regression has not converged in {STEPS} steps. Its results may be wrong.")

    def _deviance(self, coefficients: Matrix, scores: Matrix) -> float:
        losses = self.contrast.loss.losses(self.contrast.y, scores[None])
        return float(2 * self.sizes @ losses + self.ridge @ coefficients**2)

    def _step(self) -> bool:
        """Take the Newton step, halved until the deviance falls; False if it never does."""
        step = self.basis @ self.slack
        moves = self.design.times(step)
        for part in 0.5 ** np.arange(30):
            tried = self.coefficients + part * step, self.scores + part * moves
            if (deviance := self._deviance(*tried)) < self.deviance:
                (self.coefficients, self.scores), self.deviance = tried, deviance
                return True
        return False

    @property
    def unpenalised_deviance(self) -> float:
        return float(self.deviance - self.ridge @ self.coefficients**2)

    @cached_property
    def n_rows(self) -> float:
        return float(self.contrast.frequency.sum())

    @cached_property
    def df(self) -> float:
        """The rows less the coefficients, of which a ridge takes part."""
        return self.n_rows - self.basis.shape[1] + float(self.ridge @ np.sum(self.basis**2, axis=1))

    @cached_property
    def squares(self) -> Matrix:
        if self.contrast.loss.is_linear:
            return self.errors**2 + _ROUNDING * self.n_rows
        return self.errors**2

    @cached_property
    def pearson(self) -> float:
        """Pearson's statistic, which for a number is the residual sum of squares."""
        return float(self.sizes @ (self.squares / self.variances))

    @cached_property
    def has_own_variance(self) -> bool:
        """Whether the model does not say how the rows' variances differ."""
        loss = self.contrast.loss
        if loss.is_linear or not loss.has_dispersion:
            return loss.is_linear
        return bool(chdtrc(max(self.df, 1), self.pearson) < _OVERDISPERSED)

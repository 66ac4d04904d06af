"""The effect of one column at each level of another, adjusted for all other columns.

Each of the two is a *side*: a few basis functions, and the combinations of them that are asked
about. The model has the null model's design for the other columns, and every product of a function
of one side with a function of the other. So an effect at a level is a product of two combinations.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .adjusted import variances_of
from .design import Design, Matrix, whiten
from .ordinal import gains_by_the_cuts, regress
from .regression import PRIOR, Contrast

_FLAT_PRIOR = 100.0  # moves no estimate, but keeps that of a pure cell finite
_FROM_THE_PRIOR = 0.01  # of an estimate's variance. With more, the rows would let it run off.
_UNKNOWABLE = 1e-4  # an effect that the design misses by more is confounded with another


@dataclass
class Side:
    basis: Design
    asked: Matrix  # (labels, basis functions)
    labels: list[Any]
    cells: NDArray[np.intp]  # each row's level; 0 for a number

    @classmethod
    def of_levels(cls, codes: NDArray[np.intp], labels: list[Any]) -> Side:
        return cls(Design.of_codes(codes), np.eye(len(labels)), labels, codes)

    @classmethod
    def of_line(cls, values: Matrix, at: Matrix, labels: list[Any]) -> Side:
        """A straight line, which is asked about at some values."""
        centre, spread = values.mean(), np.abs(values - values.mean()).mean() or 1.0
        cells = np.zeros(len(values), np.intp)
        basis = Design.join([Design.of_codes(cells, x) for x in (1, (values - centre) / spread)])
        return cls(
            basis, np.column_stack([np.ones(len(at)), (at - centre) / spread]), labels, cells
        )


def estimate(contrast: Contrast, main: Design, a: Side, b: Side) -> Matrix:
    """The estimates, their standard errors and the degrees of freedom; NaN where rows cannot tell.

    Each is (2, levels of b, effects of a): the effects, and their differences from b's first level.
    """
    index = a.basis.index[:, :, None] * b.basis.width + b.basis.index[:, None]
    value = a.basis.value[:, :, None] * b.basis.value[:, None]
    width, shape = a.basis.width * b.basis.width, (len(index), -1)
    design = Design.join([main, Design(index.reshape(shape), value.reshape(shape), width)])
    fit = regress(contrast, design, np.repeat([PRIOR, _FLAT_PRIOR], [main.width, width]))
    asked = np.einsum("ei,dlj->dleij", a.asked, [b.asked, b.asked - b.asked[0]]).reshape(-1, width)
    asked = np.hstack([np.zeros((len(asked), main.width)), asked])

    influence = asked @ fit.basis @ fit.basis.T
    cells = np.unique(a.cells * b.basis.width + b.cells, return_inverse=True)[1]
    variances, df = variances_of(fit, cells, influence)
    values = asked @ (fit.coefficients + fit.basis @ fit.slack)

    gram = design.cross(design, [fit.sizes])[0]
    spanned = whiten(gram, gram.diagonal())
    missed = np.abs(asked @ spanned @ spanned.T @ gram - asked).max(axis=1)
    from_the_prior = (
        influence[:, -width:] ** 2 @ fit.ridge[-width:] * gains_by_the_cuts(fit, influence)
    )
    is_known = missed < _UNKNOWABLE * np.abs(asked).max(axis=1)
    is_known &= from_the_prior <= _FROM_THE_PRIOR * np.sum(influence * asked, axis=1)
    of_effects, of_differences = is_known.reshape(2, -1)
    of_differences &= of_effects  # two effects may run off together
    found = np.broadcast_arrays(values, np.sqrt(np.maximum(variances, 0)), df)
    return np.where(is_known, found, np.nan).reshape(3, 2, len(b.labels), -1)


def against_the_first(side: Side, labels: list[Any]) -> Side:
    return replace(side, asked=side.asked[1:] - side.asked[0], labels=labels)

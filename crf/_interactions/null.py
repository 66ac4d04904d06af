"""The null model, which has no interactions, and whose residuals every test reads.

    link(mean of y) = offset + f_1(x_1) + ... + f_k(x_k)

The offset is a shrunk additive fit of all columns (`offsets.py`), which is cheap but leaves some
of each effect behind. So the strongest columns are fitted again on top of it, as a generalised
linear model with no shrinkage to speak of. A score test is valid only at such a maximum.

Several classes become binary contrasts, each class against the later ones. These are the
continuation ratios (Agresti, 2013), whose likelihoods are independent. Ordered classes have one
score instead, and no offsets (`ordinal.py`).
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._data.study import Study
from .._losses import Binomial
from .clustering import Clustering
from .columns import Columns
from .design import Design
from .factors import Factors, main_design
from .offsets import fit_offsets
from .ordinal import in_order, regress
from .patterns import Patterns
from .regression import Contrast, Regression
from .series import find_runs

# Beside a number. With more, the splines overfit labels, and pure noise raises over 5% of alarms.
_ROWS_PER_LABEL = 0.4


def fit_nulls(study: Study) -> list[Null]:
    """The null model and then, if the rows are a series, the same with runs as its clusters."""
    null = Null(study)
    if study.groups is not None:
        return [null]
    is_new = np.append(True, np.diff(null.places) != 0)  # equal rows side by side count once
    errors = np.array([fit.errors * (fit.sizes > 0) for fit in null.fits])
    times = {*study.table.clocks, *study.table.parts}
    runs = find_runs(null.study, null.places[is_new], errors, null.columns.scores, times)
    if runs is None:
        return [null]
    in_runs = replace(study, groups=runs[np.cumsum(is_new) - 1])
    return [null, Null(in_runs, int(np.bincount(runs).max()))]


class Null:
    """`scores` are the offsets, and `design` has the strongest columns' main effects.

    Its `study` has equal rows once, with their frequency. `places` has the given rows' in it.
    """

    def __init__(self, given: Study, run_length: int = 1) -> None:
        study, self.places = given.in_own_order()
        self.study, self.columns, self.run_length = study, Columns.of(study.table), run_length
        target, sizes = study.target, study.weights * study.frequency * study.exposure
        sizes *= study.frequency.sum() / sizes.sum()
        fitter = fit_offsets(self.columns, study, sizes.astype(np.float32))
        self.scores, self.strengths, self._effect = fitter.scores, fitter.strengths(), fitter.effect
        self.proxies = fitter.proxies
        # The effective rows are those of a number that would tell as much. They limit the splines.
        self.n_rows = self.informative_rows = effective_rows = study.frequency.sum()
        if target.n_classes:
            doubt = np.average(1 - np.sum(self.chances**2, axis=0), weights=sizes)
            priors = target.priors(sizes)
            self.informative_rows = self.n_rows * min(doubt / (1 - priors @ priors), 1)
            effective_rows *= (
                2 * doubt / (1 if study.is_ordinal else target.n_classes - 1) * _ROWS_PER_LABEL
            )
        elif not target.loss.is_linear:
            effective_rows = min(effective_rows, 4 * study.frequency @ study.values)
        by_column, self.clustering = np.full(len(self.strengths), effective_rows), None
        if study.groups is not None:
            residuals = target.loss.derivatives(target.values, self.scores)[0] * sizes
            self.clustering = Clustering.of(study.groups, residuals, self.columns.bins.codes)
            by_column /= self.clustering.design_effect(np.arange(len(by_column)))
        self.factors, self._effective_rows = Factors(study, self.columns), by_column
        self.design, self.in_design, _ = main_design(self.factors, self.strengths, by_column)

    def without(self, a: int, b: int) -> tuple[Design, list[Contrast]]:
        """The design of all other columns and of b's curve, and each class against the first.

        Copies of the two are left out, and so is a part of a's date that has the same cycle. The
        columns for which the design has no room are the offsets.
        """
        study, sources = self.study, self.study.table.sources
        originals = np.arange(len(sources))
        copies = self.columns.copies(originals.astype(np.int32))
        originals[list(copies)] = list(copies.values())
        is_other = ~np.isin(originals, originals[[a, b]])
        for part in np.flatnonzero(sources == sources[a]).tolist():
            is_other[part] &= study.table.cycle(part) != study.table.cycle(a)
        strengths = np.where(is_other, self.strengths, -1)
        strengths[b] = -1 if self.factors[b].scores is None else np.inf
        design, _, used = main_design(self.factors, strengths, self._effective_rows)
        rest = np.zeros(self.scores.shape)
        for column in set(np.flatnonzero(strengths > 0).tolist()) - used:
            rest += self._effect(column)
        if study.is_ordinal:
            return design, [self.fits[0].contrast]
        if study.scale:
            own = self.number_contrast()
            return design, [
                replace(own, offsets=own.without_columns(study.exposure).offsets + rest[0])
            ]
        labels, rest = (
            np.arange(study.target.n_classes),
            np.vstack([0 * rest[:1], rest])[-study.target.n_classes :],
        )
        contrasts = (self.class_contrast(label, labels == 0) for label in labels[1:])
        return design, [
            replace(each, offsets=own - rest[0])
            for each, own in zip(contrasts, rest[1:], strict=True)
        ]

    def patterns(self, a: int, b: int) -> Patterns:
        """Those in which a pair is tested for interaction."""
        a, b = sorted((a, b))
        left_out = self.columns.left_out(a) | self.columns.left_out(b)
        is_complete = {a, b} <= self.in_design and not left_out.any()
        sides = self.factors[a], self.factors[b]
        return Patterns.of(*sides, self.study.frequency, left_out, is_complete)

    @cached_property
    def chances(self) -> NDArray[np.float64]:
        """Of shape (classes, rows), from the offsets."""
        means = self.study.target.loss.means(self.scores)
        return np.vstack([1 - means, means]) if len(means) == 1 else means

    def class_contrast(self, label: int, others: NDArray[np.bool_]) -> Contrast:
        """One class against some others."""
        study, y = self.study, self.study.target.values
        odds = (self.chances[label] + 1e-12) / (self.chances[others].sum(axis=0) + 1e-12)
        frequency = study.frequency * ((y == label) | others[y])
        own = (y == label).astype(np.float64)
        return Contrast(Binomial(2), own, np.log(odds), study.weights, frequency, study.groups)

    def number_contrast(self) -> Contrast:
        study, scale = self.study, self.study.scale
        assert scale is not None
        y, offsets = scale.standard(study.values), self.scores[0]
        if not scale.loss.is_linear:
            y, offsets = study.values, offsets + scale.loss.link(scale.spread * study.exposure)
        return Contrast(scale.loss, y, offsets, study.weights, study.frequency, study.groups)

    @cached_property
    def fits(self) -> list[Regression]:
        """Each class against the later ones: these are uncorrelated, so their tests add."""
        labels = np.arange(self.study.target.n_classes)
        if self.study.is_ordinal:  # one score serves all classes
            all_rows = self.class_contrast(0, labels > 0)
            return [regress(in_order(all_rows, self.study.observed), self.design)]
        contrasts = [self.class_contrast(label, labels > label) for label in labels[:-1]]
        return [Regression(each, self.design) for each in contrasts or [self.number_contrast()]]

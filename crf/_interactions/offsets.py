"""The null model's offsets: a shrunk additive fit, which is cheap for any number of columns.

It is the forest's own backfitting (`_additive/backfit.py`), on all rows. A wide table gets only
the columns that forward selection on the residuals calls for.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from .._additive.backfit import FoldedFit, backfit, dispersion
from .._core.cells import LEFT_OUT
from .._core.curves import N_STEPS
from .._data.study import Study
from .._data.targets import Target
from .._losses import Floats
from .columns import Columns

_SWEEPS = 28  # correlated columns are slow to share out their effects
_MOST_WORK = 2e9  # rows x terms x outputs x sweeps
_FEWEST_SWEEPS = 8
_ROWS_PER_COLUMN = 20  # with fewer, only columns that the residuals call for are fitted
_ALWAYS_FITTED = 30  # columns
_ROUNDS = 3  # each finds the causes that stronger ones hid, and costs a fit
_CLEAR_CAUSE = 1e-4  # the p-value of a column's own effect
_MOST_CAUSES = 50  # with gaps, for which proxies are sought; each costs two passes over the table
_CLEAR_PROXY = 1e-3  # the p-value of a column's tie to such a cause
# The p-value, over all columns, of a stand-in within the gaps. Lower lets false pairs through on
# small tables, and higher sets more incomplete rows aside, which costs power.
_SOME_PROXY = 0.05


def fit_offsets(columns: Columns, study: Study, weights: NDArray[np.float32]) -> Fitter:
    """It also readies `columns`: text gets scores, and the missing cells of causes are left out."""
    fitter = Fitter(columns, study, weights)
    chosen, strengths = _choose_columns(fitter), fitter.strengths()
    causes = [column for column in columns.missing if chosen[column] and fitter.is_cause(column)]
    for column in np.flatnonzero(columns.is_text).tolist():
        columns.score_text(column, fitter.effect(column)[-1])
    # Where a cause is missing, the columns that go with it may stand in for it.
    for column in sorted(causes, key=lambda at: -strengths[at])[:_MOST_CAUSES]:
        gaps = columns.missing[column]
        if fitter.ties(fitter.residuals(), _SOME_PROXY / len(strengths), gaps).max() > 1e-9:
            own = np.vstack([fitter.effect(column), columns.scores[column], gaps]).T
            fitter.proxies[column] = fitter.ties(own, _CLEAR_PROXY) > 1e-9
    for column in causes:
        columns.leave_out_missing(column)
    return fitter


def _choose_columns(fitter: Fitter) -> NDArray[np.bool_]:
    """Fit all columns or, if they are too many for the rows, those that the residuals call for."""
    n_columns = len(fitter.columns.is_text)
    room = max(len(fitter.target) // _ROWS_PER_COLUMN, _ALWAYS_FITTED)
    chosen = np.full(n_columns, n_columns <= room)
    fitter.fit(chosen)
    if chosen.all():
        return chosen
    for _ in range(_ROUNDS):
        surplus = fitter.ties(fitter.residuals(), min(0.05, 2 / n_columns)) * ~chosen
        wished = np.argsort(-surplus)[: min(room - chosen.sum(), np.count_nonzero(surplus > 0))]
        if not len(wished):
            break
        chosen[wished] = True
        fitter.fit(chosen)
    return chosen


class Fitter:
    def __init__(self, columns: Columns, study: Study, weights: NDArray[np.float32]) -> None:
        self.columns, self.study, self.target, self.weights = columns, study, study.target, weights
        self.effects: FoldedFit | None = None
        self.kept = np.zeros(0, np.intp)
        self.scores = np.zeros(0)
        # For each cause that others stand in for where it is missing: whether each column may.
        self.proxies: dict[int, NDArray[np.bool_]] = {}

    def fit(self, chosen: NDArray[np.bool_]) -> None:
        """Fit the chosen columns' terms."""
        columns, target = self.columns, self.target
        self.kept = np.flatnonzero(chosen[columns.sources])
        terms, codes = columns.terms.take(self.kept), columns.codes
        if len(self.kept) < len(codes):
            codes = codes[self.kept]
        sweeps = int(
            np.clip(_MOST_WORK / (codes.size * target.n_outputs + 1), _FEWEST_SWEEPS, _SWEEPS)
        )
        no_folds = np.full(len(target), -1, np.int32)
        self.effects = backfit(
            terms, codes, target, self.weights, no_folds, sweeps, self._dispersion
        )
        self.starts = terms.starts
        self.scores = self.effects.scores[:, :, 0].astype(np.float64) + self.effects.start[:, None]

    def _dispersion(self, target: Target, gradients: Floats, hessians: Floats) -> float:
        """A row's copies are independent, and its cluster is not, however large."""
        apart = gradients / np.sqrt(self.study.frequency, dtype=np.float32)
        ratio = dispersion(target, apart, hessians)
        if self.study.groups is None:
            return ratio
        sums = np.bincount(self.study.groups, gradients)
        return max(ratio, float(sums @ sums / (hessians.sum() + 1e-9)))

    def strengths(self) -> NDArray[np.float64]:
        out = np.zeros(len(self.columns.is_text))
        for column in np.unique(self.columns.sources[self.kept]).tolist():
            out[column] = self.effect(column).var(axis=1).sum() + 1e-30
        return out

    def effect(self, column: int) -> NDArray[np.float64]:
        """Of shape (fitted outputs, rows): what the column's values add, whether or not missing."""
        assert self.effects is not None
        values, own = (
            self.effects.values[:, :, 0].T,
            np.flatnonzero(self.columns.sources[self.kept] == column),
        )
        if not len(own):
            return np.zeros((values.shape[1], len(self.target)))
        values = values[slice(*self.starts[own[0] : own[0] + 2])]
        places = self.columns.codes[self.kept[own[0]]] / (
            1 if self.columns.is_text[column] else N_STEPS
        )
        return np.array([np.interp(places, np.arange(len(values)), each) for each in values.T])

    def is_cause(self, column: int) -> bool:
        """Whether the column's effect is clear, by a Wald test on the rows that have it."""
        known, target = ~self.columns.missing[column], self.target
        gradients, hessians = target.loss.derivatives(target.values, self.scores)
        if target.loss.has_dispersion:
            hessians = hessians / (np.mean(gradients**2 / hessians) + 1e-12)
        effect = self.effect(column)[:, known]
        spread = (effect - effect.mean(axis=1, keepdims=True)) ** 2
        return bool(np.sum(spread * hessians[:, known]) > chdtri(len(effect), _CLEAR_CAUSE))

    def residuals(self) -> Floats:
        """Of shape (rows, scores), but for one of several classes, since theirs add up to 0."""
        gradients = self.target.loss.derivatives(self.target.values, self.scores)[0]
        return (gradients * self.weights)[len(gradients) > 1 :].T

    def ties(self, values: Floats, level: float, rows: Any = slice(None)) -> NDArray[np.float64]:
        """How far some values' line in each column, or pattern over its bins, passes chance."""
        scores, codes = self.columns.scores[:, rows], self.columns.bins.codes[:, rows]
        residuals = np.linalg.qr(values[rows] - values[rows].mean(axis=0))[0].astype(np.float32)
        lines = np.sum((scores @ residuals) ** 2, axis=1) / (scores.var(axis=1) + 1e-9)
        patterns, df = np.zeros(len(lines)), np.full(len(lines), -1)
        for each in range(LEFT_OUT + 1):
            members = codes == each
            sizes = np.count_nonzero(members, axis=1)
            sums = np.einsum("ij,jk->ik", members, residuals)
            patterns += np.sum(sums**2, axis=1) * len(residuals) / np.maximum(sizes, 1)
            df += sizes > 0
        n_outputs = residuals.shape[1]
        bars = chdtri(np.maximum(df, 1) * n_outputs, level)
        # A text column's bins show little of its many levels, so it is always asked for.
        return np.maximum(lines - chdtri(n_outputs, level), patterns - bars).clip(
            self.columns.is_text * 1e-9
        )

"""The null model's offsets: a shrunk additive fit, which is cheap for any number of columns.

It is the forest's own backfitting (`_additive/backfit.py`), on all rows. A wide table gets only
the columns that forward selection on the residuals calls for.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from .._additive.backfit import FoldedFit, backfit, dispersion
from .._additive.terms import Terms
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
_MOST_PROXIES = 20  # more guess better, until they overfit
_MOST_GUESSED = 50  # columns
_GUESS_KNOTS = 5  # enough to bend a guess that is only roughly linear


def fit_offsets(
    columns: Columns, study: Study, weights: NDArray[np.float32]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The scores, of shape (scores, rows), and the size of each column's effect.

    It also readies `columns`: text gets scores, and the missing cells of causes are left out.
    """
    fitter = _Fitter(columns, study, weights)
    chosen = _choose_columns(fitter)
    # Where a cause is missing, the columns that go with it stand in for it. That would look like
    # an interaction, so those rows get a guess at its effect and are left out of its own pairs.
    causes = [column for column in columns.missing if chosen[column] and fitter.is_cause(column)]
    guesses = [_guess(columns, column, fitter.effect(column)) for column in causes[:_MOST_GUESSED]]
    if guesses:
        fitter.fit(chosen, [*np.concatenate(guesses)])
    for column in causes:
        columns.leave_out_missing(column)
    for column in np.flatnonzero(columns.is_text).tolist():
        columns.score_text(column, fitter.effect(column)[-1])
    return fitter.scores, fitter.strengths()


def _choose_columns(fitter: _Fitter) -> NDArray[np.bool_]:
    """Fit all columns or, if they are too many for the rows, those that the residuals call for."""
    n_columns = len(fitter.columns.is_text)
    room = max(len(fitter.target) // _ROWS_PER_COLUMN, _ALWAYS_FITTED)
    chosen = np.full(n_columns, n_columns <= room)
    fitter.fit(chosen)
    if chosen.all():
        return chosen
    for _ in range(_ROUNDS):
        surplus = fitter.call_for_columns(min(0.05, 2 / n_columns)) * ~chosen
        wished = np.argsort(-surplus)[: min(room - chosen.sum(), np.count_nonzero(surplus > 0))]
        if not len(wished):
            break
        chosen[wished] = True
        fitter.fit(chosen)
    return chosen


class _Fitter:
    def __init__(self, columns: Columns, study: Study, weights: NDArray[np.float32]) -> None:
        self.columns, self.study, self.target, self.weights = columns, study, study.target, weights
        self.effects: FoldedFit | None = None
        self.kept = np.zeros(0, np.intp)
        self.n_guesses = 0
        self.scores = np.zeros(0)

    def fit(
        self, chosen: NDArray[np.bool_], guesses: list[NDArray[np.uint16]] | None = None
    ) -> None:
        """Fit some `guesses`, which are evenly knotted, and the chosen columns' terms."""
        columns, target = self.columns, self.target
        self.kept, self.n_guesses = np.flatnonzero(chosen[columns.sources]), len(guesses or [])
        terms, codes = columns.terms.take(self.kept), columns.codes
        if guesses or len(self.kept) < len(codes):
            codes = np.vstack([*(guesses or []), codes[self.kept]])
            ahead = np.arange(self.n_guesses * _GUESS_KNOTS)
            terms = Terms(
                np.append(np.zeros(self.n_guesses, np.int32), terms.features),
                np.append((ahead % _GUESS_KNOTS).astype(np.float32), terms.knots),
                np.append(ahead[::_GUESS_KNOTS], len(ahead) + terms.starts),
            )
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
        term = self.n_guesses + own[0]
        values = values[slice(*self.starts[term : term + 2])]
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

    def call_for_columns(self, level: float) -> NDArray[np.float64]:
        """How far the residuals' line, or their pattern over each column's bins, passes chance."""
        columns, target = self.columns, self.target
        gradients = target.loss.derivatives(target.values, self.scores)[0]
        residuals = (gradients * self.weights)[len(gradients) > 1 :].T  # the classes' add up to 0
        residuals = np.linalg.qr(residuals - residuals.mean(axis=0))[0].astype(np.float32)
        lines = np.sum((columns.scores @ residuals) ** 2, axis=1)
        patterns, df = np.zeros(len(lines)), np.full(len(lines), -1)
        for each in range(LEFT_OUT + 1):
            members = columns.bins.codes == each
            sizes = np.count_nonzero(members, axis=1)
            sums = np.einsum("ij,jk->ik", members, residuals)
            patterns += np.sum(sums**2, axis=1) * len(residuals) / np.maximum(sizes, 1)
            df += sizes > 0
        n_outputs = residuals.shape[1]
        bars = chdtri(np.maximum(df, 1) * n_outputs, level)
        # A text column's bins show little of its many levels, so it is always asked for.
        return np.maximum(lines - chdtri(n_outputs, level), patterns - bars).clip(
            columns.is_text * 1e-9
        )


def _guess(columns: Columns, column: int, effects: NDArray[np.float64]) -> NDArray[np.uint16]:
    """Codes of a guess at a column's effects where it is missing. Elsewhere they are level."""
    missing = columns.missing[column]
    known = np.flatnonzero(~missing)[:: -(-len(missing) // 20_000)]
    own = np.vstack([effects, columns.scores[column]])[:, known]
    own = (own - own.mean(axis=1, keepdims=True)) / (own.std(axis=1, keepdims=True) + 1e-30)
    likeness = np.abs(columns.scores[:, known] @ own.T).max(axis=1) + 1e9 * columns.is_text
    likeness[column] = -1
    proxies = np.argsort(-likeness)[: min(_MOST_PROXIES, len(likeness) - 1)]

    def design(rows: NDArray[np.intp]) -> NDArray[np.float32]:
        bins = columns.bins.codes[np.ix_(proxies, rows)]
        scores = columns.scores[np.ix_(proxies, rows)]
        return np.vstack([np.ones(len(rows)), scores, scores**2, *(bins == k for k in (1, 2, 3))]).T

    seen = design(known)
    ridge = np.eye(seen.shape[1]) * 10
    guesses = design(np.flatnonzero(missing)) @ np.linalg.solve(
        seen.T @ seen + ridge, seen.T @ own[:-1].T
    )
    middle = (_GUESS_KNOTS - 1) * N_STEPS // 2
    codes = np.full((len(effects), len(missing)), middle, np.uint16)
    guesses = (guesses - guesses.mean(axis=0)) / (3 * guesses.std(axis=0) + 1e-30)
    codes[:, missing] = np.round(middle * (1 + np.clip(guesses.T, -1, 1)))
    return codes

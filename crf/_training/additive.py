"""Fit the part of a model that lies beside its trees: the main effects and the pair tables."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._main_effects import tables
from .._main_effects.effects import MainEffects, PairTable
from .._main_effects.fit import FoldedFit, backfit, is_affordable, make_monotonic
from .._main_effects.terms import Terms
from .pilot import FEWEST_ROWS
from .problem import Problem


@dataclass
class Additive:
    """The terms of a table, its rows' codes and, once they are fitted, the main effects."""

    problem: Problem
    terms: Terms
    codes: NDArray[np.uint16]
    fit: FoldedFit | None = None

    @classmethod
    def of(cls, problem: Problem) -> Additive:
        terms = Terms.learn(problem.encoding, problem.sample.matrix)
        return cls(
            problem, terms, terms.codes(problem.encoding, problem.table, problem.sample.matrix)
        )

    @staticmethod
    def can_fit(problem: Problem) -> bool:
        target = problem.target
        return len(target) >= FEWEST_ROWS and is_affordable(len(problem.encoding.order), target)

    def fit_main_effects(self, signs: NDArray[np.int8]) -> None:
        problem, terms = self.problem, self.terms
        if not len(terms):
            return
        # A constrained category has only the curve of its order.
        silent = np.flatnonzero(self._constrained(signs)[len(terms.columns) :]) + len(terms.columns)
        self.codes[silent] = 0
        self.fit = backfit(terms, self.codes, problem.target, problem.weights, problem.folds)
        for term in silent:
            values = self.fit.values[:, terms.starts[term] : terms.starts[term + 1]]
            values[:] = values[:, :1].copy()
        if len(signs):
            make_monotonic(self.fit, terms, self.codes, signs[terms.columns])

    def model(
        self, with_tables: bool, signs: NDArray[np.int8], screened: list[PairTable]
    ) -> MainEffects | None:
        """The fitted model. Its tables are added to the folds' scores too."""
        if self.fit is None:
            return None
        found = (
            self._fit_tables(self.fit, signs, screened)
            if with_tables and tables.is_worthwhile(self.problem.target, bool(screened))
            else []
        )
        return MainEffects(self.terms, self.fit.mean_values(), self.fit.intercepts, found)

    def _constrained(self, signs: NDArray[np.int8]) -> NDArray[np.bool_]:
        encoding = self.problem.encoding
        return np.isin(self.terms.owners(encoding), encoding.owners[np.flatnonzero(signs)])

    def _fit_tables(
        self, fit: FoldedFit, signs: NDArray[np.int8], screened: list[PairTable]
    ) -> list[PairTable]:
        problem, terms, encoding = self.problem, self.terms, self.problem.encoding
        usable = ~self._constrained(signs)
        usable[: len(terms.columns)] &= ~np.isin(terms.columns, encoding.order_views())
        # Among too many terms, the likeliest are the screen's, and those with large main effects.
        strengths = np.add.reduceat(
            np.square(fit.values).sum(axis=(0, 2)), terms.starts[:-1]
        ) / np.diff(terms.starts)
        likeliest = [term for each in screened for term in each.terms]
        likeliest += np.argsort(-strengths, kind="stable").tolist()
        chosen = np.array(list(dict.fromkeys(likeliest)))
        chosen = np.sort(chosen[usable[chosen]][: tables.MOST_TERMS])

        edges, bins = {}, np.empty((len(chosen), len(problem.target)), np.uint8)
        for at, term in enumerate(chosen.tolist()):
            values = terms.values(term, encoding.categories, problem.table, problem.sample.matrix)
            edges[term] = tables.bin_edges(values, term >= len(terms.columns))
            bins[at] = np.searchsorted(edges[term], values)
        left, right = (np.isin(terms.owners(encoding)[chosen], problem.sides[at]) for at in (0, -1))
        allowed = np.outer(left, right) | np.outer(right, left) | np.eye(len(chosen), dtype=bool)
        pairs = np.argwhere(np.triu(allowed)).astype(np.int32, order="C")
        return tables.fit_tables(fit, problem.target, problem.weights, edges, bins, pairs)

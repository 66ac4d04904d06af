"""Screen many pairs, a block at a time, and keep the strongest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._parallel import Progress, count_threads, run_in_threads
from .scores import Positions, Scores
from .screen import Screen

SIGNIFICANT = 0.05
_BLOCK_COLUMNS = 128
_BLOCK_CELLS = 2**25  # columns times rows, for tables of very many rows
# Scores are counted in these steps for the false discovery rate, so no list of all is needed.
_STEPS_PER_SCORE = 1000
_N_STEPS = 40 * _STEPS_PER_SCORE


@dataclass
class PairBatch:
    """Some left columns against some right ones. A pair that both sides hold counts once."""

    left: Positions
    right: Positions
    in_both: NDArray[np.bool_]  # by column

    def __len__(self) -> int:
        """Its pairs."""
        return sum(int(wanted.sum()) for _, wanted in self.blocks(len(self.right) or 1))

    def blocks(self, width: int) -> Iterator[tuple[Positions, NDArray[np.bool_]]]:
        for start in range(0, len(self.right), width):
            right = self.right[start : start + width]
            repeats = self.in_both[self.left, None] & self.in_both[right]
            wanted = (self.left[:, None] < right) | ~repeats
            if wanted.any():
                yield right, wanted


def batches_of_groups(
    left: Positions, right: Positions, n_columns: int, n_rows: int
) -> list[PairBatch]:
    in_both = np.zeros(n_columns, bool)
    in_both[np.intersect1d(left, right)] = True
    step = _width(n_rows)
    return [PairBatch(left[at : at + step], right, in_both) for at in range(0, len(left), step)]


def batches_of_pairs(pairs: list[tuple[int, int]], n_columns: int) -> list[PairBatch]:
    partners: dict[int, list[int]] = {}
    for a, b in pairs:
        partners.setdefault(a, []).append(b)
    nowhere = np.zeros(n_columns, bool)
    return [
        PairBatch(np.array([a], np.int32), np.array(b, np.int32), nowhere)
        for a, b in partners.items()
    ]


def _width(n_rows: int) -> int:
    return int(np.clip(_BLOCK_CELLS // n_rows, 8, _BLOCK_COLUMNS))


def pair_keys(a: NDArray[np.integer], b: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


@dataclass
class Findings:
    """The pairs that were kept, strongest first, and a histogram of the scores of all."""

    kept: Scores
    counts: NDArray[np.int64]
    explained_by: list[Any] = field(default_factory=list)  # of the first pairs: columns, or a scale

    @property
    def n_tests(self) -> int:
        return int(self.counts.sum())

    def revise(self, results: NDArray[np.float64]) -> None:
        """Give the first pairs these scores and effects, and their new places."""
        kept, first = self.kept, slice(len(results))
        np.subtract.at(self.counts, _steps(kept.scores[first]), 1)
        kept.scores[first], kept.effects[first] = results.T
        np.add.at(self.counts, _steps(kept.scores[first]), 1)
        # Only the pairs down to the weakest of them can move.
        n_moved = max(len(results), np.sum(kept.scores >= results[:, 0].min(initial=np.inf)))
        order = np.argsort(-kept.scores[:n_moved], kind="stable")
        for values in vars(kept).values():
            values[:n_moved] = values[order]

    def keep(self, top: int | None, always: NDArray[np.int64] | None) -> None:
        if top and top < len(self.kept):
            asked = np.isin(pair_keys(self.kept.a, self.kept.b), [] if always is None else always)
            self.kept = self.kept.take(asked | (np.arange(len(asked)) < top))

    def columns(self, names: list[str | int]) -> dict[str, NDArray[Any]]:
        kept, scores = self.kept, self.kept.scores
        explained_by = np.empty(len(kept), object)
        for at, cause in enumerate(self.explained_by):
            is_pair = isinstance(cause, tuple)
            explained_by[at] = tuple(names[column] for column in cause) if is_pair else cause
        p_values = 10.0**-scores
        return {
            "score": scores,
            "p_value": p_values,
            # Bonferroni's bound, which holds however the tests depend on each other.
            "p_adjusted": np.minimum(p_values * self.n_tests, 1.0),
            "effect": self.kept.effects,
            "q_value": self._q_values(p_values),
            "explained_by": explained_by,
        }

    def _q_values(self, p_values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Benjamini and Hochberg's, with the weaker pairs' p-values rounded up by at most 0.2%."""
        steps = _steps(self.kept.scores)
        at_least = np.cumsum(self.counts[::-1])[::-1]
        edges = 10.0 ** (-np.arange(_N_STEPS) / _STEPS_PER_SCORE)
        rates = np.where(self.counts > 0, edges * self.n_tests / np.maximum(at_least, 1), 1)
        # Pairs in the last step are kept before any weaker one, so their places are their ranks.
        ranks = np.where(steps == _N_STEPS - 1, np.arange(1, len(steps) + 1), 1)
        own = np.minimum(np.minimum.accumulate(rates)[steps], p_values * self.n_tests / ranks)
        return np.minimum.accumulate(own[::-1])[::-1]


def _steps(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.minimum(scores * _STEPS_PER_SCORE, _N_STEPS - 1).astype(np.intp)


def scan(
    test: Screen,
    batches: list[PairBatch],
    top: int | None,
    n_jobs: int | None,
    progress: Progress | None = None,
    always: NDArray[np.int64] | None = None,
) -> Findings:
    """Test the batches' pairs. Keep the `top` strongest, and those whose keys are `always`."""

    def work(
        batch: PairBatch, cancelled: NDArray[np.uint8]
    ) -> tuple[Scores, Scores, NDArray[np.int64]]:
        prepared, counts = test.prepare(batch.left), np.zeros(_N_STEPS, np.int64)
        best: list[Scores] = []
        asked: list[Scores] = []
        least = floor
        for right, wanted in batch.blocks(_width(test.n_rows)):
            if cancelled[0]:
                break
            found = test.block(prepared, batch.left, right, wanted)
            counts += np.bincount(_steps(found.scores), minlength=_N_STEPS)
            if always is not None:
                asked.append(found.take(np.isin(pair_keys(found.a, found.b), always)))
            best.append(found.take(found.scores > least) if top else found)
            least = _trim(best, top, least)
        return Scores.join(best), Scores.join(asked), counts

    kept: list[Scores] = []
    listed: list[Scores] = []
    total, floor = np.zeros(_N_STEPS, np.int64), -1.0
    step = count_threads(n_jobs)
    for start in range(0, len(batches), step):
        for strongest, named, counted in run_in_threads(
            work, batches[start : start + step], n_jobs
        ):
            kept.append(strongest)
            listed.append(named)
            total += counted
        floor = _trim(kept, top, floor)
        if progress:
            progress.show(min((start + step) / len(batches), 1))

    found = Scores.join(kept).strongest(top)
    if always is not None:
        others = Scores.join(listed)
        others = others.take(~np.isin(pair_keys(others.a, others.b), pair_keys(found.a, found.b)))
        found = Scores.join([found, others]).strongest()
    return Findings(found, total)


def _trim(parts: list[Scores], top: int | None, least: float) -> float:
    """Cut `parts` down to the strongest once they are many. Gives the score that is then needed."""
    if not top or sum(map(len, parts)) < 2 * top:
        return least
    parts[:] = [Scores.join(parts).strongest(top)]
    return float(parts[0].scores[-1])

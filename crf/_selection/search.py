"""Choose how many columns to keep, by rows that had no part in ranking them.

1. In each of three folds, a forest on the other two ranks the columns.
2. The best half, quarter and so on predict that fold's rows, by two ridge regressions. A number
   of columns is a candidate if it beats all of them by a standard error, or more on few rows.
3. The candidate at the knee of the losses is taken, unless a forest does clearly worse with so few
   columns than with all. Then the best larger one is tried. With none left, all are kept.
4. The mean of the three folds' scores says which columns those are.

A column whose score is far above the others' is never dropped. A squared error would hardly miss
the one cause of a rare class, or a lesser cause of a skewed target.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.table import check_dense_size
from .rows import Ridges, Rows, Values
from .scores import SHALLOW, column_scores

_N_FOLDS = 3  # more rank on more of the rows, and cost a forest each
_FEWEST_ROWS = 30  # fewer cannot show that a column is useless
# The ridges learn from so many rows of a fold, and predict so many. A kernel's time is their cube.
_RIDGE_ROWS = 1500, 4000
_GIVE_UP = 1.1  # times the least loss so far. A lower bar would stop at a bump.
_NEAR = 1.05  # times the least loss. A higher bar keeps more faint columns, and more noise.
# Standard errors of a paired difference in loss. Lower bars gain a little among noise, and oftener
# drop faint columns. A drop by luck costs most on few rows, so under this many the bar rises.
_BETTER, _ENOUGH_ROWS = (1.0, 2.5), 1500
_CLEARLY_WORSE = 2.0  # the same, for the forest. A lower bar keeps more noise.
_OBVIOUS = 10.0  # a score. A lower bar keeps more columns that only repeat others.
_CHECKING_TREES = 20  # more judge more steadily, and cost time for each candidate


@dataclass
class Selection:
    """The losses are held-out squared errors, as shares of a constant's; None if not measured."""

    scores: Values
    ranks: NDArray[np.intp]  # 0 is the best, and constant columns come last
    n_kept: int
    reason: str
    loss_with_all: float | None = None
    loss_without_others: float | None = None  # with all kept, the least that fewer columns gave

    @property
    def verdict(self) -> dict[str, Any]:
        names = "reason", "loss_with_all", "loss_without_others"
        return {name: getattr(self, name) for name in names}


class _Fold:
    """A ranking from the `seen` rows, and the errors on the `new` ones with its best columns."""

    def __init__(self, seen: Rows, new: Rows, settings: dict[str, Any]) -> None:
        self.seen, self.new, model = seen, new, seen.fit_forest(settings)
        self.scores, rng = column_scores(model), np.random.default_rng(settings["random_state"])
        some, self.judged = (
            rows.take(np.sort(rng.permutation(len(rows))[:most]))
            for rows, most in zip((seen, new), _RIDGE_ROWS, strict=True)
        )
        self.ridges = Ridges(some, self.judged.table, model.encoding)

    def best(self, size: int) -> NDArray[np.intp]:
        size = max(size, int(np.sum(self.scores > _OBVIOUS)))
        return np.sort(np.argsort(-self.scores, kind="stable")[:size])

    def ridge_errors(self, size: int) -> Values:
        return self.judged.errors(self.ridges.predict(self.best(size)))

    def forest_errors(self, size: int, settings: dict[str, Any]) -> Values:
        seen, new = (rows.select(self.best(size)) for rows in (self.seen, self.new))
        return new.errors(seen.predict_by_forest(new.table, settings))


def select_columns(
    rows: Rows,
    seed: int,
    n_jobs: int | None,
    forest: Mapping[str, Any] = SHALLOW,
    only_ranks: bool = False,
    least_gain: float = 0.0,
) -> Selection:
    """`forest` sets the forests that rank. A drop must save `least_gain` of the loss."""
    varies, n_columns = rows.table.varies(), rows.table.shape[1]
    scores, rng = np.zeros(n_columns), np.random.default_rng(seed)
    places = rows.target.folds(_N_FOLDS, rng)
    if rows.n_distinct < _FEWEST_ROWS or not (varies.any() and np.ptp(rows.y) and np.ptp(places)):
        return Selection(scores, np.arange(n_columns), n_columns, "too few rows differ to judge")

    rows = rows.select(np.flatnonzero(varies))
    check_dense_size(rows.table.numbers[: sum(_RIDGE_ROWS)])
    folds = []
    for fold in np.unique(places):
        settings = dict(forest, random_state=int(rng.integers(2**31)), n_jobs=n_jobs)
        folds.append(_Fold(rows.take(places != fold), rows.take(places == fold), settings))
    scores[varies] = np.mean([fold.scores for fold in folds], axis=0)
    scores[~varies] = scores.min()
    ranks = np.argsort(np.lexsort((-scores, ~varies)))
    if only_ranks:
        return Selection(scores, ranks, n_columns, "the inputs share the connections by score")
    checking = {"n_estimators": _CHECKING_TREES, "random_state": seed, "n_jobs": n_jobs}
    size, reason, with_all, without = _choose_size(folds, int(varies.sum()), least_gain, checking)
    return Selection(
        scores, ranks, max(size, int(np.sum(scores > _OBVIOUS))), reason, with_all, without
    )


def _choose_size(
    folds: list[_Fold], n_all: int, least_gain: float, checking: dict[str, Any]
) -> tuple[int, str, float, float | None]:
    """The number of columns, the reason, and the losses with all and with fewer."""
    errors = _ridge_errors_by_size(folds, n_all)
    by_a_constant = sum(fold.judged.errors(fold.ridges.mean).sum() for fold in folds) + 1e-300
    losses = {size: float(each.sum() / by_a_constant) for size, each in errors.items()}
    fewer = _best_first(losses, n_all)
    # Rows of one group say less than so many others would.
    groups: Any = [fold.judged.target.groups for fold in folds]
    units = None if groups[0] is None else np.unique(np.concatenate(groups), return_inverse=True)[1]
    n_units = len(errors[n_all]) if units is None else units.max() + 1
    bar = np.clip(np.sqrt(_ENOUGH_ROWS / n_units), *_BETTER)
    candidates = [n for n in fewer if losses[n] < min(1, (1 - least_gain) * losses[n_all])]
    candidates = [n for n in candidates if _z(errors[n] - errors[n_all], units) < -bar]
    reason = "held-out rows were predicted no better with fewer, or not clearly"

    def by_forest(size: int) -> Values:
        return np.concatenate([fold.forest_errors(size, checking) for fold in folds])

    with_all = by_forest(n_all) if candidates else np.zeros(0)
    while candidates:
        size = candidates[0]
        if _z(by_forest(size) - with_all) <= _CLEARLY_WORSE:
            reason = "held-out rows were predicted better without the others"
            return size, reason, losses[n_all], losses[size]
        candidates = [each for each in candidates if each > size]
        reason = "a forest predicted held-out rows worse with fewer"
    return n_all, reason, losses[n_all], min(map(losses.__getitem__, fewer), default=None)


def _best_first(losses: dict[int, float], n_all: int) -> list[int]:
    """The smaller sizes, by their loss less a credit for each column that they keep.

    The credit is the mean harm of the columns that the least loss drops. Those that harm the ridges
    less are faintly useful, and a later model with more rows will gain from them. But in pure noise
    all columns harm alike, and the sizes would tie. So those near the least loss come first.
    """
    best = min(losses, key=losses.__getitem__)
    credit = (losses[n_all] - losses[best]) / max(n_all - best, 1)

    def order(size: int) -> tuple[bool, float]:
        return losses[size] > _NEAR * losses[best], losses[size] - credit * size

    return sorted(list(losses)[1:], key=order)


def _ridge_errors_by_size(folds: list[_Fold], size: int) -> dict[int, Values]:
    """The columns are halved each time. Finer steps cost time, and oftener drop some by luck."""
    errors: dict[int, Values] = {}
    while size not in errors:
        errors[size] = np.concatenate([fold.ridge_errors(size) for fold in folds])
        if errors[size].sum() > _GIVE_UP * min(each.sum() for each in errors.values()):
            break
        if all(len(fold.best(size)) > size for fold in folds):  # only obvious ones are left
            break
        size = (size + 1) // 2
    return errors


def _z(differences: Values, units: NDArray[np.intp] | None = None) -> float:
    """Their mean, in standard errors. Only different `units` are independent."""
    if units is not None:
        differences = np.bincount(units, differences).astype(np.float64)
    return float(differences.mean() / (differences.std() / np.sqrt(len(differences)) + 1e-300))

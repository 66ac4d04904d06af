"""The rows that a selection learns from, and the models that predict some from the others."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import rbf_kernel

from .._additive.backfit import N_FOLDS
from .._classifier import CompositeRandomForestClassifier
from .._data.equal_rows import find_copies
from .._data.outliers import clip_outlier
from .._data.table import Table, as_floats
from .._data.targets import Outcome, Target, TargetScale, read_groups
from .._data.weights import read_sample_weight
from .._encoding.matrix import Encoding
from .._model.model import Model
from .._regressor import CompositeRandomForestRegressor

_PENALTIES = np.logspace(-3, 2, 11)  # that the linear ridge chooses among, for each row
# The kernel's, beside a similarity of at most 1. With more, it does better on fewer columns even
# where they all help; with less, it is too erratic to judge.
_KERNEL_PENALTY = 0.3
_FARTHEST = 5.0  # standard deviations. A ridge would follow an outlier all the way.

Values = NDArray[np.float64]


@dataclass
class Rows:
    """The rows of positive weight. Copies of a row are a group, unless the user gave groups."""

    table: Table
    y: NDArray[Any]  # the numbers, or the classes' numbers
    target: Target
    weights: Values
    scale: TargetScale | None  # None for classes
    has_users_groups: bool

    @classmethod
    def read(
        cls, table: Table, y: Any, task: str, sample_weight: Any = None, groups: Any = None
    ) -> Rows:
        outcome, scale = Outcome(y, table.shape[0]), None
        weights = read_sample_weight(sample_weight, table.shape[0])
        if outcome.is_number(task):
            values: NDArray[Any] = clip_outlier(outcome.numbers(), weights)
            scale = TargetScale.of(values, weights)
            target = scale.target(values)
        else:
            classes, values = outcome.classes()
            target = Target.of_classes(values, len(classes))
        units = find_copies(table, values) if groups is None else read_groups(groups, len(values))
        target, weights = replace(target, groups=units), weights / weights.max()
        rows = cls(table, values, target, weights, scale, groups is not None)
        return rows if weights.all() else rows.take(weights > 0)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_distinct(self) -> int:
        """The rows, with the copies of one counted once."""
        groups = self.target.groups
        return len(self) if groups is None or self.has_users_groups else len(np.unique(groups))

    def take(self, rows: NDArray[Any]) -> Rows:
        by_row = self.table.take(rows), self.y[rows], self.target.take(rows), self.weights[rows]
        return Rows(*by_row, self.scale, self.has_users_groups)

    def select(self, columns: NDArray[np.intp]) -> Rows:
        return replace(self, table=self.table.select(columns))

    @property
    def truth(self) -> Values:
        """Of shape (rows, outputs): the number in standard units, or each class's indicator."""
        if self.scale:
            return self.target.values[:, None].astype(np.float64)
        return (self.y[:, None] == np.arange(self.target.n_classes)).astype(np.float64)

    def errors(self, predictions: Values) -> Values:
        """Each row's weighted squared error, which for classes is the Brier score."""
        return self.weights * np.sum((predictions - self.truth) ** 2, axis=1)

    def fit_forest(self, settings: dict[str, Any]) -> Model:
        groups = self.target.groups
        groups = groups if groups is not None and np.ptp(groups) else None
        if self.scale:
            forest: Any = CompositeRandomForestRegressor(clip_targets=False).set_params(**settings)
            return forest.fit(self.table, self.y, self.weights, groups=groups)._model
        labels = np.unique(self.y, return_inverse=True)[1]
        forest = CompositeRandomForestClassifier(**settings)
        return forest.fit(self.table, labels, self.weights, groups=groups)._model

    def predict_by_forest(self, new: Table, settings: dict[str, Any]) -> Values:
        """The `truth` of other rows."""
        model = self.fit_forest(settings)
        outputs = model.outputs(_coded(new, model.encoding), settings["n_jobs"])
        if self.scale:
            return self.scale.standard(outputs)
        chances = np.zeros((len(outputs), self.target.n_classes))
        chances[:, np.unique(self.y)] = outputs
        return chances


class Ridges:
    """The mean of a linear and a kernel ridge regression, on the forest's encoded features.

    Like most models but unlike a forest, they suffer from columns of noise. The linear one adds up
    many faint columns, and the kernel finds curves and pairs once few columns are left.
    """

    def __init__(self, seen: Rows, new: Table, encoding: Encoding) -> None:
        self.sources, self.weights = encoding.sources, seen.weights / seen.weights.mean()
        folds = seen.target.folds(N_FOLDS, np.random.default_rng(0))
        own = encoding.training_matrix(seen.table, seen.target, self.weights.astype("f4"), folds)
        own = as_floats(own[:, : len(self.sources)])
        centre, spread = own.mean(axis=0), own.std(axis=0) + 1e-6
        self.seen, self.new = (
            np.clip((each - centre) / spread, -_FARTHEST, _FARTHEST)
            for each in (own, encoding.matrix(_coded(new, encoding)))
        )
        self.mean = np.average(seen.truth, axis=0, weights=self.weights)
        self.deviations = (seen.truth - self.mean).astype(np.float32)

    def predict(self, columns: NDArray[np.intp]) -> Values:
        """The `truth` of the new rows, from these columns alone."""
        is_used = np.isin(self.sources, columns)
        seen, new = self.seen[:, is_used], self.new[:, is_used]
        linear = RidgeCV(_PENALTIES * len(seen)).fit(seen, self.deviations, self.weights)
        # The kernel's prediction is K(new, seen) (K(seen, seen) + penalty / weights)^-1 y. With
        # this width, two typical rows have a similarity of 1 / e, however many features there are.
        gamma = 0.5 / seen.shape[1]
        among_seen = rbf_kernel(seen, gamma=gamma)
        among_seen[np.diag_indices(len(seen))] += _KERNEL_PENALTY / self.weights.clip(1e-9)
        duals = cho_solve(cho_factor(among_seen.T, overwrite_a=True), self.deviations)
        by_kernel = rbf_kernel(new, seen, gamma=gamma) @ duals
        return self.mean + (linear.predict(new).reshape(by_kernel.shape) + by_kernel) / 2


def _coded(table: Table, encoding: Encoding) -> Table:
    """With its text in training's codes, so that new categories raise no warning."""
    text = {each.column: each.levels.coded(table.text[each.column]) for each in encoding.categories}
    return replace(table, text=text)

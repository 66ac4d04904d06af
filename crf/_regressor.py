"""The scikit-learn regressor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from ._base import BaseCompositeForest
from ._data.targets import Outcome, TargetScale, pull_in_wild
from ._data.weights import read_sample_weight
from ._training.trainer import train_model


class CompositeRandomForestRegressor(RegressorMixin, BaseCompositeForest):
    """A random forest for a numeric target that splits each node on a pair of features.

    At each node, the rows above the node's mean are one class and the rest another. So pairs are
    scored, and their importances summed, exactly as in `CompositeRandomForestClassifier`. The
    line is chosen by the fall in squared error, and leaves hold means.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    pairs : tuple of two lists, default=None
        None allows every pair of different columns. ``(left, right)`` allows only pairs of a
        left and a right column, given by name or position.
    max_pairs : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many pairs each node draws.
    split : {"line", "quadrant"}, default="line"
        Split by a line, or by the paper's rule.
    standardize : bool, default=True
        Make the result independent of each column's shift and positive scale.
    radius_prior : float, default=1.0
        Pseudo-rows that are added to the radius of each side of the mean.
    max_node_samples : int or None, default=128
        A node with more rows scores its candidates on about this many.
    interactions : "auto" or bool, default="auto"
        Screen all pairs for interaction, and offer the significant ones to line splits.
    smoothing : "auto" or float, default="auto"
        How far each leaf is shrunk towards the nodes above it, in rows. "auto" finds the amount
        on held-out training rows. 0 gives plain means, and turns off the next two.
    main_effects : bool, default=True
        Add a function of each column to the trees, as far as held-out rows call for it.
    skip_small_nodes : bool, default=True
        Do not split nodes so small that smoothing would erase the split.
    max_depth : int, default=None
        The greatest depth of a tree.
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The fewest distinct rows in a node that is split, and in a leaf; or their fractions.
    bootstrap : "auto" or bool, default="auto"
        Grow each tree on rows drawn with replacement. "auto" does so only for `oob_score`,
        `max_samples` or unequal sample weights.
    max_samples : int or float, default=None
        The size of the bootstrap: a count, or a fraction of the total weight.
    oob_score : bool or callable, default=False
        Score the out-of-bag predictions, by R squared or by ``oob_score(y_true, y_pred)``.
    categorical_features : "from_dtype", None or list, default="from_dtype"
        Which columns of numbers are categories. Text is always a category.
    warm_start : bool, default=False
        Keep the fitted trees, the encoding of the columns and the smoothing, and add trees.
    n_jobs : int, default=None
        The number of threads; -1 for all cores. It never changes the result.
    random_state : int or RandomState, default=None
        The seed.
    verbose : int or bool, default=0
        Show a progress bar.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns.
    n_outputs_ : int
        The number of targets, which is always 1.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if all are strings.
    oob_score_ : float
        The score on the rows that were out of bag at least once. Needs `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,)
        Out-of-bag predictions; NaN for a row that every tree saw. Needs `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = CompositeRandomForestRegressor(random_state=0).fit(X[:300], y[:300])
    >>> forest.score(X[300:], y[300:]) > 0.45
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        pairs: tuple[Any, Any] | None = None,
        max_pairs: str | float | None = "sqrt",
        split: str = "line",
        standardize: bool = True,
        radius_prior: float = 1.0,
        max_node_samples: int | None = 128,
        interactions: str | bool = "auto",
        smoothing: str | float = "auto",
        main_effects: bool = True,
        skip_small_nodes: bool = True,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        bootstrap: str | bool = "auto",
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.pairs = pairs
        self.max_pairs = max_pairs
        self.split = split
        self.standardize = standardize
        self.radius_prior = radius_prior
        self.max_node_samples = max_node_samples
        self.interactions = interactions
        self.smoothing = smoothing
        self.main_effects = main_effects
        self.skip_small_nodes = skip_small_nodes
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the forest. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their numbers. A few values that lie ten times as far from the median as all others
            are pulled in to the farthest of those.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights; with a bootstrap, the chances of being drawn. A row of weight 0
            is left out.

        Returns
        -------
        self : CompositeRandomForestRegressor
            The fitted estimator.
        """
        draft, settings, table, earlier = self._begin_fit(X)
        values = Outcome(y, table.shape[0]).numbers()
        weights = read_sample_weight(sample_weight, len(values))
        tamed = values.copy()
        tamed[weights > 0] = pull_in_wild(values[weights > 0])
        scale = (earlier and earlier.target_scale) or TargetScale.of(tamed, weights)
        model, unseen = train_model(settings, table, scale.target(tamed), weights, earlier, scale)

        for stale in "oob_score_", "oob_prediction_":
            draft.__dict__.pop(stale, None)
        if unseen is not None:
            draft._score_out_of_bag(unseen, values)
        return self._end_fit(draft, model)

    def _score_out_of_bag(self, outputs: NDArray[np.float64], values: NDArray[np.float64]) -> None:
        scored = self._rows_out_of_bag(outputs)
        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_prediction_ = outputs[:, 0]
        self.oob_score_ = score(values[scored], outputs[scored, 0]) if scored.any() else np.nan

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict each row's number.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._fitted().outputs(self._read(X), self.n_jobs)[:, 0]

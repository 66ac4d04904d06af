"""The scikit-learn regressor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from ._base import BaseCompositeForest
from ._data.outliers import clip_outlier
from ._data.reading import check_index
from ._data.table import Table
from ._data.targets import Outcome, TargetScale, read_groups, refuse_records
from ._data.weights import read_sample_weight
from ._training.pipeline import train_model
from ._training.settings import Settings


class CompositeRandomForestRegressor(RegressorMixin, BaseCompositeForest):
    """A random forest for a numeric target that splits each node on a pair of features.

    At each node, the rows above the node's mean are one class and the rest another. So pairs are
    scored, and their importances summed, exactly as in `CompositeRandomForestClassifier`. The
    line is chosen by the fall in squared error, and leaves hold means.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "poisson"}, default="squared_error"
        "poisson" has a log link, for counts, costs and prices. For a rate, pass the exposure as
        `sample_weight`.
    clip_targets : bool, default=True
        Take a lone target that outweighs all the others together for a typing error: clip it, with
        a warning.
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
        Screen all pairs for interaction, and let the significant ones compete for nodes.
    smoothing : "auto" or float, default="auto"
        How far each leaf is shrunk towards the nodes above it, in rows. "auto" finds the amount
        on held-out training rows. 0 gives plain means, and turns off main effects, pair tables
        and skipping.
    main_effects : bool, default=True
        Add a function of each column to the trees, as far as held-out rows call for it.
    pair_tables : bool, default=True
        Beside the main effects, add a shrunk table for each of the few pairs whose cells help
        on held-out rows.
    exact_cuts : bool, default=True
        In a large node with a clear signal, search for the best cut along the pair's two axes
        and its best line, rather than take a random one. With smoothing, also let half of the trees
        cut where a main effect jumps.
    skip_small_nodes : bool, default=True
        With smoothing, do not split nodes so small that it would erase the split, and split other
        small nodes by a quick rule. On a very large table, give each tree a share of the rows.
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
    monotonic_cst : array-like of int, dict or Series, default=None
        For each column, or by column name: 1 if a higher value must never lower the
        prediction, -1 if it must never raise it, and 0 for no constraint.
    literal_importances : bool, default=False
        Give `pair_importances_` by the letter of Eq. 12-13, in which the luck of the draw can
        outweigh the data. It changes nothing else, so it can be set after the fit.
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
        criterion: str = "squared_error",
        clip_targets: bool = True,
        pairs: tuple[Any, Any] | None = None,
        max_pairs: str | float | None = "sqrt",
        split: str = "line",
        standardize: bool = True,
        radius_prior: float = 1.0,
        max_node_samples: int | None = 128,
        interactions: str | bool = "auto",
        smoothing: str | float = "auto",
        main_effects: bool = True,
        pair_tables: bool = True,
        exact_cuts: bool = True,
        skip_small_nodes: bool = True,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        bootstrap: str | bool = "auto",
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        literal_importances: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.clip_targets = clip_targets
        self.pairs = pairs
        self.max_pairs = max_pairs
        self.split = split
        self.standardize = standardize
        self.radius_prior = radius_prior
        self.max_node_samples = max_node_samples
        self.interactions = interactions
        self.smoothing = smoothing
        self.main_effects = main_effects
        self.pair_tables = pair_tables
        self.exact_cuts = exact_cuts
        self.skip_small_nodes = skip_small_nodes
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.literal_importances = literal_importances
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights; with a bootstrap, the chances of being drawn. A row of weight 0
            is left out.
        groups : array-like of shape (n_samples,), default=None
            The person, site or period of each row. Rows of one group are held out together
            whenever the forest tunes itself, and with `oob_score` each tree draws whole groups.
            Without it, copies of a row stay together.

        Returns
        -------
        self : CompositeRandomForestRegressor
            The fitted estimator.
        """
        draft, settings, table, earlier = self._begin_fit(
            X, y=y, sample_weight=sample_weight, groups=groups
        )
        values, tamed, weights = _read_numbers(settings, table, y, sample_weight)
        scale = TargetScale.of(tamed, weights, settings.criterion)
        if earlier and earlier.target_scale:
            scale = earlier.target_scale.widened(scale)
        target = replace(scale.target(tamed), groups=read_groups(groups, len(values)))
        model, out_of_bag = train_model(settings, table, target, weights, earlier, scale)

        for stale in "oob_score_", "oob_prediction_":
            draft.__dict__.pop(stale, None)
        if out_of_bag is not None:
            draft._score_out_of_bag(out_of_bag, values)
        return self._end_fit(draft, model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags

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
            The predictions, which lie within the range of the training targets. Only a row past
            the training dates may leave it.
        """
        return self._fitted().outputs(self._read(X), self.n_jobs)[:, 0]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the share of the target's variance that the predictions explain.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights.

        Returns
        -------
        float
            The coefficient of determination, which is negative if the mean predicts better.
        """
        refuse_records(y)
        return super().score(X, y, sample_weight)

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """Give the values that each row's target falls below with these chances.

        They come from the errors on rows that the fit held out. Their size and shape vary from row
        to row, and a value that many rows share, such as 0, has a chance of its own. Past the
        training dates they widen with the horizon, by the errors of back-tests.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        quantiles : array-like of shape (n_quantiles,)
            Chances from 0 to 1. ``[0.05, 0.95]`` gives a 90% interval.
        sample_weight : array-like of shape (n_samples,), default=None
            For a rate, the rows' exposures, in the units of the fit's `sample_weight`. Without it,
            the quantiles hold over the population that the fit's weights describe.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            They never cross, and keep to the same range as `predict`.
        """
        model, levels = self._fitted(), np.atleast_1d(quantiles)
        if (
            levels.ndim != 1
            or levels.dtype.kind not in "iuf"
            or not np.all((levels >= 0) & (levels <= 1))
        ):
            raise ValueError(f"quantiles must be a list of numbers from 0 to 1; got {quantiles!r}.")
        if not model.errors:
            raise ValueError(
                "This forest has no held-out errors to take quantiles from. It was stored by an "
                "earlier release, or fitted with smoothing=0, on under 20 rows or on a constant "
                "target. Fit it again, with smoothing='auto'."
            )
        table, exposures = self._read(X), None
        check_index(X, sample_weight=sample_weight)
        weights = read_sample_weight(sample_weight, table.shape[0])
        if sample_weight is not None and len(model.errors) > 1:
            exposures = weights
        elif np.ptp(weights):
            raise ValueError(
                "sample_weight gives exposures, but this forest has not learnt what they do. Fit "
                "it with the training rows' exposures as sample_weight."
            )
        return model.quantiles(table, levels.astype(np.float64), exposures, self.n_jobs)


def _read_numbers(
    settings: Settings, table: Table, y: Any, sample_weight: Any
) -> tuple[NDArray[np.float64], ...]:
    """The targets, the same with any outlier clipped, and the weights."""
    outcome = Outcome(y, table.shape[0])
    weights = read_sample_weight(sample_weight, table.shape[0])
    is_count = settings.criterion == "poisson"
    values = outcome.counts(weights, "criterion='poisson'") if is_count else outcome.numbers()
    tamed = clip_outlier(values, weights, outcome.name) if settings.clip_targets else values
    return values, tamed, weights

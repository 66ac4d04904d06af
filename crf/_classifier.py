"""The scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from ._base import BaseCompositeForest
from ._data.targets import Outcome, Target, read_groups
from ._data.weights import apply_class_weight, read_sample_weight
from ._training.pipeline import train_model

#: The settings of the literal paper: ``CompositeRandomForestClassifier(**PAPER)``.
PAPER: Mapping[str, Any] = MappingProxyType(
    {
        "n_estimators": 100,
        "max_pairs": "sqrt",
        "split": "quadrant",
        "standardize": False,
        "radius_prior": 0.0,
        "max_node_samples": None,
        "interactions": False,
        "smoothing": 0.0,
        "min_samples_split": 5,
        "bootstrap": True,
        "literal_importances": True,
    }
)


class CompositeRandomForestClassifier(ClassifierMixin, BaseCompositeForest):
    """A random forest that splits each node on a pair of features.

    It takes arrays, sparse matrices and data frames, with text, dates and missing cells.
    Equation numbers are those of Santra, Paul and Mukherjee, "Deterministic Dropout for Deep
    Neural Networks Using Composite Random Forest".

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    pairs : tuple of two lists, default=None
        None allows every pair of different columns. ``(left, right)`` allows only pairs of a
        left and a right column (Eq. 8), given by name or position.
    max_pairs : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many pairs each node draws: a function of the number of pairs, a count, a fraction,
        or all.
    split : {"line", "quadrant"}, default="line"
        "line" takes the purest of some random lines near the split point (Eq. 11), in the
        plane of the winning pair or of a runner-up. "quadrant" is the paper's rule: a row goes
        left when both values are at or below the winner's split point.
    standardize : bool, default=True
        Make the result independent of each column's shift and positive scale.
    radius_prior : float, default=1.0
        Pseudo-rows at the node's spread that are added to each class's radius, so that a class
        of one or two rows does not look perfectly tight. 0 is the paper.
    max_node_samples : int or None, default=128
        A node with more rows scores its candidates on about this many, shared equally among
        its classes (at least 8 each). None uses every row, as the paper does.
    interactions : "auto" or bool, default="auto"
        Screen all pairs for interaction before growing, and let the significant ones compete for
        nodes. Class centres cannot show patterns such as XOR; this lets the trees learn them.
        "auto" screens as many rows and columns as cost little beside the trees.
    smoothing : "auto" or float, default="auto"
        How far each leaf is shrunk towards the nodes above it, in rows. "auto" finds the amount
        on held-out training rows, and a number fixes it; either way the probabilities are then
        calibrated. 0 gives plain leaves, and turns off main effects, pair tables and skipping.
    main_effects : bool, default=True
        Add a function of each column to the trees' log-odds, as far as held-out rows call for it.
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
    min_samples_split : int or float, default=2
        The fewest distinct rows that a node needs to be split, or their fraction.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf, or their fraction.
    bootstrap : "auto" or bool, default="auto"
        Grow each tree on rows drawn with replacement. "auto" does so only for `oob_score`,
        `max_samples`, `class_weight` or unequal sample weights, because trees that see every
        row are more accurate.
    max_samples : int or float, default=None
        The size of the bootstrap: a count, or a fraction of the total weight.
    oob_score : bool or callable, default=False
        Score the out-of-bag predictions, by accuracy or by ``oob_score(y_true, y_pred)``.
    class_weight : {"balanced", "balanced_subsample"} or dict, default=None
        Weights of the classes, which multiply `sample_weight`.
    categorical_features : "from_dtype", None or list, default="from_dtype"
        Which columns of numbers are categories: those of a categorical dtype, none, or those
        given by name, by position or by a boolean mask. Text is always a category.
    monotonic_cst : array-like of int, dict or Series, default=None
        For each column, or by column name: 1 if a higher value must never lower the second
        class's probability, -1 if it must never raise it, and 0 for no constraint.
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
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns.
    n_outputs_ : int
        The number of targets, which is always 1.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if all are strings.
    oob_score_ : float
        The score on the rows that were out of bag at least once. Needs `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Out-of-bag probabilities; NaN for a row that every tree saw. Needs `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = CompositeRandomForestClassifier(random_state=0).fit(X, y)
    >>> forest.pair_importances_.shape
    (4, 4)
    """

    classes_: NDArray[Any]
    n_classes_: int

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
        pair_tables: bool = True,
        exact_cuts: bool = True,
        skip_small_nodes: bool = True,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        bootstrap: str | bool = "auto",
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        class_weight: str | Mapping[Any, float] | None = None,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        literal_importances: bool = False,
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
        self.pair_tables = pair_tables
        self.exact_cuts = exact_cuts
        self.skip_small_nodes = skip_small_nodes
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.class_weight = class_weight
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
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights; with a bootstrap, the chances of being drawn. A row of weight 0
            is left out.
        groups : array-like of shape (n_samples,), default=None
            The person, site or period of each row. Rows of one group are held out together
            whenever the forest tunes itself, and with `oob_score` each tree draws whole groups.
            Without it, copies of a row stay together.

        Returns
        -------
        self : CompositeRandomForestClassifier
            The fitted estimator.
        """
        draft, settings, table, earlier = self._begin_fit(
            X, y=y, sample_weight=sample_weight, groups=groups
        )
        outcome = Outcome(y, table.shape[0])
        classes, codes = outcome.classes()
        outcome.warn_if_a_quantity(classes, codes)
        if earlier is not None and not np.array_equal(classes, self.classes_):
            raise ValueError("With warm_start, y must hold the same classes as in the first fit.")
        weights = read_sample_weight(sample_weight, len(codes))
        if not settings.balances_trees:
            weights = apply_class_weight(settings.class_weight, classes, codes, weights)
        target = replace(
            Target.of_classes(codes, len(classes)), groups=read_groups(groups, len(codes))
        )
        model, out_of_bag = train_model(settings, table, target, weights, earlier)

        draft.classes_ = classes
        draft.n_classes_ = len(classes)
        for stale in "oob_score_", "oob_decision_function_":
            draft.__dict__.pop(stale, None)
        if out_of_bag is not None:
            draft._score_out_of_bag(out_of_bag, codes)
        return self._end_fit(draft, model)

    def _score_out_of_bag(self, shares: NDArray[np.float64], codes: NDArray[np.int32]) -> None:
        scored = self._rows_out_of_bag(shares)
        self.oob_decision_function_ = shares
        truth, guess = codes[scored], shares[scored].argmax(axis=1)
        if not scored.any():
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = self.oob_score(self.classes_[truth], self.classes_[guess])
        else:
            self.oob_score_ = float(np.mean(truth == guess))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Give each row's probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._fitted().outputs(self._read(X), self.n_jobs)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Take the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Log-probabilities; with plain leaves, minus infinity where no tree voted for the class.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's most probable class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        best = self._fitted().best_classes(self._read(X), self.n_jobs)
        return self.classes_[best]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the share of rows whose class is predicted, for any labels that `fit` takes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights.

        Returns
        -------
        float
            The accuracy.
        """
        guess = self.predict(X)
        classes, codes = Outcome(y, len(guess)).classes()
        if isinstance(classes[0], str) != isinstance(guess[0], str):
            raise ValueError(
                f"y has labels such as {classes[0]!r}, but training had such as {guess[0]!r}."
            )
        weights = read_sample_weight(sample_weight, len(guess))
        return float(np.average(classes[codes] == guess, weights=weights))

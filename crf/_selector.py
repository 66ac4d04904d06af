"""The feature selector, as scikit-learn sees it."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ._base import REQUESTS, ask_for, check_columns, requests_of
from ._checks import check, check_version
from ._data.reading import Opened, check_index
from ._selection.rows import Rows
from ._selection.search import select_columns
from ._training.settings import RULES

FORMAT_VERSION = 1


class PairSelector(SelectorMixin, BaseEstimator):
    """Keep the columns that matter alone or in a pair.

    A composite forest's pair importances rank the columns. Their number is chosen by
    cross-validation, in which no row judges a ranking that it helped to make. All columns that vary
    are kept, unless held-out rows are predicted better without some.

    Parameters
    ----------
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes `y` as a number if it has fractions, or more than 20 different whole numbers.
    categorical_features : "from_dtype" or list, default="from_dtype"
        As for `CompositeRandomForestClassifier`.
    n_jobs : int, default=None
        The forests' threads; -1 for all cores.
    random_state : int or RandomState, default=None
        The seed.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        How far each column stands above the median column, alone or in its best pair, in robust
        standard deviations.
    verdict_ : dict
        The "reason" for the number kept. "loss_with_all" and "loss_without_others" are held-out
        squared errors, as shares of a constant's. If all columns are kept, the second is the least
        that fewer gave.
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were text.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> PairSelector(random_state=0).fit(X, X[:, 3] * X[:, 7]).get_support(indices=True)
    array([3, 7])
    """

    def __init__(
        self,
        *,
        task: str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.task = task
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Rank the columns, and choose how many to keep.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Any table that the forests take.
        y : array-like of shape (n_samples,)
            Classes or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights. A row of weight 0 is left out.
        groups : array-like of shape (n_samples,), default=None
            The person, site or period of each row. Rows of one group are held out together.
            Without it, copies of a row are.

        Returns
        -------
        self : PairSelector
            The fitted selector.
        """
        check(RULES, {"n_jobs": self.n_jobs, "random_state": self.random_state})
        check_index(X, y=y, sample_weight=sample_weight, groups=groups)
        opened = Opened(X)
        table = opened.read_first(self.categorical_features)
        rows = Rows.read(table, y, self.task, sample_weight, groups)
        seed = int(check_random_state(self.random_state).randint(2**31))
        selection = select_columns(rows, seed, self.n_jobs)

        self._support, self._labels = selection.ranks < selection.n_kept, opened.labels
        self.scores_, self.verdict_ = selection.scores, selection.verdict
        self.n_features_in_ = table.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if opened.has_names:
            self.feature_names_in_ = np.array(opened.labels, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Give the kept columns as they are.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            A table with the columns of `fit`.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_samples, n_kept)
            A data frame stays one, with its names and dtypes.
        """
        kept, opened = self.get_support(indices=True), Opened(X)
        check_columns(self, opened, self.n_features_in_, self._labels)
        return opened.select(kept.tolist())

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self._support.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_format_version": FORMAT_VERSION}
        if state.pop(REQUESTS, None):
            state["_requests"] = requests_of(self)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state.pop("_format_version", None), FORMAT_VERSION, "selector")
        requests = state.pop("_requests", {})
        self.__dict__.update(state)
        ask_for(self, requests)

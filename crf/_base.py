"""The part of the scikit-learn contract that does not depend on the kind of target."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._data.reading import Opened, check_index
from ._data.selection import by_label
from ._data.table import Labels, Table
from ._importance.estimates import MAX_MATRIX_CELLS
from ._model.checksum import seal
from ._model.migrations import FORMAT_VERSION, migrate
from ._model.model import Model
from ._model.schema import MODEL, read_model
from ._training.settings import Settings
from ._warnings import warn

_BUILT_ON_USE = {"pair_importances_", "pooled_pair_importances_", "pair_draws_"}
# scikit-learn keeps requests for metadata here, in an object that holds the estimator itself. So it
# is neither stored nor shared with a smaller copy.
REQUESTS = "_metadata_request"
# What a fit leaves.
_FITTED = {"_model", "classes_", "n_classes_", "n_outputs_", "n_features_in_", "feature_names_in_"}
_FITTED |= {"oob_score_", "oob_decision_function_", "oob_prediction_"}


class UnavailableError(ValueError, AttributeError):
    """A fitted forest cannot give an attribute. To `hasattr`, it does not have it."""


class BaseCompositeForest(BaseEstimator):
    _model: Model
    n_jobs: int | None
    n_features_in_: int

    def _begin_fit(self, X: Any, **by_row: Any) -> tuple[Self, Settings, Table, Model | None]:
        """A draft to fill in, so that a failed fit changes nothing, and the inputs of a fit."""
        settings = self._settings()
        check_index(X, **by_row)
        earlier = getattr(self, "_model", None) if settings.warm_start else None
        draft = copy.copy(self)
        if earlier is not None:
            return draft, settings, self._read(X), earlier
        if isinstance(X, Table):  # a selector has read it already
            return draft, settings, X, None
        opened = Opened(X)
        table = opened.read_first(settings.categorical_features)
        draft.n_features_in_ = table.shape[1]
        draft.__dict__.pop("feature_names_in_", None)
        if opened.has_names:
            draft.feature_names_in_ = np.array(opened.labels, dtype=object)
        return draft, settings, table, None

    def _settings(self) -> Settings:
        names = [field.name for field in fields(Settings) if hasattr(self, field.name)]
        return Settings(**{name: getattr(self, name) for name in names})

    def _end_fit(self, draft: Self, model: Model) -> Self:
        draft._model = model
        draft.n_outputs_ = 1
        self.__dict__ = draft.__dict__
        return self

    @staticmethod
    def _rows_out_of_bag(outputs: NDArray[np.float64]) -> NDArray[np.bool_]:
        scored = ~np.isnan(outputs[:, 0])
        if not scored.all():
            warn(
                f"{np.sum(~scored)} of {len(scored)} rows were never out of bag, so oob_score_ "
                "leaves them out. Use more trees."
            )
        return scored

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Leaf numbers, from 0 in each tree, left to right.
        """
        return self._fitted().find_leaves(self._read(X), self.n_jobs)

    def without_importances(self) -> Self:
        """Give a copy that predicts and explains, but has no record of pairs.

        On a wide table that record is most of a stored model.

        Returns
        -------
        estimator
            A fitted copy. Asking it for pair importances, or for more trees, is an error.
        """
        twin = copy.copy(self)
        twin._model = self._fitted().without_importances()
        if twin.__dict__.pop(REQUESTS, None):
            ask_for(twin, requests_of(self))
        return twin

    @property
    def pair_importances_(self) -> NDArray[np.float64]:
        """How near each pair comes to winning the nodes that try it (Eq. 12-13).

        It is built on first use. It is symmetric of shape (n_features, n_features) with a zero
        diagonal, or of shape (len(left), len(right)). A pair that always wins has the sum of
        `tree_weights_`. The luck of the draw is averaged out, unless `literal_importances` is set.
        """
        return self._pair_matrix(self._settings().paper_measure)

    @property
    def pooled_pair_importances_(self) -> NDArray[np.float64]:
        """How well each pair separates the classes; the shape of `pair_importances_`.

        The share of the pair's variance that the classes explain beyond chance, summed over
        the two directions of its plane: about 0 for noise, and at most 2. A pair that was
        seldom drawn borrows strength from its two columns.
        """
        return self._pair_matrix("pooled")

    @property
    def pair_draws_(self) -> NDArray[np.int64]:
        """How many split nodes drew each pair at random; the shape of `pair_importances_`."""
        return self._pair_matrix("draws")

    @property
    def tree_weights_(self) -> NDArray[np.float64]:
        """Eq. 13's weights, the inverse out-of-bag errors over the largest; 1 with no bootstrap."""
        weights = self._fitted().forest.weights
        return weights / weights.max()

    @property
    def smoothing_(self) -> float:
        """The shrinkage of smoothing that was used; 0 for plain leaves."""
        stacking = self._fitted().stacking
        return stacking.shrinkage if stacking else 0.0

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the decrease in Gini impurity or squared error, by tree.

        With smoothing, a decrease that chance could have given counts for little.
        """
        return self._fitted().column_importances()

    def _pair_matrix(self, measure: str) -> NDArray[Any]:
        importances = self._fitted().importances
        try:
            return importances.matrix(measure)
        except ValueError as error:
            if self._has_pair_matrices():
                raise
            raise UnavailableError(str(error)) from None

    def _has_pair_matrices(self) -> bool:
        """Whether they can be built. Unlike `hasattr`, this builds none."""
        if not self.__sklearn_is_fitted__():
            return False
        (n_rows, n_columns), tally = self._model.pair_shape, self._model.forest.tally
        is_small = n_rows * n_columns <= MAX_MATRIX_CELLS
        return is_small and tally.is_complete and not tally.is_dropped

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _read(self, X: Any) -> Table:
        return self._fitted().encoding.match(self._read_as_typed(X))

    def _read_as_typed(self, X: Any) -> Table:
        model, opened = self._fitted(), Opened(X)
        check_columns(self, opened, model.layout.n_columns, model.layout.labels)
        return opened.read_like(model.layout)

    def __dir__(self) -> Iterable[str]:
        names = [name for name in set(object.__dir__(self)) - _BUILT_ON_USE if hasattr(self, name)]
        # scikit-learn's HTML view calls `inspect.getmembers`, which reads all that is listed, and
        # it has no public way to leave one out. So that caller is not told of the vast attributes.
        reads_all = sys._getframe(1).f_globals is vars(inspect)
        return [*names, *_BUILT_ON_USE] if self._has_pair_matrices() and not reads_all else names

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_format_version": FORMAT_VERSION}
        for name in {"pairs", "categorical_features", "class_weight", "monotonic_cst"}.intersection(
            state
        ):
            state[name] = _plain(by_label(state[name]))
        if state.pop(REQUESTS, None):
            state["_requests"] = requests_of(self)
        if "_model" in state:
            state["_model"] = MODEL.write(self._model)
        # Parameters that are lists, dicts or objects matter only to the next fit, and may not come
        # back exactly. What users or subclasses add is theirs to change.
        names = [field.name for field in fields(Settings) if field.name in state]
        simple = [name for name in names if state[name] is None or np.isscalar(state[name])]
        return seal(state, [*_FITTED.intersection(state), *simple])

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state)
        if "_model" in state:
            state["_model"] = read_model(
                state["_model"], state["n_features_in_"], len(state.get("classes_", [0]))
            )
        requests = state.pop("_requests", {})
        self.__dict__.update(state)
        ask_for(self, requests)


def requests_of(estimator: Any) -> dict[str, dict[str, Any]]:
    """What ``set_fit_request`` and its kin were told, as plain values."""
    routing = estimator.get_metadata_routing()
    names = [name for name in ("fit", "score") if hasattr(estimator, name)]
    return {name: dict(getattr(routing, name).requests) for name in names}


def ask_for(estimator: Any, requests: dict[str, dict[str, Any]]) -> None:
    with config_context(enable_metadata_routing=True):
        for name, each in requests.items():
            getattr(estimator, f"set_{name}_request")(**each)


def check_columns(estimator: Any, opened: Opened, n_columns: int, labels: Labels) -> None:
    """Refuse a table whose columns are not training's."""
    # scikit-learn's own messages, where it has one. It is slow, so only when something differs.
    if (opened.shape[1], opened.labels) != (n_columns, labels):
        if opened.shape[1] == n_columns:
            opened.check_order(labels)
        if opened.shape[1] != n_columns or not (opened.labels and labels):
            validate_data(estimator, opened.given, skip_check_array=True, reset=False)


def _plain(value: Any) -> Any:
    """A parameter in Python's own containers and scalars, which skops trusts."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return value
    return (tuple if isinstance(value, tuple) else list)(map(_plain, value))

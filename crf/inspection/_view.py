"""The one way in which inspection reads a fitted estimator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .._base import BaseCompositeForest
from .._data.table import Table
from .._model.model import Model
from .._training.settings import Settings


@dataclass(frozen=True)
class View:
    model: Model
    settings: Settings
    classes: NDArray[Any] | None  # None for a regressor
    read: Callable[[Any], Table]  # checks a table against training's, and keeps its text as typed

    @classmethod
    def of(cls, estimator: Any) -> View:
        if not isinstance(estimator, BaseCompositeForest):
            raise TypeError(
                "Expected a fitted CompositeRandomForestClassifier or Regressor; got "
                f"{type(estimator).__name__}. {_advice(estimator)}".strip()
            )
        classes = getattr(estimator, "classes_", None)
        return cls(estimator._fitted(), estimator._settings(), classes, estimator._read_as_typed)

    @property
    def task(self) -> str:
        if self.classes is not None:
            return "classification"
        return "regression" if self.model.loss.is_linear else "count"

    @property
    def names(self) -> list[str | int]:
        return [self.model.name(column) for column in range(self.model.layout.n_columns)]


def _advice(estimator: Any) -> str:
    """How to reach the forest inside one of scikit-learn's wrappers."""
    if hasattr(estimator, "best_estimator_"):
        return f"From a search, pass its best_estimator_. {_advice(estimator.best_estimator_)}"
    if hasattr(estimator, "steps"):
        return (
            "From a pipeline, pass its last step, pipeline[-1], and for any rows pass "
            "pipeline[:-1].transform(X)."
        )
    return ""

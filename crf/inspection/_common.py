"""Helpers that the tables and the pictures share."""

from __future__ import annotations

from typing import Any

from .._classifier import CompositeRandomForestClassifier
from .._extras import needs_extra
from .._model.model import Model

# Users' names are shown as typed, never read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def fitted(estimator: Any) -> Model:
    if not isinstance(estimator, CompositeRandomForestClassifier):
        raise TypeError(
            f"Expected a fitted CompositeRandomForestClassifier; got {type(estimator).__name__}. "
            "From a pipeline, pass its last step."
        )
    return estimator._fitted()


def axes(ax: Any, size: tuple[float, float]) -> Any:
    if ax is not None:
        return ax
    with needs_extra("plot"):
        import matplotlib.pyplot as plt
    return plt.subplots(figsize=size, layout="constrained")[1]


def legend(ax: Any, handles: list[Any], labels: list[Any], **options: Any) -> None:
    # Set afterwards, since matplotlib hides labels that start with an underscore.
    made = ax.legend(handles, ["-"] * len(handles), frameon=False, **options)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN)

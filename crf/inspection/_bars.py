"""The top pairs as bars."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._classifier import CompositeRandomForestClassifier
from ._common import PLAIN, axes, legend
from ._ranking import SIGNIFICANT, rank_pairs

if TYPE_CHECKING:
    import pandas as pd


class TopPairsDisplay:
    """Bars of pooled importance with standard errors; significant interactions are marked.

    Parameters
    ----------
    ranking : pandas.DataFrame
        Rows of `rank_pairs`.

    Attributes
    ----------
    ax_, figure_, bars_
        The matplotlib axes, figure and bars, after `plot`.
    """

    def __init__(self, ranking: pd.DataFrame) -> None:
        self.ranking = ranking

    @classmethod
    def from_estimator(
        cls,
        estimator: CompositeRandomForestClassifier,
        X: Any = None,
        y: Any = None,
        *,
        top: int = 15,
        ax: Any = None,
    ) -> Self:
        """Rank a fitted forest's pairs and draw them.

        Parameters
        ----------
        estimator : CompositeRandomForestClassifier
            A fitted forest.
        X, y : table and classes, default=None
            With these, up to `top` further bars show the strongest significant interactions.
        top : int, default=15
            How many pairs to show by importance.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        TopPairsDisplay
            The drawn display.
        """
        ranking = rank_pairs(estimator, X, y, top=top)
        if len(ranking) > 2 * top:
            ranking = ranking.drop(ranking[top:].sort_values("score", ascending=False).index[top:])
        return cls(ranking).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        TopPairsDisplay
            This display.
        """
        ranking = self.ranking
        ax = axes(ax, (7.5, 1.3 + 0.27 * len(ranking)))
        rows = np.arange(len(ranking))
        interacts = np.asarray(ranking.get("p_adjusted", np.ones(len(rows))) < SIGNIFICANT)
        self.bars_ = ax.barh(
            rows,
            ranking["pooled_importance"],
            xerr=ranking["pooled_std"],
            color=np.where(interacts, "C1", "C0").tolist(),
            error_kw={"linewidth": 1},
        )
        # In the label too, because a pure interaction has no bar to colour.
        labels = [
            f"{a}  &  {b}{' *' * int(marked)}"
            for a, b, marked in zip(
                ranking["feature_a"], ranking["feature_b"], interacts, strict=True
            )
        ]
        ax.set_yticks(rows, labels, **PLAIN)
        ax.set_ylim(len(rows) - 0.4, -0.6)
        ax.set_xlabel("Pooled importance (± standard error)")
        ax.spines[["top", "right"]].set_visible(False)
        if interacts.any():
            label = f"* interacts (adjusted p < {SIGNIFICANT})"
            place = {"loc": "lower right", "bbox_to_anchor": (1, 1)}
            legend(ax, [self.bars_[interacts.argmax()]], [label], **place)
        self.ax_, self.figure_ = ax, ax.figure
        return self

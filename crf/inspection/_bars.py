"""The top pairs as bars."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._base import BaseCompositeForest
from ._common import PLAIN, axes, legend, wrap
from ._ranking import rank_pairs

if TYPE_CHECKING:
    import pandas as pd

# Each finding's colour, and its words in the legend.
_STYLES = {
    "interaction": ("C1", "* interacts"),
    "both": ("C0", "both columns add"),
    "one column": ("0.55", "no more shown than one column"),
    "none": ("0.8", "no finding"),
}


class TopPairsDisplay:
    """Bars of the importance that a ranking is sorted by: the pooled one, or with data the added.

    With data, colours show the findings, and a pair that repeats a stronger one gets its name.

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
        estimator: BaseCompositeForest,
        X: Any = None,
        y: Any = None,
        *,
        top: int = 15,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Rank a fitted forest's pairs and draw them.

        Parameters
        ----------
        estimator : CompositeRandomForestClassifier or CompositeRandomForestRegressor
            A fitted forest.
        X, y : table and target, default=None
            With these, the pairs are settled on the data, and up to `top` further bars show
            the interactions that are not among the first.
        top : int, default=15
            How many pairs to show.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.
        **options
            The other arguments of `rank_pairs`, such as `sample_weight`, `groups` and `pair_list`.

        Returns
        -------
        TopPairsDisplay
            The drawn display.
        """
        ranking = rank_pairs(estimator, X, y, top=top, **options)
        return cls(ranking[: 2 * top]).plot(ax=ax)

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
        rows = np.arange(len(ranking))
        findings = np.asarray(ranking.get("finding", ["both"] * len(rows)))
        labels = [
            wrap(f"{a}  &  {b}", 65)
            for a, b in zip(ranking["feature_a"], ranking["feature_b"], strict=True)
        ]
        for row in rows[findings == "interaction"]:
            labels[row] += " *"  # in the label too, because its bar may be too short to colour
        n_lines = max((label.count("\n") for label in labels), default=0) + 1
        width = 5.5 + 0.07 * min(max(map(len, labels), default=0), 65)
        ax = axes(ax, (width, 1.5 + (0.1 + 0.17 * n_lines) * len(ranking)))
        colours = [_STYLES[finding][0] for finding in findings]
        measure = "added_importance" if "finding" in ranking else "pooled_importance"
        self.bars_ = ax.barh(rows, ranking[measure], color=colours)
        ax.set_yticks(rows, labels, **PLAIN)
        ax.set_ylim(len(rows) - 0.4, -0.6)
        ax.set_xlabel(measure.replace("_", " ").capitalize())
        ax.spines[["top", "right"]].set_visible(False)
        if "finding" in ranking and len(ranking):
            self._annotate(ax)
            shown = [finding for finding in _STYLES if finding in findings]
            bars = [self.bars_[np.argmax(findings == finding)] for finding in shown]
            keys = [_STYLES[finding][1] for finding in shown]
            legend(ax, bars, keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _annotate(self, ax: Any) -> None:
        """Write an interaction's size, or what explains it, at the end of its bar."""
        room = 0.05
        for row, pair in enumerate(self.ranking.itertuples()):
            if pair.finding == "interaction" and not isinstance(pair.explained_by, tuple):
                text, room = f"effect {pair.effect:.3g}", max(room, 0.2)
            elif isinstance(cause := pair.explained_by, tuple | str):
                cause = cause if isinstance(cause, str) else " & ".join(map(str, cause))
                text, room = "explained by " + wrap(cause, 45), 0.7
            else:
                continue
            end = max(pair.added_importance, 0)
            ax.text(end, row, f"  {text}", va="center", size="small", **PLAIN)
        ax.margins(x=room)

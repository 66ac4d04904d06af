"""The top pairs as bars."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._base import BaseCompositeForest
from .._interactions.scan import SIGNIFICANT
from ._common import PLAIN, axes, legend, wrap
from ._ranking import rank_pairs

if TYPE_CHECKING:
    import pandas as pd


class TopPairsDisplay:
    """Bars of pooled importance with standard errors; significant interactions are marked.

    A pair that a stronger one accounts for gets no mark, but that pair's name.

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
            With these, up to `top` further bars show the strongest significant interactions,
            and a dashed line shows what chance alone gives.
        top : int, default=15
            How many pairs to show by importance.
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
        rows = np.arange(len(ranking))
        interacts = np.asarray(ranking.get("p_adjusted", np.ones(len(rows))) < SIGNIFICANT)
        echoes = list(ranking.get("explained_by", [None] * len(rows)))
        is_echo = np.array([isinstance(each, tuple) for each in echoes], bool)
        interacts = interacts & ~is_echo
        # In the label too, because a pure interaction has no bar to colour.
        labels = [
            wrap(f"{a}  &  {b}", 65) + " *" * int(marked)
            for a, b, marked in zip(
                ranking["feature_a"], ranking["feature_b"], interacts, strict=True
            )
        ]
        n_lines = max((label.count("\n") for label in labels), default=0) + 1
        width = 5.5 + 0.07 * min(max(map(len, labels), default=0), 65)
        ax = axes(ax, (width, 1.5 + (0.1 + 0.17 * n_lines) * len(ranking)))
        self.bars_ = ax.barh(
            rows,
            ranking["pooled_importance"],
            xerr=ranking["pooled_std"],
            color=np.where(interacts, "C1", "C0").tolist(),
            error_kw={"linewidth": 1},
        )
        ax.set_yticks(rows, labels, **PLAIN)
        ax.set_ylim(len(rows) - 0.4, -0.6)
        ax.set_xlabel("Pooled importance (± standard error)")
        ax.spines[["top", "right"]].set_visible(False)
        keys = {}
        if interacts.any():
            keys[f"* interacts (adjusted p < {SIGNIFICANT})"] = self.bars_[interacts.argmax()]
            for row in rows[interacts] if "effect" in ranking else ():
                bar = ranking.iloc[row]
                end = max(bar["pooled_importance"] + bar["pooled_std"], 0)
                ax.text(end, row, f"  effect {bar['effect']:.3g}", va="center", size="small")
            ax.margins(x=0.2)
        for row in rows[is_echo]:
            end = max(ranking["pooled_importance"].iloc[row] + ranking["pooled_std"].iloc[row], 0)
            text = "  explained by " + wrap(" & ".join(map(str, echoes[row])), 45)
            ax.text(end, row, text, va="center", size="small", color="0.35", **PLAIN)
            ax.margins(x=0.7)
        if "chance_importance" in ranking and len(ranking):
            level = ranking["chance_importance"].iloc[0]
            keys["best pair by chance"] = ax.axvline(
                level, color="black", linestyle="--", linewidth=1
            )
        if keys:
            legend(ax, list(keys.values()), list(keys), loc="lower right", bbox_to_anchor=(1, 1))
        self.ax_, self.figure_ = ax, ax.figure
        return self

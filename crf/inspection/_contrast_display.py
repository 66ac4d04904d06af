"""The forest plot of one pair's contrasts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._common import PLAIN, axes, wrap
from ._contrasts import pair_contrasts

if TYPE_CHECKING:
    import pandas as pd

_RATIOS = {
    "log-odds": "Odds ratio",
    "cumulative log-odds": "Odds ratio of a higher class",
    "log": "Rate ratio",
}


class PairContrastDisplay:
    """One column's effect at each level of another, as points with their 95% intervals.

    Log-odds and logarithms are drawn as odds ratios and rate ratios, on a logarithmic axis.

    Parameters
    ----------
    contrasts : pandas.DataFrame
        A result of `pair_contrasts`.

    Attributes
    ----------
    ax_, figure_
        The matplotlib axes and figure, after `plot`.
    """

    def __init__(self, contrasts: pd.DataFrame) -> None:
        self.contrasts = contrasts

    @classmethod
    def from_data(
        cls, X: Any, y: ArrayLike, pair: tuple[Any, Any], *, ax: Any = None, **options: Any
    ) -> Self:
        """Estimate a pair's contrasts and draw them.

        Parameters
        ----------
        X, y, pair, **options
            As for `pair_contrasts`.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairContrastDisplay
            The drawn display.
        """
        return cls(pair_contrasts(X, y, pair, **options)).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw a line for each row, in the order of the contrasts.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairContrastDisplay
            This display.
        """
        table, (a, b) = self.contrasts, self.contrasts.attrs["names"]
        keys = [key for key in ("class", "contrast") if key in table and table[key].nunique() > 1]
        table = (
            table.iloc[np.argsort(table.groupby(keys, sort=False).ngroup(), kind="stable")]
            if keys
            else table
        )
        levels = [
            (f"{each:.7g}" if abs(each) >= 1000 else f"{each:.4g}")
            if isinstance(each, float)
            else each
            for each in table["level_b"]
        ]
        names = zip(*(table[key] for key in keys), levels, strict=True)
        values = table[["estimate", "low", "high"]].to_numpy(float).T
        rows, ratio = np.arange(len(table)), _RATIOS.get(table.attrs["scale"])

        ax = axes(ax, (7, min(1.4 + 0.32 * len(rows), 100)))
        if ratio:
            from matplotlib.ticker import MaxNLocator

            values = np.exp(values.clip(-200, 200))
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:g}")
            span = np.nanmax(values, initial=1) / np.nanmin(values, initial=1)
            if span < 4:  # powers of ten would be too few
                ax.xaxis.set_major_locator(MaxNLocator(6))
                ax.minorticks_off()
            elif span < 30:
                ax.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" * (f"{x:e}"[0] in "1235"))
        ax.axvline(1 if ratio else 0, color="grey", linestyle="--", linewidth=1)
        ax.errorbar(values[0], rows, xerr=np.abs(values[1:] - values[0]), fmt="s", capsize=2)
        for row in rows[np.isnan(values[0])]:
            ax.text(0.5, row, "not estimable", transform=ax.get_yaxis_transform(), va="center")
        ax.set_yticks(rows, [wrap(", ".join(map(str, each)), 45) for each in names], **PLAIN)
        ax.set_ylim(len(rows) - 0.4, -0.6)
        ax.set_ylabel(wrap(b, 30), **PLAIN)
        which = "" if "contrast" in keys else f" ({table['contrast'].iloc[0]})"
        measure = ratio or f"Change in {table.attrs['target']}"
        if table.attrs["scale"] == "log-odds":
            first, *others = table.attrs["classes"]
            measure += f" of {others[0] if len(others) == 1 else 'each class'} against {first}"
        ax.set_xlabel(wrap(f"{measure}, by {a}{which}", 70), **PLAIN)
        ax.spines[["top", "right"]].set_visible(False)
        self.ax_, self.figure_ = ax, ax.figure
        return self

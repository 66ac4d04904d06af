"""The interaction plot of one pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._common import PLAIN, axes, colours, legend, wrap
from ._effect import pair_effect

if TYPE_CHECKING:
    import pandas as pd

_MOST_LINES = 5


class PairEffectDisplay:
    """One column's effect at each level of the other, beside what no interaction would give.

    The column with fewer levels gives the lines. Where both have more than five, it is a heat
    map of the observed values less the expected ones.

    Parameters
    ----------
    effect : pandas.DataFrame
        A result of `pair_effect`.
    label : object, default=None
        With more than two classes, the one to show. None takes the one that departs most from
        what is expected.

    Attributes
    ----------
    ax_, figure_
        The matplotlib axes and figure, after `plot`.
    """

    def __init__(self, effect: pd.DataFrame, *, label: Any = None) -> None:
        self.effect, self.label = effect, label

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: ArrayLike,
        pair: tuple[Any, Any],
        *,
        task: str = "auto",
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        label: Any = None,
        ax: Any = None,
    ) -> Self:
        """Measure a pair's cells and draw them.

        Parameters
        ----------
        X, y, pair, task, sample_weight, groups
            As for `pair_effect`.
        label : object, default=None
            With more than two classes, the one to show.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairEffectDisplay
            The drawn display.
        """
        effect = pair_effect(X, y, pair, task=task, sample_weight=sample_weight, groups=groups)
        return cls(effect, label=label).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the lines or the heat map.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairEffectDisplay
            This display.
        """
        cells, measure = self._one_class()
        names, levels, places = list(cells.attrs["names"]), [], []
        for side, known in zip(("level_a", "level_b"), cells.attrs["levels"], strict=True):
            own = cells[side].tolist()
            levels.append([level for level in known if level in own])
            places.append([levels[-1].index(level) for level in own])
        grid = np.full((4, len(levels[0]), len(levels[1])), np.nan)
        grid[:, places[0], places[1]] = cells[["observed", "low", "high", "expected"]].to_numpy().T
        if len(levels[0]) > len(levels[1]):
            names, levels, grid = names[::-1], levels[::-1], grid.swapaxes(1, 2)

        if len(levels[0]) <= _MOST_LINES:
            ax = axes(ax, (min(6.5 + 0.3 * len(levels[1]), 12), 4.6))
            _draw_lines(ax, grid, levels, names[0])
            ax.set_ylabel(wrap(measure, 45), **PLAIN)
        else:
            ax = axes(ax, (4.5 + 0.35 * len(levels[1]), 3 + 0.3 * len(levels[0])))
            _draw_map(ax, grid, measure)
            ax.set_yticks(
                range(len(levels[0])), [wrap(_text(each), 28) for each in levels[0]], **PLAIN
            )
            ax.set_ylabel(wrap(names[0], 45), **PLAIN)
        ticks = [wrap(_text(each), 24) for each in levels[1]]
        crowded = len(ticks) * max(len(line) for tick in ticks for line in tick.split("\n")) > 60
        turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        ax.set_xticks(range(len(ticks)), ticks, **turn, **PLAIN)
        ax.set_xlabel(wrap(names[1], 60), **PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _one_class(self) -> tuple[pd.DataFrame, str]:
        effect, label = self.effect, self.label
        if "class" not in effect:
            if label is not None:
                raise ValueError("label chooses among more than two classes; leave it out.")
            return effect, effect.attrs["measure"]
        if label is None:
            gaps = effect["rows"] * (effect["observed"] - effect["expected"]) ** 2
            label = gaps.groupby(effect["class"]).sum().idxmax()
        if not (own := effect["class"] == label).any():
            raise ValueError(
                f"label must be one of {effect['class'].unique().tolist()}; got {label!r}."
            )
        return effect[own], f"{effect.attrs['measure']} = {label}"


def _text(level: Any) -> str:
    if not hasattr(level, "left"):
        return f"{level:.6g}" if isinstance(level, float) else str(level)
    # Enough digits to tell the two ends apart.
    size, width = max(abs(level.left), abs(level.right)), level.right - level.left
    digits = 3 + (int(np.log10(size / width)) if width else 0)
    ends = [
        f"{end:,}" if isinstance(end, int) else f"{float(f'{end:.{digits}g}'):,.15g}"
        for end in (level.left, level.right)
    ]
    return " to ".join(dict.fromkeys(ends))


def _draw_lines(ax: Any, grid: NDArray[np.float64], levels: list[list[Any]], name: Any) -> None:
    handles, n_lines = [], len(levels[0])
    # No line leads to the missing cells, which have no place in the order.
    n_joined = len(levels[1]) - (levels[1][-1] == "(missing)")
    for line, colour in enumerate(colours(n_lines)):
        observed, low, high, expected = grid[:, line]
        x = np.arange(len(observed)) + 0.07 * (line - (n_lines - 1) / 2)
        reach = [observed - low, high - observed]
        handles.append(
            ax.errorbar(x, observed, reach, fmt="o", color=colour, capsize=2, linewidth=1)
        )
        ax.plot(x[:n_joined], observed[:n_joined], color=colour)
        ax.plot(x[:n_joined], expected[:n_joined], "--", color=colour, alpha=0.6, linewidth=1)
        ax.plot(x, expected, "o", color=colour, alpha=0.6, markersize=4, markerfacecolor="white")
    style = {"color": "grey", "linewidth": 1, "markersize": 4, "markerfacecolor": "white"}
    handles += ax.plot([], [], "o--", **style)
    labels = [*map(_text, levels[0]), "with no interaction"]
    legend(ax, handles, labels, name, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title("Observed, with 95% intervals", size="medium", loc="left")
    ax.spines[["top", "right"]].set_visible(False)


def _draw_map(ax: Any, grid: NDArray[np.float64], measure: str) -> None:
    observed, low, high, expected = grid
    gaps, clear = observed - expected, (expected < low) | (expected > high)
    # Cells of a few rows have the widest gaps, and should not set the scale.
    widths = high - low
    reach = (
        np.max(np.abs(gaps[widths <= np.quantile(widths[widths >= 0], 0.75)]))
        if (widths >= 0).any()
        else 1
    )
    image = ax.imshow(gaps, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    ax.set_facecolor("0.75")
    ax.plot(*np.nonzero(clear)[::-1], "o", color="black", markeredgecolor="white", markersize=5)
    ax.set_title(
        "Dots: expected is outside the 95% interval. Grey: no rows.", size="small", loc="left"
    )
    bar = ax.figure.colorbar(image, ax=ax, extend="both")
    bar.set_label(f"{wrap(measure, 40)}\nobserved - expected", **PLAIN)

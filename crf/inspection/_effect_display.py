"""The interaction plot of one pair."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import BaseCompositeForest
from ._common import PLAIN, axes, colours, legend, wrap
from ._effect import pair_effect
from ._tables import table_effect
from ._view import View

if TYPE_CHECKING:
    import pandas as pd

_MOST_LINES = 5
_MOST_TICKS = 32
_OBSERVED = ["observed", "low", "high", "expected"]
_ADJUSTED = ["interaction", "interaction_low", "interaction_high", "none"]
_SCALES = {"classification": "log-odds", "count": "logarithm", "regression": "own units"}


class PairEffectDisplay:
    """One column's effect at each level of the other, beside what no interaction would give.

    One column is on the horizontal axis, and the other's levels are lines. Past five lines, it is
    a heat map of the observed values less the expected ones, or of the adjusted interaction.

    Parameters
    ----------
    effect : pandas.DataFrame
        A result of `pair_effect`.
    label : object, default=None
        With more than two classes, the one to show. None takes the one that departs most from
        what is expected.
    adjusted : bool, default=False
        Draw the `interaction` column, from which all main effects are taken out, in place of
        the observed values.
    axis : str or int, default=None
        The name of the column for the horizontal axis. None takes the one with more levels.

    Attributes
    ----------
    ax_, figure_
        The matplotlib axes and figure, after `plot`.
    """

    def __init__(
        self, effect: pd.DataFrame, *, label: Any = None, adjusted: bool = False, axis: Any = None
    ) -> None:
        self.effect, self.label, self.adjusted, self.axis = effect, label, adjusted, axis

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: ArrayLike,
        pair: tuple[Any, Any],
        *,
        label: Any = None,
        adjusted: bool = False,
        axis: Any = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Measure a pair's cells and draw them.

        Parameters
        ----------
        X, y, pair, **options
            As for `pair_effect`.
        label, adjusted, axis
            As for the class.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairEffectDisplay
            The drawn display.
        """
        effect = pair_effect(X, y, pair, **options)
        return cls(effect, label=label, adjusted=adjusted, axis=axis).plot(ax=ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseCompositeForest,
        pair: tuple[Any, Any] | None = None,
        *,
        label: Any = None,
        axis: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw what one of a forest's pair tables adds to its output.

        Parameters
        ----------
        estimator : CompositeRandomForestClassifier or CompositeRandomForestRegressor
            A fitted forest.
        pair : tuple, default=None
            Two column names; None for the strongest table. The error for a pair that has no
            table lists those that do.
        label, axis
            As for the class.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairEffectDisplay
            The drawn display.
        """
        effect = table_effect(View.of(estimator), pair)
        return cls(effect, label=label, adjusted=True, axis=axis).plot(ax=ax)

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
        shown = cells.reindex(columns=_ADJUSTED if self.adjusted else _OBSERVED).assign(none=0)
        grid[:, places[0], places[1]] = shown.to_numpy(float).T[:4]
        if self.axis is not None and self.axis not in names:
            raise ValueError(f"axis must be one of {names}; got {self.axis!r}.")
        if len(levels[0]) > len(levels[1]) if self.axis is None else self.axis == names[0]:
            names, levels, grid = names[::-1], levels[::-1], grid.swapaxes(1, 2)

        title, measure = self._captions(measure)
        n_lines, n_ticks = (min(len(each), _MOST_TICKS) for each in levels)
        if n_lines <= _MOST_LINES:
            ax = axes(ax, (min(6.5 + 0.3 * n_ticks, 12), 4.6))
            _draw_lines(ax, grid, levels, names[0], self.adjusted)
            ax.set_ylabel(measure, **PLAIN)
            ax.set_title(
                title + ", with 95% intervals" * ("low" in cells), size="medium", loc="left"
            )
        else:
            ax = axes(ax, (4.5 + 0.3 * n_ticks, 3 + 0.25 * n_lines))
            _draw_map(ax, grid, measure if self.adjusted else f"{measure}\nobserved - expected")
            ax.set_yticks(*_ticks(levels[0]), **PLAIN)
            ax.set_ylabel(wrap(names[0], 45), **PLAIN)
            key = "Dots: a clear departure, at the 5% level. Grey: unknown."
            ax.set_title(key if "low" in cells else title, size="small", loc="left")
        at, ticks = _ticks(levels[1])
        crowded = len(ticks) * max(len(line) for tick in ticks for line in tick.split("\n")) > 60
        turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        ax.set_xticks(at, ticks, **turn, **PLAIN)
        ax.set_xlabel(wrap(names[1], 60), **PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _captions(self, measure: str) -> tuple[str, str]:
        """The title, and what the values are."""
        if "observed" not in self.effect:
            return "The forest's pair table", wrap(f"Added to the {measure}", 45)
        if not self.adjusted:
            return "Observed", wrap(measure, 45)
        scale = _SCALES[self.effect.attrs["task"]]
        return "Adjusted for all other columns", f"{wrap(measure, 45)}\ninteraction ({scale})"

    def _one_class(self) -> tuple[pd.DataFrame, str]:
        effect, label = self.effect, self.label
        if "class" not in effect:
            if label is not None:
                raise ValueError("label chooses among more than two classes; leave it out.")
            return effect, effect.attrs["measure"]
        if label is None:
            gaps = effect.eval(
                "rows * (observed - expected) ** 2" if "rows" in effect else "interaction ** 2"
            )
            label = gaps.groupby(effect["class"]).sum().idxmax()
        if not (own := effect["class"] == label).any():
            raise ValueError(
                f"label must be one of {effect['class'].unique().tolist()}; got {label!r}."
            )
        return effect[own], f"{effect.attrs['measure']} = {label}"


def _ticks(levels: list[Any]) -> tuple[range, list[str]]:
    at = range(0, len(levels), -(-len(levels) // _MOST_TICKS))
    return at, [wrap(_text(levels[place]), 28) for place in at]


def _text(level: Any) -> str:
    if not hasattr(level, "left"):
        return f"{level:.6g}" if isinstance(level, float) else str(level).removesuffix(" 00:00:00")
    if not isinstance(level.length, Real):  # dates or durations
        return f"{_text(level.left)} to {_text(level.right)}"
    if level.length == np.inf:
        words = {"up to": level.right, "from": level.left}
        known = [f"{word} {end:,.6g}" for word, end in words.items() if np.isfinite(end)]
        return known[0] if known else "any"
    # Enough digits to tell the two ends apart.
    size, width = max(abs(level.left), abs(level.right)), level.right - level.left
    digits = 3 + (int(np.log10(size / width)) if width else 12)
    ends = [
        f"{end:,}" if isinstance(end, int) else f"{float(f'{end:.{digits}g}'):,.15g}"
        for end in (level.left, level.right)
    ]
    return " to ".join(dict.fromkeys(ends))


def _draw_lines(
    ax: Any, grid: NDArray[np.float64], levels: list[list[Any]], name: Any, adjusted: bool
) -> None:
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
        if not adjusted:
            faint = {"color": colour, "alpha": 0.6}
            ax.plot(x[:n_joined], expected[:n_joined], "--", linewidth=1, **faint)
            ax.plot(x, expected, "o", markersize=4, markerfacecolor="white", **faint)
    style = {"color": "grey", "linewidth": 1, "markersize": 4, "markerfacecolor": "white"}
    handles += (
        [ax.axhline(0, linestyle="--", **style)] if adjusted else ax.plot([], [], "o--", **style)
    )
    labels = [*map(_text, levels[0]), "with no interaction"]
    legend(ax, handles, labels, name, loc="upper left", bbox_to_anchor=(1, 1))
    ax.spines[["top", "right"]].set_visible(False)


def _draw_map(ax: Any, grid: NDArray[np.float64], measure: str) -> None:
    observed, low, high, expected = grid
    gaps, clear = observed - expected, (expected < low) | (expected > high)
    # Cells of a few rows have the widest gaps, and should not set the scale.
    widths = np.nan_to_num(high - low, nan=np.finfo(float).max)
    reach = (
        np.fmax.reduce(np.abs(gaps[widths <= np.quantile(widths[gaps == gaps], 0.75)]))
        if np.any(gaps == gaps)
        else 1
    )
    image = ax.imshow(gaps, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    ax.set_facecolor("0.75")
    ax.plot(*np.nonzero(clear)[::-1], "o", color="black", markeredgecolor="white", markersize=5)
    bar = ax.figure.colorbar(image, ax=ax, extend="both")
    bar.set_label(measure, **PLAIN)

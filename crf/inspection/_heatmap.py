"""Pair importances as a heat map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import BaseCompositeForest
from .._checks import check, is_count, is_word
from ._common import PLAIN, axes, wrap
from ._view import View

_MOST_TICKS = 40
_MOST_FEATURES = 2000


class PairHeatmapDisplay:
    """A matrix of pair importances, with named rows and columns.

    Parameters
    ----------
    values : array-like of shape (n_rows, n_columns)
        The importances; NaN cells stay blank.
    row_names, column_names : list
        Their labels.
    label : str, default="Importance"
        The colour bar's label.
    title : str, default=""
        The title.

    Attributes
    ----------
    ax_, figure_, image_
        The matplotlib axes, figure and image, after `plot`.
    """

    def __init__(
        self,
        values: ArrayLike,
        row_names: Sequence[Any],
        column_names: Sequence[Any],
        *,
        label: str = "Importance",
        title: str = "",
    ) -> None:
        self.values = np.asarray(values)
        self.row_names, self.column_names = row_names, column_names
        self.label, self.title = label, title

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseCompositeForest,
        *,
        importance: str = "pooled",
        max_features: int = 30,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted forest's strongest columns, strongest first.

        Parameters
        ----------
        estimator : CompositeRandomForestClassifier or CompositeRandomForestRegressor
            A fitted forest.
        importance : {"pooled", "paper"}, default="pooled"
            Show `pooled_pair_importances_`, or `pair_importances_`.
        max_features : int, default=30
            The most rows and columns. Each is ranked by its best pair. Past 40, only some are
            labelled.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairHeatmapDisplay
            The drawn display.
        """
        view = View.of(estimator)
        model = view.model
        rules: dict[str, Any] = {
            "importance": (lambda v: is_word(v, "pooled", "paper"), "'pooled' or 'paper'"),
            "max_features": (lambda v: is_count(v, 2, _MOST_FEATURES), f"2 to {_MOST_FEATURES}"),
        }
        check(rules, {"importance": importance, "max_features": max_features})
        space, best = model.space, np.full(len(model.space.places), -np.inf)
        measure = "pooled" if importance == "pooled" else view.settings.paper_measure
        for ids, values in model.importances.chunks(measure):
            for slots in space.slots(ids):
                np.maximum.at(best, slots, values)
        rows = np.argsort(-best[: space.n_left], kind="stable")[:max_features]
        columns = np.argsort(-best[space.right_start :], kind="stable")[:max_features]
        columns += space.right_start

        place = np.full(len(best), -1)
        place[rows], place[columns] = np.arange(len(rows)), np.arange(len(columns))
        grid = np.full((len(rows), len(columns)), np.nan)
        for ids, values in model.importances.chunks(measure):
            i, j = (place[slots] for slots in space.slots(ids))
            shown = (i >= 0) & (j >= 0)
            grid[i[shown], j[shown]] = values[shown]
        n_shown = len(np.union1d(rows, columns))
        return cls(
            np.fmax(grid, grid.T) if space.one_group else grid,
            [model.name(column) for column in model.encoding.order[rows]],
            [model.name(column) for column in model.encoding.order[columns]],
            label="Pooled importance" if importance == "pooled" else "Importance (Eq. 13)",
            title=f"The strongest {n_shown} of {len(best)} columns" if n_shown < len(best) else "",
        ).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairHeatmapDisplay
            This display.
        """
        side = min(4 + 0.15 * max(self.values.shape), 9)
        ax = axes(ax, (side + 1, side))
        self.image_ = ax.imshow(self.values, aspect="auto", interpolation="nearest")
        for axis, names, turn in (ax.yaxis, self.row_names, 0), (ax.xaxis, self.column_names, 90):
            ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
            axis.set_ticks(
                ticks, [wrap(names[at], 40) for at in ticks], rotation=turn, size=9, **PLAIN
            )
        ax.set_title(self.title, **PLAIN)
        ax.figure.colorbar(self.image_, ax=ax).set_label(self.label, **PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        return self

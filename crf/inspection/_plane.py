"""One pair's plane: its classes, their centres and radii, and a split."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._base import BaseCompositeForest
from .._classifier import CompositeRandomForestClassifier
from .._data.outliers import find_outlier
from .._data.selection import read_pair
from .._data.table import Table
from .._data.targets import Outcome
from .._data.times import DAY, DURATION, wall_clock
from .._training.settings import Settings
from ._common import PLAIN, axes, colours, legend, wrap
from ._units import matrix_axes
from ._view import View

_MOST_POINTS = 2000
_MOST_LEVELS = 20
_MOST_LEGEND_CLASSES = 20
_STUMPS = 50
_MOST_DAYS = 500_000  # from 1970. Beyond lie marks such as 9999-12-31, which no axis can show.


@dataclass
class _Geometry:
    """In the user's units, in which a circle of the trees' plane is an ellipse."""

    centres: NDArray[np.float64]
    radii: NDArray[np.float64]
    point: NDArray[np.float64] | None = None
    along: NDArray[np.float64] | None = None  # the line's direction; None for a quadrant


class PairPlaneDisplay:
    """Two columns against each other, by class. Make it with `from_estimator`.

    For two numeric columns it also shows each class's centre and mean radius (Eq. 9), and the
    best split of these rows that the forest's rule finds on this pair alone. A text column is
    shown by its categories, which have no centre. For a regressor the points are coloured by the
    target, and the two classes are the rows below and above its mean.

    Attributes
    ----------
    centres_, radii_ : ndarray of shape (n_classes, 2) or None
        Each class's centre, and its radius along the two axes, in the user's units.
    ax_, figure_
        The matplotlib axes and figure, after `plot`.
    """

    def __init__(
        self,
        points: NDArray[np.float64],
        y: NDArray[Any],
        names: list[str],
        ticks: list[list[str] | None],
        geometry: _Geometry | None,
        numbers: tuple[NDArray[np.float64], str] | None = None,
        clocks: Sequence[str | None] = (None, None),
    ) -> None:
        self._numbers, self._clocks = numbers, clocks
        self._points, self._names, self._ticks, self._geometry = points, names, ticks, geometry
        self._classes, self._y = np.unique(y, return_inverse=True)
        self.centres_ = geometry and geometry.centres
        self.radii_ = geometry and geometry.radii

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseCompositeForest,
        X: Any,
        y: Any,
        pair: tuple[Any, Any],
        *,
        ax: Any = None,
    ) -> Self:
        """Draw one pair. Rows that lack one of its numbers are left out.

        Parameters
        ----------
        estimator : CompositeRandomForestClassifier or CompositeRandomForestRegressor
            A fitted forest.
        X, y : table and target
            The rows to show, with the forest's columns. At most 2,000 are drawn as points.
        pair : tuple
            Two column names, as `rank_pairs` gives them, or positions.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairPlaneDisplay
            The drawn display.
        """
        view = View.of(estimator)
        table = view.read(X).with_date_parts()
        outcome = Outcome(y, table.shape[0])
        if view.classes is None:
            values = outcome.numbers()
            outlier = find_outlier(values, np.ones(len(values)))
            mean = np.mean(values if outlier is None else np.delete(values, outlier))
            classes, codes = np.arange(2), (values > mean).astype(np.int32)
        else:
            classes, codes = outcome.classes()
        columns = read_pair(pair, table)
        (a, a_ticks), (b, b_ticks) = (_coordinates(table, column) for column in columns)
        known = ~(np.isnan(a) | np.isnan(b))
        if not known.any():
            raise ValueError(f"No row has a value in both columns of {pair!r}.")
        points, codes = np.column_stack([a, b])[known], codes[known]
        geometry = None if a_ticks or b_ticks else _measure(view.settings, points, codes)
        names = [str(table.name(column)) for column in columns]
        numbers = (values[known], outcome.label) if view.classes is None else None
        ticks, clocks = [a_ticks, b_ticks], [table.clocks.get(column) for column in columns]
        return cls(points, classes[codes], names, ticks, geometry, numbers, clocks).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the plane.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        PairPlaneDisplay
            This display.
        """
        ax = axes(ax, (8, 5.5))
        shown = np.random.default_rng(0).permutation(len(self._y))[:_MOST_POINTS]
        style = {"s": 12, "alpha": 0.6, "linewidths": 0}
        if self._numbers:
            palette, (values, name) = ["navy", "gold"], self._numbers
            low, high = np.quantile(values, [0.01, 0.99])
            dots = ax.scatter(*self._points[shown].T, c=values[shown], vmin=low, vmax=high, **style)
            bar = ax.figure.colorbar(dots, ax=ax, location="top", shrink=0.6)
            bar.set_label(wrap(name, 60), **PLAIN)
            labels = ["below the mean", "above the mean"] if self._geometry else []
        else:
            palette = colours(len(self._classes))
            ax.scatter(*self._points[shown].T, c=[palette[k] for k in self._y[shown]], **style)
            labels = list(self._classes[:_MOST_LEGEND_CLASSES])
        handles = [ax.plot([], [], "o", color=colour)[0] for colour in palette[: len(labels)]]
        for axis, name, ticks in zip((ax.xaxis, ax.yaxis), self._names, self._ticks, strict=True):
            axis.set_label_text(wrap(name, 45), **PLAIN)
            if ticks:
                turn = 90 if axis is ax.xaxis and len("".join(ticks)) > 50 else 0
                axis.set_ticks(
                    range(len(ticks)), [wrap(tick, 30) for tick in ticks], rotation=turn, **PLAIN
                )
        for axis, clock in zip((ax.xaxis, ax.yaxis), self._clocks, strict=True):
            if clock:
                _label_times(axis, clock)
        if self._geometry:
            handles.append(_draw_clusters(ax, self._geometry, palette))
            labels.append("centre and radius")
            if self._geometry.point is not None:
                handles.append(_draw_split(ax, self._geometry.point, self._geometry.along))
                labels.append("split")
        legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _label_times(axis: Any, clock: str) -> None:
    from matplotlib import dates

    if clock == DURATION:
        axis.label.set_text(f"{axis.get_label_text()} (seconds)")
    else:
        axis.set_major_locator(locator := dates.AutoDateLocator())
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _coordinates(table: Table, column: int) -> tuple[NDArray[Any], list[str] | None]:
    if column in table.date_columns:  # in days, as matplotlib counts them
        days = wall_clock(table.column(column), table.clocks[column]) / DAY
        return np.where(np.abs(days) < _MOST_DAYS, days, np.nan), None
    if column not in table.text:
        return table.column(column), None
    text = table.text[column]
    common = [code for code, _ in Counter(text.codes.tolist()).most_common()][:_MOST_LEVELS]
    places = np.full(len(text.values), len(common))
    places[common] = np.arange(len(common))
    codes = places[text.codes]
    ticks = [
        "(missing)" if text.values[code] is None else str(text.values[code]) for code in common
    ] + ["(other)"]
    jitter = np.random.default_rng(column).uniform(-0.3, 0.3, len(codes))
    return codes + jitter, ticks[: codes.max() + 1]


def _measure(settings: Settings, points: NDArray[np.float64], y: NDArray[np.int32]) -> _Geometry:
    rule = {name: getattr(settings, name) for name in ("split", "standardize", "radius_prior")}
    stumps = CompositeRandomForestClassifier(
        _STUMPS,
        max_depth=1,
        max_node_samples=None,
        interactions=False,
        smoothing=0,
        random_state=0,
        **rule,
    ).fit(points, y)
    model = View.of(stumps).model
    slots = np.argsort(model.encoding.order)
    sides = [matrix_axes(model)[slot] for slot in slots]
    steps = np.array([side.step * np.isfinite(side.origin) for side in sides])
    scaled = model.encoding.matrix(Table(points))[:, slots]
    members = [y == label for label in stumps.classes_]
    radii = [np.linalg.norm(scaled[m] - scaled[m].mean(axis=0), axis=1).mean() for m in members]
    geometry = _Geometry(
        np.array([points[m].mean(axis=0) for m in members]), np.outer(radii, steps)
    )
    if not len(model.forest.trees.nodes):
        return geometry

    leaves = stumps.apply(points).T
    node = model.forest.trees.tree(int(np.argmax([_purity(row, y) for row in leaves]))).nodes[0]
    geometry.point, normal = points.max(axis=0), np.zeros(2)
    for end in "ba":
        if steps[side := model.encoding.order[node[end]]]:
            geometry.point[side] = sides[side].to_user(float(node[f"point_{end}"]))
            normal[side] += node[f"normal_{end}"]
    if settings.split == "line":
        geometry.along = np.array([-normal[1], normal[0]]) * np.where(steps, steps, 1)
    return geometry


def _purity(leaves: NDArray[np.intp], y: NDArray[np.int32]) -> float:
    counts = [np.bincount(y[leaves == leaf]) for leaf in np.unique(leaves)]
    return float(sum(count @ count / count.sum() for count in counts))


def _draw_clusters(ax: Any, geometry: _Geometry, palette: list[Any]) -> Any:
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    style = {"marker": "X", "markersize": 10, "markeredgecolor": "black"}
    for label, (centre, radius) in enumerate(zip(geometry.centres, geometry.radii, strict=True)):
        ax.plot(*(centre + radius * circle).T, color=palette[label])
        ax.plot(*centre, color=palette[label], **style)
    return ax.plot([], [], color="grey", **style)[0]


def _draw_split(ax: Any, point: NDArray[np.float64], along: NDArray[np.float64] | None) -> Any:
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    if along is None:
        corner = [limits["xlim"][0], point[0], point[0]], [point[1], point[1], limits["ylim"][0]]
        line = ax.plot(*corner, "k--")[0]
    else:
        line = ax.axline(point, point + along, color="black", linestyle="--")
    ax.set(**limits)
    return line

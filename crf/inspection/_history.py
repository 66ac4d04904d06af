"""How dropout masks moved during training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from ._common import axes, legend


class DropoutHistoryDisplay:
    """Each layer's share of connections dropped, and changed, at each update.

    Parameters
    ----------
    history : list of dict
        The `history` of a `DeterministicDropout`.

    Attributes
    ----------
    ax_, figure_, lines_
        The matplotlib axes, figure and lines, after `plot`.
    """

    def __init__(self, history: Sequence[Mapping[str, Any]]) -> None:
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the history of a PyTorch, Lightning or Keras `DeterministicDropout`.

        Parameters
        ----------
        estimator : object
            A `DeterministicDropout` that has made at least one update.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        DropoutHistoryDisplay
            The drawn display.
        """
        return cls(estimator.history).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the lines.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        DropoutHistoryDisplay
            This display.
        """
        if not self.history:
            raise ValueError("The history is empty: update the masks first.")
        ax = axes(ax, (7.5, 4))
        self.lines_: list[Any] = []
        labels = []
        for i, layer in enumerate(dict.fromkeys(entry["layer"] for entry in self.history)):
            entries = [entry for entry in self.history if entry["layer"] == layer]
            updates = [entry["update"] for entry in entries]
            for share, style in ("dropped", ".-"), ("changed", ".:"):
                percents = [100 * entry[share] for entry in entries]
                self.lines_ += ax.plot(updates, percents, style, color=f"C{i}")
                labels.append(f"{layer}: {share}")
        ax.set(xlabel="Update", ylabel="Connections (%)", ylim=(0, None))
        ax.locator_params(axis="x", integer=True)
        legend(ax, self.lines_, labels, loc="upper left", bbox_to_anchor=(1, 1))
        self.ax_, self.figure_ = ax, ax.figure
        return self

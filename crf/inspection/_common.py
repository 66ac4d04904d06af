"""Helpers that the tables and the pictures share."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._extras import needs_extra

if TYPE_CHECKING:
    import pandas as pd

# Users' names are shown as typed, never read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_TABLE_ROWS = 50_000_000


def frame(columns: dict[str, Any]) -> pd.DataFrame:
    with needs_extra("inspection"):
        import pandas as pd
    return pd.DataFrame(columns, copy=False)


def pair_frame(
    names: list[str | int], a: NDArray[np.integer], b: NDArray[np.integer], values: dict[str, Any]
) -> pd.DataFrame:
    labels = frame({"name": names})["name"].array
    table = frame({"feature_a": labels[a], "feature_b": labels[b], **values})
    if "explained_by" in table:  # beside text alone, pandas would turn its None into NaN
        table["explained_by"] = table["explained_by"].astype(object)
        table.loc[:, "explained_by"] = values["explained_by"]
    return table


def check_size(top: int | None, n_pairs: int) -> None:
    if min(top or n_pairs, n_pairs) > MAX_TABLE_ROWS:
        raise ValueError(
            f"A table of about {n_pairs:,} pairs is past the limit of {MAX_TABLE_ROWS:,} rows. "
            "Ask for the strongest with top=."
        )


def axes(ax: Any, size: tuple[float, float]) -> Any:
    if ax is not None:
        return ax
    with needs_extra("plot"):
        import matplotlib.pyplot as plt
    return plt.subplots(figsize=size, layout="constrained")[1]


def wrap(text: Any, width: int) -> str:
    """A long name on several lines, so that it cannot squeeze the picture."""
    return (
        textwrap.fill(str(text), width, max_lines=4, placeholder="...")
        if len(str(text)) > width
        else str(text)
    )


def colours(count: int) -> list[Any]:
    """As many different colours: the style's own while they last."""
    import matplotlib as mpl

    own = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(own):
        return own[:count]
    if count <= 20:
        paired = mpl.colormaps["tab20"](np.arange(20))
        return [*paired[::2], *paired[1::2]][:count]
    return list(mpl.colormaps["turbo"](np.linspace(0, 1, count)))


def legend(
    ax: Any, handles: list[Any], labels: list[Any], title: Any = None, **options: Any
) -> None:
    # Set afterwards, since matplotlib hides labels that start with an underscore.
    made = ax.legend(handles, ["-"] * len(handles), frameon=False, **options)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set(text=wrap(label, 32), **PLAIN)
    if title is not None:
        made.set_title(wrap(title, 28))
        made.get_title().set(**PLAIN)

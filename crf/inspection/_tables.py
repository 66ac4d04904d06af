"""A forest's own pair tables, in the form that `pair_effect` gives."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._additive.model import PairTable
from .._additive.terms import Terms
from .._extras import needs_extra
from .._model.model import Model
from ._common import frame
from ._units import matrix_axes, write_span
from ._view import View

if TYPE_CHECKING:
    import pandas as pd


def table_effect(view: View, pair: Any) -> pd.DataFrame:
    """The table of this pair or, for None, the strongest."""
    model, effects = view.model, view.model.additive
    axes, tables = matrix_axes(model), dict[tuple[Any, ...], PairTable]()
    for each in effects.tables if effects else []:  # strongest first; a date may have several
        assert effects is not None
        sources = effects.terms.sources(model.encoding)[list(each.terms)]
        columns = tuple(view.names[column] for column in sources)
        parts = tuple(
            name if effects.terms.is_text(term) else axes[effects.terms.features[term]].part or name
            for name, term in zip(columns, each.terms, strict=True)
        )
        for key in dict.fromkeys([parts, columns]):
            if key[0] != key[1]:
                tables.setdefault(key, each)
    names = next((each for each in tables if pair is None or set(each) == set(pair)), None)
    if names is None or effects is None or model.stacking is None:
        raise ValueError(
            f"This forest has no such pair table; it has {list(tables) or 'none'}. For any other "
            "pair, use PairEffectDisplay.from_data."
        )
    table, scale = tables[names], model.target_scale
    unit = scale.spread if scale and model.scale == "prediction" else 1.0
    levels = [
        _levels(model, effects.terms, *each) for each in zip(table.terms, table.edges, strict=True)
    ]
    i, j, k = np.indices(table.values.shape).reshape(3, -1)
    cells = {"level_a": levels[0][i], "level_b": levels[1][j]}
    if view.classes is not None and len(view.classes) > 2:
        cells["class"] = view.classes[k]
    cells["interaction"] = table.values.ravel() * (unit * model.stacking.additive_weight)
    effect = frame(cells)
    effect.attrs = {
        "names": names,
        "levels": [each.tolist() for each in levels],
        "measure": model.scale,
    }
    return effect


def _levels(model: Model, terms: Terms, term: int, edges: NDArray[np.float32]) -> NDArray[Any]:
    with needs_extra("inspection"):
        import pandas as pd
    if term >= len(terms.features):
        spellings = model.encoding.categories[term - len(terms.features)].levels.spellings
        names = ["(missing)" if each is None else each for each in spellings]
        last = names[-1] if len(names) == len(edges) + 1 else "(other)"
        return np.array([*names[: len(edges)], last], object)
    axis = matrix_axes(model)[terms.features[term]]
    if axis.levels:
        return np.array(["known", "(missing)"], object)
    cuts = np.array([-np.inf, *map(axis.to_user, edges.tolist()), np.inf])
    # Edges halfway between whole numbers stand for those numbers.
    inset = 0.5 * np.allclose(cuts[1:-1] % 1, 0.5, atol=1e-3)
    cuts = np.round(cuts, 1) if inset else cuts
    span = partial(write_span, axis.write) if axis.write else pd.Interval
    spans = (span(low + inset, high - inset) for low, high in pairwise(cuts.tolist()))
    return np.fromiter(spans, object)

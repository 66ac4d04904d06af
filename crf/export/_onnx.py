"""A whole forest as an ONNX model."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper

from .. import __version__
from .._additive.model import AdditiveModel
from .._base import BaseCompositeForest
from .._model.model import Model
from ._dates import clip_to_bounds, trend_scores
from ._feed import checked
from ._graph import IR_VERSION, OPSETS, Graph, declare
from ._inputs import ROWS, Columns, encode, read_columns
from ._trees import mean_of_leaves

_BLOCK_ROWS = 512  # more take more memory, and fewer more time


def to_onnx(forest: BaseCompositeForest) -> ModelProto:
    """Export a fitted forest, with the encoding of its columns, in standard ONNX operators.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier or CompositeRandomForestRegressor
        A fitted forest.

    Returns
    -------
    onnx.ModelProto
        It has an input for each column, under the column's name, or the one input "X" if the
        forest was fitted on an array. `onnx_inputs` makes them from a table.
        A classifier's outputs are "label", of shape (rows,), and
        "probabilities"; a regressor's is "prediction", of shape (rows,). An output's name gains
        an underscore if a column has it already.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from crf import CompositeRandomForestClassifier
    >>> forest = CompositeRandomForestClassifier().fit(*load_iris(return_X_y=True))
    >>> [output.name for output in to_onnx(forest).graph.output]
    ['label', 'probabilities']
    """
    model = checked(forest)._fitted()
    taken = set(map(str, model.layout.labels or ()))
    graph = Graph(name for number in count() if (name := f"v{number}") not in taken)
    columns = read_columns(graph, model.layout, model.encoding)
    result = _link(graph, _scores_in_blocks(graph, columns, model), columns.numbers, model)

    def free(name: str) -> str:
        return free(name + "_") if name in taken else name

    if model.target_scale:
        numbers = graph("Reshape", result, [-1])
        outputs = [graph.output(numbers, free("prediction"), np.float64, [ROWS])]
    else:
        classes = _plain_classes(forest.classes_)
        labels = graph("Gather", classes, graph("ArgMax", result, axis=1, keepdims=0))
        outputs = [
            graph.output(labels, free("label"), classes.dtype, [ROWS]),
            graph.output(result, free("probabilities"), np.float64, [ROWS, len(classes)]),
        ]
    return helper.make_model(
        graph.finish(columns.inputs, outputs),
        opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="composite-random-forest",
        producer_version=__version__,
    )


def _plain_classes(classes: NDArray[Any]) -> NDArray[Any]:
    """As whole numbers, doubles or bools if those hold them exactly, and otherwise as strings."""
    plain = classes if classes.dtype == np.uint64 else np.array(classes.tolist())
    if plain.dtype.kind not in "biuf" or classes.dtype.kind in "mM":
        return np.array(list(map(str, classes)), object)
    if plain.tolist() != classes.tolist():
        raise ValueError("No ONNX type holds all of these labels. Fit on them as strings.")
    return plain


def _scores_in_blocks(graph: Graph, columns: Columns, model: Model) -> str:
    """Loop over blocks of rows, so that memory does not grow with the rows times the trees."""
    n_rows = graph("Gather", graph("Shape", columns.numbers), 0)
    n_blocks = graph("Div", graph("Add", n_rows, _BLOCK_ROWS - 1), _BLOCK_ROWS)
    n_blocks = graph("Max", n_blocks, 1)
    size = graph("Div", graph("Add", n_rows, graph("Sub", n_blocks, 1)), n_blocks)

    body = Graph(graph.names)
    number, going = next(body.names), next(body.names)
    # All blocks must be of one size, so the last repeats the last row.
    rows = body("Add", body("Range", 0, size, 1), body("Mul", number, size))
    rows = body("Min", rows, body("Sub", n_rows, 1))
    codes = {column: body("Gather", each, rows) for column, each in columns.codes.items()}
    block = Columns([], body("Gather", columns.numbers, rows), codes)
    scores = _scores(body, encode(body, block, model.layout, model.encoding), codes, model)
    for trend in model.trends:
        scores = body("Add", scores, trend_scores(body, block.numbers, trend, model.n_outputs))
    inputs = [declare(number, np.int64, []), declare(going, bool, [])]
    outputs = [declare(body("Identity", going), bool, []), declare(scores, float, [None, None])]

    blocks = graph("Loop", n_blocks, True, body=body.finish(inputs, outputs))
    return graph("Gather", graph("Flatten", blocks, axis=2), graph("Range", 0, n_rows, 1))


def _scores(graph: Graph, matrix: str, codes: dict[int, str], model: Model) -> str:
    scores = mean_of_leaves(graph, matrix, model.forest, model.n_outputs)
    if not (stacking := model.stacking):
        return scores
    scores = graph("Add", scores, stacking.bias + stacking.correction)
    if effects := model.additive:
        text = [(codes[each.column], len(each.values)) for each in model.encoding.categories]
        # Of two classes, only the second has main effects.
        spread = stacking.additive_weight * np.eye(model.n_outputs)[-len(effects.intercepts) :]
        for part in _effects(graph, graph.cast(matrix, np.float64), text, effects):
            scores = graph("Add", scores, graph("MatMul", part, spread))
        scores = graph("Add", scores, effects.intercepts @ spread)
    return scores


def _effects(
    graph: Graph, matrix: str, text: list[tuple[str, int]], effects: AdditiveModel
) -> Iterator[str]:
    """The parts of the main effects and pair tables. `text` has codes, and how many there are."""
    terms, values, n_curves = effects.terms, effects.values, len(effects.terms.features)
    if n_curves:  # a curve is its first value, and a ramp from each knot to the next
        starts, knots = terms.starts[: n_curves + 1], terms.knots.astype(np.float64)
        left = np.delete(np.arange(starts[-1]), starts[1:] - 1)
        cells = graph.columns(matrix, np.repeat(terms.features, np.diff(starts) - 1))
        ramps = graph("Div", graph("Sub", cells, knots[left]), knots[left + 1] - knots[left])
        rises = graph("MatMul", graph.clip(ramps, 0, 1), values[left + 1] - values[left])
        yield graph("Add", rises, values[starts[:-1]].sum(axis=0))
    for term, (codes, n_codes) in enumerate(text, n_curves):
        places = np.minimum(terms.starts[term] + np.arange(n_codes), terms.starts[term + 1] - 1)
        yield graph("Gather", values[places], codes)

    def bins(term: int, edges: NDArray[np.float32]) -> str:
        if term >= n_curves:
            codes, n_codes = text[term - n_curves]
            return graph("Gather", np.searchsorted(edges, np.arange(n_codes)), codes)
        cells = graph.columns(matrix, terms.features[term : term + 1])
        above = graph.cast(graph("Greater", cells, np.append(edges, np.inf)), np.int64)
        return graph("ReduceSum", above, [1], keepdims=0)

    for table in effects.tables:
        row, column = map(bins, table.terms, table.edges)
        cell = graph("Add", graph("Mul", row, table.values.shape[1]), column)
        yield graph("Gather", np.vstack(list(table.values), dtype=np.float64), cell)


def _link(graph: Graph, scores: str, numbers: str, model: Model) -> str:
    """As `Model.link`."""
    if not (scale := model.target_scale):
        if model.stacking:
            return graph("Softmax", scores, axis=1)
        return graph("Div", scores, graph("ReduceSum", scores, [1]))
    if model.stacking and not model.loss.is_linear:
        scores = graph("Exp", scores)
    scores = graph(
        "Add", graph("Mul", graph("Add", scores, scale.shift), scale.spread), scale.centre
    )
    return clip_to_bounds(graph, scores, numbers, scale, model.trends)

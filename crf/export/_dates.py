"""What a date does past the end of its span, as `crf/_model/trends.py` has it."""

from __future__ import annotations

import numpy as np

from .._encoding.calendars import Span
from .._model.trends import Trend
from ._graph import Graph


def is_later(graph: Graph, seconds: str, span: Span) -> str:
    """Of shape (rows, 1), as `seconds` is."""
    later = graph("Greater", seconds, np.float64(span.end))
    if not len(span.strays):
        return later
    matches = graph.cast(graph("Equal", seconds, span.strays), np.float32)
    is_stray = graph.cast(graph("ReduceMax", matches, axes=[1]), np.bool_)
    return graph("And", later, graph("Not", is_stray))


def trend_scores(graph: Graph, numbers: str, trend: Trend, n_outputs: int) -> str:
    seconds, span = graph.columns(numbers, [trend.column]), trend.span
    places = graph("Div", graph("Sub", seconds, span.start), span.length)
    within = graph("Where", graph("IsNaN", seconds), 0.5, graph.clip(places, 0, 1))
    horizons = graph("Where", is_later(graph, seconds, span), graph("Sub", places, 1.0), 0.0)
    both = graph("Concat", graph("Sub", within, 0.5), graph("Tanh", horizons), axis=1)
    outputs = np.eye(n_outputs)[-len(trend.slope) :]
    return graph("MatMul", both, np.array([trend.rise, trend.slope]) @ outputs)


def clip_to_bounds(
    graph: Graph, predictions: str, numbers: str, bounds: tuple[float, float], trends: list[Trend]
) -> str:
    low, high = (graph.constant(np.float64(each)) for each in bounds)
    for each in trends:
        later = is_later(graph, graph.columns(numbers, [each.column]), each.span)
        low = graph("Where", later, graph("Min", low, np.float64(each.low)), low)
        high = graph("Where", later, graph("Max", high, np.float64(each.high)), high)
    return graph("Min", graph("Max", predictions, low), high)

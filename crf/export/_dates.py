"""What a date does past the end of its span, as `crf/_model/trends.py` has it."""

from __future__ import annotations

import numpy as np

from .._data.targets import TargetScale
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


def _onward(graph: Graph, numbers: str, trend: Trend) -> str:
    """For how long each row's slope goes on."""
    seconds, span = graph.columns(numbers, [trend.column]), trend.span
    horizons = graph("Div", graph("Sub", seconds, span.end), span.length * trend.reach)
    horizons = graph("Where", is_later(graph, seconds, span), horizons, 0.0)
    return graph("Mul", graph("Tanh", horizons), trend.reach)


def trend_scores(graph: Graph, numbers: str, trend: Trend, n_outputs: int) -> str:
    seconds, span = graph.columns(numbers, [trend.column]), trend.span
    places = graph.clip(graph("Div", graph("Sub", seconds, span.start), span.length), 0, 1)
    places = graph("Where", graph("IsNaN", seconds), 0.0, graph("Sub", places, 0.5))
    both = graph("Concat", places, _onward(graph, numbers, trend), axis=1)
    outputs = np.eye(n_outputs)[-len(trend.slope) :]
    return graph("MatMul", both, np.array([trend.rise, trend.slope]) @ outputs)


def clip_to_bounds(
    graph: Graph, predictions: str, numbers: str, scale: TargetScale, trends: list[Trend]
) -> str:
    def clip(values: str) -> str:
        return graph("Min", graph("Max", values, low), high)

    low, high = (graph.constant(np.float64(each)) for each in (scale.low, scale.high))
    for each in trends:
        later = is_later(graph, graph.columns(numbers, [each.column]), each.span)
        low = graph("Where", later, graph("Min", low, np.float64(each.low)), low)
        high = graph("Where", later, graph("Max", high, np.float64(each.high)), high)
    for each in (each for each in trends if each.cushion and each.slope[0]):
        onward = graph("Mul", _onward(graph, numbers, each), scale.spread * each.slope[0])
        level = graph("Max", graph("Sub", predictions, onward), each.low)
        share = graph("Div", graph("Sub", level, each.low), each.cushion)
        held_back = clip(graph("Add", level, graph("Mul", onward, share)))
        is_near = graph("And", graph("Less", share, 1.0), graph("Not", graph("Equal", onward, 0.0)))
        if each.slope[0] < 0:
            low = graph("Where", is_near, held_back, low)
        else:
            high = graph("Where", is_near, held_back, high)
    return clip(predictions)

"""Keeping the bars and fades that `survey` found. Where it found none, each stage changes nothing.

A `window` is zeros for a whole picture. For a tile it is [[top, left], [the picture's height, its width]].
"""

import numpy as np

from runtime.backends.base import Graph
from runtime.graph_builder import Tensor
from runtime.paint.stages.builder import PICTURE, ROUNDING, Axes, StageBuilder

_MIXED_LINES = 2.0  # where bar and picture meet, resizing mixes them
_BAR_NOISE = 6.0  # levels


def fill_bars(axes: Axes) -> Graph:
    """Mirror the picture into its bars, each half into one, so that a network sees nothing of them."""
    graph = StageBuilder("fill_bars", axes)
    frame = graph.input("frame", np.uint8, PICTURE)
    for axis, (numbers, start, length, before, after) in _extents(graph, frame).items():
        first, last = (bar + bar.above(0.0) * _MIXED_LINES for bar in (before, after))
        last = length - 1.0 - last
        squeeze = ((last - first) / (before + after + 1.0)).clip(1, 4)
        beyond = (numbers - last).op("Relu") - (first - numbers).op("Relu")
        place = numbers - beyond - (beyond * squeeze).op("Round") - first
        period = (last - first).op("Max", 1.0) * 2.0
        mirrored = first + abs(place - (place / period).op("Round") * period)
        name = PICTURE[axis]
        # For a tile, whose mirror image may lie outside it.
        graph.output(f"{name}_lines", mirrored, np.float32, (name,))
        index = (mirrored - start).op("Min", frame.length(axis).cast(np.float32) - 1.0).op("Relu")
        frame = frame.op("Gather", index.cast(np.int64), axis=axis)
    return graph.result(frame.cast(np.float32))


def restore_bars(axes: Axes) -> Graph:
    """The frame's own bars. Within `slack` pixels of them, each line decides for itself."""
    graph = StageBuilder("restore_bars", axes)
    frame, painted = map(graph.picture, ("frame", "painted"))
    slack, lines = graph.floats("slack", 2), frame.reshape(0, 0, -1).op("Squeeze", [0])
    inside = []
    for axis, (numbers, _, length, before, after) in _extents(graph, frame).items():
        levels = (lines.mean(1) if axis == 1 else lines.mean(0).reshape(-1, 3).mean(1)).reshape(-1)
        depth = (before - numbers).op("Max", numbers + 1.0 - (length - after))
        in_bar = depth.above(0.0)
        color = (levels * in_bar).sum(0) / in_bar.sum(0).op("Max", 1.0)
        doubtful = depth.above(slack.slice(0, axis - 1, axis) * -1.0) * (before + after).above(0.0)
        inside.append(1.0 - in_bar.op("Max", doubtful * abs(levels - color).below(_BAR_NOISE)))
    share = inside[0].reshape(-1, 1) * (inside[1].reshape(-1, 1) @ np.ones((1, 3))).reshape(1, -1)
    return graph.result(frame.towards(painted, share.shaped_like(frame)))


def fade(axes: Axes) -> Graph:
    graph = StageBuilder("fade", axes)
    exposure = graph.floats("exposure", 2)
    return graph.result(graph.picture("painted") * exposure.slice(0, 0, 1) + (exposure.slice(0, 1, 2) + ROUNDING))


def _extents(graph: StageBuilder, frame: Tensor) -> dict[int, tuple[Tensor, ...]]:
    """For rows and columns: their numbers in the whole picture, the first of them, its length, and its two bars'."""
    window, bars = graph.floats("window", 2, 2).reshape(4), graph.floats("bars", 2, 2).reshape(4)
    extents = {}
    for axis in (1, 2):
        start = window.slice(0, axis - 1, axis)
        length = window.slice(0, axis + 1, axis + 2).op("Max", frame.length(axis).cast(np.float32))
        sides = ((bars.slice(0, n, n + 1) * length).op("Round") for n in (2 * axis - 2, 2 * axis - 1))
        extents[axis] = (frame.numbers(axis) + start, start, length, *sides)
    return extents

"""Laying a style's ground over a frame, and moving it with the scene.

Each cell of the frame has an offset into the ground. Offsets travel with the scene, so the marks never blur.
"""

import numpy as np

from runtime.backends.base import Graph
from runtime.graph_builder import Tensor
from runtime.paint.sizes import FLOW_CELL
from runtime.paint.stages.builder import (
    END,
    PICTURE,
    ROUNDING,
    Axes,
    StageBuilder,
    as_grey,
    blur,
    brightness_of,
    grow,
    halve,
    neighbours,
    trust,
)
from runtime.styles.ground import RUN, SIDE

RUNS = ((SIDE + RUN) * SIDE, RUN * 3)
SHADE_REACH = 24  # pixels
_BUSY = (1.0, 12.0)  # levels of fine contrast, between which shading fades out
_SHADING = 0.4  # the network raises its contrast
_GOLDEN_RATIO = 0.618  # steps of it spread evenly
_TEAR = 2.5  # pixels between neighbouring cells


def lay_ground(axes: Axes) -> Graph:
    """The ground over a picture of the frame's size. `window` is as in `edits`."""
    graph = StageBuilder("lay_ground", axes)
    frame, cells = graph.input("frame", np.uint8, PICTURE), graph.cells(2, RUN)
    rows, columns = ((frame.length(axis) + (RUN - 1)) / RUN for axis in (1, 2))
    graph.axes |= {f"given_{axis}": graph.axes[str(axis)] for axis in cells[2:]}
    offsets = graph.floats("offsets", 1, 2, *(f"given_{axis}" for axis in cells[2:]))
    offsets = offsets.op("Resize", None, None, graph.shape(1, 2, rows, columns), mode="nearest")
    corner = frame.op("Slice", [0, 0, 0], [1, 1, 1], [1, 2, 3]).cast(np.float32).reshape(1)
    window = graph.floats("window", 2, 2).reshape(4) + corner * 0.0  # TensorRT warns of an input that is only measured
    left = offsets.slice(1, 0, 1) + (offsets.numbers(3) * float(RUN) + window.slice(0, 1, 2))
    top = offsets.slice(1, 1, 2) + (offsets.numbers(2) * float(RUN) + window.slice(0, 0, 1)).reshape(-1, 1)
    starts = (_wrapped(top) * float(SIDE) + _wrapped(left)).reshape(rows, 1, columns)
    numbers = (starts + np.arange(RUN, dtype=float)[:, None] * SIDE).cast(np.int32)
    runs = graph.input("runs", np.uint8, RUNS).op("Gather", numbers).reshape(1, rows * RUN, columns * RUN, 3)
    marks = runs.op("Slice", [0, 0], graph.shape(frame.length(1), frame.length(2)), [1, 2])
    graph.output("result", marks.cast(np.uint8), np.uint8, PICTURE)
    return graph.graph()


def shade(axes: Axes) -> Graph:
    """The ground as faint shading where the frame is flat, for a model that has no input for it."""
    graph = StageBuilder("shade", axes)
    frame, ground = graph.picture("frame"), graph.picture("ground")
    brightness = brightness_of(frame)
    tone = halve(brightness)
    busy = blur(halve(abs(tone - blur(tone, 5))), 5)
    share = grow(trust(busy, _BUSY) * (graph.floats("texture", 1) * _SHADING), 4, brightness)
    return graph.result(frame + (ground - 128.0) * as_grey(share, frame) + ROUNDING)


def move_ground(axes: Axes) -> Graph:
    """Cells that are bare, uncovered or torn from their neighbours join the `main` layer, so no trail is left."""
    graph = StageBuilder("move_ground", axes)
    offsets, phase = graph.floats("offsets", *graph.cells(2, RUN)), graph.floats("phase", 1)
    steps, followed = (
        graph.floats(name, *graph.cells(channels, FLOW_CELL)).op(
            "Slice", [0, 0], [END] * 2, [2, 3], [RUN // FLOW_CELL] * 2
        )
        for name, channels in (("steps", 2), ("followed", 1))
    )
    # Most steps are shorter than a cell, so a cell's offset moves on in the right share of the frames.
    cells = (steps / float(RUN) + phase).op("Floor")
    left, top = (
        (cells.slice(1, 3 - axis, 4 - axis) + offsets.numbers(axis).reshape(-1, *[1] * (3 - axis)))
        .op("Min", offsets.length(axis).cast(np.float32) - 1.0)
        .op("Relu")
        for axis in (3, 2)
    )
    sources = (top * offsets.length(3).cast(np.float32) + left).cast(np.int32).reshape(-1)
    moved = offsets.reshape(2, -1).op("Gather", sources, axis=1).shaped_like(offsets) + steps

    torn = [_apart(moved, before) * _apart(moved, after) for before, after in (neighbours(moved, n) for n in (2, 3))]
    kept = followed.above(0.05) * (1.0 - torn[0].op("Max", torn[1]))
    main = graph.floats("main", 1, 2, 1, 1) + graph.floats("pan", 1, 2, 1, 1)
    kept = kept * blur(abs(moved - main).sum(1).above(0.5), 7).above(0.45)  # islands and strips wear away
    same_scene = graph.floats("same_scene", 1).above(0.0)
    graph.output("next_offsets", (_wrapped(main) + (moved - main) * kept) * same_scene, np.float32, graph.cells(2, RUN))
    graph.output("next_main", _wrapped(main) * same_scene, np.float32, (1, 2, 1, 1))
    phase = phase + _GOLDEN_RATIO
    graph.output("next_phase", (phase - phase.op("Floor")) * same_scene, np.float32, (1,))
    return graph.graph()


def _wrapped(places: Tensor) -> Tensor:
    return places - ((places + 0.5) / float(SIDE)).op("Floor") * float(SIDE)


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return abs(first - second).op("ReduceMax", [1]).above(_TEAR)

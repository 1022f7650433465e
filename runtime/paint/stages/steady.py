"""Steady video: `track_motion` runs before the frame graph and `blend_history` after it.

A stream remembers its `history` (the paintings so far, blended) and a `guide` (the frames' brightness, moved and
blended in just the same way). Motion is measured against the guide, so no error in it builds up. That allows
moving the history by whole pixels, which never blurs it.
"""

import numpy as np

from runtime.backends.base import Graph
from runtime.graph_builder import Tensor
from runtime.paint.sizes import FLOW_CELL, TINT_CELL
from runtime.paint.stages.builder import ROUNDING, Axes, StageBuilder, blur, brightness_of, halve, stretch, trust
from runtime.paint.stages.motion import Grid, anchor_flow, estimate_flow, sample, slopes

_PLANE = (1, 1, "height", "width")
_PLANES = (1, 3, "height", "width")
_LIGHT = (1, 2, 1, 1)  # a scene's mean brightness and its spread

_HOLD = 0.9  # the history's share where the frame agrees with it
_SLOW = 0.6  # pixels a frame
_CARRY = 0.9  # the share of the earlier statistics
# Each pair is where trust starts to fall and where it ends.
_BRIGHTNESS_ERROR = (3.5, 9.0)  # levels
_TINT_ERROR = (10.0, 20.0)  # levels
_LAG = (0.5, 3.5)  # pixels
_SCENE_ERROR = (0.2, 0.27)  # as a share of the scene's contrast
_CARRY_LIGHT_ERROR = (0.1, 0.35)  # likewise
_HOLD_LIGHT_ERROR = (0.15, 0.5)  # likewise
_UNSEEN_ERROR = 0.8  # what has just come into view counts as this much scene error
_MISALIGNMENT = 0.2  # the share of the local slope that moving by whole pixels may leave as error
_EXPOSURE_DRIFT = 6.0  # levels by which the whole frame may brighten or darken, and still agree
_USUAL_SPREAD = 24.0  # levels from a scene's mean brightness
_MAX_SHARPENING = 1.2


def track_motion(axes: Axes) -> Graph:
    """Find where each pixel was in the history, and how far to trust it. `started` is 0 for a first frame."""
    return _track(StageBuilder("track_motion", axes), anchored=False)


def track_over_ground(axes: Axes) -> Graph:
    """`track_motion`, for a painting that has marks where the frame has none to follow."""
    return _track(StageBuilder("track_over_ground", axes), anchored=True)


def _track(graph: StageBuilder, *, anchored: bool) -> Graph:
    tint_shape, lag_shape = graph.cells(3, TINT_CELL), graph.cells(2, FLOW_CELL)
    frame = graph.picture("frame")
    guide = graph.floats("guide", *_PLANE)

    brightness = brightness_of(frame)
    half = halve(brightness)
    coarse, half_guide = halve(half), halve(guide)
    flow = estimate_flow(half, half_guide)
    if anchored:
        flow, moving, bare = anchor_flow(flow, coarse, half_guide)
    steps, lag = _whole_steps(flow * float(FLOW_CELL), graph.input("lag", np.float32, lag_shape))
    sources = _sources(steps, graph.input("places", np.float32, _PLANE))

    difference = _moved(guide, sources).shaped_like(guide) - brightness
    half_difference = halve(difference)
    drift = half_difference.clip(-_EXPOSURE_DRIFT, _EXPOSURE_DRIFT).mean(2, 3)  # clipped, so a newcomer cannot pull it
    error = halve(abs(half_difference - drift))
    grid = Grid(flow, half)
    places = grid.destinations(flow)
    tint, tint_error = _compare_tint(frame, graph.input("tint", np.float32, tint_shape), places)

    level = coarse.mean(2, 3)
    spread = abs(coarse - level).mean(2, 3)
    seen = grid.in_view(places)
    scene_error = (error * seen).mean(2, 3) / (spread + 8.0) + (1.0 - seen.mean(2, 3)) * _UNSEEN_ERROR
    same_scene = trust(scene_error, _SCENE_ERROR) * trust(tint_error.mean(2, 3), _TINT_ERROR)
    same_scene = same_scene * graph.input("started", np.float32, (1,))

    # The light is carried just as the statistics are, so it shows when a fade has left them behind.
    light = level.op("Concat", spread, axis=1)
    light_lag = graph.input("light", np.float32, _LIGHT) - light
    light_error = abs(light_lag).sum(1) / (spread + 8.0)
    carry = same_scene * trust(light_error, _CARRY_LIGHT_ERROR) * _CARRY
    same_light = same_scene * trust(light_error, _HOLD_LIGHT_ERROR)

    across, down = slopes(coarse)
    # The network stretches a dim scene's contrast, and with it whatever a small error would leave behind.
    excess = (error - (abs(across) + abs(down)) * _MISALIGNMENT) / (spread / _USUAL_SPREAD).clip(0.5, 1)
    agreement = trust(_widen(excess), _BRIGHTNESS_ERROR) * stretch(trust(tint_error, _TINT_ERROR), coarse)
    distance = abs(lag.slice(1, 0, 1)).op("Max", abs(lag.slice(1, 1, 2)))
    coarse_hold = blur(agreement * trust(distance, _LAG), 3) * seen * (same_light * _HOLD)
    hold = stretch(coarse_hold, brightness, "nearest")

    graph.output("carry", carry.reshape(1), np.float32, (1,))
    graph.output("hold", hold, np.float32, _PLANE)
    graph.output("sources", sources, np.int32, _PLANE)
    graph.output("steps", steps, np.float32, lag_shape)
    if anchored:
        followed = agreement.op("Max", 1.0 - seen) * (1.0 - bare).op("Max", moving)
        backdrop = 1.0 - moving
        pan = (steps * backdrop).sum(2, 3) / (backdrop.sum(2, 3) + 1e-3)
        graph.output("pan", pan.op("Round"), np.float32, (1, 2, 1, 1))
        graph.output("followed", followed, np.float32, (1, 1, *lag_shape[2:]))
    graph.output("same_scene", same_scene.reshape(1), np.float32, (1,))
    graph.output("next_started", carry.reshape(1) * 0.0 + 1.0, np.float32, (1,))
    graph.output("next_guide", brightness + (difference - drift) * hold, np.float32, _PLANE)
    graph.output("next_tint", tint, np.float32, tint_shape)
    graph.output("next_light", light + light_lag * carry, np.float32, _LIGHT)
    graph.output("next_lag", lag * coarse_hold, np.float32, lag_shape)
    return graph.graph()


def blend_history(axes: Axes) -> Graph:
    """Blend a new painting with the moved history, and give back the crispness that averaging takes."""
    graph = StageBuilder("blend_history", axes)
    painted, hold = graph.picture("painted").transpose(0, 3, 1, 2), graph.input("hold", np.float32, _PLANE)
    sources = graph.input("sources", np.int32, _PLANE)
    moved = _moved(graph.floats("history", *_PLANES), sources.op("Concat", sources, sources, axis=1))
    blended = painted.towards(moved.shaped_like(painted), hold)
    graph.output("next_history", blended, np.float32, _PLANES)

    # Green stands in for brightness, and the factor 1.5 is about what this filter needs to restore a given loss.
    green = blended.slice(1, 1, 2)
    lost = _roughness(painted) / _roughness(blended) - 1.0
    gain = (lost * 1.5 / (hold.mean(2, 3) + 0.05)).clip(0, _MAX_SHARPENING)
    crisp = blended + ((green - blur(green, 3)) * hold * gain + ROUNDING)
    return graph.result(crisp.transpose(0, 2, 3, 1))


def _compare_tint(frame: Tensor, last_tint: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """A sparse sample of the frame's colours less their brightness, and how far it is from the last frame's."""
    # Not a Resize, which ONNX Runtime's CUDA provider gets wrong when the channels come last.
    for axis in (1, 2):
        length, count = (x.cast(np.float32) for x in (frame.length(axis), last_tint.length(axis + 1)))
        middles = (last_tint.numbers(axis + 1) + 0.5) * (length / count) - 0.5
        lines = middles.op("Floor"), (middles.op("Floor") + 1.0).op("Min", length - 1.0)
        before, after = (frame.op("Gather", numbers.cast(np.int64), axis=axis) for numbers in lines)
        frame = before.towards(after, (middles - lines[0]).reshape(-1, *[1] * (3 - axis)))
    colors = frame.transpose(0, 3, 1, 2)
    tint = colors - colors.mean(1)
    change = abs(sample(last_tint, stretch(places, tint)) - tint)
    # So few samples cannot follow a colour's edge, so it is allowed its own height.
    return tint, (change - abs(tint - blur(tint, 3))).op("ReduceMax", [1])


def _whole_steps(motion: Tensor, last_lag: Tensor) -> tuple[Tensor, Tensor]:
    """The motion in whole pixels, and how far that leaves the history behind.

    Under a slow drift, a step now and then would shake the painting, so there the history stays where it is.
    """
    steps = motion.op("Round") * abs(motion - last_lag).above(_SLOW)
    return steps, motion - steps


def _sources(steps: Tensor, places: Tensor) -> Tensor:
    """The number of the pixel that each pixel comes from. `places` holds each pixel's own."""
    height, width = (places.length(axis).cast(np.float32) for axis in (2, 3))
    offsets = steps.slice(1, 0, 1) + steps.slice(1, 1, 2) * width
    numbers = (places + stretch(offsets, places, "nearest")).op("Clip", 0.0, (height * width - 1.0).op("Squeeze"))
    return numbers.cast(np.int32)


def _moved(planes: Tensor, sources: Tensor) -> Tensor:
    return planes.reshape(0, 0, -1).op("GatherElements", sources.reshape(0, 0, -1), axis=2)


def _widen(error: Tensor) -> Tensor:
    """Strokes reach beyond the thing that caused them."""
    return error.op("MaxPool", kernel_shape=(3, 3), pads=(1, 1, 1, 1))


def _roughness(planes: Tensor) -> Tensor:
    """The mean step between neighbours, on a sample of the rows."""
    rows = planes.slice(2, 0, planes.length(2), 16)
    before = rows.op("Pad", [0, 0, 0, 1, 0, 0, 0, 0], mode="edge").slice(3, 0, -1)
    return abs(rows - before).mean(1, 2, 3) + 0.01

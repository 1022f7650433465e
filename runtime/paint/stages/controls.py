"""Masks, strength and kept colours."""

from runtime.backends.base import Graph
from runtime.paint.stages.builder import (
    GREY,
    ROUNDING,
    Axes,
    StageBuilder,
    as_grey,
    blur,
    brightness_of,
    grow,
    halve,
)

TONE_REACH = 32  # pixels
_TONE_WINDOW = 7  # at a quarter of the size
_TONE_EDGE = 12.0  # levels: the photo's broad tones follow its edges from this contrast up
_FULL_MARKS = 56.0  # levels from black and white; nearer to them, marks fade, since clipping would shift the tone


def composite(axes: Axes) -> Graph:
    """`over` laid on `under`."""
    graph = StageBuilder("composite", axes)
    under, over = map(graph.picture, ("under", "over"))
    return graph.result(under.towards(over, as_grey(graph.picture("mask", GREY), under, 1 / 255)) + ROUNDING)


def weaken(axes: Axes) -> Graph:
    graph = StageBuilder("weaken", axes)
    frame, painted = map(graph.picture, ("frame", "painted"))
    return graph.result(frame.towards(painted, graph.floats("strength", 1)) + ROUNDING)


def keep_color(axes: Axes) -> Graph:
    """The frame, plus the marks: whatever change of brightness is no local function of the frame's own.

    That is a guided filter (He, Sun and Tang, 2010). Taking out a blurred change instead would leave halos.
    """
    graph = StageBuilder("keep_color", axes)
    frame = graph.picture("frame")
    brightness = brightness_of(frame)
    change = brightness_of(graph.picture("painted")) - brightness
    tone, shift = halve(halve(brightness)), halve(halve(change))
    mean_tone, mean_shift = blur(tone, _TONE_WINDOW), blur(shift, _TONE_WINDOW)
    variance = blur(tone * tone, _TONE_WINDOW) - mean_tone * mean_tone
    slope = (blur(tone * shift, _TONE_WINDOW) - mean_tone * mean_shift) / (variance + _TONE_EDGE**2)
    slope, offset = (grow(blur(x, _TONE_WINDOW), 4, brightness) for x in (slope, mean_shift - slope * mean_tone))
    marks = change - slope * brightness - offset
    room = ((127.5 - abs(brightness - 127.5)) / _FULL_MARKS).clip(0.15, 1)
    return graph.result(frame + as_grey(marks * room + ROUNDING, frame))

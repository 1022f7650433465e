"""What an editor did to a frame, and a network would undo: bars around it, and a fade to black or white.

Only a few lines of pixels are read, and a CPU skips the stages in `edits` unless something is found.
"""

import numpy as np

from runtime.backends.base import Graph
from runtime.graph_builder import Tensor
from runtime.paint.stages.builder import PICTURE, Axes, StageBuilder

SAMPLES, THUMBNAIL = 48, 8  # each way
_PROBES = 16  # pixels of each line, in its middle half
_NEAR_BLACK = 24.0  # levels from black or white, for a bar
_BAR_NOISE, _OFF_BAR = 2.5, 4.0  # levels: a bar's mean deviation, and that of a pixel that is not bar
_MAX_BAR = 0.45
_LETTERING = 0.2  # the share of a bar that subtitles may take
_FULL_RANGE = 150.0  # a scene is fading once all of it is within this many levels of black, or of white
_OWN_FLOOR = 64.0  # unless it is all this far from that end, as fog is
_HEADROOM = 1.08  # light may flicker by this much before the painting does
_RECOVERY = 0.015  # a frame
_CUT = 0.2  # the greatest change of a fade in one frame


def survey(axes: Axes) -> Graph:
    """`bars` [2, 2] are shares of the frame: top and bottom, left and right. `exposure` is a factor and an offset."""
    graph = StageBuilder("survey", axes)
    frame, started = graph.input("frame", np.uint8, PICTURE), graph.floats("started", 1)
    last_bars = graph.floats("bars", 2, 2) * started
    sides = [_bars(frame, axis, last_bars.slice(0, axis - 1, axis).reshape(2, 1)) for axis in (1, 2)]
    bars = sides[0].op("Concat", sides[1], axis=0).reshape(2, 2)
    for axis, side in zip((1, 2), sides, strict=True):
        frame = _lines(frame, axis, side.slice(0, 0, 1).reshape(1), 1.0 - side.sum(0).reshape(1), SAMPLES)
    last_thumbnail = graph.floats("thumbnail", THUMBNAIL**2) * started
    thumbnail, gains = _gains(frame.cast(np.float32), last_thumbnail, graph.floats("gains", 2))
    towards_black, towards_white = (gains.clip(0, 1).slice(0, n, n + 1) for n in (0, 1))
    factor = towards_black * towards_white
    graph.output("exposure", factor.op("Concat", (1.0 - towards_white) * 255.0, axis=0), np.float32, (2,))
    graph.output("is_fading", factor.below(1.0), np.float32, (1,))
    graph.output("has_bars", bars.reshape(4).sum(0), np.float32, (1,))
    graph.output("next_bars", bars, np.float32, (2, 2))
    graph.output("next_thumbnail", thumbnail, np.float32, (THUMBNAIL**2,))
    graph.output("next_gains", gains, np.float32, (2,))
    return graph.graph()


def _lines(frame: Tensor, axis: int, start: Tensor | float, span: Tensor | float, count: int) -> Tensor:
    """Evenly spread rows or columns. `start` and `span` are shares of the frame."""
    shares = frame.builder.constant((np.arange(count) + 0.5) / count) * span + start
    return frame.op("Gather", (shares * frame.length(axis).cast(np.float32)).cast(np.int64), axis=axis)


def _bars(frame: Tensor, axis: int, remembered: Tensor) -> Tensor:
    """[2, 1]. Bars come in pairs and end at a straight edge, unlike the dark around a portrait.

    Where a dark scene or a subtitle hides that edge, the other bar's or the last frame's stands in.
    """
    probed = _lines(frame, 3 - axis, 0.25, 0.5, _PROBES).cast(np.float32).reshape(-1, 3) @ np.full((3, 1), 1 / 3)
    lines = probed.reshape(-1, _PROBES) if axis == 1 else probed.reshape(_PROBES, -1).transpose(1, 0)
    numbers, length = lines.numbers(0), lines.length(0).cast(np.float32)
    inwards = numbers.op("Concat", length - 1.0 - numbers, axis=0).cast(np.int64).reshape(2, -1)
    color = lines.slice(0, 0, 1).mean(1)
    deviations = abs(lines - color)
    noise, off = (x.mean(1).reshape(-1).op("Gather", inwards) for x in (deviations, deviations.above(_OFF_BAR)))
    first = (numbers + (1.0 - noise.above(_BAR_NOISE)) * length).op("ReduceMin", [1])

    def near_edge(profile: Tensor, offset: float) -> Tensor:
        return (profile * abs(numbers - first - offset).below(0.5)).sum(1)

    is_white = color.above(255 - _NEAR_BLACK)
    straight = near_edge(off, 2.0).above(is_white * 0.45 + 0.45)  # white margins are common in other pictures
    sudden = near_edge(noise, 2.0).above(near_edge(noise, -2.0) * 3.0 + _OFF_BAR)
    own = first * straight * sudden * first.above(length * 0.01 + 1.0) * first.below(length * _MAX_BAR)
    other = own.op("Gather", [1, 0])
    bars = own + own.below(0.5) * (other + other.below(0.5) * (remembered * length).op("Round"))
    clean = (off * numbers.below(bars)).sum(1).below(bars * _LETTERING + 0.01).op("ReduceMin", [0])
    return bars * clean * (is_white + color.below(_NEAR_BLACK)) / length


def _gains(samples: Tensor, last_thumbnail: Tensor, last_gains: Tensor) -> tuple[Tensor, Tensor]:
    """What is left of the scene, as it fades towards black and towards white.

    One frame shows a fade only once it is well under way. In a video, it shows as soon as the same scene loses
    brightness and contrast together.
    """
    ends = np.array([0.0, 255.0])
    distances = abs(samples.reshape(1, -1) - ends[:, None])
    farthest, nearest = (distances.op(kind, [1]).reshape(2) for kind in ("ReduceMax", "ReduceMin"))
    alone = (farthest / _FULL_RANGE).op("Max", nearest / _OWN_FLOOR)
    alone = alone + alone.above(1.0) * _HEADROOM

    block = SAMPLES // THUMBNAIL
    thumbnail = samples.reshape(THUMBNAIL, block, -1).mean(1).reshape(THUMBNAIL**2, -1).mean(1).reshape(-1)
    now, before = (x - x.mean(0) for x in (thumbnail, last_thumbnail))
    spread, last_spread = ((x * x).mean(0).op("Sqrt") + 0.01 for x in (now, before))
    level, last_level = (abs(x.mean(0) - ends) + 0.01 for x in (thumbnail, last_thumbnail))
    ratios = level / last_level, spread / last_spread
    agreed = ratios[0].op("Min", ratios[1]).op("Max", ratios[0].op("Max", ratios[1]).op("Min", 1.0))  # median with 1
    followed = last_gains * agreed
    same = (now * before).mean(0).above(spread * last_spread * 0.9) * abs(followed - last_gains).below(_CUT)
    pull = (1.0 - level.op("Min", last_level) / 8.0).clip(_RECOVERY, 1)  # ratios of almost nothing are noise
    return thumbnail, alone.clip(0, _HEADROOM).towards(followed, same * (1.0 - pull)).clip(0, _HEADROOM)

"""The size at which a picture is painted, and the sizes that fit on the device at once."""

import math
import operator
from dataclasses import dataclass
from typing import Literal

from runtime.engine.manifest import Manifest
from runtime.pictures.arrays import Size, scaled

Stroke = float | Literal["native"]

PAINTING_PIXELS = 500_000  # at a stroke of 1
USUAL_SIZE = (720, 1280)
FLOW_CELL = 4  # motion is measured at one pixel in this many, each way
TINT_CELL = 8  # and colours are compared at one in this many
_MAX_SIDE = 4096
_MAX_STAGE_PIXELS = 4096 * 2304  # every kind of 4K video


def painting_size(size: Size, stroke: Stroke) -> Size:
    if stroke == "native":
        return size
    return scaled(size, min(1.0, math.sqrt(PAINTING_PIXELS / math.prod(size)) / stroke))


@dataclass(frozen=True)
class Capacity:
    """What a graph takes in one run."""

    pixels: int
    greatest: Size  # the range that it announces, which binds only some back ends

    def holds(self, size: Size, *, in_range: bool = True) -> bool:
        return math.prod(size) <= self.pixels and (not in_range or all(map(operator.le, size, self.greatest)))

    def largest_tile(self, side: int, *, in_range: bool) -> Size:
        side = min(side, math.isqrt(self.pixels))
        return (min(side, self.greatest[0]), min(side, self.greatest[1])) if in_range else (side, side)


def stage_capacity(manifest: Manifest) -> Capacity:
    width, height = manifest.max_size or (_MAX_SIDE, _MAX_SIDE)
    return Capacity(_MAX_STAGE_PIXELS, (min(height, _MAX_SIDE), min(width, _MAX_SIDE)))


def frame_capacity(manifest: Manifest) -> Capacity:
    pixels = min(manifest.signature.one_pass_pixels, _MAX_STAGE_PIXELS)
    side = math.ceil(math.sqrt(pixels * 16 / 9))  # a full pass of video, upright or not
    width, height = manifest.max_size or (side, side)
    return Capacity(pixels, (min(height, _MAX_SIDE), min(width, _MAX_SIDE)))

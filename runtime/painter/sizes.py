"""The size at which a picture is painted, and the sizes that fit on the device at once."""

import math
from dataclasses import dataclass
from typing import Literal

from runtime.engine import Manifest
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
class Limit:
    """What a graph takes in one run."""

    pixels: int
    greatest: Size  # the range of its plan, which binds TensorRT only

    def in_range(self, size: Size) -> bool:
        return size[0] <= self.greatest[0] and size[1] <= self.greatest[1]


def stage_limit(manifest: Manifest) -> Limit:
    width, height = manifest.max_size or (_MAX_SIDE, _MAX_SIDE)
    return Limit(_MAX_STAGE_PIXELS, (min(height, _MAX_SIDE), min(width, _MAX_SIDE)))


def frame_limit(manifest: Manifest) -> Limit:
    pixels = min(manifest.signature.one_pass_pixels, _MAX_STAGE_PIXELS)
    side = math.ceil(math.sqrt(pixels * 16 / 9))  # a full pass of video, upright or not
    width, height = manifest.max_size or (side, side)
    return Limit(pixels, (min(height, _MAX_SIDE), min(width, _MAX_SIDE)))

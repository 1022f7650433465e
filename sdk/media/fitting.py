"""Fitting a picture inside a box."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from runtime.errors import SettingError
from runtime.pictures.arrays import MAX_PIXELS, resized
from runtime.pictures.pixels import Picture

MAX_VIDEO_SIDE = 8192


@dataclass(frozen=True)
class Box:
    width: int
    height: int
    for_video: bool = False  # which has even sides, and a limit of its own

    def fit(self, width: int, height: int) -> tuple[int, int]:
        """The largest width and height in these proportions that the box holds."""
        scale, unit = min(self.width / width, self.height / height), 2 if self.for_video else 1
        width, height = (
            max(unit, min(round(length * scale / unit), room // unit) * unit)
            for length, room in ((width, self.width), (height, self.height))
        )
        if width * height > MAX_PIXELS or (self.for_video and max(width, height) > MAX_VIDEO_SIDE):
            limit = f"{MAX_VIDEO_SIDE} pixels a side" if self.for_video else f"{MAX_PIXELS // 10**6} megapixels"
            raise SettingError(f"The result would be {width}x{height}, and the limit is {limit}. Give a smaller size.")
        return width, height


def checked_box(size: Any) -> Box | None:
    if size is None:
        return None
    sides = list(size) if isinstance(size, tuple | list) else []
    if len(sides) != 2 or not all(isinstance(side, Integral) and 0 < int(side) < 2**31 for side in sides):
        raise SettingError(f"size is a width and a height in pixels, such as (1920, 1080), not {size!r}.")
    return Box(int(sides[0]), int(sides[1]))


def fitted(picture: Picture, box: Box | None) -> Picture:
    if box is None:
        return picture
    width, height = box.fit(*picture.bgr.shape[1::-1])
    alpha = None if picture.alpha is None else resized(picture.alpha, (height, width))
    return replace(picture, bgr=resized(picture.bgr, (height, width)), alpha=alpha)

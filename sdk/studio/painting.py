"""A painting, made ready to paint from: without its frame, and with its faces and lettering barred."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runtime.pictures.arrays import Size, resized
from sdk.studio.planes import resample, size_of, widened

_MAX_ASPECT = 2  # of a longer picture, only the middle is used
_EDGE, _FRAME_REACH = 0.02, 0.15  # shares of a side: what is always cut, and where a frame is looked for
_MOST_BARRED = 0.35  # or a page of calligraphy would leave nothing to paint with


@dataclass(frozen=True, eq=False)
class Painting:
    bgr: np.ndarray
    barred: np.ndarray  # [1, h, w] over the whole of it: above a half where nothing may be taken

    @property
    def side(self) -> int:
        return min(self.bgr.shape[:2])

    def at(self, side: float) -> "Painting":
        """With about this short side, and sides that VGG can halve."""
        height, width = (max(32, round(length * side / self.side / 8) * 8) for length in self.bgr.shape[:2])
        return Painting(resized(self.bgr, (height, width)), self.barred)

    def allowed(self, size: Size) -> np.ndarray:
        return resample(self.barred, size)[0] < 0.5


def unframed(bgr: np.ndarray) -> np.ndarray:
    """Cut inside the last line that runs nearly all along each side, as the edge of a frame, mount or scan does."""
    short = min(bgr.shape[:2])
    small = resized(bgr, (160, 160)).astype(np.float32)
    for axis in (0, 1):
        lines = np.moveaxis(small, axis, 0)[:, 24:-24]
        steps = lines[2:] - lines[:-2]
        usual = np.median(steps, axis=1, keepdims=True)
        height = np.linalg.norm(usual, axis=2) + 1e-3
        is_edge = (((steps * usual).sum(2) / height > 5).mean(1) > 0.85) & (height[:, 0] > 10)
        depths = [np.flatnonzero(end[: int(160 * _FRAME_REACH)]) for end in (is_edge, is_edge[::-1])]
        length = bgr.shape[axis]
        first, last = (int(length * max(_EDGE, (found.max(initial=-3) + 3) / 160)) for found in depths)
        excess = max(0, length - first - last - _MAX_ASPECT * short) // 2
        bgr = bgr[(slice(None),) * axis + (slice(first + excess, length - last - excess),)]
    return bgr


def barred_parts(legible: Sequence[np.ndarray]) -> np.ndarray:
    """From what `look` found at several scales, the finest first."""
    found = np.max([resample(each, size_of(legible[0])).max(0, keepdims=True) for each in legible], axis=0)
    found = widened(found, 1)
    return (found > max(0.65, np.quantile(found, 1 - _MOST_BARRED))).astype(np.float32)

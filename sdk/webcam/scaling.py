"""Painting a camera's frame at a lower resolution than its own."""

from typing import Any

import numpy as np

from runtime.pictures.arrays import Size
from sdk.media.camera import import_opencv
from sdk.stream import Stream


def painted_at(stream: Stream, bgr: np.ndarray, size: Size, **settings: Any) -> np.ndarray:
    """Painted at `size`. What a mask leaves unpainted keeps the camera's full detail."""
    pending, full_size = stream.start(quickly_resized(bgr, size), **settings), bgr.shape[:2]
    painted = quickly_resized(pending.result(), full_size)
    if size != full_size and pending.masks.leave_gaps:
        cv2 = import_opencv()
        unpainted = cv2.resize(pending.masks.coverage(size)[0], full_size[::-1]) == 0
        cv2.copyTo(bgr, unpainted.view(np.uint8), painted)
    return painted


def quickly_resized(bgr: np.ndarray, size: Size) -> np.ndarray:
    if bgr.shape[:2] == size:
        return bgr
    cv2 = import_opencv()
    # Bilinear sampling skips pixels beyond a factor of two, and halving is much quicker than area averaging.
    while bgr.shape[0] > 2 * size[0] and bgr.shape[1] > 2 * size[1]:
        bgr = cv2.resize(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2))
    return cv2.resize(bgr, size[::-1], interpolation=cv2.INTER_CUBIC if bgr.shape[0] < size[0] else cv2.INTER_LINEAR)

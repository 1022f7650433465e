"""Painting a camera's frame at a lower resolution than its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from av import VideoFrame
from av.video.reformatter import Interpolation

from runtime.pictures.arrays import Size, resized
from sdk.media.camera import import_opencv
from sdk.stream import Stream

Resize = Callable[[np.ndarray, Size], np.ndarray]


def painted_at(stream: Stream, bgr: np.ndarray, size: Size, resize: Resize, **settings: Any) -> np.ndarray:
    """Painted at `size`. What a mask leaves unpainted keeps the camera's full detail."""
    pending, full_size = stream.start(resize(bgr, size), **settings), bgr.shape[:2]
    painted = resize(pending.result(), full_size)
    if size != full_size and pending.masks.leave_gaps:
        unpainted = resize(pending.masks.coverage(size)[0], full_size).reshape(*full_size, 1) == 0
        # As whole pixels, which is some thirty times as quick as a mask that is spread over the channels.
        np.copyto(painted.view("V3"), np.ascontiguousarray(bgr).view("V3"), where=unpainted)
    return painted


def resized_without_opencv(pixels: np.ndarray, size: Size) -> np.ndarray:
    """For a server, which may lack the libGL that OpenCV loads. It takes some 3 ms longer at 720p."""
    if pixels.shape[:2] == size:
        return pixels
    # Plane by plane, since FFmpeg takes packed colours through YUV.
    return np.dstack([_resized_plane(np.ascontiguousarray(plane), size) for plane in np.moveaxis(pixels, 2, 0)])


def _resized_plane(plane: np.ndarray, size: Size) -> np.ndarray:
    if any(max(sides) > 8 * min(sides) for sides in zip(plane.shape, size, strict=True)):
        return resized(plane, size)  # FFmpeg refuses extreme factors
    cubic = Interpolation.BICUBIC | Interpolation.ACCURATE_RND  # or else a mask's zeros would drift
    return VideoFrame.from_ndarray(plane, "gray").reformat(*size[::-1], interpolation=cubic, threads=1).to_ndarray()


def quickly_resized(bgr: np.ndarray, size: Size) -> np.ndarray:
    if bgr.shape[:2] == size:
        return bgr
    cv2 = import_opencv()
    # Bilinear sampling skips pixels beyond a factor of two, and halving is much quicker than area averaging.
    while bgr.shape[0] > 2 * size[0] and bgr.shape[1] > 2 * size[1]:
        bgr = cv2.resize(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2))
    return cv2.resize(bgr, size[::-1], interpolation=cv2.INTER_CUBIC if bgr.shape[0] < size[0] else cv2.INTER_LINEAR)

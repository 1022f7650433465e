"""A camera that video-call programs can choose, fed with our frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from runtime.errors import CameraError, needs_extra


@contextmanager
def virtual_camera(width: int, height: int, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that sends one BGR frame of this size."""
    with needs_extra("virtual", "A virtual camera"):
        import pyvirtualcam
    width, height = width // 2 * 2, height // 2 * 2  # the drivers carry 4:2:0
    try:
        camera = pyvirtualcam.Camera(width, height, rate, fmt=pyvirtualcam.PixelFormat.BGR)
    except RuntimeError as error:
        raise CameraError(
            f"No virtual camera is available ({' '.join(str(error).split())}). On Linux, run "
            "`sudo modprobe v4l2loopback exclusive_caps=1`; on Windows and macOS, install OBS Studio."
        ) from error
    with camera:
        yield lambda bgr: camera.send(np.ascontiguousarray(bgr[:height, :width]))

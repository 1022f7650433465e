"""One client's consecutive frames: JPEG in, JPEG out, and steady."""

import time
from typing import Any

from runtime.pictures.arrays import Size
from runtime.pictures.pixels import Picture, on_white
from runtime.pictures.reading import read_picture
from sdk.media.picture_writer import picture_bytes
from sdk.stylizer import Stylizer
from sdk.webcam.governor import Governor
from sdk.webcam.scaling import painted_at, resized_without_opencv

_QUALITY = 88


class RemoteCamera:
    """Given the camera's `size`, it lowers the painting resolution to hold its `rate`, as `impasto webcam` does."""

    def __init__(self, stylizer: Stylizer, size: Size | None, rate: float) -> None:
        self._stream, self._size, self._rate = stylizer.stream(), size, rate
        self._compiles = stylizer.backend == "openvino"
        self._governor: Governor | None = None
        self.wanted_size = size  # a larger frame would be sent in vain

    def paint(self, data: bytes, settings: dict[str, Any]) -> bytes:
        started, bgr = time.perf_counter(), on_white(read_picture(data)).bgr
        if self._size and (self._governor is None or self._governor.stroke != settings["stroke"]):
            self._governor = Governor(self._size, settings["stroke"], self._rate, compiles=self._compiles)
        governor = self._governor
        size = governor.frame_size if governor else bgr.shape[:2]
        painted = painted_at(self._stream, bgr, size, resized_without_opencv, **settings)
        answer = picture_bytes("frame.jpg", Picture(painted), _QUALITY)
        if governor:
            governor.observe(time.perf_counter() - started)
            self.wanted_size = governor.frame_size if settings["mask"] is None else self._size
        return answer

    def close(self) -> None:
        self._stream.close()

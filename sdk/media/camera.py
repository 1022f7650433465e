"""A camera, a network stream or a video file played at its own rate, of which only the newest frame is kept."""

import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np

from runtime.errors import CameraError, Cancel, notice, stop_if_cancelled
from runtime.files import StrPath
from runtime.pictures.pixels import on_white

_USUAL_RATE = 30.0
_PATIENCE_SECONDS = 10
_PERMISSION_SECONDS = 30


@dataclass(frozen=True)
class Shot:
    bgr: np.ndarray
    taken: float  # time.perf_counter() when the source delivered it


class Camera:
    """`source` is an index, a device, a stream URL or a video file. A device is asked for `size`, (width, height)."""

    def __init__(
        self,
        source: int | StrPath,
        *,
        size: tuple[int, int] = (1280, 720),
        loop: bool = False,
        cancel: Cancel | None = None,
    ) -> None:
        self.rate = _USUAL_RATE
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._newest: Shot | None = None
        self._ended = False
        self._error: Exception | None = None
        text = str(source)
        self._name = _display_name(text)
        if "://" in text:
            refusal = f"Cannot open {self._name}. Check the address, the password and the network."
            frames = self._capture(lambda: _open_stream(text), refusal)
        elif text.isdecimal() or text.startswith("/dev/"):
            # On the caller's thread: macOS asks for the user's permission only from the main one.
            device = _open_device(int(text) if text.isdecimal() else text, size, cancel)
            refusal = (
                f"{self._name} gives no picture: it is busy, missing or not allowed. Close other programs that use "
                "it, check the system's camera permission, or choose another with --camera."
            )
            frames = self._capture(lambda: device, refusal)
        else:
            frames = self._play(text, loop)
        # A daemon, since a dead device can block a read for good.
        self._thread = threading.Thread(target=self._keep_newest, args=(frames,), name="impasto-camera", daemon=True)
        self._thread.start()

    def newest(self, cancel: Cancel | None = None) -> Shot | None:
        """Wait for a frame that has not been taken yet. None at the end of a file."""
        deadline = time.monotonic() + 3 * _PATIENCE_SECONDS
        with self._changed:
            while not self._changed.wait_for(lambda: self._newest or self._ended, 0.1):
                stop_if_cancelled(cancel)
                if time.monotonic() > deadline:
                    raise CameraError(f"{self._name} sends no pictures. Check its cable or connection.")
            shot, self._newest = self._newest, None
        if shot is None and self._error:
            raise self._error
        return shot

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join(2)

    def _keep_newest(self, frames: Generator[np.ndarray]) -> None:
        try:
            with closing(frames):
                for bgr in frames:
                    with self._changed:
                        self._newest = Shot(bgr, time.perf_counter())
                        self._changed.notify()
                    if self._closing.is_set():
                        break
        except Exception as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _play(self, path: str, loop: bool) -> Generator[np.ndarray]:
        from sdk.media.video_reader import VideoReader

        while True:
            with closing(VideoReader(path, quick=True)) as video:
                self.rate, started = float(video.rate), time.perf_counter()
                for frame in video.frames():
                    self._closing.wait(started + float(frame.time) - time.perf_counter())
                    yield on_white(frame.picture).bgr
                self._closing.wait(float(frame.duration))
            if not loop:
                return

    def _capture(self, open_capture: Callable[[], Any], refusal: str) -> Generator[np.ndarray]:
        cv2, capture = import_opencv(), open_capture()
        try:
            delivered, bgr = capture.read()
            if not delivered:
                raise CameraError(refusal)
            if 1 <= (rate := capture.get(cv2.CAP_PROP_FPS)) <= 240:
                self.rate = rate
            while delivered:
                yield bgr
                delivered, bgr = capture.read()
            raise CameraError(f"{self._name} stopped sending pictures. Check whether it was unplugged.")
        finally:
            capture.release()


def import_opencv() -> Any:
    # Our messages replace OpenCV's, which would also print a stream's password.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    # With them, Windows can take minutes to open a camera.
    os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")
    try:
        import cv2
    except ImportError as error:
        raise CameraError(
            f"The webcam needs OpenCV, which does not load ({error}). On Debian and Ubuntu, run "
            "`sudo apt install libgl1 libglib2.0-0`."
        ) from error
    return cv2


def _open_stream(address: str) -> Any:
    cv2, patience = import_opencv(), _PATIENCE_SECONDS * 1000
    limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, patience, cv2.CAP_PROP_READ_TIMEOUT_MSEC, patience]
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, limits)


def _open_device(source: int | str, size: tuple[int, int], cancel: Cancel | None) -> Any:
    _check_device(source)
    cv2, system = import_opencv(), sys.platform
    if system == "win32":  # where each later setting opens the camera anew
        return cv2.VideoCapture(
            source, cv2.CAP_ANY, [cv2.CAP_PROP_FRAME_WIDTH, size[0], cv2.CAP_PROP_FRAME_HEIGHT, size[1]]
        )
    capture = cv2.VideoCapture(source, cv2.CAP_V4L2 if system == "linux" else cv2.CAP_ANY)
    if system == "darwin" and not capture.isOpened():  # OpenCV has the question put, but does not wait for the answer
        notice(f"Waiting up to {_PERMISSION_SECONDS} s for the camera. If macOS asks, allow it.")
        deadline = time.monotonic() + _PERMISSION_SECONDS
        while not capture.open(source) and time.monotonic() < deadline:
            stop_if_cancelled(cancel)
            time.sleep(0.5)
    # Uncompressed, most USB cameras manage only 10 frames a second at 720p.
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    return capture


def _display_name(source: str) -> str:
    if "://" not in source:
        return f"Camera {source}"
    try:
        address = urlsplit(source)
    except ValueError:
        raise CameraError("The stream's address is malformed. Write it as rtsp://host:port/path.") from None
    return f"the stream {address.scheme}://{address.netloc.rpartition('@')[2]}"  # never a password or a token


def _check_device(source: int | str) -> None:
    if sys.platform != "linux":
        return
    device = Path(f"/dev/video{source}" if isinstance(source, int) else source)
    if not device.exists() or not stat.S_ISCHR(device.stat().st_mode):
        present = ", ".join(sorted(map(str, Path("/dev").glob("video*")))) or "none"
        raise CameraError(
            f"There is no camera at {device} (cameras present: {present}). Plug one in, or give --camera an index, "
            "a stream URL or a video file."
        )
    if not os.access(device, os.R_OK | os.W_OK):
        raise CameraError(f"You may not use {device}. Run `sudo usermod -aG video $USER` and log in again.")

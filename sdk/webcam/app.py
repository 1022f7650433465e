"""The live loop: take the newest frame, paint it, and send it to the window, a virtual camera and a recording."""

import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from runtime.errors import Cancel, Cancelled, Progress, SettingError, StyleError, memory_errors, stop_if_cancelled
from runtime.files import StrPath, check_output
from runtime.pictures.arrays import Size
from sdk.media.camera import Camera, Shot, import_opencv
from sdk.media.fitting import checked_box
from sdk.media.video_formats import video_format
from sdk.media.virtual_camera import virtual_camera
from sdk.media.window import PreviewWindow
from sdk.shield import shielded
from sdk.style_lists import listed_styles
from sdk.stylizer import Stylizer, gpu_index
from sdk.webcam.governor import Governor
from sdk.webcam.keys import KeyActions
from sdk.webcam.meter import Meter
from sdk.webcam.recorder import Recorder
from sdk.webcam.scaling import painted_at, quickly_resized

WINDOW_TITLE = "Impasto"
NO_STUDIO = (
    "studio takes seconds a frame, so it cannot paint a camera. "
    "For a closer look in real time, run `impasto tune` on the painting, and use the engine that it makes."
)


@dataclass(frozen=True)
class WebcamReport:
    frames: int
    fps: float  # this and the latency are of the last few seconds
    latency: float  # seconds from a frame's arrival to its display
    painting_size: Size  # height and width
    saved: list[Path]

    def __str__(self) -> str:
        height, width = self.painting_size
        pace = f"{self.fps:.1f} fps, {self.latency * 1000:.0f} ms behind"
        return f"{self.frames} frames, {pace}, painted at {width}x{height}"


def run_webcam(
    stylizer: Stylizer,
    camera: int | StrPath = 0,
    *,
    styles: Any = None,
    size: tuple[int, int] = (1280, 720),
    mirror: bool = False,
    adapt: bool = True,
    min_size: tuple[int, int] | None = None,
    window: bool = True,
    virtual: bool = False,
    record: StrPath | None = None,
    save_to: StrPath = ".",
    loop: bool = False,
    cancel: Cancel | None = None,
) -> WebcamReport:
    """Paint `camera` (an index, a device, a stream URL or a video file) until Q, Ctrl-C or the file's end.

    `styles` is a folder or a list for the keys to step through, starting with the first. `size` is the width and height
    to ask a device for. `adapt` lowers the painting resolution to hold its rate, but not below `min_size`.
    Setting `cancel` finishes the recording, and raises `Cancelled` with the report.
    """
    if stylizer.engine.is_studio:
        raise SettingError(NO_STUDIO)
    if not (window or virtual or record):
        raise SettingError("Without a window the painted frames would go nowhere. Add --virtual or --record.")
    floor, listed = checked_box(min_size), None if styles is None else listed_styles(styles)
    least_pixels = floor.width * floor.height if floor else 0
    if listed:
        stylizer.set_style(listed[0])
    if record:
        video_format(record, suggest_animations=False)
        check_output(record, inputs=[str(camera), *stylizer.files])
    meter, recorder, governor = Meter(), None, None

    def paint(screen: PreviewWindow | None, source: Camera, _: Progress, stop: Cancel) -> None:
        nonlocal recorder, governor
        shot = source.newest(stop)
        assert shot is not None  # a source without frames raises
        height, width = full_size = shot.bgr.shape[:2]
        recorder = Recorder(Path(save_to), source.rate, gpu_index(stylizer))
        keys = KeyActions(stylizer, recorder, listed)
        with ExitStack() as stack:
            send = stack.enter_context(virtual_camera(width, height, source.rate)) if virtual else None
            stack.callback(recorder.stop)
            if record:
                recorder.start(Path(record))
            stream = stack.enter_context(stylizer.stream())
            while shot is not None:
                stop_if_cancelled(stop)
                started = time.perf_counter()
                if governor is None or governor.stroke != stylizer.stroke:
                    governor = Governor(
                        full_size, stylizer.stroke, source.rate, least_pixels, stylizer.backend == "openvino"
                    )
                shot = Shot(import_opencv().flip(shot.bgr, 1), shot.taken) if mirror else shot
                painted = painted_at(stream, quickly_resized(shot.bgr, full_size), governor.frame_size, quickly_resized)
                if screen:
                    _show(screen, shot, painted, keys, _headline(meter, governor, stylizer))
                else:
                    meter.shown(shot.taken)
                if send:
                    send(painted)
                recorder.add(painted, shot.taken)
                if adapt:
                    governor.observe(time.perf_counter() - started)
                for key in screen.pressed_keys() if screen else ():
                    keys.press(key, painted)
                shot = None if keys.quitting else source.newest(stop)

    def report() -> WebcamReport:
        painting_size = governor.painting_size if governor else (0, 0)
        return WebcamReport(meter.frames, *meter.read(seconds=4), painting_size, recorder.saved if recorder else [])

    try:
        # Ctrl-C is the usual way to end a session that has no window.
        with suppress(KeyboardInterrupt), memory_errors("to paint the camera"), ExitStack() as stack:
            screen = stack.enter_context(PreviewWindow(WINDOW_TITLE, meter.shown)) if window else None
            shielded(lambda *_: import_opencv(), None, cancel)  # now, so that the first frame does not wait for it
            if (stylizer.backend, stylizer.device) != ("onnxruntime", "cpu"):
                shielded(lambda *_: _warm_up(stylizer, size), None, cancel)
            source = stack.enter_context(Camera(camera, size=size, loop=loop, cancel=cancel))
            shielded(partial(paint, screen, source), None, cancel)
    except Cancelled as cancelled:
        cancelled.report = report()
        raise
    return report()


def _warm_up(stylizer: Stylizer, size: tuple[int, int]) -> None:
    """Some back ends compile and check at a stream's first frame, which a recording should not wait for."""
    with suppress(StyleError), stylizer.stream() as stream:  # a mask may not fit a size that the camera will not give
        stream.run(np.zeros((size[1], size[0], 3), np.uint8))
        stream.reset()  # or it would tell that nobody was in the picture


def _headline(meter: Meter, governor: Governor, stylizer: Stylizer) -> str:
    fps, latency = meter.read(seconds=1)
    height, width = governor.painting_size
    lowered = " (lowered to keep up)" if governor.lowered else ""
    device = f"{stylizer.device}, {stylizer.backend}"
    return f"{fps:.0f} fps   {latency * 1000:.0f} ms   {device}   painting at {width}x{height}{lowered}"


def _show(screen: PreviewWindow, shot: Shot, painted: np.ndarray, keys: KeyActions, headline: str) -> None:
    if keys.comparing:
        middle = painted.shape[1] // 2
        painted = np.hstack([quickly_resized(shot.bgr, painted.shape[:2])[:, :middle], painted[:, middle:]])
    top, bottom = ([], []) if keys.text_hidden else ([headline, keys.status()], [keys.footer()])
    screen.show(painted, top, bottom, shot.taken)

"""Snapshots and recordings of a live session."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from runtime.errors import OutputError
from runtime.files import StrPath, writing_to
from runtime.pictures.pixels import Picture
from sdk.media.background import write_behind
from sdk.media.clips import TimedPicture
from sdk.media.picture_writer import write_picture
from sdk.media.video_writer import write_video


class Recorder:
    def __init__(self, folder: Path, rate: float, gpu: int | None) -> None:
        self._folder, self._gpu = folder, gpu
        self._rate = Fraction(rate).limit_denominator(1001)
        self._open = ExitStack()
        self._write: Callable[[TimedPicture], None] | None = None
        self._started: float | None = None
        self.path: Path | None = None  # of the recording in progress
        self.saved: list[Path] = []

    def snapshot(self, bgr: np.ndarray) -> Path:
        path = self._new_path(".png")
        write_picture(path, Picture(bgr))
        self.saved.append(path)
        return path

    def start(self, path: Path | None = None) -> None:
        self.path = path or self._new_path(".mp4")

    def add(self, bgr: np.ndarray, taken: float) -> None:
        """Frames keep the times they were taken at, so a recording plays at life's pace even if some were dropped."""
        if self.path is None:
            return
        if self._write is None or self._started is None:
            height, width = bgr.shape[:2]
            video = write_video(self.path, width, height, self._rate, gpu=self._gpu, live=True, output=_in_place)
            self._write = self._open.enter_context(write_behind(self._open.enter_context(video).write))
            self._started = taken
        try:
            self._write(TimedPicture(Picture(bgr), Fraction(taken - self._started), 1 / self._rate))
        except Exception:  # the writer explains it as it unwinds
            self.path = self._write = None
            with self._open:
                raise

    def stop(self) -> None:
        """Finish the file. It is kept however the session ends, since a live moment cannot be painted again."""
        path, has_frames = self.path, self._write is not None
        self.path = self._write = None
        self._open.close()
        if path and has_frames:
            self.saved.append(path)

    def _new_path(self, suffix: str) -> Path:
        stem = time.strftime("impasto-%Y%m%d-%H%M%S")
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(path for name in names if not (path := self._folder / (name + suffix)).exists())


@contextmanager
def _in_place(path: StrPath) -> Iterator[Path]:
    """A recording has its name from the first frame, so that whatever ends the session leaves it there."""
    try:
        with writing_to(Path(path), path) as file:
            yield file
    except OutputError as error:
        if os.path.isfile(path) and Path(path).stat().st_size:  # noqa: PTH113 - Path.is_file raises on long names
            raise OutputError(f"{error} What was recorded until then is kept.") from error
        raise

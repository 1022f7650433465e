"""Reading a mask that is a clip, in step with the clip that it masks."""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from runtime.errors import Cancel, InputError, StyleError, notice
from runtime.pictures.arrays import to_grey
from sdk.masks.kinds import MovingMask
from sdk.media.clips import Clip, Span, TimedPicture
from sdk.media.opening import open_clip
from sdk.media.sequences import FramePattern

# A lossy codec leaves black and white a few levels off, and then nothing would stay quite unpainted.
_CLEANED = np.interp(np.arange(256), [4, 251], [0, 255]).round().astype(np.uint8)
_LEAD = 0.1  # seconds by which a file's sound may begin before its picture


class MaskReader:
    """A frame sequence goes by the source's frames, and any other mask by its clock."""

    def __init__(self, mask: MovingMask, cancel: Cancel | None) -> None:
        self._name, self._rate, self._cancel = mask.source, mask.rate, cancel
        self._by_index = isinstance(mask.source, FramePattern)
        self._frames: Generator[TimedPicture] | None = None
        self._frame: TimedPicture | None = None
        self._mask: np.ndarray | None = None
        self._ended = self._by_alpha = self._has_white = False

    def at(self, masked: TimedPicture) -> np.ndarray:
        """Frames are asked for in order."""
        self._frames = self._frames or self._read(self._start_for(masked))
        while not self._ended and (self._frame is None or self._is_over(self._frame, masked)):
            if frame := next(self._frames, None):
                self._frame, self._mask = frame, None
                self._by_alpha |= frame.picture.alpha is not None and frame.picture.alpha.min() < 255
            else:
                self._ended, last = True, self._frame
                assert last
                seconds = float(last.source_time + last.duration)
                end = f"its frame {last.source_index + 1}" if self._by_index else f"{seconds:.2f} s"
                notice(f"The mask {self._name} ends at {end}, before its clip. Its last frame holds from there.")
        if self._mask is None:
            assert self._frame
            picture = self._frame.picture
            opacity = np.full(picture.bgr.shape[:2], 255, np.uint8) if picture.alpha is None else picture.alpha
            self._mask = _CLEANED.take(opacity if self._by_alpha else to_grey(picture.bgr))
            self._has_white = self._has_white or bool(self._mask.any())
        return self._mask

    def finish(self) -> None:
        if self._mask is not None and not self._has_white:
            notice(f"The mask {self._name} is all black here, so it painted nothing. White is where a style goes.")

    def close(self) -> None:
        if self._frames:
            self._frames.close()

    def _start_for(self, masked: TimedPicture) -> float:
        """That of the job's span, even when a sequence resumes: earlier frames decide whether alpha is the mask."""
        if self._by_index:
            return 0.0 if masked.time else float(masked.source_index / self._rate)
        # A reader begins at the nearest frame, which may be the one after that which is showing.
        return max(0.0, float(masked.source_time - masked.time - 1 / self._rate) - _LEAD)

    def _read(self, start: float) -> Generator[TimedPicture]:
        with closing(self._open(start)) as clip:
            yield from clip.frames()

    def _open(self, start: float) -> Clip:
        try:
            clip = open_clip(self._name, Span(start), cancel=self._cancel)
        except InputError as error:
            if start:  # it may be over by then, and its last frame is needed
                return self._open(0.0)
            raise StyleError(f"Cannot use the mask. {error}") from error
        if clip is None:
            raise StyleError(f"The mask {self._name} has changed since it was chosen. Choose it again.")
        return clip

    def _is_over(self, frame: TimedPicture, masked: TimedPicture) -> bool:
        """Times get half a frame's leeway, as containers round them."""
        if self._by_index:
            return frame.source_index < masked.source_index
        return frame.source_time + frame.duration <= masked.source_time + min(frame.duration, masked.duration) / 2

"""Reading a mask that is a clip, in step with the clip that it masks."""

from fractions import Fraction

import numpy as np

from runtime.errors import Cancel, InputError, StyleError, notice
from runtime.pictures.arrays import to_grey
from sdk.masks.kinds import MovingMask
from sdk.media.clips import Span, TimedPicture
from sdk.media.opening import open_clip

# A lossy codec leaves black and white a few levels off, and then nothing would stay quite unpainted.
_CLEANED = np.interp(np.arange(256), [4, 251], [0, 255]).round().astype(np.uint8)


class MaskReader:
    """`start` is where the masked clip is begun. A frame sequence is taken to run at that clip's `rate`."""

    def __init__(self, mask: MovingMask, start: float, rate: Fraction, cancel: Cancel | None) -> None:
        self._name, self._start = mask.source, start
        try:
            clip = open_clip(mask.source, Span(start), sequence_rate=rate, cancel=cancel)
        except InputError as error:
            raise StyleError(f"Cannot use the mask. {error}") from error
        if clip is None:
            raise StyleError(f"The mask {mask.source} has changed since it was chosen. Choose it again.")
        self._clip, self._frames = clip, clip.frames()
        self._frame: TimedPicture | None = None
        self._mask: np.ndarray | None = None
        self._ended = self._by_alpha = self._has_white = False

    def at(self, masked: TimedPicture) -> np.ndarray:
        """Frames are asked for in order."""
        while not self._ended and (self._frame is None or _is_over(self._frame, masked)):
            if frame := next(self._frames, None):
                self._frame, self._mask = frame, None
                self._by_alpha |= frame.picture.alpha is not None and frame.picture.alpha.min() < 255
            else:
                self._ended, end = True, self._start + masked.time
                notice(f"The mask {self._name} ends at {end:.2f} s, before its clip. Its last frame holds from there.")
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
        self._frames.close()
        self._clip.close()


def _is_over(frame: TimedPicture, masked: TimedPicture) -> bool:
    """With half a frame's leeway, as containers round their times."""
    return frame.time + frame.duration <= masked.time + min(frame.duration, masked.duration) / 2

"""The settings of each frame of a clip: styles over time, and masks that move. Times are on the source's clock."""

import math
from bisect import bisect
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from runtime.errors import Cancel, notice
from runtime.styles.description import Blend, Regions
from sdk.jobs.options import FileOptions
from sdk.masks.kinds import MovingMask, masks_of
from sdk.masks.moving import MaskReader
from sdk.media.clips import TimedPicture
from sdk.stylizer import Stylizer

_SLACK = 1e-3  # seconds by which a container may have rounded a frame's time down


class Script:
    def __init__(self, settings: dict[str, Any], options: FileOptions, readers: dict[MovingMask, MaskReader]) -> None:
        self._settings, self._options, self._readers = settings, options, readers
        self.time = 0.0  # of the last frame

    def settings_for(self, frame: TimedPicture) -> dict[str, Any]:
        """Those that are not the Stylizer's. Frames are asked for in order."""
        self.time = float(frame.source_time) + _SLACK
        own, style, limit = dict(self._options.settings), self._settings["style"], self._settings["mask"]
        masks = {mask: reader.at(frame) for mask, reader in self._readers.items()}
        if isinstance(limit, MovingMask):
            own["mask"] = masks[limit]
        if self._options.cues:
            return own | self._cued(float(frame.duration))
        if masks and isinstance(style, Regions):
            parts = [(part, masks[mask] if isinstance(mask, MovingMask) else mask) for part, mask in style.parts]
            own["style"] = Regions(parts, style.background)
        return own

    def _cued(self, frame_seconds: float) -> dict[str, Any]:
        cues = self._options.cues
        turn = bisect(cues, self.time, key=lambda cue: cue[1]) - 1
        if turn < 0:
            return {"style": cues[0][0], "strength": 0}
        (style, begun), following = cues[turn], cues[turn + 1][1] if turn + 1 < len(cues) else math.inf
        # A fade is over a frame before the next: a stream would start afresh between two blends.
        fade = min(self._options.fade, following - begun - 1.5 * frame_seconds)
        if self.time - begun >= fade or not begun:
            return {"style": style}
        share = (self.time - begun) / fade
        if turn == 0:
            return {"style": style, "strength": share * self._settings["strength"]}
        return {"style": Blend([(cues[turn - 1][0], 1 - share), (style, share)])}


@contextmanager
def open_script(stylizer: Stylizer, options: FileOptions, cancel: Cancel | None) -> Iterator[Script]:
    settings = stylizer.settings | dict(options.settings)
    masks = masks_of(None if options.cues else settings["style"], settings["mask"])
    with ExitStack() as stack:
        readers = {
            mask: stack.enter_context(closing(MaskReader(mask, cancel)))
            for mask in masks
            if isinstance(mask, MovingMask)
        }
        yield Script(settings, options, readers)
        for reader in readers.values():
            reader.finish()


def tell_of_unused_cues(script: Script, options: FileOptions) -> None:
    late = [time for _, time in options.cues if time > script.time]
    if late and options.span.duration is None:
        notice(f"The clip ends at {script.time:.1f} s, so the style at {late[0]:g} s never shows.")

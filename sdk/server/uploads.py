"""Photos and videos that are sent once and painted many times."""

import math
import threading
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel

from runtime.errors import Cancel
from runtime.paint.sizes import Stroke, painting_size
from runtime.pictures.arrays import check_size, scaled
from runtime.pictures.pixels import Picture, on_white
from runtime.pictures.reading import read_picture
from runtime.recent import RecentCache
from sdk.media.clips import Span
from sdk.media.fitting import Box, fitted
from sdk.media.opening import first_frame, open_clip
from sdk.server.fields import width_and_height
from sdk.server.storage import Kept

_PREVIEW_PIXELS = 1_100_000


class Facts(BaseModel):
    id: str
    name: str
    kind: Literal["picture", "video"]
    width: int
    height: int
    transparent: bool
    seconds: float = 0
    fps: float = 0
    notices: list[str] = []


@dataclass(eq=False)
class Upload(Kept):
    facts: Facts = field(init=False)
    lock: threading.Lock = field(default_factory=threading.Lock)  # so that many previews wait for one decoding


def examine(kept: Kept, cancel: Cancel) -> tuple[Facts, Picture | None]:
    """What a file is, and the picture if it is one. What cannot be painted is refused here."""
    if clip := open_clip(kept.source, Span(), cancel=cancel):
        with closing(clip):
            check_size(kept.name, clip.width, clip.height)
            seconds = round(getattr(clip, "seconds", 0), 6)
            found: dict[str, Any] = {
                "width": clip.width,
                "height": clip.height,
                "seconds": seconds,
                "fps": float(clip.rate),
            }
            return Facts(id=kept.id, name=kept.name, kind="video", transparent=clip.transparent, **found), None
    picture = read_picture(kept.source)
    (height, width), transparent = picture.bgr.shape[:2], picture.alpha is not None and bool(picture.alpha.min() < 255)
    facts = Facts(id=kept.id, name=kept.name, kind="picture", width=width, height=height, transparent=transparent)
    return facts, picture


def box_within_limit(size: str | None, width: int, height: int) -> Box | None:
    """The box for a picture of this size, unless the result would be too large."""
    if size is None:
        return None
    box = Box(*width_and_height(size))
    scale = min(box.width / width, box.height / height)
    check_size("The result", math.ceil(width * scale), math.ceil(height * scale))
    return box


def preview_box(facts: Facts, stroke: Stroke) -> Box:
    """Never below the size that is painted, or the marks would be broader than the full picture's."""
    size = facts.height, facts.width
    pixels = _PREVIEW_PIXELS * math.ceil(math.prod(painting_size(size, stroke)) / _PREVIEW_PIXELS)
    return Box(*scaled(size, min(1, math.sqrt(pixels / math.prod(size))))[::-1])


class Frames:
    """The uploads' pictures that were decoded last."""

    def __init__(self) -> None:
        self._whole: RecentCache[Picture] = RecentCache(2)
        self._previews: RecentCache[Picture] = RecentCache(24)

    def keep(self, upload: Upload, picture: Picture) -> None:
        self._whole.get((upload.id, 0), lambda: picture)

    def whole(self, upload: Upload, start: float, cancel: Cancel) -> Picture:
        def decode() -> Picture:
            clip = open_clip(upload.source, Span(start, 1), cancel=cancel) if upload.facts.kind == "video" else None
            if clip is None:
                return read_picture(upload.source)
            with closing(clip):
                return first_frame(clip).picture

        start = min(start, max(0, upload.facts.seconds - 1 / (upload.facts.fps or 1)))
        with upload.lock, upload.own_errors():
            return self._whole.get((upload.id, start), decode)

    def preview(self, upload: Upload, start: float, box: Box, cancel: Cancel) -> Picture:
        def reduce() -> Picture:
            return replace(on_white(fitted(self.whole(upload, start, cancel), box)), tags={})

        is_small = math.prod(box.fit(upload.facts.width, upload.facts.height)) < 3 * _PREVIEW_PIXELS
        return self._previews.get((upload.id, start, box), reduce) if is_small else reduce()

    def clear(self) -> None:
        self._whole.clear()
        self._previews.clear()

"""Besides the Stylizer, all that decides what a file becomes."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any

from runtime.errors import SettingError
from runtime.paint.choices import Preview
from runtime.styles.description import Blend, Resolved, StyleLike
from runtime.styles.storage import style_digest
from sdk.media.clips import Span
from sdk.media.codecs import Codec, codec_named
from sdk.media.fitting import Box, checked_box
from sdk.settings import digests, files_behind
from sdk.stylizer import Stylizer

Cues = Sequence[tuple[StyleLike, float]]  # each style, and the second at which it begins
Rate = float | Fraction | str
_MOST_FPS = 1000


@dataclass(frozen=True, eq=False)
class FileOptions:
    box: Box | None = None
    quality: int | None = None
    codec: Codec | None = None
    rate: Fraction | None = None
    span: Span = field(default_factory=Span)
    has_start: bool = False  # even one of 0 asks for a clip's frame, where the output is a picture
    cues: tuple[tuple[Resolved, float], ...] = ()
    fade: float = 0.0
    metadata: bool = True
    settings: Mapping[str, Any] = field(default_factory=dict)  # in place of the Stylizer's, with their files read
    files: tuple[Path, ...] = ()  # that the cues and settings were read from
    preview: Preview | None = None

    def for_pictures(self) -> "FileOptions":
        return replace(self, codec=None, rate=None, span=Span(), has_start=False, cues=())

    def facts(self) -> str:
        """The same in any process."""
        cues = [(style_digest(style), time, self.fade) for style, time in self.cues]
        span, codec = (float(self.span.start), float(self.span.duration or 0)), self.codec and self.codec.name
        return ascii((self.box, self.quality, codec, self.rate, span, cues, self.metadata, digests(self.settings)))


def file_options(
    stylizer: Stylizer,
    *,
    size: tuple[int, int] | None = None,
    quality: int | None = None,
    codec: str | None = None,
    fps: Rate | None = None,
    start: float | None = None,
    duration: float | None = None,
    at: Cues | None = None,
    fade: float = 1.0,
    metadata: bool = True,
    settings: Mapping[str, Any] | None = None,
) -> FileOptions:
    """Check a job's keywords, and read their files."""
    if quality is not None and not (isinstance(quality, int) and 1 <= quality <= 100):
        raise SettingError(f"The quality must be a whole number from 1 to 100, not {quality!r}.")
    cues, given = _checked_cues(stylizer, at), settings or {}
    checked = stylizer.checked(**given)
    files = [path for name in checked for path in files_behind(given[name], checked[name])]
    files += [path for (style, _), (read, _) in zip(at or (), cues, strict=True) for path in files_behind(style, read)]
    return FileOptions(
        checked_box(size),
        quality,
        None if codec is None else codec_named(codec),
        None if fps is None else _checked_rate(fps),
        Span(start or 0.0, duration),
        start is not None,
        cues,
        _checked_seconds("A fade", fade),
        metadata,
        checked,
        tuple(files),
    )


def _checked_cues(stylizer: Stylizer, at: Cues | None) -> tuple[tuple[Resolved, float], ...]:
    if at is None:
        return ()
    if not (isinstance(at, list | tuple) and all(isinstance(cue, list | tuple) and len(cue) == 2 for cue in at)):
        raise SettingError("at takes a list of (style, seconds) pairs.")
    times = [_checked_seconds("A style's time", time) for _, time in at]
    for before, after in pairwise(times):
        if after <= before:
            raise SettingError(f"The styles' times are out of order: {after:g} s follows {before:g} s. Sort them.")
    # As blends, so that what cannot fade is refused now, and not when its turn comes.
    styles = [stylizer.checked(style=Blend([(style, 1)]))["style"].parts[0][0] for style, _ in at]
    for pair in pairwise(styles):
        stylizer.checked(style=Blend((style, 1) for style in pair))
    return tuple(zip(styles, times, strict=True))


def _checked_seconds(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise SettingError(f"{name} is 0 or more seconds, not {value!r}.")
    return float(value)


def _checked_rate(fps: Any) -> Fraction:
    with suppress(ArithmeticError, TypeError, ValueError):
        rate = Fraction(fps if "/" in str(fps) else float(fps)).limit_denominator(1001)
        if 0 < rate < _MOST_FPS:
            broadcast = Fraction(round(rate) * 1000, 1001)  # which is what 23.976 and 29.97 mean
            return broadcast if rate.denominator > 1 and abs(rate - broadcast) < 0.005 else rate
    raise SettingError(f"fps is a rate above 0 and under {_MOST_FPS}, such as 24, 29.97 or 30000/1001, not {fps!r}.")

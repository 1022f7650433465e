"""Painting one picture, or one frame of a clip."""

from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from fractions import Fraction
from typing import Unpack

import numpy as np

from runtime.errors import Cancel, Progress, SettingError, memory_errors
from runtime.files import StrPath
from runtime.pictures.pixels import Picture
from runtime.pictures.reading import read_picture
from sdk.jobs.options import Cues, FileOptions, Rate, file_options
from sdk.jobs.script import open_script
from sdk.media.clips import Clip, TimedPicture
from sdk.media.fitting import fitted
from sdk.media.opening import Source, first_frame, open_clip
from sdk.media.sequences import USUAL_RATE, named_source
from sdk.settings import Overrides
from sdk.shield import shielded
from sdk.stylizer import Stylizer


def stylize_frame(
    stylizer: Stylizer,
    source: StrPath,
    start: float = 0.0,
    *,
    size: tuple[int, int] | None = None,
    fps: Rate | None = None,
    at: Cues | None = None,
    fade: float = 1.0,
    progress: Progress | None = None,
    cancel: Cancel | None = None,
    **settings: Unpack[Overrides],
) -> np.ndarray:
    """The frame of a clip at `start` seconds, painted: BGR, or BGRA if it has transparency. Keywords as for a file."""
    options = file_options(stylizer, size=size, fps=fps, start=start, at=at, fade=fade, settings=settings)

    def job(progress: Progress, cancel: Cancel) -> Picture:
        with memory_errors(f"to paint {source}"), opened(named := named_source(source), options, None, cancel) as clip:
            return paint_still(stylizer, read_still(named, clip, options), options, progress, cancel)

    picture = shielded(job, progress, cancel)
    return picture.bgr if picture.alpha is None else np.dstack([picture.bgr, picture.alpha])


def opened(
    source: Source, options: FileOptions, gpu: int | None, cancel: Cancel | None
) -> AbstractContextManager[Clip | None]:
    clip = open_clip(source, options.span, options.box, sequence_rate=options.rate, gpu=gpu, cancel=cancel)
    return closing(clip) if clip else nullcontext()


def read_still(source: Source, clip: Clip | None, options: FileOptions) -> TimedPicture:
    if clip:
        return first_frame(clip)
    picture = read_picture(source)  # type: ignore[arg-type]
    if not options.span.is_whole or options.cues or options.rate:
        raise SettingError(f"A start, a duration, a rate or a style's time needs a clip, and {source} is one picture.")
    return TimedPicture(fitted(picture, options.box), Fraction(0), 1 / USUAL_RATE)


def paint_still(
    stylizer: Stylizer,
    frame: TimedPicture,
    options: FileOptions,
    progress: Progress,
    cancel: Cancel | None,
) -> Picture:
    with open_script(stylizer, options, cancel) as script:
        settings = script.settings_for(frame)
        bgr = stylizer.run(frame.picture.bgr, progress=progress, preview=options.preview, cancel=cancel, **settings)
    return replace(frame.picture, bgr=bgr, tags=frame.picture.tags if options.metadata else {})

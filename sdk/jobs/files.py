"""Painting one picture, animation or video into another file."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from runtime.errors import Cancel, InputError, OutputError, SettingError, memory_errors, stop_if_cancelled
from runtime.files import StrPath, atomic_output, check_output, checked_path
from runtime.pictures.reading import NotAPictureError, has_more_frames, open_picture, read_picture
from sdk.media.animation import ANIMATED_FORMATS, AnimationReader, write_animation
from sdk.media.background import read_ahead, write_behind
from sdk.media.clips import Clip, ClipWriter, Span, TimedPicture
from sdk.media.fitting import Box, checked_box, fitted
from sdk.media.picture_writer import PICTURE_FORMATS, Output, picture_format, write_picture
from sdk.shield import Progress, shielded
from sdk.stylizer import Stylizer


@dataclass(frozen=True)
class FileOptions:
    """Besides the Stylizer, all that decides what a file becomes."""

    quality: int | None
    span: Span
    metadata: bool
    box: Box | None

    def __post_init__(self) -> None:
        if self.quality is not None and not (isinstance(self.quality, int) and 1 <= self.quality <= 100):
            raise SettingError(f"The quality must be a whole number from 1 to 100, not {self.quality!r}.")


def stylize_file(
    stylizer: Stylizer,
    source: StrPath,
    target: StrPath,
    *,
    size: tuple[int, int] | None = None,
    quality: int | None = None,
    start: float = 0.0,
    duration: float | None = None,
    metadata: bool = True,
    overwrite: bool = True,
    progress: Progress | None = None,
    cancel: Cancel | None = None,
) -> Path:
    """Paint the picture, animation or video `source` into `target`, whose extension sets the format.

    `size` is the width and height of a box that the result is shrunk or enlarged to fit.
    `quality` runs from 1 to 100, and is visually lossless by default. `start` and `duration` choose part of a clip, in
    seconds. `metadata` keeps dates, authors, captions and the like. `progress` is told the frames done and their total.
    Setting `cancel` raises `Cancelled`. `target` appears only when it is complete.
    """
    options = FileOptions(quality, Span(start, duration), metadata, checked_box(size))
    if not overwrite and os.path.lexists(os.path.realpath(checked_path(target, OutputError))):
        raise OutputError(f"{target} exists already. Choose another name, or pass overwrite=True.")
    shielded(partial(paint_file, stylizer, source, target, options, atomic_output), progress, cancel)
    return Path(target)


def paint_file(
    stylizer: Stylizer,
    source: StrPath,
    target: StrPath,
    options: FileOptions,
    output: Output,
    progress: Progress,
    cancel: Cancel | None,
) -> None:
    @contextmanager
    def unless_cancelled(name: StrPath) -> Iterator[Path]:
        stop_if_cancelled(cancel)
        with output(name) as file:
            yield file
            stop_if_cancelled(cancel)

    stop_if_cancelled(cancel)
    check_output(target, inputs=[checked_path(source, InputError), *stylizer.files])
    gpu = gpu_index(stylizer)
    with memory_errors(f"to paint {source}"):
        if clip := _open_clip(source, target, options, gpu, cancel):
            with closing(clip), _open_writer(clip, target, options, gpu, unless_cancelled) as writer:
                _paint_clip(stylizer, clip, writer, options, progress)
            return
        picture = fitted(read_picture(source), options.box)
        if not options.span.is_whole:
            raise SettingError(f"A start or a duration needs a clip, and {source} is painted as one picture.")
        picture_format(target, *picture.bgr.shape[1::-1])  # refuse a format that cannot hold it before painting
        # One name, so that the original is freed.
        picture = replace(
            picture, bgr=stylizer.run(picture.bgr, cancel=cancel), tags=picture.tags if options.metadata else {}
        )
        write_picture(target, picture, quality=options.quality, output=unless_cancelled)


def gpu_index(stylizer: Stylizer) -> int | None:
    """The card that paints, whose video engines may as well decode and encode."""
    kind, _, index = stylizer.device.partition(":")
    return int(index or 0) if kind == "cuda" else None


def _open_clip(
    source: StrPath, target: StrPath, options: FileOptions, gpu: int | None, cancel: Cancel | None
) -> Clip | None:
    """None if the job is one picture."""
    kind = PICTURE_FORMATS.get(Path(target).suffix.lower())
    span, box = options.span, options.box and replace(options.box, for_video=not kind)
    try:
        with open_picture(source) as image:
            moves = image.format in ANIMATED_FORMATS and has_more_frames(image)
    except NotAPictureError:
        from sdk.media.video_reader import VideoReader  # PyAV is slow to import, and pictures need none of it

        return VideoReader(source, span, box, gpu=gpu, cancel=cancel)
    except InputError:  # a rare layout, or a fault that reading it will name
        return None
    return AnimationReader(source, span, box) if moves and (not kind or kind.animated) else None


def _open_writer(
    clip: Clip, target: StrPath, options: FileOptions, gpu: int | None, output: Output
) -> AbstractContextManager[ClipWriter]:
    suffix = Path(target).suffix.lower()
    if suffix in (PICTURE_FORMATS if isinstance(clip, AnimationReader) else (".gif", ".webp")):
        return write_animation(target, clip, quality=options.quality, output=output)
    from sdk.media.video_reader import VideoReader
    from sdk.media.video_writer import write_video

    return write_video(
        target,
        clip.width,
        clip.height,
        clip.rate,
        tracks_from=clip if isinstance(clip, VideoReader) else None,
        quality=options.quality,
        gpu=gpu,
        metadata=options.metadata,
        output=output,
    )


def _paint_clip(stylizer: Stylizer, clip: Clip, writer: ClipWriter, options: FileOptions, progress: Progress) -> None:
    """Decoding and encoding run on threads of their own, while this one paints. `progress` raises to cancel."""
    in_flight: deque[TimedPicture] = deque()

    def pixels(frames: Iterator[TimedPicture]) -> Iterator[np.ndarray]:
        for frame in frames:
            in_flight.append(frame)
            yield frame.picture.bgr

    progress(0, clip.frame_count)
    with (
        read_ahead(clip.frames()) as frames,
        write_behind(writer.write) as write,
        stylizer.stream() as stream,
    ):
        for done, painted in enumerate(stream.map(pixels(frames)), 1):
            frame = in_flight.popleft()
            tags = frame.picture.tags if options.metadata else {}
            write(replace(frame, picture=replace(frame.picture, bgr=painted, tags=tags)))
            progress(done, max(done, clip.frame_count))

"""Painting one picture or clip into another. Either may be a file, a frame sequence or a pipe."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from runtime.errors import Cancel, OutputError, Progress, SettingError, memory_errors, notice, stop_if_cancelled
from runtime.files import StrPath, atomic_output, check_output, checked_path
from runtime.paint.choices import Preview
from sdk.jobs.clips import at_output_rate, open_writer, paint_clip
from sdk.jobs.options import Cues, FileOptions, Rate, file_options
from sdk.jobs.sequence_writer import write_sequence
from sdk.jobs.stills import opened, paint_still, read_still
from sdk.media import picture_writer
from sdk.media.animation import AnimationReader
from sdk.media.clips import Clip
from sdk.media.opening import Source, piped_name
from sdk.media.picture_writer import PICTURE_FORMATS, Output, write_picture
from sdk.media.pipes import check_output_pipe, is_pipe, piped_input, piped_output
from sdk.media.sequences import FramePattern, files_named, frame_pattern, named_source
from sdk.settings import Overrides
from sdk.shield import shielded
from sdk.stylizer import Stylizer, gpu_index


def stylize_file(
    stylizer: Stylizer,
    source: StrPath,
    target: StrPath,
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
    overwrite: bool | None = None,
    picture_format: str | None = None,
    progress: Progress | None = None,
    preview: Preview | None = None,
    cancel: Cancel | None = None,
    **settings: Unpack[Overrides],
) -> Path:
    """Paint the picture or clip `source` into `target`, whose extension sets the format.

    Either may be a frame sequence, such as "in/%04d.png", or "-" for a pipe, to which `picture_format` applies.
    The result is fitted to the width and height `size`. `quality` runs from 1 to 100, and is visually lossless by
    default. `start` and `duration` choose part of a clip, in seconds. `at` lists (style, seconds) pairs, and each style
    takes `fade` seconds to come in. `metadata` keeps dates, authors and the like. Any setting holds for this job alone.
    `progress` is told the frames done and their total, or 0 for a pipe. Setting `cancel` raises `Cancelled`.
    `preview` is shown a still as studio paints it, on another thread. A file appears only when it is complete.
    """
    options = file_options(
        stylizer,
        size=size,
        quality=quality,
        codec=codec,
        fps=fps,
        start=start,
        duration=duration,
        at=at,
        fade=fade,
        metadata=metadata,
        settings=settings,
    )
    options, path = replace(options, preview=preview), checked_path(target, OutputError)
    if is_pipe(target):
        check_output_pipe()
    elif picture_format:
        raise SettingError(f"A picture format is for a folder or a pipe. The name {target} sets its own.")
    elif overwrite is False and os.path.lexists(os.path.realpath(path)):
        raise OutputError(f"{target} exists already. Choose another name, or pass overwrite=True.")

    def job(progress: Progress, cancel: Cancel) -> None:
        with piped_input(cancel) if is_pipe(source) else nullcontext(named_source(source)) as named:
            if is_pipe(target):
                paint_file(stylizer, named, piped_name(named, picture_format), options, piped_output, progress, cancel)
            else:
                frames = frame_pattern(path) if path.suffix.lower() in PICTURE_FORMATS else None
                paint_file(stylizer, named, frames or path, options, atomic_output, progress, cancel, bool(overwrite))

    shielded(job, progress, cancel)
    return path


def paint_file(
    stylizer: Stylizer,
    source: Source,
    target: StrPath | FramePattern,
    options: FileOptions,
    output: Output,
    progress: Progress,
    cancel: Cancel | None,
    overwrite_frames: bool = False,
) -> None:
    @contextmanager
    def unless_cancelled(name: StrPath) -> Iterator[Path]:
        stop_if_cancelled(cancel)
        with output(name) as file:
            yield file
            stop_if_cancelled(cancel)

    stop_if_cancelled(cancel)
    pattern, name = (target, str(target)) if isinstance(target, FramePattern) else (None, target)
    inputs, suffix = [*files_named(source), *stylizer.files, *options.files], Path(name).suffix.lower()
    if not is_pipe(name):
        check_output(name, inputs=inputs)
    if options.codec and suffix in PICTURE_FORMATS:
        raise SettingError(f"A codec is for video, and {name} is none. Leave it out, or write .mp4, .mov or .mkv.")
    for_video, gpu = bool(pattern) or suffix not in PICTURE_FORMATS, gpu_index(stylizer)
    reading = replace(options, box=options.box and replace(options.box, for_video=for_video))
    with memory_errors(f"to paint {source}"), opened(source, reading, gpu, cancel) as read:
        if read and (for_video or suffix in _animated_suffixes(read)):
            clip = at_output_rate(read, name, options)
            with (
                write_sequence(pattern, source, clip, options, stylizer.fingerprint, inputs, overwrite_frames)
                if pattern
                else open_writer(clip, read, name, options, gpu, unless_cancelled)
            ) as writer:
                return paint_clip(stylizer, clip, writer, options, progress, cancel)
        frame = read_still(source, read, options)
        if read:
            _check_one_frame(source, read, name, options)
        elif pattern:
            raise OutputError(f"{source} is one picture, and {pattern} names frames. Name one file to write.")
        picture_writer.picture_format(name, *frame.picture.bgr.shape[1::-1])  # before painting, as that takes time
        picture = paint_still(stylizer, frame, options, progress, cancel)
        del frame  # to make room for the encoder
        return write_picture(name, picture, quality=options.quality, output=unless_cancelled)


def _animated_suffixes(clip: Clip) -> list[str]:
    """A video's .png is one of its frames, but an animation's is an animation."""
    if isinstance(clip, AnimationReader):
        return [suffix for suffix, kind in PICTURE_FORMATS.items() if kind.animated]
    return [".gif", ".webp"]


def _check_one_frame(source: Source, clip: Clip, target: StrPath, options: FileOptions) -> None:
    if isinstance(clip, AnimationReader) and not (options.has_start or options.span.duration):
        notice(f"{source} has several frames or pages; only the first is used.")
    elif options.span.duration or not options.has_start:
        raise OutputError(
            f"Cannot write a video as {target}. Name a video, such as .mp4, or frames, such as out/%04d.png. "
            "For one frame, give a --start and no --duration."
        )

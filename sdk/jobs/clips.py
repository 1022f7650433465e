"""Painting a clip, frame by frame, into whatever its target is."""

from collections.abc import Generator
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from runtime.errors import Cancel, Progress
from runtime.files import StrPath
from sdk.jobs.options import FileOptions
from sdk.jobs.script import open_script, tell_of_unused_cues
from sdk.jobs.sequence_writer import SequenceWriter
from sdk.loaded_model import PendingFrame
from sdk.media.animation import write_animation
from sdk.media.background import read_ahead, write_behind
from sdk.media.clips import Clip, ClipWriter, Retimed, TimedPicture
from sdk.media.picture_writer import PICTURE_FORMATS, Output
from sdk.media.sequences import SequenceReader
from sdk.media.video_formats import is_y4m
from sdk.stylizer import Stylizer


def at_output_rate(clip: Clip, target: StrPath, options: FileOptions) -> Clip:
    needs_even_rate = options.rate or is_y4m(target)
    rate = options.rate or clip.rate
    return Retimed(clip, rate) if needs_even_rate and (rate != clip.rate or not clip.constant_rate) else clip


def open_writer(
    clip: Clip, source: Clip, target: StrPath, options: FileOptions, gpu: int | None, output: Output
) -> AbstractContextManager[ClipWriter]:
    """For the frames of `clip`, and the other tracks of `source`."""
    if Path(target).suffix.lower() in PICTURE_FORMATS:
        return write_animation(target, clip, quality=options.quality, output=output)
    from sdk.media.video_reader import VideoReader  # PyAV is slow to import, and pictures need none of it
    from sdk.media.video_writer import write_video

    return write_video(
        target,
        clip.width,
        clip.height,
        clip.rate,
        codec=options.codec,
        transparent=clip.transparent,
        constant_rate=clip.constant_rate,
        tracks_from=source if isinstance(source, VideoReader) else None,
        quality=options.quality,
        gpu=gpu,
        metadata=options.metadata,
        output=output,
    )


def paint_clip(
    stylizer: Stylizer, clip: Clip, writer: ClipWriter, options: FileOptions, progress: Progress, cancel: Cancel | None
) -> None:
    """Decoding and encoding run on threads of their own, while this one paints."""
    sequence = writer if isinstance(writer, SequenceWriter) else None
    first = sequence.first if sequence else 0
    if sequence and sequence.is_finished:
        progress(clip.frame_count, clip.frame_count)
        return

    def cued_frames() -> Generator[tuple[TimedPicture, dict[str, Any]]]:
        frames, unwanted = (clip.frames(first), 0) if isinstance(clip, SequenceReader) else (clip.frames(), first)
        with closing(frames):
            for frame in islice(frames, unwanted, None):
                yield frame, script.settings_for(frame)

    def finish(done: int, frame: TimedPicture, pending: PendingFrame) -> None:
        tags = frame.picture.tags if options.metadata else {}
        write(replace(frame, picture=replace(frame.picture, bgr=pending.result(), tags=tags)))
        progress(done, clip.frame_count and max(done, clip.frame_count))

    progress(first, clip.frame_count)
    with (
        open_script(stylizer, options, cancel) as script,
        read_ahead(cued_frames()) as frames,
        write_behind(writer.write) as write,
        stylizer.stream() as stream,
    ):
        last = None
        for index, (frame, settings) in enumerate(frames, first):
            # Each frame is started before the last is waited for, which keeps a GPU busy.
            pending = stream.start(frame.picture.bgr, cancel=cancel, **settings)
            if sequence:
                sequence.follow(stream, index)
            if last:
                finish(*last)
            last = index + 1, frame, pending
        if last:
            finish(*last)
    tell_of_unused_cues(script, options)

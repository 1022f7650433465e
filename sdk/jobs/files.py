"""Painting one picture, animation or video into another file."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from runtime.errors import InputError, SettingError
from runtime.files import StrPath, check_output, checked_path
from runtime.interrupts import held_interrupts, stop_if_interrupted
from runtime.pictures.reading import NotAPictureError, has_more_frames, open_picture, read_picture
from sdk.media.animation import ANIMATED_FORMATS, AnimationReader, write_animation
from sdk.media.background import read_ahead, write_behind
from sdk.media.clips import Clip, ClipWriter, Span, TimedPicture
from sdk.media.picture_writer import PICTURE_FORMATS, picture_format, write_picture
from sdk.stylizer import Stylizer

Progress = Callable[[float, int], None]  # how much is done, of how much


def stylize_file(
    stylizer: Stylizer,
    source: StrPath,
    target: StrPath,
    *,
    quality: int | None = None,
    start: float = 0.0,
    duration: float | None = None,
    progress: Progress | None = None,
) -> Path:
    """Paint the picture, animation or video `source` into `target`, whose extension sets the format.

    `quality` runs from 1 to 100, and is visually lossless by default. `start` and `duration` choose part of a clip, in
    seconds. `progress` is told the frames done and their total. `target` appears only when it is complete.
    """
    check_quality(quality)
    span = Span(start, duration)
    check_output(target, inputs=[checked_path(source, InputError), *stylizer.files])
    clip = _open_clip(source, target, span, gpu_index(stylizer))
    if clip is None:
        if not span.is_whole:
            raise SettingError(f"A start or a duration needs a clip, and {source} is painted as one picture.")
        _stylize_picture(stylizer, source, target, quality)
    else:
        with closing(clip), _open_writer(clip, target, quality, gpu_index(stylizer)) as writer:
            _stylize_clip(stylizer, clip, writer, progress or (lambda done, total: None))
    return Path(target)


def check_quality(quality: int | None) -> None:
    if quality is not None and not (isinstance(quality, int) and 1 <= quality <= 100):
        raise SettingError(f"The quality must be a whole number from 1 to 100, not {quality!r}.")


def gpu_index(stylizer: Stylizer) -> int | None:
    """The card that paints, whose video engines may as well decode and encode."""
    kind, _, index = stylizer.device.partition(":")
    return int(index or 0) if kind == "cuda" else None


def _open_clip(source: StrPath, target: StrPath, span: Span, gpu: int | None) -> Clip | None:
    """None if the job is one picture."""
    try:
        with open_picture(source) as image:
            moves = image.format in ANIMATED_FORMATS and has_more_frames(image)
    except NotAPictureError:
        from sdk.media.video_reader import VideoReader  # PyAV is slow to import, and pictures need none of it

        return VideoReader(source, span, gpu=gpu)
    kind = PICTURE_FORMATS.get(Path(target).suffix.lower())
    return AnimationReader(open_picture(source), source, span) if moves and (not kind or kind.animated) else None


def _open_writer(
    clip: Clip, target: StrPath, quality: int | None, gpu: int | None
) -> AbstractContextManager[ClipWriter]:
    suffix = Path(target).suffix.lower()
    if suffix in (PICTURE_FORMATS if isinstance(clip, AnimationReader) else (".gif", ".webp")):
        return write_animation(target, clip, quality=quality)
    from sdk.media.video_reader import VideoReader
    from sdk.media.video_writer import write_video

    tracks_from = clip if isinstance(clip, VideoReader) else None
    return write_video(target, clip.width, clip.height, clip.rate, tracks_from=tracks_from, quality=quality, gpu=gpu)


def _stylize_picture(stylizer: Stylizer, source: StrPath, target: StrPath, quality: int | None) -> None:
    picture = read_picture(source)
    picture_format(target, *picture.bgr.shape[1::-1])  # refuse a format that cannot hold it before painting
    picture = replace(picture, bgr=stylizer.run(picture.bgr))  # one name, so that the original is freed
    write_picture(target, picture, quality=quality)


def _stylize_clip(stylizer: Stylizer, clip: Clip, writer: ClipWriter, progress: Progress) -> None:
    """Decoding and encoding run on threads of their own, while this one paints."""
    in_flight: deque[TimedPicture] = deque()

    def pixels(frames: Iterator[TimedPicture]) -> Iterator[np.ndarray]:
        for frame in frames:
            stop_if_interrupted()
            in_flight.append(frame)
            yield frame.picture.bgr

    progress(0, clip.frame_count)
    with (
        held_interrupts(),
        read_ahead(clip.frames()) as frames,
        write_behind(writer.write) as write,
        stylizer.stream() as stream,
    ):
        for done, painted in enumerate(stream.map(pixels(frames)), 1):
            frame = in_flight.popleft()
            write(replace(frame, picture=replace(frame.picture, bgr=painted)))
            progress(done, max(done, clip.frame_count))

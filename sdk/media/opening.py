"""Opening whatever moves, by its content: a video, an animation, a frame sequence or a pipe."""

from contextlib import closing
from fractions import Fraction
from typing import TypeAlias

from runtime.errors import Cancel, InputError
from runtime.files import StrPath
from runtime.pictures.reading import NotAPictureError, PictureFile, has_more_frames, open_picture
from sdk.media.animation import ANIMATED_FORMATS, AnimationReader
from sdk.media.clips import Clip, Span, TimedPicture
from sdk.media.fitting import Box
from sdk.media.picture_writer import PICTURE_FORMATS
from sdk.media.pipes import InputPipe
from sdk.media.sequences import USUAL_RATE, FramePattern, SequenceReader

ClipSource: TypeAlias = StrPath | FramePattern
Source: TypeAlias = ClipSource | InputPipe


def open_clip(
    source: Source,
    span: Span,
    box: Box | None = None,
    *,
    sequence_rate: Fraction | None = None,
    gpu: int | None = None,
    cancel: Cancel | None = None,
) -> Clip | None:
    """None if it is one picture. PyAV is slow to import, and only video needs it."""
    if isinstance(source, FramePattern):
        return SequenceReader(source, span, box, sequence_rate or USUAL_RATE, cancel)
    if isinstance(source, InputPipe):
        from sdk.media.pipe_reader import PipeReader

        return PipeReader(source, span, box)
    try:
        with open_picture(source) as image:
            moves = image.format in ANIMATED_FORMATS and has_more_frames(image)
    except NotAPictureError:
        from sdk.media.video_reader import VideoReader

        return VideoReader(source, span, box, gpu=gpu, cancel=cancel)
    except InputError:  # a rare layout, or a fault that reading it will name
        return None
    return AnimationReader(source, span, box) if moves else None


def first_frame(clip: Clip) -> TimedPicture:
    with closing(clip.frames()) as frames:
        return next(frames)


def piped_name(source: Source, picture_format: str | None) -> str:
    """What standard output is written as: a picture keeps its format where it can, and video is YUV4MPEG, or "-"."""
    if picture_format:
        return f"standard output.{picture_format.lstrip('.')}"
    if isinstance(source, FramePattern | InputPipe):
        return "-"
    suffix = own_suffix(source)
    return f"standard output{suffix}" if suffix else "-"


def own_suffix(source: PictureFile) -> str | None:
    """That of a picture's own format if it can be written, or else of a lossless one. None if it is no picture."""
    try:
        with open_picture(source) as image:
            name = "JPEG" if image.format == "MPO" else image.format
    except NotAPictureError:
        return None
    except InputError:
        name = "TIFF"
    return next((suffix for suffix, kind in PICTURE_FORMATS.items() if kind.name == name), ".png")

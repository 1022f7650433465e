"""Writing timed frames to a video file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from av.video.stream import VideoStream

from runtime.errors import OutputError, notice
from runtime.files import StrPath, atomic_output
from runtime.pictures.pixels import on_white
from sdk.media.clips import TimedPicture
from sdk.media.containers import local_url, open_container
from sdk.media.frame_converter import EXACT_SCALING, scaler_threads
from sdk.media.tracks import Tracks
from sdk.media.video_formats import choose_encoder, video_format
from sdk.media.video_reader import VideoReader

_BT709_MATRIX = 1
# Divisible by every common frame period, 30000/1001 included.
_FINE_TIME_BASE = Fraction(1, 120_000)


class VideoWriter:
    """Encodes 8-bit 4:2:0 BT.709, which every player shows. Made by `write_video`."""

    def __init__(self, output: OutputContainer, stream: VideoStream, tracks: Tracks | None) -> None:
        self._output, self._stream, self._tracks = output, stream, tracks
        self._reformatter = VideoReformatter()
        self._tick = stream.codec_context.time_base
        self._last_pts = -1
        self._durations: dict[int | None, int] = {}  # by pts; not every encoder passes them on

    def write(self, frame: TimedPicture) -> None:
        bgr = on_white(frame.picture).bgr
        missing_rows, missing_columns = self._stream.height - bgr.shape[0], self._stream.width - bgr.shape[1]
        if missing_rows or missing_columns:
            bgr = np.pad(bgr, ((0, missing_rows), (0, missing_columns), (0, 0)), mode="edge")
        rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(bgr), "bgr24")
        yuv = self._reformatter.reformat(
            rgb,
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=EXACT_SCALING,
            threads=scaler_threads(rgb),
        )
        yuv.time_base = self._tick
        yuv.pts = self._last_pts = max(round(frame.time / self._tick), self._last_pts + 1)
        self._durations[yuv.pts] = max(1, round(frame.duration / self._tick))
        self._encode(yuv)
        if self._tracks:
            self._tracks.copy_until(frame.time)

    def finish(self) -> None:
        self._encode(None)
        if self._tracks:
            self._tracks.finish()
        self._output.close()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._output.mux(packet)


@contextmanager
def write_video(
    path: StrPath,
    width: int,
    height: int,
    rate: Fraction,
    *,
    tracks_from: VideoReader | None = None,
    quality: int | None = None,
    gpu: int | None = None,
    live: bool = False,
) -> Iterator[VideoWriter]:
    """Yield a writer. The file appears only if the block succeeds. With `gpu`, NVENC encodes if it can."""
    kind = video_format(path)
    if kind.video_codec == "libx264" and (width % 2 or height % 2):
        notice(f"H.264 needs even sides, so {path} is padded by one pixel. Use .webm to keep {width}x{height}.")
        width, height = width + width % 2, height + height % 2
    constant = tracks_from is not None and tracks_from.constant_rate
    codec, options = choose_encoder(kind, width, height, quality=quality, gpu=gpu, live=live, constant_rate=constant)
    with atomic_output(path) as partial, ExitStack() as stack:
        try:
            output = av.open(local_url(partial), "w", format=kind.muxer, container_options=dict(kind.options))
            stack.callback(_abandon, output)
            stream = output.add_stream(
                codec,
                rate,
                options,
                width=width,
                height=height,
                time_base=1 / rate if kind.fixed_rate else _FINE_TIME_BASE,
                thread_type="AUTO",
                colorspace=_BT709_MATRIX,
                color_range=ColorRange.MPEG,
                color_primaries=ColorPrimaries.BT709,
                color_trc=ColorTrc.BT709,
            )
            assert isinstance(stream, VideoStream)
            tracks = None
            if tracks_from:
                tracks = Tracks(stack.enter_context(open_container(tracks_from.path)), tracks_from, output, kind)
            writer = VideoWriter(output, stream, tracks)
            yield writer
            writer.finish()
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # a full disk and the like, which atomic_output explains
                raise
            raise OutputError(f"Cannot write {path}: {error.strerror}. Try another format, such as .mkv.") from error


def _abandon(output: OutputContainer) -> None:
    with suppress(av.FFmpegError):  # the first error is the one to report
        output.close()

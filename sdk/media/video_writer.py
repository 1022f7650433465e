"""Writing timed frames to a video file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from av.video.stream import VideoStream

from runtime.errors import OutputError, is_out_of_memory, notice
from runtime.files import StrPath, atomic_output
from runtime.pictures.pixels import on_white
from sdk.media.clips import TimedPicture
from sdk.media.containers import coded_size, exact, local_url, open_container
from sdk.media.frame_converter import EXACT_SCALING, scaler_threads
from sdk.media.picture_writer import Output
from sdk.media.tracks import Tracks
from sdk.media.video_formats import choose_encoder, video_format
from sdk.media.video_reader import VideoReader

_BT709_MATRIX = 1
# Divisible by every common frame period, 30000/1001 included.
_FINE_TIME_BASE = Fraction(1, 120_000)


class VideoWriter:
    """Encodes 8-bit 4:2:0 BT.709, which every player shows. Made by `write_video`."""

    def __init__(self, output: OutputContainer, stream: VideoStream, tracks: Tracks | None, name: StrPath) -> None:
        self._name, self._told_of_alpha = name, False
        self._output, self._stream, self._tracks = output, stream, tracks
        self._reformatter = VideoReformatter()
        self._tick = exact(stream.codec_context.time_base)
        self._last_pts = -1
        self._durations: dict[int | None, int] = {}  # by pts; not every encoder passes them on

    def write(self, frame: TimedPicture) -> None:
        if frame.picture.alpha is not None and not self._told_of_alpha and frame.picture.alpha.min() < 255:
            notice(f"Video has no transparency, so {self._name} is laid on white. Use .webp or .gif to keep it.")
            self._told_of_alpha = True
        bgr = on_white(frame.picture).bgr
        missing_columns, missing_rows = np.subtract(coded_size(self._stream), bgr.shape[1::-1])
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
    metadata: bool = True,
    output: Output = atomic_output,
) -> Iterator[VideoWriter]:
    """Yield a writer. With `gpu`, NVENC encodes if it can. A `live` file plays as far as it has been written."""
    kind = video_format(path)
    if kind.video_codec == "libx264" and (width % 2 or height % 2):
        notice(f"H.264 needs even sides, so {path} is padded by one pixel. Use .webm to keep {width}x{height}.")
        width, height = width + width % 2, height + height % 2
    constant = tracks_from is not None and tracks_from.survey.constant_rate
    codec, options = choose_encoder(kind, width, height, quality=quality, gpu=gpu, live=live, constant_rate=constant)
    muxing = {**kind.live_options, "flush_packets": "1"} if live else dict(kind.options)
    muxing |= {} if metadata else {"fflags": "+bitexact"}  # nor the muxer's version
    with output(path) as file, ExitStack() as stack:
        try:
            container = av.open(local_url(file), "w", format=kind.muxer, container_options=muxing)
            stack.callback(_abandon, container)
            tick = 1 / rate if kind.fixed_rate else _FINE_TIME_BASE
            stream = container.add_stream(codec, rate, options, width=width, height=height, time_base=tick)
            assert isinstance(stream, VideoStream)
            encoder = stream.codec_context
            encoder.thread_type = "AUTO"
            encoder.colorspace, encoder.color_range = _BT709_MATRIX, ColorRange.MPEG
            encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            tracks = None
            if tracks_from:
                source = stack.enter_context(open_container(tracks_from.path))
                tracks = Tracks(source, tracks_from, container, kind, metadata=metadata)
            writer = VideoWriter(container, stream, tracks, path)
            yield writer
            writer.finish()
        except av.FFmpegError as error:
            if isinstance(error, OSError) or is_out_of_memory(error):  # a full disk and the like, explained above us
                raise
            raise OutputError(f"Cannot write {path}: {error.strerror}. Try another format, such as .mkv.") from error


def _abandon(output: OutputContainer) -> None:
    with suppress(av.FFmpegError):  # the first error is the one to report
        output.close()

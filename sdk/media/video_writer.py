"""Writing timed frames to a video file, or to standard output."""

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
from sdk.media.codecs import Codec, Options
from sdk.media.containers import coded_size, exact, local_url, open_container
from sdk.media.frame_converter import EXACT_SCALING, is_high_definition, scaler_threads
from sdk.media.picture_writer import Output
from sdk.media.pipes import is_pipe, output_pipe
from sdk.media.tracks import Tracks
from sdk.media.video_formats import Y4M, is_y4m, video_format
from sdk.media.video_reader import VideoReader

_RGB_MATRIX, _BT709_MATRIX = 0, 1
# Divisible by every common frame period, 30000/1001 included.
_FINE_TIME_BASE = Fraction(1, 120_000)


class VideoWriter:
    """Made by `write_video`. `alpha_notice` is None if the stream has alpha."""

    def __init__(
        self, output: OutputContainer, stream: VideoStream, tracks: Tracks | None, alpha_notice: str | None
    ) -> None:
        self._output, self._stream, self._tracks, self._alpha_notice = output, stream, tracks, alpha_notice
        self._reformatter = VideoReformatter()
        self._tick = exact(stream.codec_context.time_base)
        self._last_pts = -1
        self._durations: dict[int | None, int] = {}  # by pts; not every encoder passes them on
        # YUV4MPEG cannot name its matrix, so it gets the one that players assume.
        untagged_sd = output.format.name == Y4M.muxer and not is_high_definition(*coded_size(stream))
        self._matrix = Colorspace.ITU601 if untagged_sd else Colorspace.ITU709

    def write(self, frame: TimedPicture) -> None:
        bgr, alpha = frame.picture.bgr, frame.picture.alpha
        if self._alpha_notice is None:
            pixels = np.dstack([bgr, np.full(bgr.shape[:2], 255, np.uint8) if alpha is None else alpha])
        elif alpha is not None and alpha.min() < 255:
            if self._alpha_notice:
                notice(self._alpha_notice)
            pixels, self._alpha_notice = on_white(frame.picture).bgr, ""
        else:
            pixels = bgr
        missing_columns, missing_rows = np.subtract(coded_size(self._stream), bgr.shape[1::-1])
        if missing_rows or missing_columns:
            pixels = np.pad(pixels, ((0, missing_rows), (0, missing_columns), (0, 0)), mode="edge")
        rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "bgra" if pixels.shape[2] > 3 else "bgr24")
        encoder = self._stream.codec_context
        coded = self._reformatter.reformat(
            rgb,
            format=encoder.pix_fmt,
            dst_colorspace=self._matrix if encoder.colorspace != _RGB_MATRIX else None,
            dst_color_range=encoder.color_range,
            interpolation=EXACT_SCALING,
            threads=scaler_threads(rgb),
        )
        coded.color_primaries, coded.color_trc = encoder.color_primaries, encoder.color_trc  # ProRes takes the frame's
        coded.time_base = self._tick
        coded.pts = self._last_pts = max(round(frame.time / self._tick), self._last_pts + 1)
        self._durations[coded.pts] = max(1, round(frame.duration / self._tick))
        self._encode(coded)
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
    codec: Codec | None = None,
    transparent: bool = False,
    constant_rate: bool = False,
    tracks_from: VideoReader | None = None,
    quality: int | None = None,
    gpu: int | None = None,
    live: bool = False,
    metadata: bool = True,
    output: Output = atomic_output,
) -> Iterator[VideoWriter]:
    """Yield a writer. With `gpu`, NVENC encodes if it can. A `live` file plays as far as it has been written."""
    kind, name = Y4M if is_y4m(path) else video_format(path), "standard output" if is_pipe(path) else path
    codec = kind.checked_codec(codec, name)
    padded = width + width % 2 * codec.even_sides[0], height + height % 2 * codec.even_sides[1]
    if padded != (width, height):
        notice(f"{codec.title} needs even sides, so {name} is padded by one pixel. Use .webm to keep {width}x{height}.")
    # MP4 takes its length from the decoding times, which is wrong once frames of unequal duration are reordered.
    pace = {"live": live, "reorder": constant_rate and not kind.fixed_rate}
    encoder, options = codec.encoder, codec.options(quality, width * height, **pace)
    if gpu is not None and codec.gpu_encoder:
        on_gpu = codec.gpu_encoder, codec.gpu_options(quality, gpu, **pace)
        encoder, options = on_gpu if _opens(*on_gpu, *padded) else (encoder, options)
    alpha_format = codec.alpha_format if transparent and kind.muxer != "mp4" else None
    cure = "Use --codec prores4444 with .mov, or .webm, .webp or .png frames, to keep it"
    alpha_notice = (
        None if alpha_format else f"{codec.title} here has no transparency, so {name} is laid on white. {cure}."
    )
    muxing = {**kind.live_options, "flush_packets": "1"} if live else dict(kind.options)
    muxing |= {} if metadata else {"fflags": "+bitexact"}  # nor the muxer's version
    with output_pipe() if is_pipe(path) else output(path) as file, ExitStack() as stack:
        try:
            url = f"pipe:{file}" if isinstance(file, int) else local_url(file)
            container = av.open(url, "w", format=kind.muxer, container_options=muxing)
            stack.callback(_abandon, container)
            tick = 1 / rate if kind.fixed_rate else _FINE_TIME_BASE
            stream = container.add_stream(encoder, rate, options, width=padded[0], height=padded[1], time_base=tick)
            assert isinstance(stream, VideoStream)
            _describe_pixels(stream.codec_context, alpha_format or codec.pixel_format)
            if codec.name == "hevc" and kind.muxer in ("mp4", "mov"):
                stream.codec_context.codec_tag = "hvc1"  # Apple's players take no other
            tracks = None
            if tracks_from:
                source = stack.enter_context(open_container(tracks_from.path))
                if kind is not Y4M:
                    tracks = Tracks(source, tracks_from, container, kind, metadata=metadata)
                elif source.streams.audio:
                    notice(f"YUV4MPEG carries no sound, so that of {tracks_from.path} is left out.")
            writer = VideoWriter(container, stream, tracks, alpha_notice)
            yield writer
            writer.finish()
        except av.FFmpegError as error:
            if isinstance(error, OSError) or is_out_of_memory(error):  # a full disk and the like, explained above us
                raise
            raise OutputError(f"Cannot write {name}: {error.strerror}. Try another format or codec.") from error


def _describe_pixels(encoder: av.VideoCodecContext, pixel_format: str) -> None:
    encoder.pix_fmt, encoder.thread_type = pixel_format, "AUTO"
    encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    is_rgb = pixel_format.startswith("bgr")
    encoder.colorspace, encoder.color_range = (
        (_RGB_MATRIX, ColorRange.JPEG) if is_rgb else (_BT709_MATRIX, ColorRange.MPEG)
    )


def _opens(encoder: str, options: Options, width: int, height: int) -> bool:
    """Only trying tells: data-centre cards have no NVENC, and the others limit sizes and sessions."""
    try:
        trial = av.CodecContext.create(encoder, "w")
        assert isinstance(trial, av.VideoCodecContext)
        trial.width, trial.height, trial.pix_fmt, trial.time_base = width, height, "yuv420p", Fraction(1, 30)
        trial.options = dict(options)
        trial.open()
    except (av.FFmpegError, ValueError):
        return False
    return True


def _abandon(output: OutputContainer) -> None:
    with suppress(av.FFmpegError):  # the first error is the one to report
        output.close()

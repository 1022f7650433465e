"""Reading a video file as timed frames."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction

import av
from av.codec.hwaccel import HWAccel

from runtime.errors import InputError, notice
from runtime.files import StrPath
from runtime.pictures.reading import check_input
from sdk.media import containers
from sdk.media.clips import Span, TimedPicture, Timeline
from sdk.media.frame_converter import FrameConverter

MAX_VIDEO_SIDE = 8192
# Sound that leads the picture by less than this is its codec's warm-up, not part of the clip.
_PRIMING = Fraction(1, 10)

Decoded = tuple[av.VideoFrame, Fraction, Fraction]  # with its time and duration


class VideoReader:
    """A `Clip`. With `gpu`, the index of an NVIDIA card, NVDEC decodes if it can. `quick` gives up exact colours."""

    plays = 0

    def __init__(self, path: StrPath, span: Span = Span(), *, gpu: int | None = None, quick: bool = False) -> None:
        check_input(path)
        self.path, self.span = path, span
        with self._reading():
            self.frame_count, self.constant_rate = containers.survey(path, span)
            first = None
            if gpu is not None:
                with suppress(av.FFmpegError, InputError, RuntimeError):
                    first = self._open(HWAccel("cuda", str(gpu)))
            frame, time, _ = first = first or self._open(None)
        self._decoded = itertools.chain([first], self._decoded_after_first)
        self._converter = FrameConverter(frame, self._stream.sample_aspect_ratio or Fraction(1), quick=quick)
        self.width, self.height = self._converter.width, self._converter.height
        # The source's time that becomes the output's zero: the first frame's, unless that is far from the start.
        leeway = 1 / self.rate / 2 if span.start else _PRIMING
        self.origin = time if abs(time - self._start) <= leeway else self._start
        if any(part.is_alpha for part in frame.format.components) and not frame.format.has_palette:
            notice(f"{path} has an alpha channel, which is not kept in video.")

    def frames(self) -> Generator[TimedPicture]:
        limit = self.span.length
        with self._reading():
            for index, (frame, source_time, duration) in enumerate(self._decoded):
                time = source_time - self.origin
                if index and time >= limit - min(duration, 1 / self.rate) / 2:
                    break
                end = min(time + duration, max(limit, time + 1 / self.rate))
                time = max(time, Fraction(0))
                yield from self._converter.convert(frame, time, end - time)
            yield from self._converter.flush()
        if self._damaged:
            notice(f"{self.path} is damaged: {self._damaged} frames could not be decoded and are left out.")

    def close(self) -> None:
        self._decoded_after_first.close()
        self._container.close()

    def _open(self, hwaccel: HWAccel | None) -> Decoded:
        """Open the file and decode up to the span's first frame."""
        with ExitStack() as on_failure:
            self._container = on_failure.enter_context(containers.open_container(self.path, hwaccel))
            self._stream = stream = containers.video_stream(self._container, self.path)
            if max(stream.width, stream.height) > MAX_VIDEO_SIDE:
                raise InputError(
                    f"{self.path} is too large: {stream.width}x{stream.height}, and the limit for video is "
                    f"{MAX_VIDEO_SIDE} pixels a side. Scale it down."
                )
            stream.thread_type = "AUTO"
            self.rate = containers.frame_rate(stream)
            self._tick = stream.time_base or 1 / self.rate
            self._start = containers.start_time(self._container) + Fraction(self.span.start).limit_denominator(10**6)
            self._damaged = 0
            containers.seek(self._container, self.path, self.span.start)
            self._decoded_after_first = self._with_durations()
            for frame, time, duration in self._decoded_after_first:
                if not self.span.start or time + duration - min(duration, 1 / self.rate) / 2 > self._start:
                    on_failure.pop_all()
                    return frame, time, duration
        if self.span.start:
            raise InputError(f"{self.path} ends before {self.span.start:g} s. Choose an earlier start.")
        raise InputError(f"{self.path} is damaged: none of its frames can be decoded. Copy or download it again.")

    def _with_durations(self) -> Generator[Decoded]:
        """A frame lasts until the next one: the durations that files state are often missing or out of order."""
        timeline = Timeline(may_restart=containers.clock_may_restart(self._container))
        is_avi = self._container.format.name == "avi"
        held: Decoded | None = None
        for frame in self._decode():
            duration = frame.duration * self._tick if frame.duration and not is_avi else 1 / self.rate
            if is_avi:  # it stores only decoding times, and a frame comes out as late as the codec reorders
                ticks, lag = frame.dts, self._stream.codec_context.reorder_depth / self.rate
            else:
                ticks, lag = frame.pts, Fraction(0)
            time = timeline.place(None if ticks is None else ticks * self._tick - lag, duration)
            if held:
                yield held[0], held[1], time - held[1]
            held = frame, time, duration
        if held:
            yield held

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux(self._stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                self._damaged += 1

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise InputError(f"{self.path} is damaged ({error.strerror}). Copy or download it again.") from error

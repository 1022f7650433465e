"""Reading a video file as timed frames."""

import itertools
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import cast

import av
from av.codec.hwaccel import HWAccel

from runtime.errors import Cancel, InputError, is_out_of_memory, notice
from runtime.files import StrPath
from runtime.pictures.reading import check_input
from sdk.media import containers
from sdk.media.clips import Span, TimedPicture, Timeline
from sdk.media.containers import exact
from sdk.media.fitting import Box
from sdk.media.frame_converter import DecodedFrame, FrameConverter
from sdk.media.survey import Survey

# Sound that leads the picture by less than this is its codec's warm-up, not part of the clip.
_PRIMING = Fraction(1, 10)
# FFmpeg's own decoders pass over the alpha that WebM keeps beside the picture.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


class VideoReader:
    """A `Clip`. With `gpu`, the index of an NVIDIA card, NVDEC decodes if it can. `quick` gives up exact colours."""

    plays = 0

    def __init__(
        self,
        path: StrPath,
        span: Span = Span(),
        box: Box | None = None,
        *,
        gpu: int | None = None,
        quick: bool = False,
        cancel: Cancel | None = None,
    ) -> None:
        check_input(path)
        self.path, self.span = path, span
        with self._reading():
            with containers.open_container(path) as container:
                stream = _checked_stream(container, path)
                crop = containers.stated_crop(stream)
                self.survey = Survey(stream, path, span, cancel)
            first = None
            if gpu is not None:
                with suppress(av.FFmpegError, InputError, RuntimeError):
                    first = self._open(HWAccel("cuda", str(gpu)))
            first = first or self._open(None)
        self.frame_count, self.constant_rate = self.survey.frame_count, self.survey.constant_rate
        self.seconds = self.survey.seconds
        self._decoded = itertools.chain([first], self._decoded_after_first)
        self._converter = FrameConverter(first, crop, box, quick=quick)
        self.width, self.height = self._converter.width, self._converter.height
        self.transparent = self._converter.transparent
        # The source's time that becomes the output's zero: the first frame's, unless that is far from the start.
        leeway = 1 / self.rate / 2 if span.start else _PRIMING
        self.origin = first.time if abs(first.time - self._start) <= leeway else self._start

    def frames(self) -> Generator[TimedPicture]:
        # The whole clip's zero, as `origin` would be without a start.
        zero, first = containers.start_time(self._container), (self._stream.start_time or 0) * self._tick
        skipped = self.origin - (first if abs(first - zero) <= _PRIMING else zero) if self.span.start else 0
        for index, frame in enumerate(self._converted(), max(0, round(skipped * self.rate))):
            yield replace(frame, source_time=max(skipped + frame.time, Fraction(0)), source_index=index)

    def _converted(self) -> Iterator[TimedPicture]:
        limit = self.span.length
        with self._reading():
            for index, decoded in enumerate(self._decoded):
                time = decoded.time - self.origin
                if index and time >= limit - min(decoded.duration, 1 / self.rate) / 2:
                    break
                end = min(time + decoded.duration, max(limit, time + 1 / self.rate))
                time = max(time, Fraction(0))
                yield from self._converter.convert(replace(decoded, time=time, duration=end - time))
            yield from self._converter.flush()
        if self._damaged:
            notice(f"{self.path} is damaged: {self._damaged} frames could not be decoded and are left out.")

    def close(self) -> None:
        self._decoded_after_first.close()
        self._container.close()

    def _open(self, hwaccel: HWAccel | None) -> DecodedFrame:
        """Open the file and decode up to the span's first frame."""
        with ExitStack() as on_failure:
            self._container = on_failure.enter_context(containers.open_container(self.path, hwaccel))
            self._stream = stream = containers.video_stream(self._container, self.path)
            self._decoder = stream.codec_context
            has_alpha = any(name.lower() == "alpha_mode" and value == "1" for name, value in stream.metadata.items())
            if has_alpha and self._decoder.name in _ALPHA_DECODERS:
                self._decoder = cast(av.VideoCodecContext, av.Codec(_ALPHA_DECODERS[self._decoder.name]).create())
                for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
                    setattr(self._decoder, tag, getattr(stream.codec_context, tag))
            self._decoder.thread_type = "AUTO"
            self.rate = containers.frame_rate(stream)
            self._tick = exact(stream.time_base) or 1 / self.rate
            self._start = containers.start_time(self._container) + Fraction(self.span.start).limit_denominator(10**6)
            self._damaged = 0
            self._decoded_after_first = self._with_durations()
            for decoded in self._decoded_after_first:
                late = decoded.time + decoded.duration - min(decoded.duration, 1 / self.rate) / 2
                if not self.span.start or late > self._start:
                    on_failure.pop_all()
                    return decoded
        if self.span.start:
            raise InputError(f"{self.path} ends before {self.span.start:g} s. Choose an earlier start.")
        raise InputError(f"{self.path} is damaged: none of its frames can be decoded. Copy or download it again.")

    def _with_durations(self) -> Generator[DecodedFrame]:
        """A frame lasts until the next one: the durations that files state are often missing or out of order."""
        timeline, is_avi = Timeline(), self._container.format.name == "avi"
        aspect, coded_aspect = exact(self._stream.sample_aspect_ratio), None
        held: DecodedFrame | None = None
        for frame, ticks in self._decode():
            duration = frame.duration * self._tick if frame.duration and not is_avi else 1 / self.rate
            lag = Fraction(0)
            if is_avi:  # it stores only decoding times, and a frame comes out as late as the codec reorders
                ticks, lag = frame.dts, self._decoder.reorder_depth / self.rate
            time = timeline.place(None if ticks is None else ticks * self._tick - lag, duration)
            if frame.key_frame or held is None:  # the container's word holds until the codec's changes
                before, coded_aspect = coded_aspect, exact(self._decoder.sample_aspect_ratio)
                aspect = aspect if before in (None, coded_aspect) else coded_aspect
            if held:
                yield replace(held, duration=time - held.time)
            held = DecodedFrame(frame, time, duration, aspect or Fraction(1))
        if held:
            yield held

    def _decode(self) -> Iterator[tuple[av.VideoFrame, int | None]]:
        """Frames with their stamps. Theora repeats a frame by an empty packet, which a decoder takes for the end."""
        repeats: deque[int] = deque()
        last = None
        for packet in itertools.chain(self.survey.packets(self._container, [self._stream]), [None]):
            if packet is not None and not packet.size:
                repeats.extend([] if packet.pts is None else [packet.pts])
                continue
            try:
                frames = self._decoder.decode(packet)
            except av.InvalidDataError:
                self._damaged += 1
                continue
            for frame in frames:
                while repeats and repeats[0] < (frame.pts or 0):
                    stamp = repeats.popleft()
                    yield from [(last, stamp)] if last else []
                yield (last := frame), frame.pts
        if last and self._decoder.name == "theora":  # those at the very end show only in the file's length
            end = containers.start_time(self._container) + Fraction(self._container.duration or 0, av.time_base)
            yield from ((last, stamp) for stamp in range((last.pts or 0) + 1, round(end / self._tick)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            if is_out_of_memory(error) or isinstance(error, BlockingIOError):  # no room for a decoder's threads
                raise MemoryError from error
            raise InputError(f"{self.path} is damaged ({error.strerror}). Copy or download it again.") from error


def _checked_stream(container: av.container.InputContainer, path: StrPath) -> av.VideoStream:
    stream = containers.video_stream(container, path)
    containers.check_sides(stream, path)
    containers.refuse_dolby_vision(stream, path)
    for other in containers.moving_streams(container):
        if other.index != stream.index:
            notice(f"The video track {other.index} of {path} is left out: only track {stream.index} is painted.")
    return stream

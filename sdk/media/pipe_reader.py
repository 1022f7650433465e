"""Reading YUV4MPEG video from a pipe, as it comes."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice

import av

from runtime.errors import InputError, notice, stop_if_cancelled
from sdk.media import containers
from sdk.media.clips import Span, TimedPicture
from sdk.media.fitting import Box
from sdk.media.frame_converter import DecodedFrame, FrameConverter
from sdk.media.pipes import InputPipe

_BUFFER = 1 << 20


class PipeReader:
    """A `Clip` of unknown length."""

    plays, frame_count, constant_rate = 0, 0, True

    def __init__(self, pipe: InputPipe, span: Span, box: Box | None) -> None:
        self._pipe = pipe
        try:
            self._container = av.open(pipe, "r", "yuv4mpegpipe", buffer_size=_BUFFER)
        except av.FFmpegError as error:
            stop_if_cancelled(pipe.cancel)
            raise InputError(f"{pipe} has a damaged YUV4MPEG header. Check the program that feeds it.") from error
        stream = self._container.streams.video[0]
        containers.check_sides(stream, pipe)
        self.rate = 1 / containers.exact(stream.time_base)
        self._aspect = containers.exact(stream.sample_aspect_ratio) or Fraction(1)
        wanted = span.frames_at(self.rate)
        frames, self._before = islice(self._decode(), wanted.start, wanted.stop), wanted.start
        self._decoded = (DecodedFrame(f, n / self.rate, 1 / self.rate, self._aspect) for n, f in enumerate(frames))
        if not (first := next(self._decoded, None)):
            when = f"{span.start:g} s" if span.start else "its first frame"
            raise InputError(f"{pipe} ends before {when}. Check the program that feeds it.")
        self._first, self._converter = first, FrameConverter(first, (0, 0, 0, 0), box)
        self.width, self.height = self._converter.width, self._converter.height
        self.transparent = self._converter.transparent

    def frames(self) -> Generator[TimedPicture]:
        for index, frame in enumerate(self._converted(), self._before):
            yield replace(frame, source_time=index / self.rate, source_index=index)

    def _converted(self) -> Iterator[TimedPicture]:
        for decoded in chain([self._first], self._decoded):
            yield from self._converter.convert(decoded)
        yield from self._converter.flush()

    def close(self) -> None:
        self._container.close()

    def _decode(self) -> Iterator[av.VideoFrame]:
        count = end = 0
        try:
            for packet in self._container.demux(self._container.streams.video[0]):
                if packet.size:
                    count, end = count + 1, (packet.pos or 0) + packet.size
                    yield from packet.decode()
        except av.InvalidDataError:
            fault = "holds something else"
        else:
            fault = "breaks off in a frame" if self._pipe.position > end else ""
        stop_if_cancelled(self._pipe.cancel)
        if fault and count:
            notice(f"{self._pipe} {fault} after {count} whole frames, which are painted. Check what feeds it.")

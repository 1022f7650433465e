"""Carrying a video's sound, subtitles and chapters over to its painted copy."""

import math
from collections.abc import Iterator
from fractions import Fraction

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Stream

from runtime.errors import notice
from sdk.media import containers
from sdk.media.clips import Timeline
from sdk.media.video_formats import VideoFormat
from sdk.media.video_reader import VideoReader

# Not the place of recording, which a painted clip should not give away; nor statistics, which no longer hold.
_KEPT_TAGS = ("title", "language", "creation_time", "filename", "mimetype")
_SAMPLE_RATE = 48000


class Tracks:
    """Reads the source a second time, in step with the frames being written, so that no packets pile up."""

    def __init__(self, source: InputContainer, video: VideoReader, output: OutputContainer, kind: VideoFormat) -> None:
        self._source, self._video, self._output = source, video, output
        self._copies: dict[int, Stream] = {}
        self._converters: dict[int, _SoundConverter] = {}
        containers.seek(source, video.path, video.span.start)
        for stream in source.streams:
            if not self._add(stream, kind):
                stream.discard = Discard.all
        output.metadata.update(_kept_tags(source.metadata))
        if video.span.is_whole:
            output.set_chapters(source.chapters())
        self._packets = self._timed_packets(from_zero=kind.fixed_rate or video.span.start > 0)
        self._next = next(self._packets, None)

    def copy_until(self, time: Fraction | float) -> None:
        while self._next and self._next[0] < time:
            packet = self._next[1]
            if converter := self._converters.get(packet.stream.index):
                self._output.mux(converter.convert(packet))
            else:
                packet.stream = self._copies[packet.stream.index]
                self._output.mux(packet)
            self._next = next(self._packets, None)

    def finish(self) -> None:
        self.copy_until(math.inf)
        for converter in self._converters.values():
            self._output.mux(converter.flush())

    def _add(self, stream: Stream, kind: VideoFormat) -> bool:
        if stream.type == "attachment" and kind.muxer == "matroska":  # the subtitles' fonts
            self._output.add_stream_from_template(stream)
        if stream.type not in ("audio", "subtitle"):
            return False
        known = stream.codec_context is not None and getattr(stream, "sample_rate", 1) > 0
        silence = self._lateness(stream) if kind.fixed_rate else 0
        if known and not silence and self._can_copy(stream, kind):
            target = self._copies[stream.index] = self._output.add_stream_from_template(stream)
        elif known and isinstance(stream, AudioStream):
            self._converters[stream.index] = _SoundConverter(stream, self._output, kind.audio_codec, silence)
            target = self._converters[stream.index].stream
        else:
            holder = ".mp4" if known and stream.codec_context.name == "mov_text" else ".mkv"
            cause = f"{kind.muxer} files cannot hold it. Use {holder} to keep it" if known else "its codec is unknown"
            notice(f"The {stream.type} track {stream.index} of {self._video.path} is left out: {cause}.")
            return False
        target.metadata.update(_kept_tags(stream.metadata))
        target.disposition = stream.disposition
        return True

    def _lateness(self, stream: Stream) -> float:
        """The seconds by which a track starts after the output, if that is enough to hear."""
        seconds = float((stream.start_time or 0) * (stream.time_base or 0) - self._video.origin)
        return seconds if seconds > 0.02 else 0

    def _can_copy(self, stream: Stream, kind: VideoFormat) -> bool:
        codec = stream.codec_context.codec
        if kind.copies is not None:
            return codec.canonical_name in kind.copies
        # Matroska claims every sound codec, and then refuses the disc formats' own PCM.
        return codec.name in self._output.supported_codecs and codec.name not in ("pcm_bluray", "pcm_dvd")

    def _timed_packets(self, *, from_zero: bool) -> Iterator[tuple[Fraction, av.Packet]]:
        """The span's packets, moved to the output's clock."""
        limit = self._video.span.length
        streams = [self._source.streams[index] for index in (*self._copies, *self._converters)]
        restarts = containers.clock_may_restart(self._source)
        timelines = {stream.index: Timeline(may_restart=restarts and stream.type == "audio") for stream in streams}
        for packet in self._source.demux(streams) if streams else ():
            if not packet.size:
                continue
            tick = packet.time_base
            duration = (packet.duration or 0) * tick
            time = None if packet.pts is None else packet.pts * tick
            if packet.stream.type == "audio" or time is None:
                time = timelines[packet.stream.index].place(time, duration)
            time -= self._video.origin
            if time > limit + 5:  # by now every track has passed the end
                return
            if time >= limit or (from_zero and time + duration <= 0):
                continue
            # A trimmed MP4 still holds the sound that was cut off, which other containers would play.
            if packet.is_discard and time + 2 * duration <= 0:
                continue
            if packet.stream.type == "subtitle":
                end, time = min(time + duration, limit), max(time, Fraction(0))
                packet.duration = max(0, round((end - time) / tick))
            packet.pts = packet.dts = round(time / tick)
            yield time, packet


class _SoundConverter:
    """Re-encodes a track that the output's container cannot hold, after `silence` seconds of nothing."""

    def __init__(self, source: AudioStream, output: OutputContainer, codec: str, silence: float) -> None:
        self._silent_samples = round(silence * _SAMPLE_RATE)
        channels = source.layout.nb_channels
        self._layout = "mono" if channels == 1 else "stereo" if channels < 6 else "5.1"
        stream = output.add_stream(codec, _SAMPLE_RATE, layout=self._layout, bit_rate=96_000 * min(channels, 4))
        assert isinstance(stream, AudioStream)
        self.stream = stream
        self._resampler = av.AudioResampler()
        self._source_layout: tuple[str, str, int] | None = None

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        try:
            frames = packet.decode()
        except av.InvalidDataError:  # a recording that starts in the middle of a packet; players skip it too
            return []
        packets = self._encode_silence()
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            layout = (frame.format.name, frame.layout.name, frame.sample_rate)
            if layout != self._source_layout:  # broadcasts switch between stereo and surround
                self._source_layout = layout
                self._resampler = av.AudioResampler("fltp", self._layout, _SAMPLE_RATE)
            packets += self._encode(frame)
        return packets

    def flush(self) -> list[av.Packet]:
        return self._encode(None) + self.stream.encode(None)

    def _encode_silence(self) -> list[av.Packet]:
        count, self._silent_samples = self._silent_samples, 0
        packets = []
        for start in range(0, count, _SAMPLE_RATE):
            quiet = av.AudioFrame("fltp", self._layout, min(_SAMPLE_RATE, count - start))
            for plane in quiet.planes:
                plane.update(bytes(plane.buffer_size))
            quiet.sample_rate, quiet.pts, quiet.time_base = _SAMPLE_RATE, start, Fraction(1, _SAMPLE_RATE)
            packets += self.stream.encode(quiet)
        return packets

    def _encode(self, frame: av.AudioFrame | None) -> list[av.Packet]:
        packets = []
        for part in self._resampler.resample(frame):
            if part.time is not None:  # the encoder keeps the clock of its first frame, and a resampler may not
                part.pts = round(part.time * _SAMPLE_RATE)
            part.time_base = Fraction(1, _SAMPLE_RATE)
            packets += self.stream.encode(part)
        return packets


def _kept_tags(tags: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in tags.items() if name.lower() in _KEPT_TAGS}

"""Carrying a video's sound, subtitles, chapters and tags over to its painted copy."""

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
from sdk.media.containers import exact, stream_of
from sdk.media.sound_converter import SoundConverter
from sdk.media.tags import kept_video_tags, later_timecode, tells_place
from sdk.media.video_formats import VideoFormat
from sdk.media.video_reader import VideoReader

_LONGEST_WARM_UP = 4096  # samples
_FONTS = (".ttf", ".otf", ".ttc", ".otc", ".woff", ".woff2")


class Tracks:
    """Reads the source a second time, in step with the frames being written, so that no packets pile up."""

    def __init__(
        self, source: InputContainer, video: VideoReader, output: OutputContainer, kind: VideoFormat, *, metadata: bool
    ) -> None:
        self._source, self._video, self._output, self._metadata = source, video, output, metadata
        self._copies: dict[int, Stream] = {}
        self._converters: dict[int, SoundConverter] = {}
        self._private_cues = 0
        picture = containers.video_stream(source, video.path)
        for stream in source.streams:
            if not self._add(stream, kind):
                stream.discard = Discard.all
        if metadata:
            self._copy_tags(picture)
        self._packets = self._timed_packets(from_zero=kind.fixed_rate or video.span.start > 0)
        self._next = next(self._packets, None)

    def copy_until(self, time: Fraction | float) -> None:
        while self._next and self._next[0] < time:
            packet = self._next[1]
            index = stream_of(packet).index
            if converter := self._converters.get(index):
                converter.convert(packet)
            else:
                packet.stream = self._copies[index]
                self._output.mux(packet)
            self._next = next(self._packets, None)

    def finish(self) -> None:
        self.copy_until(math.inf)
        for converter in self._converters.values():
            converter.flush()
        if count := self._private_cues:
            notice(f"Subtitles that give a place or a serial number are left out: {count} in {self._video.path}.")

    def _copy_tags(self, picture: Stream) -> None:
        self._output.metadata.update(kept_video_tags(self._source.metadata))
        if self._video.span.is_whole:
            self._output.set_chapters(self._source.chapters())
        holders = (picture.metadata, self._source.metadata, *(stream.metadata for stream in self._source.streams))
        codes = [code for tags in holders for name, code in tags.items() if name.lower() == "timecode"]
        skipped = self._video.origin - containers.start_time(self._source) if self._video.span.start else 0
        if codes and (code := later_timecode(codes[0], round(skipped * self._video.rate), self._video.rate)):
            self._output.metadata["timecode"] = code

    def _add(self, stream: Stream, kind: VideoFormat) -> bool:
        is_font = stream.type == "attachment" and stream.metadata.get("filename", "").lower().endswith(_FONTS)
        if is_font and kind.muxer == "matroska":  # for the subtitles
            self._output.add_stream_from_template(stream)
        if stream.type not in ("audio", "subtitle"):
            return False
        decoder = stream.codec_context
        codec = decoder.codec if decoder is not None and getattr(decoder, "sample_rate", 1) > 0 else None
        if codec and self._keeps_time(stream, kind) and self._can_copy(codec, kind):
            target = self._copies[stream.index] = self._output.add_stream_from_template(stream)
            # FFmpeg 9 counts all that a trim cut off as the codec's warm-up, which a player would then skip again.
            if getattr(target.codec_context, "initial_padding", 0) > _LONGEST_WARM_UP:
                target.codec_context.initial_padding = 0  # type: ignore[attr-defined, union-attr, unused-ignore]
        elif codec and isinstance(stream, AudioStream):
            self._converters[stream.index] = SoundConverter(stream, self._video, self._output, kind)
            target = self._converters[stream.index].stream
        else:
            holder = ".mp4" if codec and codec.name == "mov_text" else ".mkv"
            cause = f"{kind.muxer} files cannot hold it. Use {holder} to keep it" if codec else "its codec is unknown"
            notice(f"The {stream.type} track {stream.index} of {self._video.path} is left out: {cause}.")
            return False
        target.metadata.clear()
        target.metadata.update(kept_video_tags(stream.metadata) if self._metadata else {})
        target.disposition = stream.disposition
        return True

    def _keeps_time(self, stream: Stream, kind: VideoFormat) -> bool:
        """Whether a track's packets, as they are, would stay in step in this container."""
        survey = self._video.survey
        lateness = (stream.start_time or 0) * exact(stream.time_base) - self._video.origin
        if stream.index in survey.overlapping or (kind.fixed_rate and lateness > 0.02):
            return False
        return kind.sound_may_pause or stream.index not in survey.pausing

    def _can_copy(self, codec: av.Codec, kind: VideoFormat) -> bool:
        if kind.copies is not None:
            return codec.canonical_name in kind.copies
        # Matroska claims every sound codec, and then refuses the disc formats' own PCM.
        return codec.name in self._output.supported_codecs and codec.name not in ("pcm_bluray", "pcm_dvd")

    def _timed_packets(self, *, from_zero: bool) -> Iterator[tuple[Fraction, av.Packet]]:
        """The span's packets, moved to the output's clock."""
        limit = self._video.span.length
        streams = [self._source.streams[index] for index in (*self._copies, *self._converters)]
        timelines = {stream.index: Timeline() for stream in streams}
        for packet in self._video.survey.packets(self._source, streams) if streams else ():
            if not packet.size:
                continue
            stream, tick = stream_of(packet), exact(packet.time_base)
            duration = (packet.duration or 0) * tick
            time = None if packet.pts is None else packet.pts * tick
            if stream.type == "audio" or time is None:
                time = timelines[stream.index].place(time, duration)
            time -= self._video.origin
            if time > limit + 5:  # by now every track has passed the end
                return
            if time >= limit or (from_zero and time + duration <= 0):
                continue
            # A trimmed MP4 still holds the sound that was cut off, which other containers would play.
            if packet.is_discard and time + 2 * duration <= 0:
                continue
            if stream.type == "subtitle":
                is_text = stream.codec_context is not None and stream.codec_context.codec.text_sub
                if is_text and tells_place(bytes(packet).decode(errors="replace")):  # a drone's or a dashcam's log
                    self._private_cues += 1
                    continue
                end, time = min(time + duration, limit), max(time, Fraction(0))
                packet.duration = max(0, round((end - time) / tick))
            packet.pts = packet.dts = round(time / tick)
            yield time, packet

"""A first pass over a video's packets, which decodes nothing: is it all there, and how do its clocks run?"""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Stream
from av.video.stream import VideoStream

from runtime.errors import Cancel, InputError, notice, stop_if_cancelled
from runtime.files import StrPath
from sdk.media.clips import Span
from sdk.media.containers import exact, frame_rate, start_time, stream_of

# Broadcast, camcorder and disc files are joined end to end, and their clock restarts at each join.
_JOINABLE = ("mpegts", "mpeg")
_LONGEST_PAUSE = 10  # seconds with neither picture nor sound; a longer leap is a join
_SEEK_MARGIN = 2  # seconds by which sound may lie before or behind its picture in the file
_AUDIBLE_DRIFT = 0.025


@dataclass
class _Recording:
    """One of those that were joined. Its times are on its own clock."""

    position: int  # of its first video packet, in bytes
    start: float
    end: float
    due: float | None  # where the one before it ends, on the common clock

    @property
    def offset(self) -> float:
        """What to add to its times, so that its picture starts where the last one's ended."""
        return 0.0 if self.due is None else self.due - self.start


class Survey:
    """A file that is cut short is refused here, at once, not after hours of painting."""

    def __init__(self, video: VideoStream, path: StrPath, span: Span, cancel: Cancel | None = None) -> None:
        container = video.container
        assert isinstance(container, InputContainer)
        self._span, self._video_index = span, video.index
        self.joinable = container.format.name in _JOINABLE
        self.frame_count = 0  # in the span
        self.pausing: set[int] = set()  # the sound tracks whose packets leave gaps
        self.overlapping: set[int] = set()
        self._recordings: list[_Recording] = []
        self._entry = 0  # the byte from which a joinable file's span can be read
        self._sound_ends: dict[int, float] = {}
        self._sound_starts: dict[int, float] = {}  # of each track's present unbroken run
        self._drifts: dict[int, float] = {}
        origin, step = float(start_time(container)), 1 / float(frame_rate(video))
        seen, first, last, video_end, end, cut = 0, math.inf, 0.0, 0.0, 0.0, False
        position, decoded_at = 0, math.nan
        self._seek(container)
        for packet in container.demux():
            stop_if_cancelled(cancel)
            stamp = packet.dts if packet.pts is None else packet.pts
            if not packet.size and stamp is None:
                continue
            tick = float(packet.time_base)
            time, duration = seen * step if stamp is None else stamp * tick, (packet.duration or 0) * tick
            end, cut = max(end, time + duration), packet.is_corrupt and not self.joinable
            stream = stream_of(packet)
            if stream.type == "audio" and stamp is not None:
                self._follow_sound(stream, time, duration)
            if stream is not video or cut:
                continue
            if self.joinable:
                if stamp is None:  # a disc stamps only some of its frames
                    self.frame_count += first < math.inf
                    continue
                position, decoded_before = packet.pos or position, decoded_at
                decoded_at = time if packet.dts is None else packet.dts * tick
                joined = not (decoded_at > decoded_before - step and self._runs_on(decoded_before, decoded_at))
                time = self._place(position, time, duration or step, joined=joined)
                if packet.is_keyframe and time - origin < span.start - _SEEK_MARGIN:
                    self._entry = position
            seen, video_end = seen + 1, max(video_end, time + duration)
            if time - origin > span.end + _SEEK_MARGIN:
                break
            if span.start <= time - origin < span.end and not packet.is_discard:
                self.frame_count, first, last = self.frame_count + 1, min(first, time), max(last, time + duration)
        self.constant_rate = abs(last - first - self.frame_count * step) < step / 2
        self.seconds = video_end - origin
        if len(self._recordings) > 1:
            self.overlapping |= self._sound_ends.keys()
        # Broadcast formats announce no length, and are cut anywhere as a matter of course.
        if not Flags(container.format.flags) & Flags.ts_discont and self.seconds < span.end:
            self._check_whole(container, video, path, found=video_end if video.duration else end, cut=cut)

    def packets(self, container: InputContainer, streams: Sequence[Stream]) -> Iterator[av.Packet]:
        """From a key frame before the span, where the format allows, with all tracks on one clock."""
        self._seek(container)
        clocks = {stream.index: _TrackClock(self._recordings, self._entry) for stream in streams}
        for packet in container.demux(*streams):
            if len(self._recordings) > 1:
                clocks[stream_of(packet).index].shift(packet)
            if self.joinable or not packet.is_corrupt:  # there, a join alone marks a packet as corrupt
                yield packet

    def _seek(self, container: InputContainer) -> None:
        indexed = not Flags(container.format.flags) & Flags.ts_discont
        seconds = self._span.start - (1 if indexed else 15)  # without an index, a seek may land well after a key frame
        if self.joinable:  # where a time may occur more than once
            if self._entry:
                container.seek(self._entry, unsupported_byte_offset=True)
        elif seconds > 0 and container.start_time is not None:
            video = container.streams[self._video_index]
            container.seek(int((start_time(container) + Fraction(seconds)) / exact(video.time_base)), stream=video)

    def _runs_on(self, start: float, end: float) -> bool:
        """Whether the picture's step between these times is short, or a pause that sound goes on through."""
        heard = [time for index, time in self._sound_ends.items() if self._sound_starts[index] < start + _SEEK_MARGIN]
        return end - max([start, *heard]) < _LONGEST_PAUSE

    def _place(self, position: int, time: float, duration: float, *, joined: bool) -> float:
        if joined:
            due = self._recordings[-1].end + self._recordings[-1].offset if self._recordings else None
            self._recordings.append(_Recording(position, time, time, due))
        recording = self._recordings[-1]
        recording.start, recording.end = min(recording.start, time), max(recording.end, time + duration)
        return time + recording.offset

    def _follow_sound(self, stream: Stream, time: float, duration: float) -> None:
        index = stream.index
        step = time - self._sound_ends.get(index, time)
        if index not in self._sound_starts or abs(step) > _SEEK_MARGIN:
            self._sound_starts[index] = time
        codec = stream.codec_context.codec if stream.codec_context is not None else None
        # Half a packet out of step cannot be written everywhere.
        limit = min(_AUDIBLE_DRIFT, duration / 2) if self.joinable or step < 0 else _AUDIBLE_DRIFT
        # Matroska counts whole milliseconds, and Vorbis and Opus are stamped more loosely still.
        if abs(step) > (0.06 if codec and codec.canonical_name in ("vorbis", "opus") else 0.002):
            self._drifts[index] = drift = self._drifts.get(index, 0) + step
            if abs(drift) > limit:
                (self.pausing if drift > 0 else self.overlapping).add(index)
        if codec and codec.lossy and not codec.lossless and duration > 0.2:
            self.pausing.add(index)  # MP4 writes a gap as one long packet
        self._sound_ends[index] = time + duration
        if not duration:
            del self._sound_ends[index]

    def _check_whole(
        self, container: InputContainer, video: VideoStream, path: StrPath, *, found: float, cut: bool
    ) -> None:
        tick, entries = float(exact(video.time_base)), video.index_entries
        # FFmpeg shortens an AVI's duration to suit the size of the file, but leaves its frame count.
        ticks = video.frames if container.format.name == "avi" else video.duration
        announced = ticks * tick if ticks else (container.duration or 0) / av.time_base
        if container.format.name == "avi" and ticks in (0, 2**30):  # its header was never finished
            announced = 0
        slack = max(0.25, 3 / float(frame_rate(video)), announced / 200)
        cut |= bool(len(entries) and container.size and entries[-1].pos >= container.size)
        # An MP4 in fragments, as recorders write it, knows only of those that were begun.
        in_fragments = "mp4" in container.format.name and len(entries) > video.frames
        if not announced or (in_fragments and announced < entries[-1].timestamp * tick + 2 * slack):
            if cut:
                notice(f"{path} breaks off, as after a crash. Its {self.frame_count} whole frames are painted.")
        elif cut or found < announced - slack:
            raise InputError(
                f"{path} ended early, after {self.frame_count} frames ({min(max(0, self.seconds), announced):.2f} s of "
                f"{announced:.2f} s). Copy or download it again, or paint the part that is there with --duration."
            )


class _TrackClock:
    """Finds the recording that each of a track's packets belongs to. Near a join, its place alone does not tell."""

    def __init__(self, recordings: list[_Recording], position: int) -> None:
        self._recordings, self._position = recordings, position
        self._current, self._last = 0, -math.inf

    def shift(self, packet: av.Packet) -> None:
        self._position = packet.pos or self._position
        if (stamp := packet.pts if packet.dts is None else packet.dts) is None:
            return
        time, end = stamp * float(packet.time_base), self._recordings[self._current].end
        went_back, self._last = time < self._last, time
        here = max(0, bisect(self._recordings, self._position, key=lambda recording: recording.position) - 1)
        if stream_of(packet).type == "video":
            self._current = here
        elif here > self._current:
            lagging = here == self._current + 1 and not went_back and abs(time - end) < _SEEK_MARGIN
            self._current = self._current if lagging else here
        elif here == self._current < len(self._recordings) - 1:
            leading = abs(time - self._recordings[here + 1].start) < _SEEK_MARGIN
            self._current += leading and (went_back or time > end + _SEEK_MARGIN)
        ticks = round(self._recordings[self._current].offset / float(packet.time_base))
        packet.pts, packet.dts = (None if stamp is None else stamp + ticks for stamp in (packet.pts, packet.dts))

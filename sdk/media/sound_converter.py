"""Re-encoding a sound track that the output cannot take as it is, in step with the picture."""

from fractions import Fraction

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer

from runtime.errors import notice
from sdk.media.video_formats import VideoFormat
from sdk.media.video_reader import VideoReader

_SAMPLE_RATE = 48000
_LAYOUTS = (None, "mono", "stereo", "3.0", "4.0", "5.0", "5.1", "6.1", "7.1")  # by the number of channels


class SoundConverter:
    """Fills gaps with silence and cuts overlaps, since most players put one sample after another."""

    def __init__(self, source: AudioStream, video: VideoReader, output: OutputContainer, kind: VideoFormat) -> None:
        codec, given = kind.audio_codec, source.codec_context.layout.nb_channels
        self._channels = min(given, 6 if codec == "ac3" else 8)
        if self._channels < given:
            notice(
                f"The audio track {source.index} of {video.path} has {given} channels, and {kind.muxer} files get "
                f"{self._channels}. Use .mkv to keep them all."
            )
        square = self._channels == 4 and (codec == "libopus" or source.codec_context.layout.name == "quad")
        self._layout = "quad" if square else _LAYOUTS[self._channels] or "stereo"
        bit_rate = min(96_000 * self._channels, max(384_000, 64_000 * self._channels))
        stream = output.add_stream(codec, _SAMPLE_RATE, bit_rate=bit_rate)
        assert isinstance(stream, AudioStream)
        stream.codec_context.layout = av.AudioLayout(self._layout)
        self.stream, self._output = stream, output
        self._resampler = av.AudioResampler()
        self._source_layout: tuple[str, str, int] | None = None
        self._written: int | None = 0 if kind.fixed_rate else None  # samples since the output's zero
        # Broadcast clocks are exact. Other recorders stamp sound as it arrives, and following that would click.
        self._tolerance = _SAMPLE_RATE * (0.005 if video.survey.joinable else 0.03)
        self._longest_silence = round(_SAMPLE_RATE * (max(0, video.survey.seconds) + 1))

    def convert(self, packet: av.Packet) -> None:
        try:
            frames = packet.decode()
        except av.InvalidDataError:  # a recording that starts in the middle of a packet; players skip it too
            return
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            layout = (frame.format.name, frame.layout.name, frame.sample_rate)
            if layout != self._source_layout:  # broadcasts switch between stereo and surround
                # Channels are mixed only if they must be. A camera's many microphones have no places to mix by.
                mixed = self._channels != frame.layout.nb_channels <= 8
                self._resampler = av.AudioResampler("flt", self._layout if mixed else None, _SAMPLE_RATE)
                self._source_layout = layout
            due = None if frame.time is None else round(frame.time * _SAMPLE_RATE)
            frame.pts = None
            self._write(self._resampler.resample(frame), due)

    def flush(self) -> None:
        self._write(self._resampler.resample(None), None)
        self._output.mux(self.stream.encode(None))

    def _write(self, parts: list[av.AudioFrame], due: int | None) -> None:
        if self._written is None:
            self._written = due or 0
        gap = 0 if due is None or abs(due - self._written) <= self._tolerance else due - self._written
        silence = min(gap, self._longest_silence - self._written)
        for done in range(0, silence, _SAMPLE_RATE):
            self._encode(np.zeros((min(_SAMPLE_RATE, silence - done), self._channels), np.float32))
        if parts:
            samples = np.concatenate([part.to_ndarray().reshape(part.samples, -1) for part in parts])
            self._encode(samples[max(0, -gap) :, : self._channels])

    def _encode(self, samples: np.ndarray) -> None:
        if len(samples):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples).reshape(1, -1), "flt", self._layout)
            frame.sample_rate, frame.pts, frame.time_base = _SAMPLE_RATE, self._written, Fraction(1, _SAMPLE_RATE)
            self._written = (self._written or 0) + len(samples)
            self._output.mux(self.stream.encode(frame))

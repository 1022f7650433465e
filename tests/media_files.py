"""Drawing small clips and pictures for tests, and reading results back without Impasto's own readers."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from PIL import Image

# Top left, top right, bottom left, bottom right, as RGB.
CORNERS = np.array([(200, 40, 40), (40, 180, 60), (40, 60, 200), (230, 210, 40)])
RATE = 48000
STYLE = np.random.default_rng(0).integers((150, 0, 0), (256, 120, 60), (32, 32, 3), np.uint8)  # BGR: blues


def card(width=64, height=48, level=128):
    """RGB: a coloured square in each corner, around a grey that can carry a frame's number."""
    rgb = np.full((height, width, 3), level, np.uint8)
    side = max(1, min(width, height) // 4)
    rgb[:side, :side], rgb[:side, -side:], rgb[-side:, :side], rgb[-side:, -side:] = CORNERS
    return rgb


def corner_error(rgb):
    inset = int(min(rgb.shape[:2]) * 0.06)
    found = rgb[[inset, inset, -1 - inset, -1 - inset], [inset, -1 - inset, inset, -1 - inset], :3]
    return np.abs(found - CORNERS).max()


def number_of(rgb):
    """The number, modulo 25, that `write_clip` gave a frame."""
    return round((int(rgb[rgb.shape[0] // 2, rgb.shape[1] // 2, 1]) - 8) / 10)


def write_card(path, width=64, height=48):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(card(width, height)).save(path)
    return path


def write_clip(path, frames=12, rate=24, size=(64, 48), sound="aac", beeps=(0.25,), codec="libx264", draw=None, **more):
    """Numbered cards, with a tenth of a second of tone at each of `beeps`. `prepare` may alter the video stream."""
    prepare = more.pop("prepare", lambda stream: None)
    with av.open(f"file:{path}", "w", **more) as output:
        video = output.add_stream(codec, rate, {"crf": "10", "preset": "veryfast", "g": "24"}, bit_rate=0)
        video.width, video.height, video.colorspace = *size, 6
        prepare(video)
        audio = output.add_stream(sound, RATE, layout="mono") if sound else None
        for index in range(frames):
            rgb = draw(index) if draw else card(*size, level=8 + index % 25 * 10)
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts = index
            output.mux(video.encode(frame))
            if audio:
                samples = np.arange(int(index * RATE / rate), int((index + 1) * RATE / rate))
                loud = sum((samples >= beep * RATE) & (samples < (beep + 0.1) * RATE) for beep in beeps)
                wave = (0.5 * np.sin(samples * 0.1) * loud).astype(np.float32)
                chunk = av.AudioFrame.from_ndarray(wave[None], "flt", "mono")
                chunk.sample_rate, chunk.pts, chunk.time_base = RATE, int(samples[0]), Fraction(1, RATE)
                output.mux(audio.encode(chunk))
        output.mux(video.encode())
        if audio:
            output.mux(audio.encode())
    return path


@dataclass
class Video:
    frames: list
    times: list
    seconds: float

    @property
    def size(self):
        return self.frames[0].shape[1::-1]


def read_video(path):
    with av.open(f"file:{path}") as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        assert not frames[0].rotation and (stream.sample_aspect_ratio or 1) == 1
        end = frames[-1].time + float(frames[-1].duration * stream.time_base)
        seconds = float(stream.duration * stream.time_base) if stream.duration else end - frames[0].time
        return Video([frame.to_ndarray(format="rgb24") for frame in frames], [frame.time for frame in frames], seconds)


def sound_packets(path, track=0):
    with av.open(f"file:{path}") as container:
        return [bytes(packet) for packet in container.demux(audio=track) if packet.size]


def sound_onsets(path, track=0):
    """When each stretch of sound starts, in seconds after the first frame."""
    with av.open(f"file:{path}") as container:
        origin = next(container.decode(video=0)).time
    onsets, last_loud = [], -np.inf
    with av.open(f"file:{path}") as container:
        to_mono = av.AudioResampler("flt", "mono")
        for frame in (part for whole in container.decode(audio=track) for part in to_mono.resample(whole)):
            loud = frame.time - origin + np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.05) / frame.sample_rate
            if loud.size:
                onsets += [loud[0]] if loud[0] - last_loud > 0.1 else []
                last_loud = loud[-1]
    return onsets

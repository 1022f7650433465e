"""How well the file pipeline and the webcam use the machine."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

import sdk
from runtime.pictures.pixels import Picture
from sdk.media.clips import Span, TimedPicture
from sdk.media.video_reader import VideoReader
from sdk.media.video_writer import write_video
from sdk.stylizer import gpu_index

T = TypeVar("T")


def make_clip(
    source: Path, target: Path, *, size: tuple[int, int] = (1280, 720), frames: int = 150, start: float = 0
) -> Path:
    """Write `source` again at `size` and 30 frames a second, playing it to and fro until there are enough frames."""
    with closing(VideoReader(source, Span(start))) as clip:
        shots = [np.asarray(Image.fromarray(frame.picture.bgr).resize(size)) for frame in islice(clip.frames(), frames)]
    shots += shots[-2:0:-1]
    with write_video(target, *size, Fraction(30), quality=75) as writer:
        for index in range(frames):
            writer.write(TimedPicture(Picture(shots[index % len(shots)]), Fraction(index, 30), Fraction(1, 30)))
    return target


def pipeline_efficiency(stylizer: sdk.Stylizer, clip: Path) -> dict[str, float]:
    """Time each stage alone, then the whole job. The clip is held in memory, so keep it short.

    The rate allowed is the slowest stage's, or what the stages' summed CPU time allows on these cores if that is less.
    """
    gpu = gpu_index(stylizer)
    with tempfile.TemporaryDirectory() as folder, closing(VideoReader(clip, gpu=gpu)) as video:

        def paint() -> list[np.ndarray]:
            with stylizer.stream() as stream:
                return list(stream.map(frame.picture.bgr for frame in frames))

        def encode() -> None:
            target = Path(folder, "alone.mp4")
            with write_video(target, video.width, video.height, video.rate, tracks_from=video, gpu=gpu) as writer:
                for frame, bgr in zip(frames, painted, strict=True):
                    writer.write(replace(frame, picture=Picture(bgr)))

        frames, *decoding = _timed(lambda: list(video.frames()))
        sdk.stylize_file(stylizer, clip, Path(folder, "warm.mp4"), duration=0.1)
        painted, *painting = _timed(paint)
        _, *encoding = _timed(encode)
        _, seconds, cpu_seconds = _timed(lambda: sdk.stylize_file(stylizer, clip, Path(folder, "whole.mp4")))
    stages = {"decode": decoding, "paint": painting, "encode": encoding}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    least = max(max(wall for wall, _ in stages.values()), sum(cpu for _, cpu in stages.values()) / cores)
    return {
        **{f"{name}_ms": 1000 * wall / len(frames) for name, (wall, _) in stages.items()},
        **{f"{name}_cpu_ms": 1000 * cpu / len(frames) for name, (_, cpu) in stages.items()},
        "whole_cpu_ms": 1000 * cpu_seconds / len(frames),
        "fps": len(frames) / seconds,
        "allowed_fps": len(frames) / least,
        "efficiency": least / seconds,
    }


def webcam_pace(stylizer: sdk.Stylizer, clip: Path) -> dict[str, float]:
    """Play `clip` as a camera in a real window. The figures are of its last four seconds, so give it ten or more."""
    report = sdk.run_webcam(stylizer, clip)
    height, width = report.painting_size
    return {"fps": report.fps, "latency_ms": 1000 * report.latency, "painting_width": width, "painting_height": height}


def _timed(work: Callable[[], T]) -> tuple[T, float, float]:
    """The result, and the seconds that it took on the clock and on all cores together."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - wall, time.process_time() - cpu

"""Benchmarks of studio. Each is one run, from a new Stylizer to the result, since that is what users wait for."""

import itertools
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import av
import numpy as np

import sdk
from benchmarks.api import Figures
from benchmarks.timing import photo
from runtime.engine.shipped import load_engine
from sdk.studio.planes import blurred, widened

_MOVED, _NEAR = 12, 16  # levels by which the scene has changed, and pixels around that


def _opener(options: Namespace, backend: str = "auto") -> Callable[[], sdk.Stylizer]:
    engine, style = load_engine("studio"), options.painting or photo("coffee", 1280, 1024)
    return lambda: sdk.Stylizer(engine, style=style, device="cpu", backend=backend, threads=options.threads)


def _timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, Figures]:
    wall, cpu = time.perf_counter(), time.process_time()
    return call(*arguments), {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}


def picture(options: Namespace, width: int = 768, height: int = 512, backend: str = "auto") -> Figures:
    open_studio, subject = _opener(options, backend), photo("astronaut", width, height)
    return _timed(lambda: open_studio().run(subject))[1]


def a3_print(options: Namespace) -> Figures:
    return picture(options, 4961, 3508)


def video(options: Namespace) -> Figures:
    """From second 5 of `--clip`, whose camera must stand still, or else a cat that crosses a picture."""
    frames = _clip_frames(options.clip) if options.clip else _crossing()
    with _opener(options)().stream() as stream:
        painted, times = zip(*(_timed(stream.run, frame) for frame in frames), strict=True)
    moved = [abs(blurred((frame.astype(np.float32) - frames[0]).mean(2)[None], 2)) > _MOVED for frame in frames]
    still, clear = ~widened(np.max(moved, axis=0), _NEAR)[0], ~widened(moved[-1], _NEAR)[0]
    changes = [abs(after.astype(int) - before)[still].mean() for before, after in itertools.pairwise(painted)]
    first, *later = (each["cpu_seconds"] for each in times)
    return {
        "first_seconds": times[0]["seconds"],
        "later_over_first_cpu": float(np.mean(later)) / first,
        "worst_over_first_cpu": max(later) / first,
        "background_levels_a_frame": float(np.mean(changes)),
        "trail_levels": float(abs(painted[-1].astype(int) - painted[0])[clear & ~still].mean()),
    }


def _clip_frames(path: str) -> list[np.ndarray]:
    with av.open(path) as clip:
        later = (frame for frame in clip.decode(video=0) if frame.time >= 5)
        return [frame.to_ndarray(format="bgr24") for frame in itertools.islice(later, 50)]


def _crossing() -> list[np.ndarray]:
    frames = [photo("rocket", 768, 432) for _ in range(20)]
    for number, frame in enumerate(frames[1:]):
        frame[180:380, 20 * number : 20 * number + 140] = photo("cat", 140, 200)
    return frames

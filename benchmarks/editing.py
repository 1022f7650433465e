"""Benchmarks of what editors use: masks, fades, sequences, pipes and codecs, and a whole clip against a release."""

import importlib.util
import itertools
import os
import shutil
import statistics
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from skimage.metrics import structural_similarity

import sdk
from benchmarks import files
from benchmarks.api import HD, Figures, stylizer
from benchmarks.commands import python, stylize, write_clip, write_photo
from benchmarks.timing import command_peak_megabytes, median_seconds, photo
from sdk.media.codecs import CODECS


def cpu_seconds() -> float:
    """Of this process and its finished children. It is steadier than the clock on a busy machine."""
    return time.process_time() + sum(os.times()[2:4])


def on_both_clocks(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, dict[str, float]]:
    cpu: dict[str, list[float]] = {name: [] for name in calls}

    def counted(name: str) -> None:
        before = cpu_seconds()
        calls[name]()
        cpu[name].append(cpu_seconds() - before)

    wall = median_seconds({name: partial(counted, name) for name in calls}, rounds)
    return {"": wall, "_cpu": {name: statistics.median(seconds[1:]) for name, seconds in cpu.items()}}


def ratios(calls: Mapping[str, Callable[[], object]], rounds: int, frames: int = 1) -> Figures:
    """The first call's time for a frame, and the others' against it."""
    first, *others = calls
    figures = {}
    for clock, seconds in on_both_clocks(calls, rounds).items():
        figures[f"{first}{clock}_ms"] = 1000 * seconds[first] / frames
        figures |= {f"{name}_over_{first}{clock}": seconds[name] / seconds[first] for name in others}
    return figures


def masks_and_fades(options: Namespace) -> Figures:
    """A 720p stream, panning over a portrait."""
    painter, scene = stylizer(options, mask_model=options.mask_model), photo("astronaut", HD[0] + 4, HD[1])
    frames, turns = [scene[:, shift : shift + HD[0]].copy() for shift in (0, 2, 4, 2)], itertools.count()

    def panning(settings: Callable[[int], dict[str, Any]]) -> Callable[[], object]:
        stream, pictures = painter.stream(), itertools.cycle(frames)
        return lambda: stream.run(next(pictures), **settings(next(turns)))

    calls = {
        "stream": panning(lambda turn: {}),
        "person": panning(lambda turn: {"mask": "person"}),
        "moving_mask": panning(lambda turn: {"mask": frames[turn % 4][..., 0]}),
        "fade": panning(lambda turn: {"style": sdk.Blend([("starry-night", 100), ("udnie", turn)])}),
    }
    return ratios(calls, 40)


def routes(options: Namespace) -> Figures:
    """90 frames of 720p through each door, start-up included. With codecs aside, the frames are not compressed."""
    painter, clip = stylizer(options, strength=0), write_clip(options, 90)
    for name in ("in.y4m", "bmp/%04d.bmp", "png/%04d.png"):
        sdk.stylize_file(painter, clip, name)

    def run(source: str, target: str) -> None:
        shutil.rmtree("out", ignore_errors=True)
        with Path("in.y4m").open("rb") as file, subprocess.Popen("cat", stdin=file, stdout=subprocess.PIPE) as feeder:
            command = stylize(options, source, "--style", "udnie", "-o", target)
            subprocess.run(command, stdin=feeder.stdout, stdout=subprocess.PIPE, check=True)

    doors = {"file": ("in.y4m", "out/a.y4m"), "pipe": ("-", "-"), "sequence": ("bmp/%04d.bmp", "out/%04d.bmp")}
    doors["png_sequence"] = ("png/%04d.png", "out/%04d.png")
    return ratios({name: partial(run, *ends) for name, ends in doors.items()}, 1, frames=90)


def codecs(options: Namespace) -> Figures:
    """Decoding and encoding 30 painted frames of 720p, with no painting."""
    sdk.stylize_file(stylizer(options), write_clip(options, 30), "painted.y4m")
    copy = partial(sdk.stylize_file, stylizer(options, strength=0), "painted.y4m")
    seconds = median_seconds({name: partial(copy, f"{name}.mkv", codec=name) for name in CODECS}, 1, cpu_seconds)
    sizes = {f"{name}_kb": Path(f"{name}.mkv").stat().st_size / 30e3 for name in CODECS}
    return {f"{name}_cpu_ms": 1000 * taken / 30 for name, taken in seconds.items()} | sizes


def long_clip(options: Namespace) -> Figures:
    """The peak memory of 1,000 small frames and of 10,000, into a sequence."""
    frame = b"FRAME\n" + photo("cat", 96, 96)[..., 0].tobytes()
    peaks = {}
    for count in (1000, 10_000):
        Path("in.y4m").write_bytes(b"YUV4MPEG2 W96 H64 F30:1 C420jpeg\n" + frame * count)
        command = stylize(options, "in.y4m", "--style", "udnie", "-o", f"{count}/%05d.bmp")
        peaks[f"peak_mb_at_{count}"] = command_peak_megabytes(command)
    return peaks


def against_release(options: Namespace) -> Figures:
    """`--clip` enlarged to 1080p, file to file, by this checkout and by `--release`, both with that one's `live`.

    For the quality, each encodes the same lossless painting at zero strength, and its brightness is compared.
    """
    release, style = Path(options.release), write_photo("style.jpg", "cat", 720, 512)
    with av.open(options.clip) as video:
        start = video.duration / av.time_base / 3  # past any titles
    clip = files.make_clip(options.clip, Path("clip.mp4"), size=(1920, 1080), frames=options.frames, start=start)
    common = ("--style", style, "--engine", next(release.rglob("live.engine")), "--device", "cpu")

    def run(name: str, source: object, target: str, *more: object) -> None:
        command = python("-m", "sdk", "stylize", source, *common, "--threads", options.threads, "-o", target, *more)
        root = release if name == "release" else Path(sdk.__file__).parents[1]
        places = os.pathsep.join([str(root), *filter(None, [os.environ.get("PYTHONPATH")])])
        environment = os.environ | {"PYTHONPATH": places, "IMPASTO_OPENVINO": str(int(name == "openvino"))}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)

    names, figures = ("now", "release"), {}
    racers = [*names, *["openvino"] * bool(importlib.util.find_spec("openvino"))]
    for clock, seconds in on_both_clocks({name: partial(run, name, clip, f"{name}.mp4") for name in racers}, 1).items():
        if "openvino" in seconds:
            figures[f"times_as_fast_with_openvino{clock}"] = seconds["release"] / seconds["openvino"]
        figures[f"now{clock}_ms"] = 1000 * seconds["now"] / options.frames
        figures[f"times_as_fast{clock}"] = seconds["release"] / seconds["now"]
    figures["size_over_release"] = Path("now.mp4").stat().st_size / Path("release.mp4").stat().st_size
    run("now", clip, "painted.mkv", "--codec", "ffv1")
    run("now", "painted.mkv", "painted.y4m", "--strength", 0)
    for name in names:
        run(name, "painted.mkv", "copy.mp4", "--strength", 0)
        pairs = zip(_brightness("painted.y4m"), _brightness("copy.mp4"), strict=True)
        scores = [(np.square(a - b).mean(), structural_similarity(a, b, data_range=255)) for a, b in pairs]
        error, similarity = np.mean(scores, axis=0).tolist()
        figures |= {f"{name}_psnr": 10 * float(np.log10(255**2 / error)), f"{name}_ssim_percent": 100 * similarity}
    return figures


def _brightness(path: str) -> Iterator[np.ndarray]:
    """Of every fifth frame, which meets each kind of frame that a codec has."""
    with av.open(path) as video:
        for frame in itertools.islice(video.decode(video=0), 0, None, 5):
            yield frame.to_ndarray()[: frame.height].astype(np.float32)

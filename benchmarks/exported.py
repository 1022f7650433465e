"""An exported file on plain ONNX Runtime against the SDK.

python -m benchmarks.exported [--engine live] [--threads 2] [--cpu-time]
"""

import argparse
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np

import sdk
from benchmarks.timing import median_seconds, photo
from export.build_engine import build_engine
from runtime.backends.check import psnr
from runtime.backends.cpu import cpu_session
from runtime.files import scratch_folder

Paint = Callable[[np.ndarray], np.ndarray]
SIZES = ((1280, 720), (1920, 1080), (3840, 2160))
FRAMES = 16


def from_file(path: Path, threads: int) -> Paint:
    session = cpu_session(path.name, path.read_bytes(), threads)
    inputs = {port.name: np.zeros(port.shape, np.float32) for port in session.get_inputs()[1:]}

    def paint(frame: np.ndarray) -> np.ndarray:
        painted, *state = session.run(None, {"frame": frame[None], **inputs})
        inputs.update(zip(inputs, state, strict=True))
        return painted[0]

    return paint


def compare(title: str, usual: Paint, other: Paint, size: tuple[int, int], clock: Callable[[], float]) -> None:
    scene, last = photo("coffee", size[0] + 4, size[1]), {}
    frames = [scene[:, shift : shift + size[0]].copy() for shift in (0, 2, 4, 2)]

    def panning(paint: Paint) -> Callable[[], None]:
        supply = cycle(frames)
        return lambda: last.update({paint: paint(next(supply))})

    before, after = median_seconds({"usual": panning(usual), "other": panning(other)}, FRAMES - 1, clock).values()
    figures = f"{before * 1000:7.1f} ms, then {after * 1000:7.1f} ms: {after / before:.2f} of the time"
    print(f"{title:18}{size[0]:5}x{size[1]:<5}{figures}, {psnr(*last.values()):.1f} dB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--engine", default="live")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="steadier than the wall clock on a busy machine")
    options = parser.parse_args()
    clock, style = time.process_time if options.cpu_time else time.perf_counter, photo("cat", 720, 512)

    def stylizer() -> sdk.Stylizer:
        return sdk.Stylizer(options.engine, style=style, device="cpu", backend="onnxruntime", threads=options.threads)

    for size in SIZES:
        for steady in (False, True):
            with scratch_folder() as folder, stylizer() as usual:
                path = build_engine(options.engine, folder / "a.onnx", style=style, size=size, steady=steady)
                paint = usual.stream().run if steady else usual.run
                compare("steady file" if steady else "file", paint, from_file(path, options.threads), size, clock)


if __name__ == "__main__":
    main()

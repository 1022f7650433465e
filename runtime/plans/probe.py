"""The check before first use: a graph compiled for a GPU must agree with its fp32 original on the CPU."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from runtime.backends.base import Graph
from runtime.backends.cpu import CpuBackend, cpu_session
from runtime.engine import Engine
from runtime.graph_builder import GraphBuilder
from runtime.painter.coat import Coat
from runtime.painter.easel import Easel
from runtime.painter.painter import Controls, Painter
from runtime.painter.sizes import PAINTING_PIXELS
from runtime.pictures.probe import probe_picture
from runtime.styles.encoder import Layer, StyleEncoder

LEAST_PSNR = 40.0
_REHEARSAL_SIZE = (400, 528)  # painted at half of this
_REHEARSAL_SHIFT = 4

Arrays = Mapping[str, npt.NDArray[Any]]


@dataclass(frozen=True)
class Probe:
    """One run of a graph on the CPU."""

    inputs: Arrays
    expected: Arrays

    def fault(self, results: Arrays) -> str | None:
        """What is wrong with another device's results, if anything."""
        for name, result in results.items():
            if not np.isfinite(result).all():
                return f"on a test picture, its {name} holds NaN or infinity"
        for name, expected in self.expected.items():
            if expected.dtype == np.uint8 and expected.any() and not results[name].any():
                return "a test picture came out black"
            if (score := psnr(results[name], expected)) < LEAST_PSNR:
                return f"on a test picture, its {name} is {score:.1f} dB from the CPU's, and needs {LEAST_PSNR:.0f}"
        return None


def psnr(actual: npt.NDArray[Any], expected: npt.NDArray[Any]) -> float:
    """In decibels. The peak is 255 for pixels, and otherwise the largest expected value, or 1 if that is more."""
    peak = 255.0 if expected.dtype == np.uint8 else float(np.abs(expected).max(initial=1))
    error = float(np.square(actual.astype(np.float64) - expected).sum()) / max(expected.size, 1)
    return 10 * math.log10(peak**2 / error) if error else math.inf


def rehearse(engine: Engine) -> dict[str, Probe]:
    """Paint two frames on the CPU with every stage in use, and keep each graph's last run, by its name.

    Made-up inputs would not do: on noise, a search for motion is chaotic, and honest rounding looks like a fault.
    """
    recorder = _Recorder()
    easel = Easel(engine, recorder)
    height, width = (min(pair) for pair in zip(_REHEARSAL_SIZE, easel.frame_limit.greatest, strict=True))
    scene = probe_picture(height, width + _REHEARSAL_SHIFT)
    code = StyleEncoder(engine).encode(probe_picture(256, 256, seed=1))
    coat = Coat(easel, [Layer(code=code, mask=scene[:, :width, 0].copy())])
    controls = Controls(strength=0.8, stroke=2 * math.sqrt(PAINTING_PIXELS / (height * width)))
    painter = Painter(easel, steady=True)
    for shift in (0, _REHEARSAL_SHIFT):
        painter.submit(scene[:, shift : shift + width], (height, width), coat, controls)()
    return recorder.probes


def plain_probe(graph: Graph) -> Probe:
    """For a graph that painting does not use: its one input is a picture."""
    ((name, (_, usual, _)),) = graph.shapes.items()
    inputs = {name: probe_picture(usual[1], usual[2])[None]}
    session = cpu_session(graph.name, graph.onnx, None)
    names = [tensor.name for tensor in session.get_outputs()]
    return Probe(inputs, dict(zip(names, session.run(names, inputs), strict=True)))


def trial_graph() -> Graph:
    """One small convolution."""
    graph, shape = GraphBuilder("trial"), (1, 16, 16, 3)
    planes = graph.input("picture", np.uint8, shape).cast(np.float32).transpose(0, 3, 1, 2)
    graph.output("sums", planes.op("Conv", np.full((8, 3, 3, 3), 0.125)), np.float32, (1, 8, 14, 14))
    return Graph("trial", graph.build(), {"picture": (shape, shape, shape)})


class _Recorder(CpuBackend):
    def __init__(self) -> None:
        super().__init__()
        self.probes: dict[str, Probe] = {}

    def bind(self, graph: Graph, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Callable[[], None]:
        run = super().bind(graph, inputs, outputs)

        def run_and_record() -> None:
            run()
            self.probes[graph.name] = Probe(_copies(inputs), _copies(outputs))

        return run_and_record


def _copies(arrays: Arrays) -> Arrays:
    return {name: array.copy() for name, array in arrays.items()}

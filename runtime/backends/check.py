"""The check before first use: a graph compiled for a GPU must agree with its fp32 original on the CPU."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from runtime.backends.base import Arrays, Graph
from runtime.backends.cpu import cpu_session
from runtime.graph_builder import GraphBuilder
from runtime.pictures.probe import probe_picture

LEAST_PSNR = 40.0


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


def probe_for(graph: Graph) -> Probe:
    """A run on the graph's example, or else on a drawn picture, for a graph whose inputs are pictures."""
    if graph.example:
        inputs = graph.example()
    else:
        inputs = {name: probe_picture(usual[1], usual[2])[None] for name, (_, usual, _) in graph.shapes.items()}
    session = cpu_session(graph.name, graph.onnx, None)
    names = [tensor.name for tensor in session.get_outputs()]
    return Probe(inputs, dict(zip(names, session.run(names, inputs), strict=True)))


def trial_graph() -> Graph:
    """One small convolution."""
    graph, shape = GraphBuilder("trial"), (1, 16, 16, 3)
    planes = graph.input("picture", np.uint8, shape).cast(np.float32).transpose(0, 3, 1, 2)
    graph.output("sums", planes.op("Conv", np.full((8, 3, 3, 3), 0.125)), np.float32, (1, 8, 14, 14))
    return Graph("trial", graph.build(), {"picture": (shape, shape, shape)})

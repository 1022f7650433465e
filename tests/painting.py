"""Pictures, and Stylizers on the toy engine, for the tests of painting."""

from functools import cache

import numpy as np
from PIL import Image
from skimage import data

import sdk
from runtime.backends.cpu import CpuBackend
from tests.toy_engine import toy_engine


@cache
def _bundled(name):
    return Image.fromarray(getattr(data, name)()[..., ::-1])


def photo(height=96, width=128, name="astronaut"):
    return np.array(_bundled(name).resize((width, height), Image.Resampling.LANCZOS))


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def painting(*color):
    """A style picture that varies around one BGR colour."""
    return (noise(64, 64) * 0.4 + np.array(color) * 0.6).astype(np.uint8)


RED, GREEN, BLUE = painting(0, 0, 255), painting(0, 255, 0), painting(255, 0, 0)


def stylizer(style=RED, engine=None, **settings):
    return sdk.Stylizer(engine or toy_engine(), style=style, device="cpu", threads=1, **settings)


class WatchedBackend(CpuBackend):
    """Notes what it is asked to do, and holds every graph to its announced shapes if its limits say so."""

    def __init__(self, limits=CpuBackend.limits):
        super().__init__(1)
        self.limits, self.events, self.graphs = limits, [], {}

    def allocate(self, shape, dtype):
        self.events.append("allocate")
        return super().allocate(shape, dtype)

    def write(self, buffer, array):
        self.events.append("write")
        super().write(buffer, array)

    def bind(self, graph, inputs, outputs):
        self.events.append("bind")
        self.graphs[graph.name] = graph
        for name, (least, _, greatest) in graph.shapes.items() if self.limits.keeps_to_ranges else ():
            assert np.all(np.less_equal(least, inputs[name].shape) & np.less_equal(inputs[name].shape, greatest))
        assert not {id(buffer) for buffer in inputs.values()} & {id(buffer) for buffer in outputs.values()}
        run = super().bind(graph, inputs, outputs)
        return lambda: (self.events.append(graph.name), run())

    def read(self, buffer):
        wait = super().read(buffer)
        return lambda: (self.events.append("wait"), wait())[1]


def difference(first, second):
    return np.abs(first.astype(np.float32) - second)

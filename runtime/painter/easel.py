"""An engine on a back end: its graphs, their limits, and buffers to run them on."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from runtime.backends.base import Backend, Buffer, Graph
from runtime.engine import Engine
from runtime.errors import notice
from runtime.painter.graphs import frame_graph, stage_graph
from runtime.painter.sizes import Limit, frame_limit, stage_limit
from runtime.pictures.arrays import Size

Step = Callable[[], None]


class Easel:
    def __init__(self, engine: Engine, backend: Backend) -> None:
        self.backend = backend
        self.on_cpu = backend.device == "cpu"
        self.signature = engine.manifest.signature
        self.frame_limit = frame_limit(engine.manifest)
        self.stage_limit = stage_limit(engine.manifest)
        self.one = self.upload(np.ones(1, np.float32))
        self._engine = engine
        self._graphs: dict[str, Graph] = {}
        self._has_plans = backend.name == "tensorrt"

    def fits(self, size: Size, limit: Limit) -> bool:
        return math.prod(size) <= limit.pixels and (limit.in_range(size) or not self._has_plans)

    def largest_tile(self, limit: Limit, side: int) -> Size:
        """The largest tile that fits, up to `side` each way."""
        side = min(side, math.isqrt(limit.pixels))
        return (min(side, limit.greatest[0]), min(side, limit.greatest[1])) if self._has_plans else (side, side)

    def mention_range(self, size: Size, limit: Limit) -> None:
        """Say so if only the range of a plan keeps a picture from fitting."""
        if math.prod(size) <= limit.pixels and not self.fits(size, limit):
            notice(
                f"{size[1]}x{size[0]} is beyond the {limit.greatest[1]}x{limit.greatest[0]} of the engine's plans, so "
                "it goes through in tiles, which is slower. Build the engine with a larger --max-size."
            )

    def picture(self, size: Size) -> Buffer:
        return self.backend.allocate((1, *size, 3), np.uint8)

    def floats(self, *shape: int) -> Buffer:
        return self.backend.allocate(shape, np.float32)

    def upload(self, array: np.ndarray) -> Buffer:
        buffer = self.backend.allocate(array.shape, array.dtype)
        self.backend.write(buffer, array)
        return buffer

    def download(self, picture: Buffer) -> np.ndarray:
        return self.backend.read(picture)()[0]

    def bind(self, name: str, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> Step:
        if name not in self._graphs:
            self._graphs[name] = frame_graph(self._engine) if name == "frame" else stage_graph(self._engine, name)
        return self.backend.bind(self._graphs[name], inputs, outputs)


def size_of(picture: Buffer | np.ndarray) -> Size:
    """Of [H, W, 3] or [1, H, W, 3]."""
    return picture.shape[-3], picture.shape[-2]

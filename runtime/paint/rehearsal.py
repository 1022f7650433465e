"""Real inputs for every graph, on which a back end can check what it has compiled.

Made-up ones would not do: on noise, a search for motion is chaotic, and honest rounding looks like a fault.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

from runtime.backends.base import Arrays, Graph
from runtime.backends.cpu import CpuBackend
from runtime.engine import Engine
from runtime.paint.choices import Choices
from runtime.paint.graphs import Graphs
from runtime.paint.painter import Painter, layout_for
from runtime.paint.recipe import Recipe
from runtime.paint.runner import Runner
from runtime.paint.sizes import PAINTING_PIXELS
from runtime.paint.studio_graphs import StudioGraphs
from runtime.pictures.probe import probe_picture
from runtime.styles.description import Source
from runtime.styles.encoder import StyleEncoder
from runtime.styles.masks import Masks

_SIZE = (400, 528)  # painted at half of this
_SHIFT, _BAR = 4, 24


def graphs_of(engine: Engine) -> Graphs:
    """With examples, which are made only if a back end asks for one."""
    rehearsed = cache(partial(rehearse, engine))
    return (StudioGraphs if engine.is_studio else Graphs)(engine, lambda name: rehearsed()[name])


def rehearse(engine: Engine) -> dict[str, Arrays]:
    """Paint a dim pan between bars on the CPU, with every stage in use, and keep each graph's last inputs."""
    recorder, graphs = _Recorder(), Graphs(engine)
    height, width = (min(pair) for pair in zip(_SIZE, graphs.frame_capacity.greatest, strict=True))
    scene = probe_picture(height, width + _SHIFT) // 5 * 3
    scene[:_BAR] = scene[-_BAR:] = 0
    layers = StyleEncoder(engine).layers(Source(probe_picture(256, 256, seed=1)), grounded=True)
    masks, stroke = Masks([scene[:, :width, 0].copy()]), 2 * math.sqrt(PAINTING_PIXELS / (height * width))
    painter = Painter(graphs, recorder, steady=True)
    for texture, shift in product((0.0, 0.7), (0, _SHIFT)):
        choices = Choices(layers, masks, strength=0.8, stroke=stroke, keep_color=not shift, texture=texture)
        painter.start(scene[:, shift : shift + width], (height, width), choices)()
    crisp = replace(layout_for(graphs, (height, width), choices, steady=False), crisp=True)
    steady_inputs = dict(recorder.inputs)
    Runner(Recipe(graphs, crisp), recorder, {}).run(scene[:, :width], choices)
    return recorder.inputs | steady_inputs


class _Recorder(CpuBackend):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[str, Arrays] = {}

    def bind(self, graph: Graph, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Callable[[], None]:
        run = super().bind(graph, inputs, outputs)

        def record_and_run() -> None:
            self.inputs[graph.name] = {name: array.copy() for name, array in inputs.items()}
            run()

        return record_and_run

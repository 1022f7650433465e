"""A recipe's steps as one ONNX graph, with the style and the controls as constants."""

import math
from dataclasses import dataclass

import numpy as np
import onnx

from export.splicing import Splicer
from runtime.backends.base import Graph
from runtime.backends.precision import gpu_model
from runtime.engine.manifest import Precision
from runtime.errors import SettingError
from runtime.graph_builder import GraphBuilder, Tensor
from runtime.paint.choices import Choices
from runtime.paint.recipe import Recipe
from runtime.paint.resampling import BLOCK, resampling
from runtime.paint.stages.builder import ROUNDING, mixed_planes
from runtime.paint.steps import Spec, is_picture
from runtime.paint.tiles import tiles

_BAND_PIXELS = 100_000
_SWAP_RED_AND_BLUE = np.eye(3)[::-1]


@dataclass(frozen=True)
class Pixels:
    """How `frame` and `painted` are laid out. By default, as uint8 [1, H, W, 3] in BGR."""

    rgb: bool = False
    planar: bool = False  # float32 [1, 3, H, W], from 0 to 1

    @property
    def dtype(self) -> type:
        return np.float32 if self.planar else np.uint8

    def shape(self, *size: int | str) -> tuple[int | str, ...]:
        return (1, 3, *size) if self.planar else (1, *size, 3)

    def decode(self, given: Tensor) -> Tensor:
        levels = (given * 255.0 + ROUNDING).clip(0, 255).op("Floor") if self.planar else given.cast(np.float32)
        if self.planar:  # ONNX Runtime transposes slowly, except as part of a product
            rows = levels.reshape(3, -1).op("Gemm", self._order, transA=1)
            return rows.reshape(1, given.length(2), given.length(3), 3)
        return self._reordered(levels)

    def encode(self, levels: Tensor) -> Tensor:
        if self.planar:
            planes = mixed_planes(self._order, levels.reshape(-1, 3))
            return planes.reshape(1, 3, levels.length(1), levels.length(2)) / 255.0
        return self._reordered(levels).cast(np.uint8)

    def _reordered(self, levels: Tensor) -> Tensor:
        return (levels.reshape(-1, 3) @ self._order).shaped_like(levels) if self.rgb else levels

    @property
    def _order(self) -> np.ndarray:
        return _SWAP_RED_AND_BLUE if self.rgb else np.eye(3)


def join(
    recipe: Recipe,
    choices: Choices,
    pixels: Pixels = Pixels(),
    *,
    any_size: bool = False,
    precision: Precision = "fp32",
    for_cpu: bool = True,
) -> onnx.ModelProto:
    """`frame` to `painted`, and for a steady recipe `state` to `next_state`.

    `for_cpu` puts a step that is often idle under an `If`, and resizes in bands. Both would only slow a GPU.
    """
    splicer, shape = Splicer(), pixels.shape(*(("height", "width") if any_size else recipe.layout.size))
    lengths = {name: math.prod(recipe.specs[name].shape) for name in recipe.state}
    ends = {"painted": (pixels.dtype, shape)}
    splicer.input("frame", pixels.dtype, shape)
    if recipe.state:
        ends["next_state"] = np.float32, (1, sum(lengths.values()))
        splicer.input("state", *ends["next_state"])
    _add_entrance(splicer, recipe, pixels, lengths)
    _add_constants(splicer, recipe, choices)
    for step in recipe.steps:
        if not isinstance(step.work, Graph):
            raise SettingError("This way of painting works partly in Python, so it cannot be one file. Use live.")
        model = gpu_model(step.work.onnx, precision if step.work.is_network else "fp32")
        named = {**step.inputs, **step.outputs}
        ports = {port: _inner(name) for port, name in named.items()}
        flag, source = (_inner(step.idle_unless[0]), ports[step.idle_unless[1]]) if step.idle_unless else ("", "")
        settled = splicer.known(flag)
        if settled is not None and not settled.any():
            splicer.alias(ports["result"], source)
        elif flag and settled is None and for_cpu:
            splicer.splice_if(flag, model, ports, ports["result"], source)
        elif step.tiling.kind == "resampled" and for_cpu:
            _splice_in_bands(splicer, model, ports, {port: recipe.specs[name] for port, name in named.items()})
        else:
            splicer.splice(model, ports)
        for name in () if any_size else step.outputs.values():
            splicer.declare(_inner(name), recipe.specs[name].shape)
    _add_exit(splicer, recipe, pixels)
    return splicer.model(ends)


def _inner(name: str) -> str:
    return f"recipe/{name}"


def _splice_in_bands(splicer: Splicer, model: bytes, ports: dict[str, str], specs: dict[str, Spec]) -> None:
    """As with a runner's tiles, each band's passes stay in the processor's cache."""
    sizes = {port: spec.size for port, spec in specs.items() if is_picture(spec)}
    target = sizes.pop("result")
    source = next(size for size in sizes.values() if size != target)
    count = -(-max(math.prod(source), math.prod(target)) // _BAND_PIXELS)
    bands: list[str] = []
    for tile in tiles(target, (-(-target[0] // (count * BLOCK)) * BLOCK, target[1]), BLOCK):
        plan = resampling(source, target, tile.write)
        band = {port: f"{ports['result']}/{len(bands)}/{port}" for port in ("result", *sizes, *plan.tables)}
        for port, table in plan.tables.items():
            splicer.constant(band[port], table)
        for port, size in sizes.items():
            rows = (tile.write if size == target else plan.box)[0]
            splicer.node("Slice", [ports[port], [rows.start], [rows.stop], [1]], band[port])
        splicer.splice(model, ports | band)
        bands.append(band["result"])
    splicer.node("Concat", bands, ports["result"], axis=1)


def _add_constants(splicer: Splicer, recipe: Recipe, choices: Choices) -> None:
    arrays = recipe.constants | {name: take(choices) for name, take in recipe.feeds.items()}
    made = {"frame", *recipe.state, *(name for step in recipe.steps for name in step.outputs.values())}
    for name in (name for name in recipe.specs if name not in made):
        splicer.constant(_inner(name), arrays[name] if name in arrays else np.zeros(*recipe.specs[name]))


def _add_entrance(splicer: Splicer, recipe: Recipe, pixels: Pixels, lengths: dict[str, int]) -> None:
    graph, start = GraphBuilder("entrance"), 0
    values = {"frame": pixels.decode(Tensor(graph, "frame"))}
    for name, length in lengths.items():
        values[name] = (
            Tensor(graph, "state").slice(1, start, start := start + length).reshape(*recipe.specs[name].shape)
        )
    splicer.splice(graph.build(), {"frame": "frame", "state": "state"} | {x.name: _inner(n) for n, x in values.items()})


def _add_exit(splicer: Splicer, recipe: Recipe, pixels: Pixels) -> None:
    graph, names = GraphBuilder("exit"), [recipe.result, *(f"next.{name}" for name in recipe.state)]
    painted, *state = (Tensor(graph, name) for name in names)
    ends = {pixels.encode(painted).name: "painted"}
    if state:
        ends[graph.op("Concat", *(part.reshape(1, -1) for part in state), axis=1).name] = "next_state"
    splicer.splice(graph.build(), ends | {name: _inner(name) for name in names}, keep_bytes=True)

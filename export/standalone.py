"""One file that paints in one style with no Impasto around it: an ONNX model, or its TensorRT plan."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from export.joining import Pixels, join
from export.plans import lone_plan
from runtime.backends.base import Arrays, Graph
from runtime.engine import Engine
from runtime.engine.manifest import Precision, WidthHeight
from runtime.errors import SettingError, StyleError
from runtime.files import StrPath, atomic_output
from runtime.paint.choices import Choices, checked_share, checked_stroke
from runtime.paint.graphs import Graphs
from runtime.paint.painter import layout_for
from runtime.paint.recipe import Recipe
from runtime.paint.sizes import USUAL_SIZE
from runtime.pictures.arrays import Size
from runtime.pictures.probe import probe_picture
from runtime.styles import StyleEncoder, baked_style
from runtime.styles.masks import PEOPLE_MASKS, Masks, read_mask
from runtime.styles.reading import resolve

SUFFIXES = (".onnx", ".plan")
_OTHER_SIZE = (200, 296)


@dataclass(frozen=True)
class Standalone:
    """What is fixed in the file. The controls are those of a `Stylizer`."""

    size: WidthHeight | None = None  # None: any, at the native stroke
    steady: bool = False
    rgb: bool = False
    nchw: bool = False
    for_gpu: bool = False
    strength: float | None = None
    stroke: float | str | None = None
    keep_color: bool = False
    alpha: float | None = None
    texture: float | None = None
    mask: Any = None

    def controls(self) -> dict[str, Any]:
        """Checked, and as `Choices` takes them."""
        shares = {name: getattr(self, name) for name in ("strength", "alpha", "texture")}
        controls: dict[str, Any] = {name: checked_share(name, x) for name, x in shares.items() if x is not None}
        stroke = checked_stroke((1.0 if self.size else "native") if self.stroke is None else self.stroke)
        if not self.size and (self.steady or stroke != "native"):
            option = "--steady" if self.steady else "--stroke"
            raise SettingError(f"{option} needs the frame's size. Add it, as in --size 1280x720.")
        return controls | {"stroke": stroke, "keep_color": self.keep_color}


def write_standalone(
    engine: Engine,
    output: StrPath,
    style: Any,
    fixed: Standalone,
    *,
    precision: Precision | None = None,
    target: str | None = None,
    inputs: Iterable[StrPath] = (),
) -> Path:
    is_plan = Path(output).suffix.lower() == ".plan"
    graphs, choices, pixels = Graphs(engine), _choices(engine, style, fixed), Pixels(fixed.rgb, fixed.nchw)
    recipe, for_gpu = _recipe(graphs, choices, fixed), fixed.for_gpu or is_plan
    joined = partial(join, recipe, choices, pixels, any_size=not fixed.size, for_cpu=not for_gpu)
    model = joined(precision=precision or (engine.manifest.precision or "fp16" if for_gpu else "fp32"))
    facts = {"model": engine.manifest.model, "channels": "RGB" if fixed.rgb else "BGR", **fixed.controls()}
    onnx.helper.set_model_props(model, {"impasto": json.dumps(facts)})
    onnx.checker.check_model(model)
    data = model.SerializeToString()
    if is_plan:
        greatest = graphs.frame_capacity.greatest
        sizes: Any = (
            [recipe.layout.size] * 3 if fixed.size else [(1, 1), tuple(map(min, USUAL_SIZE, greatest)), greatest]
        )
        shapes: Any = {"frame": tuple(pixels.shape(*size) for size in sizes)}
        graph = Graph("joined", data, shapes, example=partial(_example, model, pixels, sizes[1]))
        data = lone_plan(graph, lambda: replace(graph, onnx=joined().SerializeToString()), target)
    with atomic_output(output, inputs=inputs) as partial_file:
        partial_file.write_bytes(data)
    return Path(output)


def _choices(engine: Engine, style: Any, fixed: Standalone) -> Choices:
    controls, style = fixed.controls(), baked_style(engine) if style is None else resolve(style)
    if style is None:
        raise StyleError("Such a file paints in one style. Add --style with a picture, or a preset's name.")
    if "alpha" in controls and "alpha" not in engine.manifest.signature.code:
        raise SettingError(f"The {engine.manifest.model} model has no alpha. Leave it out.")
    layers = StyleEncoder(engine).layers(style, native=controls["stroke"] == "native", grounded=bool(fixed.texture))
    is_person = isinstance(fixed.mask, str) and fixed.mask in PEOPLE_MASKS
    if is_person or not all(isinstance(layer.mask, np.ndarray | None) for layer in layers):
        raise SettingError("A file holds only masks that are still pictures. Lay one that moves over its result.")
    masks = Masks([layer.mask for layer in layers], None if fixed.mask is None else read_mask(fixed.mask))
    return Choices(layers, masks, **controls)


def _recipe(graphs: Graphs, choices: Choices, fixed: Standalone) -> Recipe:
    def at(size: Size) -> Recipe:
        return Recipe(graphs, layout_for(graphs, size, choices, steady=fixed.steady))

    if not fixed.size:
        recipe, other = at(USUAL_SIZE), at(_OTHER_SIZE)
        if _given_shapes(recipe) != _given_shapes(other) or recipe.digest() != other.digest():
            raise SettingError("Masks and regions fit frames of one size. Add it, as in --size 1280x720.")
        return recipe
    choices.masks.check_proportions(fixed.size[::-1])
    recipe = at(fixed.size[::-1])
    height, width = recipe.layout.painting_size
    if fixed.steady and not graphs.stage_capacity.holds((height, width), in_range=False):
        raise SettingError(f"Frames painted at {width}x{height} are too large to steady. Raise the stroke.")
    return recipe


def _given_shapes(recipe: Recipe) -> Mapping[str, object]:
    return {name: recipe.specs[name].shape for name in (*recipe.constants, *recipe.feeds)}


def _example(model: onnx.ModelProto, pixels: Pixels, size: Size) -> Arrays:
    frame = probe_picture(*size)[None]
    inputs: dict[str, np.ndarray] = {
        "frame": np.ascontiguousarray(frame.transpose(0, 3, 1, 2) / np.float32(255)) if pixels.planar else frame
    }
    for state in model.graph.input[1:]:
        inputs[state.name] = np.zeros([axis.dim_value for axis in state.type.tensor_type.shape.dim], np.float32)
    return inputs

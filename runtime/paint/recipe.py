"""Painting a frame, as one list of steps. It is run whole or in tiles, and exported as one graph."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from runtime.backends.base import Graph, Shape
from runtime.paint.choices import Choices
from runtime.paint.graphs import Graphs
from runtime.paint.resampling import resampling, shrink_steps
from runtime.paint.sizes import FLOW_CELL, TINT_CELL
from runtime.paint.stages.controls import TONE_REACH
from runtime.paint.stages.ground import RUNS, SHADE_REACH
from runtime.paint.stages.survey import THUMBNAIL
from runtime.paint.steps import Procedure, Spec, Step, Tiling, picture_spec
from runtime.pictures.arrays import Size, scaled
from runtime.styles.ground import RUN

_FINE_MARKS = 0.8 * np.eye(3, dtype=np.float32)
_SURVEYED_SIDE = 1024  # where the painting itself is too large to survey
_BAR_SLACK = 3.5  # surveyed pixels within which a bar may really end
_LOCAL, _PIXELWISE, _RESAMPLED = Tiling(), Tiling(pixelwise=True), Tiling("resampled", pixelwise=True)


@dataclass(frozen=True)
class Layout:
    """All that decides a recipe's steps and shapes."""

    size: Size
    painting_size: Size
    code_shapes: tuple[tuple[tuple[str, Shape], ...], ...]  # of each layer
    fine_size: Size | None = None  # of a second painting, for marks that show at 100% in a large picture
    crisp: bool = False  # whether edges are steepened as the painting is enlarged
    steady: bool = False
    grounded: bool = False
    masked: bool = False
    keep_color: bool = False


class Recipe:
    """Values are named. Each is the `frame`, a step's output, a constant, fed from the call's choices, or state.

    State starts as zeros, and then holds what a step gave as `next.NAME` for the frame before. Outside a steady
    recipe it stays zeros.
    """

    def __init__(self, graphs: Graphs, layout: Layout) -> None:
        self.graphs, self.layout = graphs, layout
        self.steps: list[Step] = []
        self.specs = {"frame": picture_spec(layout.size)}
        self.constants: dict[str, np.ndarray] = {}
        self.feeds: dict[str, Callable[[Choices], np.ndarray]] = {}
        self.state: list[str] = []
        self._window = self.constant(np.zeros((2, 2), np.float32))
        self.result = self._write()

    def _write(self) -> str:
        layout = self.layout
        fine = self.shrink("frame", layout.fine_size or layout.size)
        small = self.shrink(fine, layout.painting_size)
        self._survey(small)
        small = self._fill_bars(small)
        painted = self._painting(small, steady=layout.steady)
        if layout.painting_size != layout.size:
            painted = self.enlarge(painted, small, fine)
        if layout.masked:
            mask = self.feed("coverage", picture_spec(layout.size, 1), lambda c: c.masks.coverage(layout.size))
            painted = self.stage("composite", {"under": "frame", "over": painted, "mask": mask}, _PIXELWISE)
        strength = self._number("strength", lambda choices: choices.strength)
        weakened = self._number("is_weakened", lambda choices: choices.strength < 1)
        painted = self.stage(
            "weaken", {"painted": painted, "frame": "frame", "strength": strength}, _PIXELWISE, weakened
        )
        slack = self.constant(_BAR_SLACK * np.divide(layout.size, self._surveyed, dtype=np.float32))
        bars = {"bars": "next.bars", "window": self._window, "slack": slack}
        return self.stage("restore_bars", {"painted": painted, "frame": "frame", **bars}, _PIXELWISE, "has_bars")

    def _painting(self, picture: str, *, steady: bool = False) -> str:
        """Every layer, at the picture's own size."""
        size = self.specs[picture].size
        if steady:
            self._track_motion(picture)
        painted, *others = (self.paint(picture, layer, steady) for layer in range(len(self.layout.code_shapes)))
        for layer, over in enumerate(others, start=1):
            opacity = partial(_opacity, layer, size)
            mask = self.feed(f"opacity{layer} {size}", picture_spec(size, 1), opacity)
            painted = self.stage("composite", {"under": painted, "over": over, "mask": mask}, _PIXELWISE)
        painted = self.stage("fade", {"painted": painted, "exposure": "exposure"}, _PIXELWISE, "is_fading")
        if self.layout.keep_color:
            painted = self.stage("keep_color", {"frame": picture, "painted": painted}, Tiling("local", 4, TONE_REACH))
        return painted

    def paint(self, picture: str, layer: int, steady: bool) -> str:
        """One layer. A slower painter overrides this, and goes on from its result."""
        signature, shapes = self.graphs.signature, dict(self.layout.code_shapes[layer])
        inputs = {"frame": picture, "carry": "carry" if steady else self.constant(np.zeros(1, np.float32))}
        if self.layout.grounded:
            ground = {"ground": self._lay_ground(picture, layer, steady)}
            ground["texture"] = self._number(f"texture{layer}", partial(_texture, layer))
            if signature.takes_ground:
                inputs |= ground
            else:
                inputs["frame"] = self.stage("shade", {"frame": picture, **ground}, Tiling("local", 4, SHADE_REACH))
        for name, shape in shapes.items():
            inputs[f"code.{name}"] = self.feed(f"code{layer}.{name}", Spec(shape), partial(_code, layer, name))
        outputs = {"painted": self.value(self.specs[picture])}
        for name, field in signature.state.items():
            if steady and not field.tiles_only:
                carried = self._carried(f"statistics{layer}.{name}", field.shape)
            else:
                carried = self.constant(np.zeros(field.start_shape, np.float32)), self.value(Spec(field.shape))
            inputs[f"state.{name}"], outputs[f"next.{name}"] = carried
        margin = math.ceil(signature.reach / signature.stride) * signature.stride
        self.steps.append(Step(self.graphs.frame(shapes), inputs, outputs, Tiling("network", signature.stride, margin)))
        if not steady:
            return outputs["painted"]
        history, updated = self._carried(f"history{layer}", (1, 3, *self.specs[picture].size))
        moved = {"history": history, "sources": "sources", "hold": "hold"}
        return self.stage("blend_history", {"painted": outputs["painted"], **moved}, next_history=updated)

    def enlarge(self, painted: str, small: str, fine: str) -> str:
        """To the frame's size, with its own fine detail. `fine` is the frame at the layout's `fine_size`."""
        if self.layout.keep_color:
            detail = self.constant(np.eye(3, dtype=np.float32))
        else:
            detail, pictures = self.value(Spec((3, 3))), {"small": small, "painted": painted}
            self.steps.append(Step(self.graphs.stage("match_detail"), pictures, {"detail": detail}, Tiling("sampled")))
        if self.layout.fine_size:
            # Only what is too fine for the first painting comes from the second, so the look from afar is the same.
            fine = self._fill_bars(fine)
            marks = self._painting(fine)
            broad = self.shrink(marks, self.layout.painting_size)
            painted, small = self._enlarged(painted, broad, marks, self.constant(_FINE_MARKS)), fine
        return self._enlarged(painted, small, "frame", detail)

    def shrink(self, picture: str, size: Size) -> str:
        for target in shrink_steps(self.specs[picture].size, size):
            tables = self._tables(picture, target)
            picture = self.stage("shrink", {"frame": picture, **tables}, _RESAMPLED, result=picture_spec(target))
        return picture

    def _enlarged(self, painted: str, small: str, frame: str, detail: str) -> str:
        size, small_size = self.specs[frame].size, self.specs[small].size
        inputs = {"frame": frame, "small": small, "painted": painted, "detail": detail, **self._tables(small, size)}
        if self.layout.crisp:
            edges = picture_spec(small_size, 2)
            inputs["edges"] = self.stage("find_edges", {"painted": painted}, Tiling(margin=1), result=edges)
            inputs["steepness"] = self.constant(np.array([math.sqrt(math.prod(size) / math.prod(small_size))], "f4"))
        return self.stage("enlarge_crisply" if self.layout.crisp else "enlarge", inputs, _RESAMPLED)

    def _survey(self, picture: str) -> None:
        size, capacity = self.specs[picture].size, self.graphs.stage_capacity
        if not capacity.holds(size):
            side = min(capacity.largest_tile(_SURVEYED_SIDE, in_range=True))
            picture = self.shrink(picture, scaled(size, side / max(size)))
        self._surveyed = self.specs[picture].size
        self._carried("started", (1,))
        state = {"bars": (2, 2), "thumbnail": (THUMBNAIL**2,), "gains": (2,)}
        found = {"exposure": Spec((2,)), "is_fading": Spec((1,)), "has_bars": Spec((1,))}
        self._stateful("survey", {"frame": picture, "started": "started"}, state, found)

    def _fill_bars(self, picture: str) -> str:
        inputs = {"frame": picture, "bars": "next.bars", "window": self._window}
        rows, columns = (self.value(Spec((length,))) for length in self.specs[picture].size)
        return self.stage("fill_bars", inputs, Tiling("mirrored"), "has_bars", height_lines=rows, width_lines=columns)

    def _track_motion(self, picture: str) -> None:
        height, width = self.specs[picture].size

        def planes(channels: int, cell: int = 1) -> Shape:
            return 1, channels, -(-height // cell), -(-width // cell)

        places = self.constant(np.arange(height * width, dtype=np.float32).reshape(planes(1)))
        state = {"guide": planes(1), "tint": planes(3, TINT_CELL), "lag": planes(2, FLOW_CELL), "light": (1, 2, 1, 1)}
        found = {"carry": Spec((1,)), "hold": Spec(planes(1)), "sources": Spec(planes(1), np.int32)}
        found |= {"steps": Spec(planes(2, FLOW_CELL)), "same_scene": Spec((1,))}
        inputs, state = {"frame": picture, "places": places}, state | {"started": (1,)}
        if self.layout.grounded:
            found |= {"followed": Spec(planes(1, FLOW_CELL)), "pan": Spec((1, 2, 1, 1))}
            self._stateful("track_over_ground", inputs, state, found)
            motion = {name: name for name in ("steps", "followed", "pan", "same_scene")}
            self._stateful("move_ground", motion, {"offsets": planes(2, RUN), "main": (1, 2, 1, 1), "phase": (1,)}, {})
        else:
            self._stateful("track_motion", inputs, state, found)

    def _lay_ground(self, picture: str, layer: int, steady: bool) -> str:
        runs = self.feed(f"runs{layer}", Spec(RUNS, np.uint8), partial(_runs, layer))
        offsets = "next.offsets" if steady else self.constant(np.zeros((1, 2, 1, 1), np.float32))
        return self.stage("lay_ground", {"frame": picture, "window": self._window, "runs": runs, "offsets": offsets})

    def stage(
        self,
        name: str,
        inputs: Mapping[str, str],
        tiling: Tiling = _LOCAL,
        idle_unless: str | None = None,
        result: Spec | None = None,
        **other_outputs: str,
    ) -> str:
        """Add a stage and name its result, which is shaped like its first input, and equals that while it is idle."""
        first = next(iter(inputs))
        outputs = {"result": self.value(result or self.specs[inputs[first]]), **other_outputs}
        idle = (idle_unless, first) if idle_unless else None
        self.steps.append(Step(self.graphs.stage(name), inputs, outputs, tiling, idle))
        return outputs["result"]

    def procedure(self, work: Procedure, result: Spec, **inputs: str) -> str:
        """Add work on the host, which gets its inputs as arrays and gives a `result`."""
        self.steps.append(Step(work, inputs, {"result": self.value(result)}))
        return self.steps[-1].outputs["result"]

    def value(self, spec: Spec, name: str | None = None) -> str:
        name = name or f"value{len(self.specs)}"
        self.specs[name] = spec
        return name

    def constant(self, array: np.ndarray) -> str:
        name = self.value(Spec(array.shape, array.dtype))
        self.constants[name] = array
        return name

    def feed(self, name: str, spec: Spec, take: Callable[[Choices], np.ndarray]) -> str:
        self.feeds[name] = take
        return self.value(spec, name)

    def _number(self, name: str, take: Callable[[Choices], float]) -> str:
        return self.feed(name, Spec((1,)), lambda choices: np.array([take(choices)], np.float32))

    def _carried(self, name: str, shape: Shape) -> tuple[str, str]:
        if self.layout.steady and name not in self.state:
            self.state.append(name)
        return self.value(Spec(shape), name), self.value(Spec(shape), f"next.{name}")

    def _stateful(self, stage: str, inputs: dict[str, str], state: dict[str, Shape], found: dict[str, Spec]) -> None:
        outputs = {name: self.value(spec, name) for name, spec in found.items()}
        for name, shape in state.items():
            inputs[name], outputs[f"next_{name}"] = self._carried(name, shape)
        self.steps.append(Step(self.graphs.stage(stage), inputs, outputs))

    def _tables(self, source: str, target: Size) -> dict[str, str]:
        return {
            name: self.constant(table) for name, table in resampling(self.specs[source].size, target).tables.items()
        }

    def digest(self) -> str:
        """Changes with any stage, constant or connection. The network is left to its `weights_id`."""
        digest = hashlib.sha256()
        for step in self.steps:
            digest.update(repr((step.inputs, step.outputs)).encode())
            digest.update(step.work.onnx if isinstance(step.work, Graph) and not step.work.is_network else b"")
        for array in self.constants.values():
            digest.update(array.astype(np.float64).round(3).tobytes() if array.size < 16 else b"")
        return digest.hexdigest()


def _code(layer: int, name: str, choices: Choices) -> np.ndarray:
    values = choices.layers[layer].code[name]
    return np.full_like(values, choices.alpha) if name == "alpha" and choices.alpha is not None else values


def _opacity(layer: int, size: Size, choices: Choices) -> np.ndarray:
    return choices.masks.opacity(layer, size)


def _runs(layer: int, choices: Choices) -> np.ndarray:
    ground = choices.layers[layer].ground
    assert ground
    return ground.runs


def _texture(layer: int, choices: Choices) -> float:
    ground = choices.layers[layer].ground
    assert ground
    return ground.amount if choices.texture is None else choices.texture

"""Every graph that a recipe may use: an engine's frame graph, which only paints, and the stages around it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from runtime.backends.base import Arrays, Graph
from runtime.engine import Engine
from runtime.paint.sizes import USUAL_SIZE, Capacity, frame_capacity, stage_capacity
from runtime.paint.stages import controls, edits, ground, resizing, steady, survey
from runtime.paint.stages.builder import PICTURE, Axes, ranged_graph

STAGES: Mapping[str, Callable[[Axes], Graph]] = {
    stage.__name__: stage
    for stage in (
        *(resizing.shrink, survey.survey, edits.fill_bars, steady.track_motion, steady.track_over_ground),
        *(ground.move_ground, ground.lay_ground, ground.shade, steady.blend_history, controls.composite),
        *(edits.fade, controls.keep_color, resizing.match_detail, resizing.enlarge, resizing.find_edges),
        *(resizing.enlarge_crisply, controls.weaken, edits.restore_bars),
    )
}


class Graphs:
    """Each is made once. `examples` gives real inputs for a graph, by its name."""

    def __init__(self, engine: Engine, examples: Callable[[str], Arrays] | None = None) -> None:
        self.signature = engine.manifest.signature
        self.frame_capacity, self.stage_capacity = frame_capacity(engine.manifest), stage_capacity(engine.manifest)
        self._engine, self._examples = engine, examples
        self._made: dict[tuple[str, int], Graph] = {}
        self._frame_model = engine.graph("frame")

    def stage(self, name: str) -> Graph:
        return self._once(name, 1, lambda: STAGES[name](_picture_axes(self.stage_capacity)))

    def frame(self, code_shapes: Mapping[str, tuple[int, ...]] | None = None) -> Graph:
        """Ranged for as many styles as the code stacks: a builder plans for the greatest, and eight can take 20 GB."""
        stacked = {n: f.shape[0] for n, f in self.signature.code.items() if f.blend in ("stack", "weight")}
        stacked = {name: axis for name, axis in stacked.items() if isinstance(axis, str)}
        count = max((code_shapes[name][0] for name in stacked), default=1) if code_shapes else 1
        # The least stays, as the check before first use paints with one style.
        axes = {str(axis): (self.signature.axes[str(axis)][0], count, count) for axis in stacked.values()}
        return self._once("frame", count, partial(self._frame, axes))

    def every(self) -> list[Graph]:
        unused = {"shade", "track_motion"} if self.signature.takes_ground else set()
        unused |= set() if self.signature.crisp_enlarging else {"find_edges", "enlarge_crisply"}
        return [self.frame(), *(self.stage(name) for name in STAGES if name not in unused)]

    def _frame(self, stack_axes: Axes) -> Graph:
        signature = self.signature
        axes = {**signature.axes, **stack_axes, **_picture_axes(self.frame_capacity)}
        inputs = {"frame": PICTURE, **{f"code.{name}": field.shape for name, field in signature.code.items()}}
        inputs |= {"ground": PICTURE} if signature.takes_ground else {}
        for name, field in signature.state.items():
            if field.tiles_only:
                inputs[f"state.{name}"] = (field.shape[0], f"state.{name}", *field.shape[2:])
                axes[f"state.{name}"] = (1, 1, field.shape[1])
        graph = ranged_graph("frame", self._frame_model, inputs, axes)
        return replace(graph, is_network=True, precision=self._engine.manifest.precision)

    def _once(self, name: str, styles: int, make: Callable[[], Graph]) -> Graph:
        if (name, styles) not in self._made:
            engine = self._engine
            plans = tuple((plan, engine.members[plan.member]) for plan in engine.manifest.plans if plan.graph == name)
            graph = make()
            example = graph.example or (self._examples and partial(self._examples, name))
            self._made[name, styles] = replace(graph, owner=engine.name, plans=plans, example=example)
        return self._made[name, styles]


def _picture_axes(capacity: Capacity) -> Axes:
    lengths = zip(("height", "width"), USUAL_SIZE, capacity.greatest, strict=True)
    return {axis: (1, min(usual, greatest), greatest) for axis, usual, greatest in lengths}

"""Running a recipe on a back end. A step runs whole if it fits, and otherwise in tiles."""

import math
from collections.abc import Callable, Hashable, Mapping, MutableMapping
from functools import partial
from itertools import groupby
from typing import Any, cast

import numpy as np

from runtime.backends.base import Arrays, Backend, Call, Graph
from runtime.errors import notice, stop_if_cancelled
from runtime.paint.choices import Choices
from runtime.paint.recipe import Recipe
from runtime.paint.steps import Spec, Step, is_picture
from runtime.paint.tiling import NETWORK_TILE_SIDE, TiledStep
from runtime.pictures.arrays import Size

_FEW_VALUES = 16


class Slot:
    """A buffer that knows what was last written to it, so that an unchanged style or table is not sent again."""

    def __init__(self, backend: Backend, spec: Spec) -> None:
        self.buffer = backend.allocate(spec.shape, spec.dtype)
        self._backend = backend
        self._held: object = None

    def fill(self, array: np.ndarray) -> None:
        """Only for arrays that nobody changes."""
        held = array.tobytes() if array.size <= _FEW_VALUES else array
        if not (held is self._held or (isinstance(held, bytes) and held == self._held)):
            self._held = None
            self._backend.write(self.buffer, array)
            self._held = held


class Runner:
    """The buffers and bound steps of one recipe. `shared` holds a stream's state, which outlives the recipe.

    State has two buffers, which take turns to be read and written, so it is never copied.
    """

    def __init__(
        self, recipe: Recipe, backend: Backend, shared: MutableMapping[Hashable, Slot], hurried: bool = False
    ) -> None:
        self._bind_all = partial(backend.bind_all, lasting=recipe.layout.steady, hurried=hurried)
        self._recipe, self._backend = recipe, backend
        self._tile_sizes = {step: self._tile_size(step) for step in recipe.steps}
        whole = [step for step in recipe.steps if isinstance(step.work, Graph) and not self._tile_sizes[step]]
        # A value that no whole step touches stays on the host.
        on_device = {name for step in whole for name in (*step.inputs.values(), *step.outputs.values())}
        slots = {name: Slot(backend, recipe.specs[name]) for name in on_device if not self._is_state(name)}
        self._turns = [dict(slots), dict(slots)]
        for name in recipe.state:
            spec = recipe.specs[name]
            for turn in (0, 1):
                slot = shared.get((name, spec, turn)) or shared.setdefault((name, spec, turn), Slot(backend, spec))
                self._turns[turn][name] = self._turns[1 - turn][f"next.{name}"] = slot
        # A GPU gets whole steps that follow each other as one launch, idle ones too. A CPU takes each step alone.
        together = set() if backend.limits.runs_at_once else set(whole)
        self._groups = [tuple(group) for _, group in groupby(recipe.steps, lambda step: step in together or step)]
        last_use = {name: steps for steps in self._groups for step in steps for name in step.inputs.values()}
        self._spent = {steps: [name for name in last_use if last_use[name] is steps] for steps in self._groups}
        self._bound: dict[Hashable, Any] = {}
        self._runs = 0
        self._slots, self._arrays = self._turns[0], dict[str, np.ndarray]()
        for name in recipe.constants.keys() & slots.keys():
            slots[name].fill(recipe.constants[name])

    def run(self, pixels: Any, choices: Choices, turn: int = 0, *, afresh: bool = False) -> Callable[[], Any]:
        """Start on [H, W, 3] pixels, on the host or the GPU. Calling the result waits for an array like them."""
        recipe, backend = self._recipe, self._backend
        self._slots = self._turns[turn]
        fed = {name: take(choices) for name, take in recipe.feeds.items()}
        for name in fed.keys() & self._slots.keys():
            self._slots[name].fill(fed[name])
        if afresh and recipe.state:
            backend.write(self._slots["started"].buffer, np.zeros(1, np.float32))
        self._arrays = {**recipe.constants, **fed}
        try:
            self._take_frame(pixels)
            for steps in self._groups:
                stop_if_cancelled(choices.cancel)
                if isinstance(steps[0].work, Graph) and not self._tile_sizes[steps[0]]:
                    self._run_whole(steps, turn)
                else:
                    self._run_from_host(steps[0], choices)
                for name in self._spent[steps]:
                    self._arrays.pop(name, None)
            self._runs += 1
            return self._give_result(pixels)
        finally:
            self._arrays = {}

    def _run_whole(self, steps: tuple[Step, ...], turn: int) -> None:
        def call(step: Step) -> Call:
            inputs, outputs = ({p: self._slots[n].buffer for p, n in s.items()} for s in (step.inputs, step.outputs))
            return cast(Graph, step.work), inputs, outputs

        if self._backend.limits.runs_at_once and (source := self._idle_source(steps[0])):
            self._backend.copy(self._slots[steps[0].outputs["result"]].buffer, self._slots[source].buffer)
            return
        if (steps, turn) not in self._bound:
            self._bound[steps, turn] = self._bind_all([*map(call, steps)])
        self._bound[steps, turn]()

    def _run_from_host(self, step: Step, choices: Choices) -> None:
        if source := self._idle_source(step):
            self._put(step.outputs["result"], self._get(source))
            return
        arrays, largest = {port: self._get(name) for port, name in step.inputs.items()}, self._tile_sizes[step]
        if isinstance(step.work, Graph):
            assert largest
            shapes = {port: self._recipe.specs[name] for port, name in step.outputs.items()}
            tiled = TiledStep(step.tiling, largest, shapes, partial(self._run_tile, step.work, choices))
            results = getattr(tiled, step.tiling.kind)(arrays)
        else:
            results = step.work(arrays, choices)
        for port, array in results.items():
            self._put(step.outputs[port], array)

    def _idle_source(self, step: Step) -> str | None:
        """The value that is the step's result, if it has nothing to do."""
        # A stream's first two frames run every step, so that no later one has to bind any.
        if not step.idle_unless or (self._recipe.state and self._runs < 2):
            return None
        flag, port = step.idle_unless
        return None if self._get(flag).any() else step.inputs[port]

    def _run_tile(self, graph: Graph, choices: Choices, arrays: Arrays, specs: Mapping[str, Spec]) -> Arrays:
        stop_if_cancelled(choices.cancel)
        backend, key = self._backend, (graph, *(array.shape for array in arrays.values()), *specs.values())
        if key not in self._bound:
            slots = {port: Slot(backend, Spec(array.shape, array.dtype)) for port, array in arrays.items()}
            results = {port: backend.allocate(*spec) for port, spec in specs.items()}
            self._bound[key] = slots, results, backend.bind(graph, {p: s.buffer for p, s in slots.items()}, results)
        slots, results, run = self._bound[key]
        for port, array in arrays.items():
            if is_picture(array):
                backend.write(slots[port].buffer, array)
            else:
                slots[port].fill(array)
        run()
        return {port: backend.read(buffer)() for port, buffer in results.items()}

    def _take_frame(self, pixels: Any) -> None:
        if isinstance(pixels, np.ndarray):
            self._put("frame", pixels[None])
        else:
            if "frame" not in self._slots:  # a GPU array that is too large for any whole step
                self._slots["frame"] = Slot(self._backend, self._recipe.specs["frame"])
            self._backend.write(self._slots["frame"].buffer, pixels)

    def _give_result(self, pixels: Any) -> Callable[[], Any]:
        name, backend = self._recipe.result, self._backend
        if not isinstance(pixels, np.ndarray):
            buffer = self._slots[name if name in self._slots else "frame"].buffer
            if name not in self._slots:
                backend.write(buffer, self._arrays[name])
            on_gpu = backend.read_like(buffer, pixels)
            return lambda: on_gpu
        wait = (
            backend.read(self._slots[name].buffer) if name in self._slots else partial(np.asarray, self._arrays[name])
        )
        return lambda: wait()[0]

    def _get(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            slot = self._slots.get(name)
            self._arrays[name] = self._backend.read(slot.buffer)() if slot else np.zeros(*self._recipe.specs[name])
        return self._arrays[name]

    def _put(self, name: str, array: np.ndarray) -> None:
        self._arrays[name] = array
        if name in self._slots:
            self._backend.write(self._slots[name].buffer, array)

    def _is_state(self, name: str) -> bool:
        return name.removeprefix("next.") in self._recipe.state

    def _tile_size(self, step: Step) -> Size | None:
        """None if the step runs whole."""
        if not isinstance(step.work, Graph):
            return None
        graphs, limits = self._recipe.graphs, self._backend.limits
        capacity = graphs.frame_capacity if step.work.is_network else graphs.stage_capacity
        specs = (self._recipe.specs[name] for name in (*step.inputs.values(), *step.outputs.values()))
        size = max((spec.size for spec in specs if is_picture(spec)), key=math.prod, default=(1, 1))
        if capacity.holds(size, in_range=limits.keeps_to_ranges):
            if not (step.tiling.pixelwise and math.prod(size) > (limits.cached_pixels or math.inf)):
                return None
        elif capacity.holds(size, in_range=False):
            notice(
                f"{size[1]}x{size[0]} is beyond the {capacity.greatest[1]}x{capacity.greatest[0]} of the engine's "
                "plans, so it goes through in tiles, which is slower. Build the engine with a larger --max-size."
            )
        side = NETWORK_TILE_SIDE if step.work.is_network else limits.tile_side
        return capacity.largest_tile(max(side, 12 * step.tiling.margin), in_range=limits.keeps_to_ranges)

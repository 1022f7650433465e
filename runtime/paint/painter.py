"""Painting one picture of any size, alone or as a frame of a video."""

import math
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from runtime.backends.base import Backend
from runtime.errors import notice
from runtime.paint.choices import Choices
from runtime.paint.graphs import Graphs
from runtime.paint.recipe import Layout, Recipe
from runtime.paint.runner import Runner, Slot
from runtime.paint.sizes import painting_size
from runtime.pictures.arrays import Size, scaled
from runtime.recent import RecentCache
from runtime.styles.description import sources_of

RecipeMaker = Callable[[Graphs, Layout], Recipe]

_KEPT_RECIPES, _KEPT_STEADY_RECIPES = 4, 2
_CRISP_PIXELS = 1_000_000  # video is not looked at so closely, and is costly enough to encode
_FINE_SCALE = 3.5  # a large picture is painted again at this many times the painting size


def layout_for(graphs: Graphs, size: Size, choices: Choices, *, steady: bool) -> Layout:
    small = painting_size(size, choices.stroke)
    scale = math.sqrt(math.prod(size) / math.prod(small))
    crisp = graphs.signature.crisp_enlarging and not steady and math.prod(size) > _CRISP_PIXELS
    # Otherwise a still gets finer marks, which would flicker in a video.
    is_large = not (steady or crisp) and scale >= _FINE_SCALE and math.prod(size) > graphs.stage_capacity.pixels
    return Layout(
        size,
        small,
        tuple(tuple((name, values.shape) for name, values in layer.code.items()) for layer in choices.layers),
        fine_size=scaled(size, _FINE_SCALE / scale) if is_large else None,
        crisp=crisp,
        steady=steady,
        grounded=graphs.signature.takes_ground or bool(choices.texture),
        masked=choices.masks.leave_gaps,
        keep_color=choices.keep_color,
    )


class Painter:
    """A steady painter takes consecutive frames. Not thread-safe, and nor are two painters on one back end."""

    def __init__(self, graphs: Graphs, backend: Backend, *, steady: bool = False, recipe: RecipeMaker = Recipe) -> None:
        self._graphs, self._backend, self._steady, self._recipe = graphs, backend, steady, recipe
        self._runners: RecentCache[Runner] = RecentCache(_KEPT_STEADY_RECIPES if steady else _KEPT_RECIPES)
        self._state: WeakValueDictionary[Any, Slot] = WeakValueDictionary()
        self._turn = 0
        self._last: tuple[Layout, list[set[str]]] | None = None

    def start(self, pixels: Any, size: Size, choices: Choices) -> Callable[[], Any]:
        """Start on [H, W, 3] BGR pixels, on the host or the GPU. Calling the result waits for an array like them."""
        choices.masks.check_proportions(size)
        layout = layout_for(self._graphs, size, choices, steady=self._steady and self._can_steady(size, choices))
        resized = bool(self._last and self._last[0].painting_size != layout.painting_size)  # as a live camera is
        runner = self._runners.get(
            layout, lambda: Runner(self._recipe(self._graphs, layout), self._backend, self._state, resized)
        )
        if not layout.steady:
            self._last = None
            return runner.run(pixels, choices)
        paintings = [{source.identity for source in sources_of(layer.style)} for layer in choices.layers]
        afresh, self._last, self._turn = not self._goes_on(layout, paintings), None, 1 - self._turn
        result = runner.run(pixels, choices, self._turn, afresh=afresh)
        self._last = layout, paintings  # only now: a frame that failed halfway leaves no usable history
        return result

    def reset(self) -> None:
        """Forget the earlier frames."""
        self._last = None

    def memory(self) -> dict[str, np.ndarray]:
        """What the next frame will be told of the earlier ones."""
        return {name: self._backend.read(slot.buffer)() for name, slot in self._next_state().items()}

    def recall(self, memory: Mapping[str, np.ndarray]) -> None:
        """Take the `memory` that another painter had after the frame which this one painted last."""
        for name, slot in self._next_state().items():
            if name in memory:
                self._backend.write(slot.buffer, memory[name])

    def _next_state(self) -> dict[str, Slot]:
        slots = self._state.items() if self._last else ()
        return {f"{name} {spec.shape}": slot for (name, spec, turn), slot in slots if turn != self._turn}

    def release(self) -> None:
        """Also free the buffers that were kept for the next."""
        self.reset()
        self._runners.clear()

    def _goes_on(self, layout: Layout, paintings: list[set[str]]) -> bool:
        """History survives a change of weights, and a painting that joins or leaves a blend, but not a switch."""
        if not self._last:
            return False
        last, last_paintings = self._last
        alike = (last.painting_size, last.grounded, len(last_paintings)) == (
            layout.painting_size,
            layout.grounded,
            len(paintings),
        )
        return alike and all(
            now <= before or before <= now for now, before in zip(paintings, last_paintings, strict=True)
        )

    def _can_steady(self, size: Size, choices: Choices) -> bool:
        height, width = small = painting_size(size, choices.stroke)
        if self._graphs.stage_capacity.holds(small, in_range=self._backend.limits.keeps_to_ranges):
            return True
        notice(f"Frames painted at {width}x{height} are too large to steady, and may flicker. Raise the stroke.")
        return False

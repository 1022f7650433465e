"""What a Stylizer and its streams share: an engine on a back end, and the styles that were used lately."""

import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from runtime.backends.base import Backend
from runtime.engine import Engine
from runtime.errors import Cancel, Progress, SettingError, StyleError, memory_errors
from runtime.paint.choices import Choices, Preview
from runtime.paint.graphs import Graphs
from runtime.paint.painter import Painter, RecipeMaker
from runtime.paint.recipe import Recipe
from runtime.paint.studio_graphs import StudioGraphs
from runtime.recent import RecentCache
from runtime.styles.encoder import Layer, StyleEncoder
from runtime.styles.masks import Masks
from runtime.styles.reading import StyleReader
from sdk.frames import GivenFrame, open_frame
from sdk.masks.kinds import masks_of, read_any_mask
from sdk.masks.people import PersonFinder
from sdk.masks.segmenter import MaskModel, Segmenter, default_mask_model
from sdk.settings import CHECKS, OPTIONAL, Settings, UnknownSettingError
from sdk.studio.prints import SCAN_PIXELS
from sdk.studio.recipe import StudioRecipe
from sdk.studio.study import MOST_PAINTINGS, Lesson
from sdk.studio.workshop import Workshop

_KEPT_MIXTURES = 4


@dataclass(frozen=True)
class PendingFrame:
    """A frame that a GPU may still be painting."""

    model: "LoadedModel"
    frame: GivenFrame
    wait: Callable[[], Any]
    masks: Masks

    def result(self) -> Any:
        with memory_errors("for this picture"):
            with self.model.lock:
                self.model.check_open()
                painted = self.wait()
            return self.frame.restore(painted)


class LoadedModel:
    def __init__(self, engine: Engine, graphs: Graphs, backend: Backend, threads: int | None) -> None:
        self.engine, self.graphs, self.backend = engine, graphs, backend
        self.recipe: RecipeMaker = Recipe
        self.settings = Settings()  # the Stylizer's, which a call or a stream follows unless it has its own
        self.lock = threading.RLock()  # a back end takes one caller at a time
        self.reader = StyleReader(read_any_mask)
        self._encoder = StyleEncoder(engine, threads)
        self._layers: RecentCache[list[Layer]] = RecentCache(_KEPT_MIXTURES)
        self._masks: RecentCache[Masks] = RecentCache(_KEPT_MIXTURES)
        self._segmenters: RecentCache[Segmenter] = RecentCache(2)
        self._painters: weakref.WeakSet[Painter] = weakref.WeakSet()
        self._closed = False
        self._lessons: RecentCache[Lesson] = RecentCache(MOST_PAINTINGS)
        if isinstance(graphs, StudioGraphs):
            self.recipe = partial(StudioRecipe, Workshop(graphs, backend), self._lessons)
            self.reader = StyleReader(read_any_mask, SCAN_PIXELS)

    def painter(self, *, steady: bool) -> Painter:
        with self.lock:
            self.check_open()
            painter = Painter(self.graphs, self.backend, steady=steady, recipe=self.recipe)
            self._painters.add(painter)
        return painter

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Users' settings as fields of `Settings`, with their files read."""
        self.check_open()
        for name in given.keys() - {"style", *CHECKS}:
            raise UnknownSettingError(name, ["style", *CHECKS])
        manifest = self.engine.manifest
        if given.get("alpha") is not None and "alpha" not in manifest.signature.code:
            raise SettingError(f"The {manifest.model} model has no alpha. Leave it out.")
        if given.get("boldness") is not None and not self.engine.is_studio:
            raise SettingError("Only studio has a boldness. Leave it out, or choose the engine studio.")
        checks = {"style": self.reader.resolve, **CHECKS}
        with memory_errors("for this style"):
            return {name: None if x is None and name in OPTIONAL else checks[name](x) for name, x in given.items()}

    def overrides(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The same for a stream or a call, where None leaves a setting as it is unless it is one of its values."""
        return self.checked(
            {n: x for n, x in given.items() if x is not None or n not in {"style", *CHECKS} - {*OPTIONAL}}
        )

    def layers(self, settings: Settings) -> list[Layer]:
        """This encodes a new style, so it is called outside the lock, while others go on painting."""
        style, native, grounded = settings.style, settings.stroke == "native", bool(settings.texture)
        if style is None:
            raise StyleError(
                "There is no style to paint in. Pass style= (a picture, or a name from sdk.presets()) "
                "or call set_style()."
            )
        return self._layers.get(
            (style, native, grounded), lambda: self._encoder.layers(style, native=native, grounded=grounded)
        )

    def choices(self, settings: Settings, people: Mapping[str, np.ndarray]) -> Choices:
        layers = self.layers(settings)
        given: list[Any] = [*(layer.mask for layer in layers), settings.mask]
        *regions, limit = given = [people[mask] if isinstance(mask, str) else mask for mask in given]
        # Masks keep their arrays alive, and so their ids their own.
        masks = (
            Masks(regions, limit) if people else self._masks.get(tuple(map(id, given)), lambda: Masks(regions, limit))
        )
        controls = {name: getattr(settings, name) for name in CHECKS if not name.startswith("mask")}
        return Choices(layers, masks, **controls)

    def prepare(self, changes: Mapping[str, Any]) -> None:
        """Encode the style, and build the plan that a blend may need for itself. Likewise for finding people."""
        if (settings := replace(self.settings, **changes)).style is None:
            return
        if _people_masks(settings):
            self._segmenter(settings)
        for layer in self.layers(settings):
            with self.lock:
                self.backend.prepare(self.graphs.frame({name: values.shape for name, values in layer.code.items()}))

    def start(
        self,
        painter: Painter,
        given: Any,
        overrides: Mapping[str, Any],
        progress: Progress | None = None,
        cancel: Cancel | None = None,
        finder: PersonFinder | None = None,
        preview: Preview | None = None,
    ) -> PendingFrame:
        settings = replace(self.settings, **overrides)
        with memory_errors("for this picture"):
            frame = open_frame(given, unchanged=settings.strength == 0)
            choices = self.choices(settings, self._people(settings, frame, finder))
            choices = replace(choices, progress=progress, preview=preview, cancel=cancel)
            with self.lock:
                self.check_open()
                if not settings.strength and isinstance(frame.bgr, np.ndarray):
                    painter.reset()  # a stream misses this frame
                    return PendingFrame(self, frame, np.array(frame.bgr, order="C").view, choices.masks)
                return PendingFrame(self, frame, painter.start(frame.bgr, frame.size, choices), choices.masks)

    def _people(self, settings: Settings, frame: GivenFrame, finder: PersonFinder | None) -> dict[str, np.ndarray]:
        """The frame's "person" and "background", if they are asked for. Only a stream brings a finder."""
        if not (names := _people_masks(settings)):
            return {}
        segmenter, bgr, used = self._segmenter(settings), frame.bgr, finder or PersonFinder()
        with self.lock:
            self.check_open()
            if not isinstance(bgr, np.ndarray):
                self.backend.write(buffer := self.backend.allocate((1, *frame.size, 3), np.uint8), bgr)
                bgr = self.backend.read(buffer)()[0]
            person = used.find(segmenter, bgr)
        if not finder:
            used.tell_if_empty("the picture")
        return {name: person if name == "person" else ~person for name in names}

    def _segmenter(self, settings: Settings) -> Segmenter:
        model = settings.mask_model or self._default_mask_model
        with self.lock:
            self.check_open()
            return self._segmenters.get(model.digest, lambda: Segmenter(model, self.backend))

    @cached_property
    def _default_mask_model(self) -> MaskModel:
        return default_mask_model()

    def check_open(self) -> None:
        if self._closed:
            raise SettingError("This Stylizer is closed. Make another.")

    def close(self) -> None:
        with self.lock:
            self._closed = True
            for painter in self._painters:
                painter.release()
            for forget in (self.reader.forget, self._layers.clear, self._masks.clear, self._encoder.close):
                forget()
            self._segmenters.clear()
            self._lessons.clear()
            self.backend.close()


def _people_masks(settings: Settings) -> set[str]:
    return {mask for mask in masks_of(settings.style, settings.mask) if isinstance(mask, str)}

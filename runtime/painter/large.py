"""The stages for a picture that is too large for the device. It stays on the host and visits in tiles."""

from collections.abc import Callable
from functools import partial

import numpy as np

from runtime.backends.base import Buffer
from runtime.painter.coat import Coat
from runtime.painter.easel import Easel, Step, size_of
from runtime.painter.passes import TiledPass
from runtime.painter.recent import Recent
from runtime.painter.resampling import MAX_SHRINK, resampling, shrink_steps
from runtime.painter.tiles import Window, sample_lines, tiles, window_size
from runtime.pictures.arrays import Size

_CPU_TILE_SIDE = 384  # stays in the processor's cache
_GPU_TILE_SIDE = 2048
_SAMPLE_PATCH = 64
_KEPT_SHAPES = 16  # four stages, whose tiles come in four sizes


class TiledStages:
    def __init__(self, easel: Easel) -> None:
        self._easel = easel
        self._tile = easel.largest_tile(easel.stage_limit, _CPU_TILE_SIDE if easel.on_cpu else _GPU_TILE_SIDE)
        self._bound: Recent[tuple[Step, dict[str, Buffer], Buffer]] = Recent(_KEPT_SHAPES)

    def shrink(self, picture: np.ndarray, size: Size) -> np.ndarray:
        for target in shrink_steps(size_of(picture), size):
            source, picture = picture, np.empty((*target, 3), np.uint8)
            # What must fit is the window that a tile reads, which takes in the filter's reach.
            height, width = (
                max(1, most * after // before - MAX_SHRINK)
                for most, before, after in zip(self._tile, size_of(source), target, strict=True)
            )
            for tile in tiles(target, (height, width)):
                plan = resampling(size_of(source), target, tile.write)
                picture[tile.write] = self._run("shrink", tile.write, frame=source[plan.window][None], **plan.tables)
        return picture

    def paint(self, picture: np.ndarray, coat: Coat) -> np.ndarray:
        size = size_of(picture)
        layers = (TiledPass(self._easel, code, size, self._easel.floats(1)).paint(picture) for code in coat.codes)
        painted = next(layers)
        for layer, over in enumerate(layers, start=1):
            self.composite(painted, over, partial(coat.opacity, layer, size), painted)
        return painted

    def detail(self, small: np.ndarray, painted: np.ndarray) -> np.ndarray:
        """The matrix for `enlarge`, from a sample of the picture."""
        lengths = zip(size_of(small), self._tile, strict=True)
        sample = np.ix_(*(sample_lines(length, most, _SAMPLE_PATCH, 1) for length, most in lengths))
        inputs = {
            "small": self._easel.upload(small[sample][None]),
            "painted": self._easel.upload(painted[sample][None]),
        }
        detail = self._easel.floats(3, 3)
        self._easel.bind("contrast", inputs, {"detail": detail})()
        return self._easel.backend.read(detail)()

    def enlarge(self, painted: np.ndarray, small: np.ndarray, picture: np.ndarray, detail: np.ndarray) -> np.ndarray:
        result = np.empty(picture.shape, np.uint8)
        for tile in tiles(size_of(picture), (max(1, self._tile[0] - MAX_SHRINK), max(1, self._tile[1] - MAX_SHRINK))):
            plan = resampling(size_of(small), size_of(picture), tile.write)
            pictures = {"frame": picture[tile.write], "small": small[plan.window], "painted": painted[plan.window]}
            batches = {name: pixels[None] for name, pixels in pictures.items()}
            result[tile.write] = self._run("enlarge", tile.write, detail=detail, **batches, **plan.tables)
        return result

    def composite(
        self, under: np.ndarray, over: np.ndarray, mask: Callable[[Window], np.ndarray], result: np.ndarray
    ) -> None:
        """`result` may be one of the two pictures."""
        for tile in tiles(size_of(under), self._tile):
            part = tile.write
            result[part] = self._run(
                "composite", part, under=under[part][None], over=over[part][None], mask=mask(part)[None]
            )

    def finish(self, picture: np.ndarray, painted: np.ndarray, effect: np.ndarray) -> None:
        """Changes `painted`."""
        for tile in tiles(size_of(picture), self._tile):
            part = tile.write
            painted[part] = self._run(
                "finish", part, frame=picture[part][None], painted=painted[part][None], effect=effect
            )

    def forget(self) -> None:
        self._bound.clear()

    def _run(self, stage: str, window: Window, **arrays: np.ndarray) -> np.ndarray:
        easel, size = self._easel, window_size(window)

        def bind() -> tuple[Step, dict[str, Buffer], Buffer]:
            inputs = {name: easel.backend.allocate(array.shape, array.dtype) for name, array in arrays.items()}
            result = easel.picture(size)
            return easel.bind(stage, inputs, {"result": result}), inputs, result

        step, inputs, result = self._bound.get((stage, size, *(array.shape for array in arrays.values())), bind)
        for name, array in arrays.items():
            easel.backend.write(inputs[name], array)
        step()
        return easel.download(result)

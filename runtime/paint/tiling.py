"""Running one step tile by tile. Its pictures stay on the host, and visit the device in parts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from runtime.backends.base import Arrays
from runtime.errors import EngineError
from runtime.paint.resampling import MAX_SHRINK, resampling
from runtime.paint.steps import Spec, Tiling, is_picture, picture_spec
from runtime.paint.tiles import Box, box_size, sample_lines, tiles
from runtime.pictures.arrays import Size

NETWORK_TILE_SIDE = 1536  # larger tiles spend less on margins, and need more memory
_NETWORK_PATCH, _STAGE_PATCH = 192, 64
_ONE = np.ones(1, np.float32)


@dataclass(frozen=True)
class TiledStep:
    tiling: Tiling
    largest: Size  # of a tile
    outputs: Mapping[str, Spec]
    run: Callable[[Arrays, Mapping[str, Spec]], Arrays]  # the step's graph, once

    def local(self, inputs: Arrays) -> Arrays:
        """Each pixel depends only on those within the margin."""
        ((name, spec), *others), size = self.outputs.items(), _size(inputs)
        result = np.empty(spec.shape, spec.dtype)
        for tile in tiles(size, self.largest, self.tiling.stride, self.tiling.margin):
            part = _cut(inputs, tile.read)
            if "window" in inputs:
                part["window"] = np.array([[lines.start for lines in tile.read], size], np.float32)
            outputs = {name: picture_spec(box_size(tile.read), spec.shape[3]), **dict(others)}
            result[0, *tile.write] = self.run(part, outputs)[name][0, *tile.keep]
        return {name: result}

    def network(self, inputs: Arrays) -> Arrays:
        """All tiles share the statistics of a sample, so no seams show."""
        size, stride, least = _size(inputs), self.tiling.stride, 2 * self.tiling.margin + self.tiling.stride
        if any(length > most and most < least for length, most in zip(size, self.largest, strict=True)):
            raise EngineError(
                f"{size[1]}x{size[0]} needs tiles of at least {least} pixels a side, and this engine takes "
                f"{self.largest[1]}x{self.largest[0]}. Build it with a larger --max-size, or use a larger stroke."
            )
        # Patches at full size: a shrunken copy would have other statistics than the picture.
        sample = self._sample(inputs, _NETWORK_PATCH, stride)
        measured = self.run(sample, {**self.outputs, "painted": picture_spec(_size(sample))})
        state = {name.replace("next.", "state.", 1): values for name, values in measured.items() if name != "painted"}
        return {**measured, **self.local({**inputs, **state, "carry": _ONE})}

    def mirrored(self, inputs: Arrays) -> Arrays:
        """Pixels come from anywhere in the picture, so the step is only asked from which lines."""
        frame, size, lines = inputs["frame"], _size(inputs), ([], [])  # type: ignore[var-annotated]
        for tile in tiles(size, self.largest):
            (height, width), corner = box_size(tile.read), [part.start for part in tile.read]
            part = {**_cut(inputs, tile.read), "window": np.array([corner, size], np.float32)}
            specs = {"height_lines": Spec((height,)), "width_lines": Spec((width,))}
            for axis, name in enumerate(specs):
                if not corner[1 - axis]:
                    lines[axis].append(self.run(part, {"result": picture_spec((height, width)), **specs})[name])
        rows, columns = (np.concatenate(parts).astype(int) for parts in lines)
        return {"result": frame[:, rows[:, None], columns]}

    def sampled(self, inputs: Arrays) -> Arrays:
        """The step only measures its pictures."""
        return self.run(self._sample(inputs, _STAGE_PATCH, 1), self.outputs)

    def resampled(self, inputs: Arrays) -> Arrays:
        """Some pictures have the result's size, and the others are resized to it."""
        spec = self.outputs["result"]
        pictures = {name: array for name, array in inputs.items() if is_picture(array)}
        resized = {name: array for name, array in pictures.items() if array.shape != spec.shape}
        source, result = _size(resized), np.empty(spec.shape, spec.dtype)
        # What must fit is the part that a tile reads, which takes in the filter's reach.
        height, width = (
            max(1, most * min(after, before) // before - MAX_SHRINK)
            for most, before, after in zip(self.largest, source, spec.size, strict=True)
        )
        for tile in tiles(spec.size, (height, width)):
            plan = resampling(source, spec.size, tile.write)
            part = {**_cut(inputs, tile.write), **_cut(resized, plan.box), **plan.tables}
            result[0, *tile.write] = self.run(part, {"result": picture_spec(box_size(tile.write))})["result"][0]
        return {"result": result}

    def _sample(self, inputs: Arrays, patch: int, stride: int) -> Arrays:
        lengths = zip(_size(inputs), self.largest, strict=True)
        return _cut(inputs, np.ix_(*(sample_lines(length, most, patch, stride) for length, most in lengths)))


def _size(arrays: Arrays) -> Size:
    return next((array.shape[1], array.shape[2]) for array in arrays.values() if is_picture(array))


def _cut(arrays: Arrays, part: Box | tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
    return {name: array[:, *part] if is_picture(array) else array for name, array in arrays.items()}

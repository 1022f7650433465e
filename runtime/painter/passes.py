"""The frame graph with one style's code: over a whole picture, or tile by tile."""

from collections.abc import Mapping

import numpy as np

from runtime.backends.base import Buffer
from runtime.errors import EngineError
from runtime.interrupts import stop_if_interrupted
from runtime.painter.easel import Easel, Step, size_of
from runtime.painter.tiles import sample_lines, tiles
from runtime.pictures.arrays import Size

Buffers = Mapping[str, Buffer]

_TILE_SIDE = 1536  # larger tiles spend less on margins, and need more memory
_SAMPLE_PATCH = 192


class Pass:
    """One run. Its statistics are those of `state` by the share `carry`, and by default those of its last run."""

    def __init__(
        self, easel: Easel, code: Buffers, frame: Buffer, painted: Buffer, carry: Buffer, state: Buffers | None = None
    ) -> None:
        self.frame, self.painted = frame, painted
        self._backend = easel.backend
        fields = easel.signature.state
        self.statistics = {name: easel.floats(*field.shape) for name, field in fields.items()}
        self._carried = []
        if state is None:
            state = {name: easel.floats(*field.start_shape) for name, field in fields.items()}
            self._carried = [(state[name], self.statistics[name]) for name in fields if not fields[name].tiles_only]
        inputs = {"frame": frame, "carry": carry, **_prefixed("code", code), **_prefixed("state", state)}
        self.run: Step = easel.bind("frame", inputs, {"painted": painted, **_prefixed("next", self.statistics)})

    def remember(self) -> None:
        """Offer this run's statistics to the next."""
        for target, source in self._carried:
            self._backend.copy(target, source)


class TiledPass:
    """Paints a picture that is too large for one run. All tiles share statistics, so no seams show."""

    def __init__(self, easel: Easel, code: Buffers, size: Size, carry: Buffer) -> None:
        easel.mention_range(size, easel.frame_limit)
        self._easel, self._code = easel, code
        stride = easel.signature.stride
        margin = -(-easel.signature.reach // stride) * stride
        largest = easel.largest_tile(easel.frame_limit, max(_TILE_SIDE, 4 * margin))
        if any(length > most and most < 2 * margin + stride for length, most in zip(size, largest, strict=True)):
            raise EngineError(
                f"{size[1]}x{size[0]} needs tiles of at least {2 * margin + stride} pixels a side, and this engine "
                f"takes {largest[1]}x{largest[0]}. Build it with a larger --max-size, or use a larger stroke."
            )
        self._tiles = list(tiles(size, largest, stride, margin))
        # Patches at full size: a shrunken copy would have other statistics than the picture.
        rows, columns = (sample_lines(n, most, _SAMPLE_PATCH, stride) for n, most in zip(size, largest, strict=True))
        self._sample = np.ix_(rows, columns)
        sample_size = (len(rows), len(columns))
        self._measure = Pass(easel, code, easel.picture(sample_size), easel.picture(sample_size), carry)
        self._passes: dict[Size, Pass] = {}
        self.remember = self._measure.remember

    def paint(self, picture: np.ndarray) -> np.ndarray:
        self._run(self._measure, picture[self._sample])
        painted = np.empty(picture.shape, np.uint8)
        for tile in self._tiles:
            stop_if_interrupted()
            pixels = picture[tile.read]
            tile_pass = self._pass_for(size_of(pixels))
            self._run(tile_pass, pixels)
            painted[tile.write] = self._easel.download(tile_pass.painted)[tile.keep]
        return painted

    def _run(self, one_pass: Pass, pixels: np.ndarray) -> None:
        self._easel.backend.write(one_pass.frame, pixels[None])
        one_pass.run()

    def _pass_for(self, size: Size) -> Pass:
        if size not in self._passes:
            easel = self._easel
            frame, painted = easel.picture(size), easel.picture(size)
            self._passes[size] = Pass(easel, self._code, frame, painted, easel.one, self._measure.statistics)
        return self._passes[size]


def _prefixed(prefix: str, buffers: Buffers) -> dict[str, Buffer]:
    return {f"{prefix}.{name}": buffer for name, buffer in buffers.items()}

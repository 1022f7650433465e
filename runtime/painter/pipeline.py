"""A frame's whole way on the device: shrink, paint, steady, enlarge, finish. No step waits for the host."""

from functools import cached_property
from typing import Any

import numpy as np

from runtime.backends.base import Buffer
from runtime.painter.coat import Coat
from runtime.painter.easel import Easel, Step, size_of
from runtime.painter.passes import Buffers, Pass, TiledPass
from runtime.painter.resampling import resampling, shrink_steps
from runtime.painter.steady import Steadier
from runtime.pictures.arrays import Size


class Pipeline:
    """The buffers and bound steps for one size and one style. A steady one remembers its earlier frames."""

    def __init__(self, easel: Easel, coat: Coat, size: Size, painting_size: Size, *, steady: bool) -> None:
        self._easel, self._coat = easel, coat
        self._steps: list[Step] = []
        self._effect = np.eye(3)
        self._frame = small = easel.picture(size)
        for target in shrink_steps(size, painting_size):
            small = self._add("shrink", target, frame=small, **self._tables(small, target))
        painted = self._add_painting(small, steady)
        if painting_size != size:
            detail = easel.floats(3, 3)
            self._steps.append(easel.bind("contrast", {"small": small, "painted": painted}, {"detail": detail}))
            tables = self._tables(small, size)
            painted = self._add(
                "enlarge", size, frame=self._frame, small=small, painted=painted, detail=detail, **tables
            )
        self._painted = painted

    def run(self, pixels: Any) -> Buffer:
        """Queue the painting of a host or GPU array. The result is valid until the next call."""
        self._easel.backend.write(self._frame, pixels)
        for step in self._steps:
            step()
        return self._painted

    def finish(self, effect: np.ndarray | None) -> Buffer:
        """Queue the controls, after `run`. `effect` is the matrix of the `finish` stage, if one is needed."""
        picture = self._painted
        if not self._coat.covers_all:
            cover, picture = self._covering
            cover()
        if effect is not None:
            apply_effect, picture, matrix = self._finishing
            if not np.array_equal(effect, self._effect):
                self._easel.backend.write(matrix, effect)
                self._effect = effect
            apply_effect()
        return picture

    @cached_property
    def _covering(self) -> tuple[Step, Buffer]:
        size = size_of(self._frame)
        mask = self._easel.upload(self._coat.coverage(size)[None])
        return self._bind("composite", size, under=self._frame, over=self._painted, mask=mask)

    @cached_property
    def _finishing(self) -> tuple[Step, Buffer, Buffer]:
        matrix = self._easel.upload(np.eye(3, dtype=np.float32))
        painted = self._painted if self._coat.covers_all else self._covering[1]
        return *self._bind("finish", size_of(painted), frame=self._frame, painted=painted, effect=matrix), matrix

    def _add_painting(self, frame: Buffer, steady: bool) -> Buffer:
        size, carry = size_of(frame), self._easel.floats(1)
        first_step = len(self._steps)
        painted, *others = (self._add_pass(code, frame, carry, steady) for code in self._coat.codes)
        for layer, over in enumerate(others, start=1):
            mask = self._easel.upload(self._coat.opacity(layer, size)[None])
            painted = self._add("composite", size, under=painted, over=over, mask=mask)
        if not steady:
            return painted
        steadier = Steadier(self._easel, frame, painted, carry)
        self._steps.insert(first_step, steadier.follow)
        self._steps.append(steadier.settle)
        return steadier.result

    def _add_pass(self, code: Buffers, frame: Buffer, carry: Buffer, steady: bool) -> Buffer:
        easel, size = self._easel, size_of(frame)
        painted = easel.picture(size)
        if easel.fits(size, easel.frame_limit):
            whole = Pass(easel, code, frame, painted, carry)
            paint, remember = whole.run, whole.remember
        else:
            tiled = TiledPass(easel, code, size, carry)
            remember = tiled.remember

            def paint() -> None:  # Tiles are cut on the host, so this step alone does wait.
                easel.backend.write(painted, tiled.paint(easel.download(frame))[None])

        self._steps += [paint, remember] if steady else [paint]
        return painted

    def _add(self, stage: str, size: Size, **inputs: Buffer) -> Buffer:
        step, result = self._bind(stage, size, **inputs)
        self._steps.append(step)
        return result

    def _bind(self, stage: str, size: Size, **inputs: Buffer) -> tuple[Step, Buffer]:
        result = self._easel.picture(size)
        return self._easel.bind(stage, inputs, {"result": result}), result

    def _tables(self, source: Buffer, target: Size) -> dict[str, Buffer]:
        return {name: self._easel.upload(table) for name, table in resampling(size_of(source), target).tables.items()}

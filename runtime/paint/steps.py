"""What a recipe is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from runtime.backends.base import Arrays, Graph, Shape
from runtime.paint.choices import Choices
from runtime.pictures.arrays import Size


class Spec(NamedTuple):
    shape: Shape
    dtype: Any = np.float32

    @property
    def size(self) -> Size:
        """Of a picture."""
        return self.shape[1], self.shape[2]


def picture_spec(size: Size, channels: int = 3) -> Spec:
    return Spec((1, *size, channels), np.uint8)


def is_picture(value: Spec | np.ndarray) -> bool:
    return value.dtype == np.uint8 and len(value.shape) == 4


@dataclass(frozen=True)
class Tiling:
    """How a step is cut up when its pictures are too large. Tiles start at multiples of `stride`, as `margin` is."""

    kind: str = "local"  # a method of `TiledStep`
    stride: int = 1
    margin: int = 0
    pixelwise: bool = False  # no pixel depends on its neighbours, so small tiles lose nothing


Procedure = Callable[[Arrays, Choices], Arrays]


@dataclass(frozen=True, eq=False)
class Step:
    """A graph, or a procedure on the host, and the values that its inputs and outputs stand for."""

    work: Graph | Procedure
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    tiling: Tiling = Tiling()
    # A value, and an input. While the value is 0 the step's `result` equals that input, so it may be skipped.
    idle_unless: tuple[str, str] | None = None

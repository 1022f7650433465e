"""What the stage graphs share. Pictures cross between them as uint8."""

from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

from runtime.backends.base import Graph
from runtime.graph_builder import GraphBuilder, Tensor
from runtime.pictures.arrays import LUMA

Axes = Mapping[str, tuple[int, int, int]]  # the least, usual and greatest length of each dynamic axis
PICTURE, GREY = (1, "height", "width", 3), (1, "height", "width", 1)
END = 1 << 30  # of a slice
ROUNDING = 0.5  # a cast truncates


def ranged_graph(name: str, model: bytes, inputs: Mapping[str, Sequence[int | str]], axes: Axes) -> Graph:
    def at(shape: Sequence[int | str], end: int) -> tuple[int, ...]:
        return tuple(axes[axis][end] if isinstance(axis, str) else axis for axis in shape)

    dynamic = {key: shape for key, shape in inputs.items() if any(isinstance(axis, str) for axis in shape)}
    return Graph(name, model, {key: (at(shape, 0), at(shape, 1), at(shape, 2)) for key, shape in dynamic.items()})


class StageBuilder(GraphBuilder):
    def __init__(self, name: str, axes: Axes) -> None:
        super().__init__(name)
        self.axes = dict(axes)
        self._shapes: dict[str, Sequence[int | str]] = {}

    def input(self, name: str, dtype: npt.DTypeLike, shape: Sequence[int | str]) -> Tensor:
        self._shapes[name] = shape
        return super().input(name, dtype, shape)

    def picture(self, name: str, shape: Sequence[int | str] = PICTURE) -> Tensor:
        """A uint8 input, as levels from 0 to 255."""
        return self.input(name, np.uint8, shape).cast(np.float32)

    def floats(self, name: str, *shape: int | str) -> Tensor:
        return self.input(name, np.float32, shape)

    def cells(self, channels: int, cell: int) -> tuple[int | str, ...]:
        """The shape of planes that have one value for each `cell` pixels, each way."""
        return 1, channels, *(self.divided_axis(f"{axis}_by_{cell}", axis, cell) for axis in ("height", "width"))

    def divided_axis(self, name: str, whole: str, divisor: int) -> str:
        """Declare an axis that is `whole / divisor` long, rounded up."""
        least, usual, greatest = (-(-length // divisor) for length in self.axes[whole])
        self.axes[name] = (least, usual, greatest)
        return name

    def result(self, levels: Tensor, shape: Sequence[int | str] = PICTURE) -> Graph:
        """Finish with the uint8 output `result`. The levels have had ROUNDING added, wherever that was cheapest."""
        self.output("result", levels.clip(0, 255).cast(np.uint8), np.uint8, shape)
        return self.graph()

    def graph(self) -> Graph:
        return ranged_graph(self.name, self.build(), self._shapes, self.axes)


def brightness_of(picture: Tensor) -> Tensor:
    """[1, 1, H, W]."""
    return mixed_planes(LUMA[None], picture.reshape(-1, 3)).reshape(1, 1, picture.length(1), picture.length(2))


def mixed_planes(matrix: Tensor | np.ndarray, pixels: Tensor, added: Tensor | np.ndarray | None = None) -> Tensor:
    """[K, C] times pixels [N, C], as planes [K, N]. A product that gives short rows is several times slower."""
    return pixels.builder.op("Gemm", matrix, pixels, *([] if added is None else [added]), transB=1)


def as_grey(plane: Tensor, like: Tensor, factor: float = 1.0) -> Tensor:
    """One value a pixel as three, shaped `like` a picture. A product is far faster than broadcasting."""
    return (plane.reshape(-1, 1) @ np.full((1, 3), factor)).shaped_like(like)


def halve(planes: Tensor) -> Tensor:
    """Average 2x2 pixels of [1, C, H, W]. Odd lengths round up."""
    padded = planes.op("Pad", [0] * 6 + [1, 1], mode="edge")  # cuDNN's pooling cannot pad one side alone
    return padded.op("AveragePool", kernel_shape=(2, 2), strides=(2, 2))


def blur(planes: Tensor, side: int) -> Tensor:
    return planes.op("AveragePool", kernel_shape=(side, side), pads=(side // 2,) * 4)


def neighbours(planes: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Each value's, before it and after it. At an edge, it stands in for the one that is missing."""
    padded = planes.op("Pad", [int(side % 4 == axis) for side in range(8)], mode="edge")
    return padded.slice(axis, 0, -2), padded.slice(axis, 2, padded.length(axis))


def stretch(planes: Tensor, like: Tensor, mode: str = "linear") -> Tensor:
    """Resize to the height and width of `like`."""
    sizes = planes.builder.shape(1, planes.length(1), like.length(2), like.length(3))
    return planes.op("Resize", None, None, sizes, mode=mode)


def grow(planes: Tensor, factor: int, like: Tensor) -> Tensor:
    """Undo halvings. Unlike `stretch`, it puts each value where it was whatever the size, so tiles agree."""
    grown = planes.op("Resize", None, [1.0, 1.0, float(factor), float(factor)], mode="linear")
    return grown.op("Slice", [0, 0], planes.builder.shape(like.length(2), like.length(3)), [2, 3])


def trust(error: Tensor, bounds: tuple[float, float]) -> Tensor:
    """1 up to the first bound, falling to 0 at the second."""
    low, high = bounds
    return ((high - error) / (high - low)).clip(0, 1)

"""To the painting size, and back with the picture's own fine detail."""

import numpy as np

from runtime.backends.base import Graph
from runtime.graph_builder import Tensor
from runtime.paint.resampling import BLOCK, MAX_SHRINK, block_span
from runtime.paint.stages.builder import PICTURE, ROUNDING, Axes, StageBuilder, brightness_of, mixed_planes
from runtime.pictures.arrays import LUMA

_SMALL = (1, "small_height", "small_width", 3)
_SAMPLE_STEP = 4  # contrast is compared between pixels this far apart
_WIDE = 4  # pixels; it divides a block
_EDGE_HEIGHT = 0.8  # of the range around it
_DETAIL_GAINS = (0.6, 1.0)  # even a painting that ignores the picture's edges gets some, and grain never grows


def shrink(axes: Axes) -> Graph:
    graph = StageBuilder("shrink", _with_small(axes))
    lines = graph.picture("frame").reshape(0, 0, -1).op("Squeeze", [0])
    lines = _Tables(graph, "rows", "small_height", MAX_SHRINK).resample(lines)
    columns = lines.transpose(1, 0).reshape(-1, lines.length(0) * 3)
    lines = _Tables(graph, "columns", "small_width", MAX_SHRINK).resample_across(columns, lines.length(0))
    return graph.result(_as_picture(lines + ROUNDING), _SMALL)


def match_detail(axes: Axes) -> Graph:
    """The matrix `detail`: how a small step in the picture's brightness shows in the painting's three colours."""
    graph = StageBuilder("match_detail", axes)

    def steps(name: str) -> Tensor:
        picture = graph.picture(name)
        rows = picture.slice(1, 0, picture.length(1), 2 * _SAMPLE_STEP)
        sample = rows.slice(2, 0, rows.length(2), _SAMPLE_STEP).reshape(-1, 3)
        # Against itself moved on by one, which also works for a single pixel.
        return sample - sample.slice(0, -1, sample.length(0)).op("Concat", sample, axis=0).slice(0, 0, -1)

    brightness = steps("small") @ LUMA[:, None]
    slopes = (brightness * steps("painted")).mean(0) / ((brightness * brightness).mean(0) + 1.0)
    graph.output("detail", slopes.clip(*_DETAIL_GAINS) * LUMA[:, None], np.float32, (3, 3))
    return graph.graph()


def find_edges(axes: Axes) -> Graph:
    """Brightness above the middle of the range around each pixel, and half of that range. Both plus 128."""
    graph = StageBuilder("find_edges", axes)
    painted = graph.picture("painted")
    brightness = brightness_of(painted)
    both = brightness * np.array([1.0, -1.0]).reshape(1, 2, 1, 1)
    extremes = both.op("MaxPool", kernel_shape=(3, 3), pads=(1, 1, 1, 1))
    planes = brightness.op("Concat", extremes, axis=1).reshape(3, -1)
    edges = (graph.constant([[1.0, -0.5, 0.5], [0.0, 0.5, 0.5]]) @ planes + (128 + ROUNDING)).transpose(1, 0)
    return graph.result(edges.reshape(1, painted.length(1), painted.length(2), 2), (*PICTURE[:3], 2))


def enlarge(axes: Axes) -> Graph:
    """`painted` at the size of `frame`, plus whatever the frame has that its `small` copy lacks, through `detail`."""
    return _enlarge(StageBuilder("enlarge", _with_small(axes)), crisply=False)


def enlarge_crisply(axes: Axes) -> Graph:
    """`enlarge`, with every edge as narrow as it was before: steepened, but only up to the tones on either side."""
    return _enlarge(StageBuilder("enlarge_crisply", _with_small(axes)), crisply=True)


def _enlarge(graph: StageBuilder, *, crisply: bool) -> Graph:
    detail, frame = graph.floats("detail", 3, 3), graph.input("frame", np.uint8, PICTURE)
    small, painted = (graph.picture(name, _SMALL) for name in ("small", "painted"))
    rows, columns = _Tables(graph, "rows", "height", 1), _Tables(graph, "columns", "width", 1)

    def enlarged(planes: Tensor, channels: int) -> Tensor:
        """Whole blocks of rows, several pixels to a line: products with wider matrices are faster."""
        upright = planes.reshape(-1, small.length(2)).transpose(1, 0)
        return rows.in_blocks(columns.resample_across(upright, small.length(1))).reshape(-1, _WIDE * channels)

    # up(painted) + detail(frame - up(small)), arranged so that only one picture is enlarged.
    coarse = mixed_planes(np.eye(3), painted.reshape(-1, 3), np.full((3, 1), ROUNDING))
    coarse = mixed_planes(detail.transpose(1, 0) * -1.0, small.reshape(-1, 3), coarse)
    lines = frame.op("Gather", rows.padded_numbers(), axis=1).cast(np.float32).reshape(-1, _WIDE * 3)
    result = lines @ _repeated(detail, 3)
    if crisply:
        edges = graph.picture("edges", (*_SMALL[:3], 2)).reshape(-1, 2) - 128.0
        coarse = mixed_planes(np.array([[-1.0, 0.0]] * 3), edges, coarse)
        # Clipping x to within a is (|x + a| - |x - a|) / 2, which leaves just one step that is not a product.
        sides = graph.floats("steepness", 1) * np.array([[1.0, 0.0]] * 2) + np.array([[0, 1], [0, -1]]) * _EDGE_HEIGHT
        steep = abs(enlarged(mixed_planes(sides, edges), 2))
        result = result + steep @ np.kron(np.eye(_WIDE), [[0.5] * 3, [-0.5] * 3])
    result = (result + enlarged(coarse, 3)).reshape(-1, frame.length(2) * 3)
    return graph.result(rows.kept(result).shaped_like(frame))


def _repeated(matrix: Tensor, side: int) -> Tensor:
    """Along the diagonal, once for each pixel of a line."""
    return (matrix.reshape(1, side, 1, side) * np.eye(_WIDE)[:, None, :, None]).reshape(_WIDE * side, -1)


def _with_small(axes: Axes) -> Axes:
    halved = {f"small_{axis}": (least, -(-usual // 2), greatest) for axis, (least, usual, greatest) in axes.items()}
    return {**axes, **halved}


class _Tables:
    """The inputs from `resampling` for one axis."""

    def __init__(self, graph: StageBuilder, name: str, target_axis: str, max_ratio: int) -> None:
        blocks, span = graph.divided_axis(f"{name}_blocks", target_axis, BLOCK), f"{name}_span"
        graph.axes[span] = (1, block_span(min(2, max_ratio)), block_span(max_ratio))
        self._taps = graph.input(f"{name}.taps", np.int32, (blocks, span))
        self._weights = graph.floats(f"{name}.weights", blocks, BLOCK, span)
        self._kept = graph.input(f"{name}.kept", np.int32, (target_axis,))

    def resample(self, lines: Tensor) -> Tensor:
        """[source, N] to [target, N]."""
        return self.kept(self.in_blocks(lines))

    def in_blocks(self, lines: Tensor) -> Tensor:
        return (self._weights @ lines.op("Gather", self._taps)).op("Flatten", axis=2)

    def kept(self, lines: Tensor) -> Tensor:
        return lines.op("Gather", self._kept)

    def padded_numbers(self) -> Tensor:
        """Of the target's lines, with the last repeated to fill its block."""
        numbers = (self._weights.numbers(0).reshape(-1, 1) * float(BLOCK) + np.arange(BLOCK, dtype=float)).reshape(-1)
        return numbers.op("Min", self._kept.length(0).cast(np.float32) - 1.0).cast(np.int32)

    def resample_across(self, columns: Tensor, height: Tensor) -> Tensor:
        """[source, channels * H] to [H, target * channels]."""
        return self.resample(columns).reshape(-1, height).transpose(1, 0)


def _as_picture(lines: Tensor) -> Tensor:
    return lines.reshape(1, lines.length(0), -1, 3)

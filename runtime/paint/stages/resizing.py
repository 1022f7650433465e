"""To the painting size, and back with the picture's own fine detail."""

import numpy as np

from runtime.backends.base import Graph
from runtime.graph_builder import Tensor
from runtime.paint.resampling import BLOCK, MAX_SHRINK, block_span
from runtime.paint.stages.builder import ROUNDING, Axes, StageBuilder, mix_colors
from runtime.pictures.arrays import LUMA

_SMALL = (1, "small_height", "small_width", 3)
_SAMPLE_STEP = 4  # contrast is compared between pixels this far apart
_DETAIL_GAINS = (0.6, 1.0)  # even a painting that ignores the picture's edges gets some, and grain never grows


def shrink(axes: Axes) -> Graph:
    graph = StageBuilder("shrink", _with_small(axes))
    lines = graph.picture("frame").reshape(0, 0, -1).op("Squeeze", [0])
    lines = _resample_rows(graph, lines, "rows", "small_height", MAX_SHRINK)
    lines = _resample_columns(graph, lines, "small_width", MAX_SHRINK)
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


def enlarge(axes: Axes) -> Graph:
    """`painted` at the size of `frame`, plus whatever the frame has that its `small` copy lacks, through `detail`."""
    graph = StageBuilder("enlarge", _with_small(axes))
    detail = graph.input("detail", np.float32, (3, 3))
    # up(painted) + detail(frame - up(small)), arranged so that only one picture is enlarged.
    coarse = graph.picture("painted", _SMALL) - mix_colors(graph.picture("small", _SMALL), detail) + ROUNDING
    lines = _resample_columns(graph, coarse.reshape(0, 0, -1).op("Squeeze", [0]), "width", 1)
    lines = _resample_rows(graph, lines, "rows", "height", 1)
    return graph.result(_as_picture(lines) + mix_colors(graph.picture("frame"), detail))


def _with_small(axes: Axes) -> Axes:
    halved = {f"small_{axis}": (least, -(-usual // 2), greatest) for axis, (least, usual, greatest) in axes.items()}
    return {**axes, **halved}


def _resample_rows(graph: StageBuilder, lines: Tensor, tables: str, target_axis: str, max_ratio: int) -> Tensor:
    """[source, N] to [target, N], by tables from `resampling`."""
    blocks, span = graph.divided_axis(f"{tables}_blocks", target_axis, BLOCK), f"{tables}_span"
    graph.axes[span] = (1, block_span(min(2, max_ratio)), block_span(max_ratio))
    taps = graph.input(f"{tables}.taps", np.int32, (blocks, span))
    weights = graph.input(f"{tables}.weights", np.float32, (blocks, BLOCK, span))
    padded = (weights @ lines.op("Gather", taps)).op("Flatten", axis=2)
    return padded.op("Gather", graph.input(f"{tables}.kept", np.int32, (target_axis,)))


def _resample_columns(graph: StageBuilder, lines: Tensor, target_axis: str, max_ratio: int) -> Tensor:
    """[H, source * 3] to [H, target * 3]."""
    height = lines.length(0)
    columns = lines.transpose(1, 0).reshape(-1, height * 3)
    return _resample_rows(graph, columns, "columns", target_axis, max_ratio).reshape(-1, height).transpose(1, 0)


def _as_picture(lines: Tensor) -> Tensor:
    return lines.reshape(1, lines.length(0), -1, 3)

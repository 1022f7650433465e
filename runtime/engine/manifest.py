"""What an engine says of itself, and which numbers it may hold: they size buffers before any graph runs."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from runtime.engine.archive import Versioned
from runtime.engine.signature import Signature

FORMAT_VERSION = 2  # 2 added the ground
Precision = Literal["fp32", "fp16"]
WidthHeight = tuple[int, int]  # as users write a size; everywhere else a `Size` has the height first


class PlanRecord(msgspec.Struct, frozen=True, kw_only=True):
    """What one TensorRT plan was built from, and for."""

    member: str
    graph: str
    graph_digest: str
    precision: Precision
    library: str
    library_version: str
    target: str
    shapes: dict[str, tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]]
    needs_plugin: bool = False


class Manifest(Versioned, frozen=True, kw_only=True):
    format: str = "impasto-engine"
    format_version: int = FORMAT_VERSION
    model: str
    encoder: str
    architecture: dict[str, Any]  # the model's config: with the graphs' weights it restores the checkpoint
    weights_id: str  # a style code is valid only for the weights that made it
    signature: Signature
    precision: Precision | None = None  # None: fp16 on a GPU, fp32 on the CPU
    plans: tuple[PlanRecord, ...] = ()
    max_size: WidthHeight | None = None  # width and height of the largest frame that a plan paints in one pass


# Each is far above what any model needs.
_RANGES = {
    "draws": (0, 1 << 20),
    "stride": (1, 1024),
    "reach": (0, 4096),
    "one_pass_pixels": (1, 1 << 40),
    "style_side": (1, 2048),
    "min_style_side": (1, 2048),
}
_MAX_CODE_VALUES = 1 << 31
_MAX_STATE_VALUES = 1 << 26


def impossible_values(manifest: Manifest) -> list[str]:
    return [name for name, is_sound in _findings(manifest) if not is_sound]


def _findings(manifest: Manifest) -> Iterator[tuple[str, bool]]:
    signature = manifest.signature
    yield "max_size", manifest.max_size is None or min(manifest.max_size) >= 1
    for name, (least, greatest) in _RANGES.items():
        yield name, least <= getattr(signature, name) <= greatest
    for name, (least, _, greatest) in signature.axes.items():
        yield f"axis {name!r}", 1 <= least <= greatest
    longest = {name: greatest for name, (_, _, greatest) in signature.axes.items()}
    for name, code in signature.code.items():
        lengths = [longest.get(axis, 0) if isinstance(axis, str) else axis for axis in code.shape]
        yield f"shape for the code {name!r}", _is_shape(lengths, _MAX_CODE_VALUES, uses_axis_1=code.palette)
    for name, state in signature.state.items():
        yield (
            f"shape for the state {name!r}",
            _is_shape([*state.shape], _MAX_STATE_VALUES, uses_axis_1=state.tiles_only),
        )


def _is_shape(lengths: list[int], max_values: int, *, uses_axis_1: bool) -> bool:
    return len(lengths) >= (2 if uses_axis_1 else 1) and min(lengths) >= 1 and math.prod(lengths) <= max_values

"""What one call has chosen. It reaches the graphs as data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runtime.errors import Cancel
from runtime.paint.sizes import Stroke
from runtime.styles.encoder import Layer
from runtime.styles.masks import Masks

Progress = Callable[[int, int], object]  # done, total


@dataclass(frozen=True)
class Choices:
    layers: Sequence[Layer]
    masks: Masks
    strength: float = 1.0
    stroke: Stroke = 1.0
    keep_color: bool = False
    alpha: float | None = None
    texture: float | None = None
    progress: Progress | None = None
    cancel: Cancel | None = None

"""What one call has chosen. It reaches the graphs as data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from runtime.errors import Cancel, Progress, SettingError
from runtime.paint.sizes import Stroke
from runtime.styles.encoder import Layer
from runtime.styles.masks import Masks

Preview = Callable[[Any], object]  # gets a BGR array


@dataclass(frozen=True)
class Choices:
    layers: Sequence[Layer]
    masks: Masks
    strength: float = 1.0
    stroke: Stroke = 1.0
    keep_color: bool = False
    alpha: float | None = None
    texture: float | None = None
    boldness: float | None = None
    progress: Progress | None = None
    preview: Preview | None = None
    cancel: Cancel | None = None


def checked_share(name: str, value: Any) -> float:
    if not (_is_number(value) and 0 <= value <= 1):
        raise SettingError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def checked_stroke(value: Any) -> Stroke:
    if isinstance(value, str) and value == "native":
        return "native"
    if not (_is_number(value) and 0 < value < math.inf):
        raise SettingError(f'stroke must be a number above 0 (1 is usual) or "native", not {value!r}.')
    return float(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)

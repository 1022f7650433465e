"""The settings of a Stylizer, a stream or one call, and checking the values that users give them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from numbers import Integral
from typing import Any, TypedDict

import numpy as np

from runtime.errors import SettingError
from runtime.paint.choices import checked_share, checked_stroke
from runtime.paint.sizes import Stroke
from runtime.styles.description import PictureLike, Resolved, StyleLike
from runtime.styles.masks import read_mask


class Overrides(TypedDict, total=False):
    """What a stream or a call may set for itself. None leaves the first four as they are."""

    style: "StyleLike | None"
    strength: float | None
    stroke: Stroke | None
    keep_color: bool | None
    alpha: float | None
    texture: float | None
    mask: PictureLike | None


@dataclass(frozen=True, eq=False)
class Settings:
    style: Resolved | None = None
    strength: float = 1.0
    stroke: Stroke = 1.0
    keep_color: bool = False
    alpha: float | None = None
    texture: float | None = None
    mask: np.ndarray | None = None


class UnknownSettingError(SettingError, AttributeError):
    def __init__(self, name: str, known: Iterable[str] = ()) -> None:
        close = get_close_matches(name, known := list(known), 1)
        cure = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
        super().__init__(f"There is no setting {name}. {cure}" if known else name)


def checked_switch(name: str, value: Any) -> bool:
    if not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise SettingError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def checked_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and int(value) > 0):
        raise SettingError(f"{name} must be a whole number from 1 up, not {value!r}.")
    return int(value)


# For every setting but the style.
CHECKS: dict[str, Callable[[Any], Any]] = {
    "strength": partial(checked_share, "strength"),
    "stroke": checked_stroke,
    "keep_color": partial(checked_switch, "keep_color"),
    "alpha": partial(checked_share, "alpha"),
    "texture": partial(checked_share, "texture"),
    "mask": read_mask,
}
OPTIONAL = ("alpha", "texture", "mask")  # None is a value of theirs: the style's own, or no mask

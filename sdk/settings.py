"""The settings of a Stylizer, a stream or one call, and checking the values that users give them."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from runtime.errors import SettingError
from runtime.files import StrPath
from runtime.paint.choices import checked_share, checked_stroke
from runtime.paint.sizes import Stroke
from runtime.styles.description import PictureLike, Resolved, StyleLike, array_digest
from runtime.styles.reading import files_of
from runtime.styles.storage import style_digest
from sdk.masks.kinds import AnyMask, MovingMask, masks_of, read_any_mask
from sdk.masks.segmenter import MaskModel, read_mask_model
from sdk.media.sequences import files_named


class Overrides(TypedDict, total=False):
    """What a stream or a call may set for itself. None leaves the first four as they are."""

    style: "StyleLike | None"
    strength: float | None
    stroke: Stroke | None
    keep_color: bool | None
    alpha: float | None
    texture: float | None
    boldness: float | None
    mask: PictureLike | None
    mask_model: StrPath | None


@dataclass(frozen=True, eq=False)
class Settings:
    style: Resolved | None = None
    strength: float = 1.0
    stroke: Stroke = 1.0
    keep_color: bool = False
    alpha: float | None = None
    texture: float | None = None
    boldness: float | None = None
    mask: AnyMask | None = None
    mask_model: MaskModel | None = None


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


def digests(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Checked settings as plain values, which are the same in any process."""

    def digest(name: str, value: Any) -> Any:
        if name == "style" and value is not None:
            return style_digest(value)
        return array_digest(value) if isinstance(value, np.ndarray) else getattr(value, "digest", value)

    return {name: digest(name, value) for name, value in sorted(settings.items())}


def files_behind(given: Any, checked: Any) -> list[Path]:
    """The files that a setting was read from."""
    moving = [mask for mask in [*masks_of(checked, None), checked] if isinstance(mask, MovingMask)]
    named = [] if isinstance(checked, str) else files_of(given)  # not "person" or "native"
    return [
        *filter(os.path.isfile, named),
        *(path for mask in moving for path in files_named(mask.source) if path not in named),
    ]


# For every setting but the style.
CHECKS: dict[str, Callable[[Any], Any]] = {
    "strength": partial(checked_share, "strength"),
    "stroke": checked_stroke,
    "keep_color": partial(checked_switch, "keep_color"),
    "alpha": partial(checked_share, "alpha"),
    "texture": partial(checked_share, "texture"),
    "boldness": partial(checked_share, "boldness"),
    "mask": read_any_mask,
    "mask_model": read_mask_model,
}
OPTIONAL = ("alpha", "texture", "boldness", "mask", "mask_model")  # None is the default, or no mask

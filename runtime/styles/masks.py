"""Masks: reading them, and working out how much of each layer shows where."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from runtime.errors import InputError, StyleError
from runtime.pictures.arrays import Size, to_grey
from runtime.pictures.given import as_picture
from runtime.pictures.reading import NotAPictureError

PEOPLE_MASKS = ("person", "background")  # names that the SDK turns into an array for each frame
_PROPORTION_TOLERANCE = 0.02
_BAND_ROWS = 512  # so that a huge picture's masks are never floats all at once


def read_mask(mask: Any) -> np.ndarray:
    """[H, W] uint8. Transparent parts count as black."""
    if isinstance(mask, np.ndarray) and mask.dtype != np.uint8:
        if mask.dtype.kind not in "biuf" or not ((mask >= 0) & (mask <= 1)).all():
            raise StyleError("A mask holds uint8 from 0 to 255, booleans, or numbers from 0 to 1. Scale it.")
        mask = mask * np.uint8(255) if mask.dtype == bool else (mask * np.float32(255)).round().astype(np.uint8)
    if isinstance(mask, np.ndarray) and mask.ndim == 2 and mask.size:
        return np.array(mask, order="C")
    try:
        picture = as_picture(mask)
    except NotAPictureError as error:
        raise StyleError("The mask is not a still picture. If it is a video, pass one of its frames.") from error
    except InputError as error:
        raise StyleError(f"Cannot use the mask. {error}") from error
    grey = to_grey(picture.bgr)
    if picture.alpha is None or picture.alpha.all():
        return grey
    # A shape of one colour on a transparent ground means the shape, whichever the colour.
    visible = grey[picture.alpha > 0]
    return picture.alpha.copy() if (visible == visible[:1]).all() else np.minimum(grey, picture.alpha)


class Masks:
    """Where regions add up to more than 1 they share the pixel. Where to less, the background has the rest.

    `regions` has a mask for each layer, and None for a background. `limit` holds for all layers together.
    """

    def __init__(self, regions: Sequence[np.ndarray | None], limit: np.ndarray | None = None) -> None:
        self.given = [*regions, limit]
        if not all(mask is None or isinstance(mask, np.ndarray) for mask in self.given):
            raise StyleError("This mask changes with each frame. Use one frame of it here, or else sdk.stylize_file.")
        self._has_background = regions[0] is None
        self.leave_gaps = limit is not None or not self._has_background
        self._regions = [mask for mask in regions if mask is not None]
        self._limit = limit
        self._made: dict[tuple[int | None, Size], np.ndarray] = {}

    def check_proportions(self, size: Size) -> None:
        height, width = size
        for rows, columns in (mask.shape for mask in self.given if mask is not None):
            # The allowance is for a mask, or a picture, whose sides were rounded when it was scaled.
            allowance = _PROPORTION_TOLERANCE * columns * height + max(height, width, rows, columns)
            if abs(columns * height - rows * width) > allowance:
                raise StyleError(
                    f"The mask is {columns}x{rows}, but the picture is {width}x{height}, and their "
                    "proportions differ. Crop the mask to the picture's shape."
                )

    def opacity(self, layer: int, size: Size) -> np.ndarray:
        """The mask by which a layer goes over those before it."""

        def share(*weights: np.ndarray) -> np.ndarray:
            if self._has_background:
                weights = (np.maximum(255 - sum(weights), 0), *weights)
            return 255 * weights[layer] / np.maximum(sum(weights[: layer + 1]), 1e-3)

        return self._combined(layer, size, self._regions, share)

    def coverage(self, size: Size) -> np.ndarray:
        """The mask by which all layers together go over the unpainted picture."""
        masks = [] if self._has_background else self._regions
        if self._limit is None:
            return self._combined(None, size, masks, lambda *weights: np.minimum(sum(weights), 255))
        limited = [self._limit, *masks]
        return self._combined(None, size, limited, lambda limit, *weights: np.minimum(sum(weights), 255) * limit / 255)

    def _combined(self, layer: int | None, size: Size, masks: list[np.ndarray], rule: Callable[..., Any]) -> np.ndarray:
        if (layer, size) not in self._made:
            if len(self._made) > 4 * len(self.given):
                self._made.clear()
            masks = [_stretched(mask, size) for mask in masks]
            if len(masks) > 1 or not (layer is None or self._has_background):
                bands = (
                    [m[top : top + _BAND_ROWS].astype("f4") for m in masks] for top in range(0, size[0], _BAND_ROWS)
                )
                masks = [np.vstack([rule(*band).round().astype(np.uint8) for band in bands])]
            self._made[layer, size] = masks[0][None, :, :, None]
        return self._made[layer, size]


def _stretched(mask: np.ndarray, size: Size) -> np.ndarray:
    if mask.shape == size:
        return mask
    return np.asarray(Image.fromarray(mask).resize(size[::-1], Image.Resampling.BILINEAR))

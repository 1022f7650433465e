"""The kinds of picture that `run` takes, and giving the same kind back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from runtime.backends.cuda.arrays import describe, is_device_array
from runtime.errors import InputError
from runtime.pictures.arrays import Size, check_pixels, picture_from_array, to_grey
from runtime.pictures.given import as_picture, is_encoded
from runtime.pictures.pixels import Picture, to_pil


@dataclass(frozen=True)
class GivenFrame:
    bgr: Any  # [H, W, 3] uint8, on the host or the GPU
    size: Size
    restore: Callable[[Any], Any] = lambda painted: painted  # from painted BGR pixels to the caller's kind


def open_frame(given: Any, *, unchanged: bool = False) -> GivenFrame:
    """`unchanged` says that nothing will be painted, so that a PIL image can keep even its mode and profile."""
    if isinstance(given, np.ndarray):
        return _array_frame(given)
    if isinstance(given, Image.Image) or is_encoded(given):
        picture = as_picture(given)
        if unchanged and isinstance(given, Image.Image):
            copy = given.copy()
            return GivenFrame(picture.bgr, picture.bgr.shape[:2], lambda _: copy)
        return GivenFrame(picture.bgr, picture.bgr.shape[:2], lambda painted: to_pil(Picture(painted, picture.alpha)))
    if is_device_array(given):
        shape, dtype = describe(given)
        check_pixels(shape, dtype)
        if shape[2:] != (3,):
            raise InputError(f"The GPU array has shape {shape}, but on a GPU a frame is HxWx3 (BGR). Convert it.")
        return GivenFrame(given, (shape[0], shape[1]))
    if given is None:
        raise InputError("The frame is None, which is what OpenCV gives when it cannot read. Check the source.")
    raise InputError(
        f"A frame is a NumPy array, a PIL image, bytes, a file object or a GPU array, not {type(given).__name__}. "
        "To paint a file, use sdk.stylize_file."
    )


def _array_frame(array: np.ndarray) -> GivenFrame:
    picture, shape = picture_from_array(array), array.shape
    size = (shape[0], shape[1])
    if shape[2:] == (3,):
        return GivenFrame(picture.bgr, size)
    if picture.alpha is None:
        return GivenFrame(picture.bgr, size, lambda painted: to_grey(painted).reshape(shape))
    # Every pixel is painted, since screen grabbers leave the fourth channel at 0. It is copied now, because the
    # caller may reuse the array before a stream returns its result.
    alpha = picture.alpha.copy()
    return GivenFrame(picture.bgr, size, lambda painted: np.dstack([painted, alpha]))

"""A picture in whichever form a caller holds it."""

import os
from typing import Any

import numpy as np
from PIL import Image

from runtime.errors import InputError
from runtime.pictures.arrays import picture_from_array
from runtime.pictures.pixels import Picture
from runtime.pictures.reading import picture_from_pil, read_picture


def is_encoded(given: object) -> bool:
    """Whether it is the contents of a file, or a file object."""
    return isinstance(given, bytes | bytearray | memoryview) or hasattr(given, "read")


def as_picture(given: Any) -> Picture:
    if isinstance(given, np.ndarray):
        return picture_from_array(given)
    if isinstance(given, Image.Image):
        return picture_from_pil(given)
    if isinstance(given, str | os.PathLike) or is_encoded(given):
        return read_picture(given)
    raise InputError(f"It is {type(given).__name__}. Pass a path, bytes, a file object, a NumPy array or a PIL image.")

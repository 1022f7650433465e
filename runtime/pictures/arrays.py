"""Pictures as NumPy arrays: which ones are accepted, and resizing them on the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from PIL import Image

from runtime.errors import InputError, TooLargeError
from runtime.pictures.pixels import Picture

MAX_PIXELS = 300_000_000
Size = tuple[int, int]  # height, width
LUMA = np.array([0.114, 0.587, 0.299], np.float32)  # of blue, green and red
_most_pixels = ContextVar("most_pixels", default=MAX_PIXELS)


@contextmanager
def pixel_limit(pixels: int) -> Iterator[None]:
    """A lower limit for the pictures that this thread and its jobs read. A file is refused by its header."""
    token = _most_pixels.set(pixels)
    try:
        yield
    finally:
        _most_pixels.reset(token)


def too_large(name: object, size: str = "") -> TooLargeError:
    limit = f"the limit is {_most_pixels.get() / 10**6:g} megapixels"
    return TooLargeError(f"{name} is too large: {f'{size}, and ' if size else ''}{limit}. Scale it down.")


def check_size(name: str, width: int, height: int) -> None:
    if not width * height:
        raise InputError(f"{name} has no pixels ({width}x{height}).")
    if width * height > _most_pixels.get():
        raise too_large(name, f"{width}x{height}")


def check_pixels(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))):
        raise InputError(
            f"The array has shape {shape}, but a picture is HxW (grey), HxWx3 (BGR) or HxWx4 (BGRA). "
            "Put the channels last and pass one picture at a time."
        )
    if dtype != np.uint8:
        raise InputError(f"The array holds {dtype}, but a picture holds uint8. Scale it to 0..255 and convert it.")
    check_size("The array", shape[1], shape[0])


def picture_from_array(array: np.ndarray) -> Picture:
    """Views of a grey, BGR or BGRA array's colours and transparency."""
    check_pixels(array.shape, array.dtype)
    channels = np.atleast_3d(np.asarray(array))
    if channels.shape[2] == 1:
        return Picture(np.broadcast_to(channels, (*array.shape[:2], 3)))
    return Picture(channels[..., :3], channels[..., 3] if channels.shape[2] == 4 else None)


def to_grey(bgr: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(bgr).convert("L", (*LUMA.tolist(), 0.0)))


def resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[:2] == size:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.LANCZOS, reducing_gap=3.0))


def scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))

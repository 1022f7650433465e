"""From a description to its pictures and masks, so that nothing later depends on a file or on a caller's array."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from runtime.errors import InputError, StyleError
from runtime.files import StrPath
from runtime.pictures.arrays import picture_from_array, resized, scaled, to_grey
from runtime.pictures.pixels import Picture, on_white
from runtime.pictures.reading import picture_from_pil, read_picture
from runtime.shipped import preset_names, preset_path
from runtime.styles.description import Blend, Palette, Regions, Resolved, Source, Style, StyleLike
from runtime.styles.storage import load_style

_KEPT_PIXELS = 1 << 21  # more than any model reads of a style


def resolve(style: StyleLike) -> Resolved:
    match style:
        case Source():
            return style
        case Style():
            return _seeded(resolve(style.source), int(style.seed))
        case Blend():
            return Blend((_uniform(part), weight) for part, weight in style.parts)
        case Palette():
            return Palette((_uniform(part), entries) for part, entries in style.parts)
        case Regions():
            background = None if style.background is None else _uniform(style.background)
            return Regions(((_uniform(part), _read_mask(mask)) for part, mask in style.parts), background)
        case str() | os.PathLike():
            if _is_preset(style):
                return load_style(preset_path(str(style)))
            if not os.path.exists(style):  # noqa: PTH110 - Path.exists raises on names that are too long
                raise StyleError(
                    f"There is no style {style}. Check the path, or name a preset: {', '.join(preset_names())}."
                )
            if Path(style).is_file() and (Path(style).suffix == ".style" or zipfile.is_zipfile(style)):
                return load_style(style)
    with _blaming("style"):
        pixels = on_white(_read(style)).bgr
    height, width = pixels.shape[:2]
    kept_size = scaled((height, width), min(1.0, (_KEPT_PIXELS / (height * width)) ** 0.5))
    return Source(np.array(resized(pixels, kept_size), order="C"))


def files_of(style: Any) -> list[Path]:
    """The files that `resolve` reads for a style."""
    match style:
        case Style():
            return files_of(style.source)
        case Blend() | Palette() | Regions():
            named = [item for part in style.parts for item in part] + [getattr(style, "background", None)]
            return [path for item in named for path in files_of(item)]
        case str() | os.PathLike():
            return [preset_path(str(style)) if _is_preset(style) else Path(style).absolute()]
    return []


def _is_preset(style: StrPath) -> bool:
    return style in preset_names() and not Path(style).is_file()


def _uniform(style: StyleLike) -> Resolved:
    resolved = resolve(style)
    if isinstance(resolved, Regions):
        raise StyleError("Regions cannot be part of another style. Put the blends and palettes inside the Regions.")
    return resolved


def _seeded(style: Resolved, seed: int) -> Resolved:
    if not seed:
        return style
    if not isinstance(style, Source):
        raise StyleError("A seed applies to one picture. Give it to the styles that this one is made of.")
    return style if seed == style.seed else Source(style.picture, seed)


def _read_mask(mask: Any) -> np.ndarray:
    """[H, W] uint8. Transparent parts count as black."""
    if isinstance(mask, np.ndarray) and mask.dtype != np.uint8:
        if mask.dtype.kind not in "biuf" or not ((mask >= 0) & (mask <= 1)).all():
            raise StyleError("A mask holds uint8 from 0 to 255, booleans, or numbers from 0 to 1. Scale it.")
        mask = mask * np.uint8(255) if mask.dtype == bool else (mask * np.float32(255)).round().astype(np.uint8)
    if isinstance(mask, np.ndarray) and mask.ndim == 2 and mask.size:
        return np.array(mask, order="C")
    with _blaming("mask"):
        picture = _read(mask)
    grey = to_grey(picture.bgr)
    if picture.alpha is None or picture.alpha.all():
        return grey
    # A shape of one colour on a transparent ground means the shape, whichever the colour.
    visible = grey[picture.alpha > 0]
    return picture.alpha.copy() if (visible == visible[:1]).all() else np.minimum(grey, picture.alpha)


def _read(picture: Any) -> Picture:
    if isinstance(picture, np.ndarray):
        return picture_from_array(picture)
    if isinstance(picture, Image.Image):
        return picture_from_pil(picture)
    if isinstance(picture, str | os.PathLike):
        return read_picture(picture)
    raise InputError(f"It is {type(picture).__name__}. Pass a path, a NumPy array or a PIL image.")


@contextmanager
def _blaming(role: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise StyleError(f"Cannot use the {role}. {error}") from error

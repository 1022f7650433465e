"""From a description to its pictures and masks, so that nothing later depends on a file or on a caller's array."""

import hashlib
import io
import os
import zipfile
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from runtime.errors import InputError, StyleError
from runtime.files import StrPath
from runtime.pictures.arrays import resized, scaled
from runtime.pictures.given import as_picture
from runtime.pictures.pixels import on_white
from runtime.recent import RecentCache
from runtime.styles.description import Blend, Palette, Regions, Resolved, Source, Style, StyleLike, array_digest
from runtime.styles.masks import read_mask
from runtime.styles.storage import load_style, preset_names, preset_path

_KEPT_PIXELS = 1 << 21  # more than any model reads of a style
_KEPT_STYLES = 32


class StyleReader:
    """Gives the same `Source`, and so the same codes, for a picture that it has read lately."""

    def __init__(self, read_mask: Callable[[Any], Any] = read_mask, kept_pixels: int = _KEPT_PIXELS) -> None:
        self._read_mask, self._source = read_mask, partial(_source, kept_pixels)
        self._recent: RecentCache[Resolved] = RecentCache(_KEPT_STYLES * _KEPT_PIXELS // kept_pixels)
        self.forget = self._recent.clear

    def resolve(self, style: Any) -> Resolved:
        match style:
            case Source():
                return style
            case Style():
                return self._seeded(self.resolve(style.source), int(style.seed))
            case Blend():
                return Blend((self._uniform(part), weight) for part, weight in style.parts)
            case Palette():
                return Palette((self._uniform(part), entries) for part, entries in style.parts)
            case Regions():
                background = None if style.background is None else self._uniform(style.background)
                return Regions([(self._uniform(s), self._read_mask(mask)) for s, mask in style.parts], background)
            case str() | os.PathLike():
                path = _located(style)
                stat = path.stat()
                key: Hashable = path.absolute(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
                saved = path.is_file() and (path.suffix == ".style" or zipfile.is_zipfile(path))
                return self._recent.get(key, partial(load_style if saved else self._source, path))
            case bytes() | bytearray() | memoryview():
                read = partial(load_style, io.BytesIO(style)) if style[:2] == b"PK" else partial(self._source, style)
                return self._recent.get(hashlib.sha256(style).digest(), read)
            case np.ndarray() if style.dtype == np.uint8:
                return self._recent.get(array_digest(style), partial(self._source, style))
            case Image.Image():
                return self.resolve(_pixels(style))
        readable = hasattr(style, "read") and not (isinstance(style, io.TextIOBase) or getattr(style, "closed", False))
        return self.resolve(bytes(style.read())) if readable else self._source(style)

    def _uniform(self, style: StyleLike) -> Resolved:
        resolved = self.resolve(style)
        if isinstance(resolved, Regions):
            raise StyleError("Regions cannot be part of another style. Put the blends and palettes inside the Regions.")
        return resolved

    def _seeded(self, style: Resolved, seed: int) -> Resolved:
        if not seed:
            return style
        if not isinstance(style, Source):
            raise StyleError("A seed applies to one picture. Give it to the styles that this one is made of.")
        ground = style.ground if style.is_swatch else None  # a preset's was made from the painting, and cannot be again
        seeded = partial(Source, style.picture, seed, is_swatch=style.is_swatch, ground=ground)
        return style if seed == style.seed else self._recent.get((style, seed), seeded)


def resolve(style: StyleLike) -> Resolved:
    return StyleReader().resolve(style)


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


def _located(style: StrPath) -> Path:
    if _is_preset(style):
        return preset_path(str(style))
    if not os.path.exists(style):  # noqa: PTH110 - Path.exists raises on names that are too long
        raise StyleError(f"There is no style {style}. Check the path, or name a preset: {', '.join(preset_names())}.")
    return Path(style)


def _pixels(picture: Any) -> np.ndarray:
    try:
        return on_white(as_picture(picture)).bgr
    except InputError as error:
        raise StyleError(f"Cannot use the style. {error}") from error


def _source(kept_pixels: int, picture: Any) -> Source:
    pixels = _pixels(picture)
    height, width = pixels.shape[:2]
    kept_size = scaled((height, width), min(1.0, (kept_pixels / (height * width)) ** 0.5))
    return Source(np.array(resized(pixels, kept_size), order="C"))

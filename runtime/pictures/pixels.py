"""From any decoded picture to what the painter takes: upright, 8-bit, sRGB, with transparency set aside."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from runtime.errors import notice
from runtime.pictures.color import Colors, ColorSpace, Tags, stated_colors

# Pictures are converted a band at a time, so that a huge one is never held in a third copy.
_BAND_PIXELS = 1 << 21
_FINE_TABLE = ImageCms.Flags.HIGHRESPRECALC.value

# For each EXIF orientation, the view of the upright array that is laid out like the stored one.
_AS_STORED: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    1: lambda upright: upright,
    2: lambda upright: upright[:, ::-1],
    3: lambda upright: upright[::-1, ::-1],
    4: lambda upright: upright[::-1],
    5: lambda upright: upright.swapaxes(0, 1),
    6: lambda upright: upright[:, ::-1].swapaxes(0, 1),
    7: lambda upright: upright[::-1, ::-1].swapaxes(0, 1),
    8: lambda upright: upright[::-1].swapaxes(0, 1),
}


@dataclass(frozen=True)
class Picture:
    bgr: np.ndarray  # [H, W, 3] uint8, sRGB, upright
    alpha: np.ndarray | None = None  # [H, W] uint8
    dpi: tuple[float, float] | None = None
    tags: Tags = field(default_factory=dict)  # all that its file said, the place too


@dataclass(frozen=True)
class Samples:
    """Pixels that a PIL image cannot hold."""

    values: np.ndarray  # [H, W, C]: the mode's channels, and alpha if there is one more
    mode: str  # "L", "RGB", "CMYK" or "LAB"
    white: float
    premultiplied: bool = False


def to_picture(decoded: Image.Image | Samples, tags: Tags, name: str) -> Picture:
    orientation = next((number for number in _AS_STORED if number == tags.get(ExifTags.Base.Orientation)), 1)
    as_stored = _AS_STORED[orientation]
    if isinstance(decoded, Samples):
        height, width, channels = decoded.values.shape
        transparent = channels > Image.getmodebands(decoded.mode)
    else:
        (width, height), transparent = decoded.size, decoded.has_transparency_data
    mode = "CMYK" if decoded.mode == "CMYK" else "L" if Image.getmodebase(decoded.mode) == "L" else "RGB"
    try:
        colors = None if decoded.mode == "LAB" else stated_colors(tags, mode)
    except (OSError, ImageCms.PyCMSError):
        notice(f"{name} has a damaged colour profile; reading it as sRGB.")
        colors = None
    shape = (width, height) if orientation > 4 else (height, width)
    bgr, alpha = np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint8) if transparent else None
    for rows in _bands(height, width):
        if isinstance(decoded, Samples):
            rgb, opacity = _deep_band(replace(decoded, values=decoded.values[rows]), colors)
        else:
            rgb, opacity = _band(decoded.crop((0, rows.start, width, rows.stop)), colors)
        as_stored(bgr)[rows] = np.frombuffer(rgb.tobytes("raw", "BGR"), np.uint8).reshape(-1, width, 3)
        if alpha is not None:
            as_stored(alpha)[rows] = opacity
    if alpha is not None:
        fill_hidden_colors(bgr, alpha)
    return Picture(bgr, alpha, _dpi(tags, turned=orientation > 4), tags)


def to_pil(picture: Picture) -> Image.Image:
    """An RGB image, or an RGBA one if the picture has transparency."""
    height, width = picture.bgr.shape[:2]
    image = Image.frombytes("RGB", (width, height), np.ascontiguousarray(picture.bgr).data, "raw", "BGR")
    if picture.alpha is not None:
        image.putalpha(Image.fromarray(picture.alpha))
    return image


def on_white(picture: Picture) -> Picture:
    """The picture as it looks on paper, for formats without transparency."""
    if picture.alpha is None:
        return picture
    bgr = np.empty_like(picture.bgr)
    for rows in _bands(*picture.alpha.shape):
        ink = (255 - picture.bgr[rows]) * picture.alpha[rows, :, None].astype(np.uint16)
        bgr[rows] = 255 - (ink + 127) // 255
    return replace(picture, bgr=bgr, alpha=None)


def fill_hidden_colors(bgr: np.ndarray, alpha: np.ndarray) -> None:
    """Give invisible pixels the colours around them. Their own are arbitrary, and would bleed out as a fringe."""
    if alpha.all():
        return
    step = max(1, round((alpha.size / 250_000) ** 0.5))
    spread = _spread(bgr[::step, ::step].astype(np.float32), (alpha[::step, ::step, None] > 0).astype(np.float32))
    spread = spread.round().astype(np.uint8)
    for rows in _bands(*alpha.shape):
        y, x = np.nonzero(alpha[rows] == 0)
        bgr[rows][y, x] = spread[(y + rows.start) // step, x // step]


def _spread(colors: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill each unknown pixel from the next level of a pyramid of the known ones. [H, W, 3] and [H, W, 1]."""
    height, width = known.shape[:2]
    if known.all() or known.size == 1:
        return colors
    padded = np.pad(np.dstack([colors * known, known]), ((0, height % 2), (0, width % 2), (0, 0)))
    sums = padded[::2, ::2] + padded[1::2, ::2] + padded[::2, 1::2] + padded[1::2, 1::2]
    coarse = _spread(sums[..., :3] / np.maximum(sums[..., 3:], 1e-6), sums[..., 3:])
    enlarged = [Image.fromarray(coarse[..., c]).resize((width, height), Image.Resampling.BILINEAR) for c in range(3)]
    return np.where(known > 0, colors, np.dstack([np.asarray(channel) for channel in enlarged]))


def _bands(height: int, width: int) -> Iterator[slice]:
    rows = max(1, _BAND_PIXELS // width)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def _band(band: Image.Image, colors: Colors) -> tuple[Image.Image, np.ndarray | None]:
    alpha = None
    if band.has_transparency_data:
        band = band.convert({"RGBa": "RGBA", "La": "LA"}.get(band.mode, band.mode))
        alpha = np.asarray(band.convert("RGBA").getchannel("A"))
        band.info.pop("transparency", None)
    if isinstance(colors, ColorSpace):
        return Image.fromarray(_bytes(colors.to_srgb(np.asarray(band.convert("RGB")) / np.float32(255)))), alpha
    return colors.to_srgb.apply(band.convert(colors.to_srgb.input_mode)) if colors else band.convert("RGB"), alpha


def _deep_band(band: Samples, colors: Colors) -> tuple[Image.Image, np.ndarray | None]:
    """Converted before it is rounded: 8 bits of linear light would leave steps in the shadows."""
    count = Image.getmodebands(band.mode)
    levels, alpha = np.split(np.nan_to_num(band.values.astype(np.float32) / band.white).clip(0, 1), [count], axis=2)
    if band.premultiplied:
        levels = (levels / alpha.clip(1e-6)).clip(0, 1)
    if isinstance(colors, ColorSpace):
        rgb = Image.fromarray(_bytes(colors.to_srgb(np.broadcast_to(levels, (*levels.shape[:2], 3)))))
    elif colors:
        from imagecodecs import cms_transform  # Pillow's takes 8 bits only

        deep = (levels * 65535 + 0.5).astype(np.uint16)
        profiles = colors.embedded, colors.to_srgb.output_profile.tobytes()
        space = band.mode.replace("L", "gray").lower()
        how: dict[str, Any] = {"colorspace": space, "planar": False, "outcolorspace": "rgb", "outdtype": "uint8"}
        rgb = Image.fromarray(cms_transform(deep[..., 0] if count == 1 else deep, *profiles, flags=_FINE_TABLE, **how))
    else:
        rgb = Image.merge(band.mode, [Image.fromarray(_bytes(levels[..., c])) for c in range(count)]).convert("RGB")
    return rgb, _bytes(alpha[..., 0]) if alpha.size else None


def _bytes(levels: np.ndarray) -> np.ndarray:
    return (levels * 255 + 0.5).astype(np.uint8)


def _dpi(tags: Tags, *, turned: bool) -> tuple[float, float] | None:
    across, down = (float(value) for value in tags.get("dpi", (0, 0)))
    if not (1 < across < 65536 and 1 < down < 65536):
        return None
    return (down, across) if turned else (across, down)

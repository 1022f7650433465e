"""From any PIL image to what the painter takes: upright, 8-bit, sRGB, with transparency set aside."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageCms

from runtime.errors import notice

# Pictures are converted a band at a time, so that a huge one is never held in a third copy.
_BAND_PIXELS = 1 << 21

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


def to_picture(image: Image.Image) -> Picture:
    """Convert a loaded image of any mode, orientation and colour profile."""
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation not in _AS_STORED:
        orientation = 1
    as_stored = _AS_STORED[orientation]
    shape = image.size if orientation > 4 else image.size[::-1]
    bgr = np.empty((*shape, 3), np.uint8)
    alpha = np.empty(shape, np.uint8) if image.has_transparency_data else None
    white = _white_level(image)
    to_srgb = _profile_transform(image)
    for rows in _bands(image.height, image.width):
        band = image.crop((0, rows.start, image.width, rows.stop))
        if alpha is not None:
            band = band.convert({"RGBa": "RGBA", "La": "LA"}.get(band.mode, band.mode))
            as_stored(alpha)[rows] = np.asarray(band.convert("RGBA").getchannel("A"))
            band.info.pop("transparency", None)
        if white:
            levels = np.nan_to_num(np.asarray(band, np.float32)) * (255 / white)
            band = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
        band = to_srgb.apply(band.convert(to_srgb.input_mode)) if to_srgb else band.convert("RGB")
        as_stored(bgr)[rows] = np.frombuffer(band.tobytes("raw", "BGR"), np.uint8).reshape(-1, image.width, 3)
    if alpha is not None:
        fill_hidden_colors(bgr, alpha)
    return Picture(bgr, alpha, _dpi(image, turned=orientation > 4))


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
    return Picture(bgr, None, picture.dpi)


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


def _white_level(image: Image.Image) -> float | None:
    """The value that means white in a deep grey image, which Pillow would clip to 255 instead of scaling."""
    if image.mode.startswith("I;16"):
        return 65535
    if image.mode in ("I", "F"):
        brightest = image.getextrema()[1]
        assert not isinstance(brightest, tuple)
        # Floating-point highlights may overshoot 1 a little.
        return 1 if image.mode == "F" and brightest < 16 else 255 if brightest <= 255 else max(brightest, 65535)
    return None


def _profile_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    embedded = image.info.get("icc_profile")
    if not embedded:
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
        mode = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}.get(profile.profile.xcolor_space)
        pixel_mode = "CMYK" if image.mode == "CMYK" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        # Editors leave a profile behind when they change the mode; it then describes nothing.
        if mode != pixel_mode or (profile.profile.profile_description or "").startswith("sRGB"):
            return None
        return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        notice(f"{getattr(image, 'filename', '') or 'The picture'} has a damaged colour profile; reading it as sRGB.")
        return None


def _dpi(image: Image.Image, *, turned: bool) -> tuple[float, float] | None:
    across, down = (float(value) for value in image.info.get("dpi", (0, 0)))
    if not (1 < across < 65536 and 1 < down < 65536):
        return None
    return (down, across) if turned else (across, down)

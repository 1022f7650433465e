"""Writing picture files."""

import io
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import pillow_heif
from PIL import ImageCms

from runtime.errors import OutputError, is_out_of_memory, notice
from runtime.files import StrPath, atomic_output, check_output
from runtime.pictures.pixels import Picture, on_white, to_pil
from sdk.media.tags import picture_tag_options

pillow_heif.register_heif_opener(thumbnails=False)

# How a file comes to be: given its name, this yields where to write. `atomic_output` is the usual one.
Output = Callable[[StrPath], AbstractContextManager[Path]]


@dataclass(frozen=True)
class PictureFormat:
    name: str  # Pillow's
    max_side: int = 2**31 - 1
    quality: int | None = None  # the visually lossless setting; None where there is nothing to set
    transparent: bool = True
    animated: bool = False

    def options(self, quality: int | None, pixels: int) -> dict[str, Any]:
        """What to pass to `Image.save`."""
        options: dict[str, Any] = {} if self.name == "GIF" else {"icc_profile": _srgb_profile()}
        if self.quality:
            options["quality"] = quality = quality or self.quality
            options["lossless"] = self.name == "WEBP" and quality == 100
            if quality >= 90 and not (self.name == "AVIF" and pixels > _LARGE_AVIF_PIXELS):
                options |= _FULL_CHROMA.get(self.name, {})
        return options | _COMPRESSION.get(self.name, {})


_LARGE_AVIF_PIXELS = 16_000_000  # at full chroma its encoder takes 50 bytes a pixel
# Strokes differ in colour as much as in brightness, so high qualities keep the chroma at full size.
_FULL_CHROMA: dict[str, dict[str, Any]] = {
    "JPEG": {"subsampling": 0},
    "AVIF": {"subsampling": "4:4:4"},
    "HEIF": {"chroma": 444},
}
# Painted texture barely compresses: the encoders' slower settings cost seconds and save little.
_COMPRESSION: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 2, "compress_type": zlib.Z_RLE},
    "TIFF": {"compression": "tiff_lzw"},
    "HEIF": {"enc_params": {"preset": "superfast"}, "tile_size": 1024},  # in tiles, as phones do, which bounds memory
}
_JPEG = PictureFormat("JPEG", 65500, 95, transparent=False)
_HEIF = PictureFormat("HEIF", 16384, 90)
PICTURE_FORMATS = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".png": PictureFormat("PNG", animated=True),
    ".webp": PictureFormat("WEBP", 16383, 95, animated=True),
    ".avif": PictureFormat("AVIF", 16384, 90, animated=True),
    ".heic": _HEIF,
    ".heif": _HEIF,
    ".tif": PictureFormat("TIFF"),
    ".tiff": PictureFormat("TIFF"),
    ".bmp": PictureFormat("BMP", transparent=False),
    ".gif": PictureFormat("GIF", 65535, animated=True),
}


def picture_format(path: StrPath, width: int = 1, height: int = 1) -> PictureFormat:
    """The format that the extension asks for, if it can hold a picture of this size."""
    found = PICTURE_FORMATS.get(Path(path).suffix.lower())
    if found is None:
        raise OutputError(f"Cannot write a picture as {path}. End its name in one of {' '.join(PICTURE_FORMATS)}.")
    if max(width, height) > found.max_side:
        raise OutputError(
            f"Cannot write {path}: {found.name} holds at most {found.max_side} pixels a side, "
            f"and the picture is {width}x{height}. Use .png or .tif."
        )
    return found


def write_picture(
    path: StrPath,
    picture: Picture,
    *,
    quality: int | None = None,
    inputs: Iterable[StrPath] = (),
    output: Output = atomic_output,
) -> None:
    """Write in the format of the extension. `quality` is 1 to 100; none of `inputs` is ever replaced."""
    save = _saver(path, picture, quality)
    check_output(path, inputs=inputs)
    with output(path) as file:
        save(file)


def picture_bytes(name: str, picture: Picture, quality: int | None = None) -> bytes:
    """What `write_picture` would put in a file of this name."""
    _saver(name, picture, quality)(file := io.BytesIO())
    return file.getvalue()


def _saver(path: StrPath, picture: Picture, quality: int | None) -> Callable[[Path | BinaryIO], None]:
    kind = picture_format(path, *picture.bgr.shape[1::-1])
    if picture.alpha is not None and not kind.transparent:
        if picture.alpha.min() < 255:
            notice(f"{kind.name} has no transparency, so {path} is laid on white. Use .png to keep it.")
        picture = on_white(picture)
    options = kind.options(quality, picture.bgr.size // 3) | ({"dpi": picture.dpi} if picture.dpi else {})
    options |= picture_tag_options(picture.tags, kind.name, path)

    def save(file: Path | BinaryIO) -> None:
        with encoding(path):
            to_pil(picture).save(file, kind.name, **options)

    return save


@contextmanager
def encoding(path: StrPath) -> Iterator[None]:
    """Around Pillow's encoders, some of which refuse a picture with errors of their own."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise OutputError(f"Cannot write {path}: {error}. Try another format, such as .png.") from error


@cache
def _srgb_profile() -> bytes:
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # Bytes 24 to 36 hold the time of creation. A fixed one makes equal pictures equal files.
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]

"""Reading a picture from a path, bytes or a file object."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import pillow_heif
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from runtime.errors import InputError, gist, is_out_of_memory, notice
from runtime.files import StrPath, checked_path
from runtime.pictures import layouts
from runtime.pictures.arrays import MAX_PIXELS, check_size, too_large
from runtime.pictures.mending import DECODING_ERRORS, exif_tags, mended
from runtime.pictures.pixels import Picture, to_picture

PictureFile = StrPath | bytes | bytearray | memoryview | BinaryIO

# Pillow knows more, but some of the rest run an outside program (EPS) or are only recognised, not decoded (MPEG).
READABLE = ("JPEG", "PNG", "GIF", "BMP", "PPM", "HEIF", "WEBP", "TIFF", "AVIF", "JPEG2000", "QOI", "ICO")
# These open as TIFF, and what Pillow finds in them is the thumbnail.
CAMERA_RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"})

pillow_heif.register_heif_opener(thumbnails=False)
_pillow_limit_lock = threading.RLock()


class NotAPictureError(InputError):
    """The file has content, but not that of a picture. It may be a video."""


def read_picture(source: PictureFile) -> Picture:
    """Read a picture by its content, whatever its name. Of several frames or pages, the first, with a notice.

    A file object is read from where it stands to its end, and is left open.
    """
    with _opened(source) as (file, name), decoding(name):
        if decoded := layouts.read_rare_layout(file, name):
            return to_picture(*decoded, name)
        image = _open_image(file, name)
        several, deep = has_more_frames(image), layouts.is_deep(image)
        try:
            _load(image, name)
        except DECODING_ERRORS as error:
            with _without_pillow_limits():
                if is_out_of_memory(error) or not (whole := mended(file, name)):
                    raise
                _load(image := _open_image(file := whole, name), name)
        if several:
            notice(f"{name} has several frames or pages; only the first is used.")
        tags, kind = image.info | exif_tags(image, name), image.format
        if deep:
            del image
            return to_picture(layouts.deep_samples(file, kind, tags), tags, name)
        return to_picture(layouts.unclipped(image), tags, name)


def picture_from_pil(image: Image.Image, name: str = "") -> Picture:
    """Convert a PIL image of any mode, applying its orientation tag and colour profile."""
    name = name or getattr(image, "filename", "") or "The PIL image"
    with decoding(name):
        _load(image, name)
        return to_picture(layouts.unclipped(image), image.info | exif_tags(image, name), name)


@contextmanager
def open_picture(source: PictureFile) -> Iterator[Image.Image]:
    """Read a picture's header only. A layout that Pillow lacks is an InputError here, though `read_picture` has it."""
    with _opened(source) as (file, name):
        with decoding(name):
            image = _open_image(file, name)
        yield image


def has_more_frames(image: Image.Image) -> bool:
    # A phone photo's further images are depth maps, gain maps and previews.
    with decoding(getattr(image, "filename", "")):
        return image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False)


def check_input(path: StrPath) -> None:
    """Refuse a file that is missing, unreadable or empty."""
    checked_path(path, InputError)
    try:
        if Path(path).is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if Path(path).exists() and not Path(path).is_file():
            raise InputError(f"{path} is a pipe or a device. Save its content to a file first.")
        with Path(path).open("rb") as file:
            empty = not file.read(1)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    if empty:
        raise InputError(f"{path} is empty (0 bytes). Copy or download it again.")


@contextmanager
def decoding(name: StrPath) -> Iterator[None]:
    """Around Pillow's decoders, which report a damaged file in many ways."""
    try:
        yield
    except UnidentifiedImageError:
        raise NotAPictureError(
            f"{name} is not an image in a format that Impasto reads, or its header is damaged. "
            "Use JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF."
        ) from None
    except Image.DecompressionBombError as error:
        raise too_large(name) from error
    except DECODING_ERRORS as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        raise InputError(f"{name} is cut short or damaged ({gist(error)}). Copy or download it again.") from error


@contextmanager
def _opened(source: PictureFile) -> Iterator[tuple[BinaryIO, str]]:
    """Yield a file that can seek, and what to call it."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    name = name if isinstance(name, str) else "The picture's data"
    if Path(name).suffix.lower() in CAMERA_RAW_SUFFIXES:
        raise InputError(f"{name} is a camera raw file. Export it as JPEG or TIFF first.")
    if isinstance(source, io.TextIOBase) or getattr(source, "closed", False):
        raise InputError(f"{name} is closed, or open as text. Open it with mode 'rb'.")
    if isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read"):
        if not (data := source.read() if hasattr(source, "read") else source):
            raise InputError(f"{name} is empty (0 bytes). If it is a file that was read before, rewind it.")
        yield io.BytesIO(data), name
    else:
        check_input(source)
        with Path(source).open("rb") as file:
            yield file, name


def _open_image(file: BinaryIO, name: str) -> Image.Image:
    # TGA has no signature, so only its name can tell it from a video.
    formats = (*READABLE, "TGA") if name.lower().endswith(".tga") else READABLE
    with _without_pillow_limits():
        try:
            image = Image.open(file, formats=formats)
        except DECODING_ERRORS:
            layouts.refuse_by_name(file, name)
            if not (whole := mended(file, name)):
                raise
            image = Image.open(file := whole, formats=formats)
    position = file.tell()
    image.info |= layouts.unread_tags(image, file)
    file.seek(position)
    return image


def _load(image: Image.Image, name: str) -> None:
    check_size(name, *image.size)
    with _without_pillow_limits() if image.width * image.height > (Image.MAX_IMAGE_PIXELS or 0) else nullcontext():
        image.load()


@contextmanager
def _without_pillow_limits() -> Iterator[None]:
    """Pillow's are lower than ours and global, so they are lifted only briefly: the host program may rely on them."""
    with _pillow_limit_lock:
        limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
        Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = MAX_PIXELS, PngImagePlugin.MAX_TEXT_MEMORY // 2
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = limits

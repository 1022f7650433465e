"""Reading picture files."""

import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pillow_heif
from PIL import Image, UnidentifiedImageError

from runtime.errors import InputError, notice
from runtime.files import StrPath, checked_path
from runtime.pictures.pixels import Picture, to_picture

MAX_PIXELS = 300_000_000

# Pillow knows more, but some of the rest run an outside program (EPS) or are only recognised, not decoded (MPEG).
READABLE = ("JPEG", "PNG", "GIF", "BMP", "PPM", "HEIF", "WEBP", "TIFF", "AVIF", "JPEG2000", "PSD", "QOI", "ICO")
# These open as TIFF, and what Pillow finds in them is the thumbnail.
CAMERA_RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"})
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError, struct.error)

pillow_heif.register_heif_opener(thumbnails=False)
_pillow_limit_lock = threading.RLock()


class NotAPictureError(InputError):
    """The file has content, but not that of a picture. It may be a video."""


def read_picture(path: StrPath) -> Picture:
    """Read a picture by its content, whatever its name. Of several frames or pages, the first, with a notice."""
    with open_picture(path) as image:
        if has_more_frames(image):
            notice(f"{path} has several frames or pages; only the first is used.")
        return picture_from_pil(image)


def picture_from_pil(image: Image.Image) -> Picture:
    """Convert a PIL image of any mode, applying its orientation tag and colour profile."""
    name = getattr(image, "filename", "") or "The PIL image"
    check_size(name, *image.size)
    huge = image.width * image.height > (Image.MAX_IMAGE_PIXELS or 0)
    with decoding(name), _without_pillow_limit() if huge else nullcontext():
        image.load()
        return to_picture(image)


def open_picture(path: StrPath) -> Image.Image:
    """Read a picture's header only. The caller closes the image."""
    check_input(path)
    suffix = Path(path).suffix.lower()
    if suffix in CAMERA_RAW_SUFFIXES:
        raise InputError(f"{path} is a camera raw file. Export it as JPEG or TIFF first.")
    with decoding(path), _without_pillow_limit():
        # TGA has no signature, so only its name can tell it from a video.
        return Image.open(path, formats=(*READABLE, "TGA") if suffix == ".tga" else READABLE)


def has_more_frames(image: Image.Image) -> bool:
    # A phone photo's further images are depth maps, gain maps and previews; Photoshop's are layers.
    with decoding(getattr(image, "filename", "")):
        return image.format not in ("MPO", "HEIF", "PSD") and getattr(image, "is_animated", False)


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


def check_size(name: StrPath, width: int, height: int) -> None:
    if not width * height:
        raise InputError(f"{name} has no pixels ({width}x{height}).")
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name} is too large: {width}x{height}, and the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down."
        )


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
        raise InputError(f"{name} is too large: over {MAX_PIXELS // 10**6} megapixels. Scale it down.") from error
    except _DECODING_ERRORS as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{name} is cut short or damaged ({reason}). Copy or download it again.") from error


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Pillow's limit is lower than ours and global, so it is lifted only briefly: the host program may rely on it."""
    with _pillow_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit

"""Files whose pixels are all there, though what surrounds them is damaged."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.PngImagePlugin import PngStream

from runtime.errors import notice

# Decoders report a damaged file in many ways.
DECODING_ERRORS = (
    OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError, ArithmeticError, AttributeError,
    AssertionError, struct.error, zlib.error,
)  # fmt: skip


def mended(file: BinaryIO, name: str) -> BinaryIO | None:
    """A copy that Pillow may accept, or None if there is nothing to try."""
    file.seek(0)
    head = file.read(12)
    file.seek(0)
    if head.startswith(b"\x89PNG"):
        return io.BytesIO(head[:8] + b"".join(_sound_png_chunks(file, name)))
    if head.startswith(b"\xff\xd8"):
        return _ended_jpeg(file.read())
    if head[4:] == b"ftypavif":  # an item of an unknown type is passed over
        return io.BytesIO(file.read().replace(b"Exif", b"skip", 1))
    return None


def exif_tags(source: Image.Image | Image.Exif, name: str, load: Callable[[], None] = lambda: None) -> dict[Any, Any]:
    """The picture's and the camera's tags, as far as they can be read."""
    tags: dict[Any, Any] = {}
    try:
        load()
        exif = source if isinstance(source, Image.Exif) else source.getexif()
        tags |= {tag: exif[tag] for tag in exif if tag != Base.IPTCNAA}  # which Pillow takes for one number
        tags |= exif.get_ifd(IFD.Exif)
        tags |= exif.get_ifd(IFD.Interop) if IFD.Interop in exif.get_ifd(IFD.Exif) else {}
    except DECODING_ERRORS:
        notice(f"{name} has damaged EXIF tags, which are passed over.")
    return tags


def png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each chunk's kind and length, with `file` at its data."""
    position = file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:].isalpha():
        yield header[4:], (length := int.from_bytes(header[:4]))
        position = file.seek(position + 12 + length)


def _sound_png_chunks(file: BinaryIO, name: str) -> Iterator[bytes]:
    for kind, length in png_chunks(file):
        data, checksum = file.read(length), file.read(4)
        right = zlib.crc32(kind + data).to_bytes(4)
        if kind[:1].islower() and kind not in (b"acTL", b"fcTL", b"fdAT"):
            try:
                if checksum != right and kind != b"iCCP":  # a profile has a checksum of its own inside
                    raise ValueError
                getattr(PngStream(io.BytesIO(data)), f"chunk_{kind.decode()}", lambda *_: None)(0, length)
            except DECODING_ERRORS:
                notice(f"{name} has a damaged {kind.decode()} chunk, which is passed over.")
                continue
            checksum = right
        yield length.to_bytes(4) + kind + data + checksum


def _ended_jpeg(data: bytes) -> BinaryIO | None:
    """An end marker would make a cut file pass too. A whole one looks the same whatever comes before the marker."""
    seen = set()
    for filler in (b"", b"\0" * 64, b"\x5a" * 64):
        with Image.open(io.BytesIO(data + filler + b"\xff\xd9"), formats=["JPEG"]) as image:
            seen.add(zlib.crc32(image.tobytes()))
            # Cut exactly at a restart marker, it ignores the filler, and the rest is the decoder's own grey.
            made_up = b"\xff\xdd\0\4" in data and image.getpixel((-1, -1)) in (128, (128, 128, 128))
    return io.BytesIO(data + b"\xff\xd9") if len(seen) == 1 and not made_up else None
